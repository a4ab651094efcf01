"""scripts/move.py, and leaving with --purge."""

import subprocess
import sys

import pytest

from integration.sweeping.helpers import DAY, keys_of, names, plant, settled, write
from support import LCNPROXY, ROOT, as_dict, wait_until
from support.acl import add_proxy_user


def move(old, new, *options):
    return subprocess.run([sys.executable, ROOT / "scripts/move.py", old.address, new.address, *options],
                          capture_output=True, text=True, timeout=60)


def copy_keys(source, owner_of):
    for key in keys_of(source):
        owner_of(key).call("RESTORE", key, 0, source("DUMP", key), "REPLACE")


def tasks_of(client):
    tasks, cursor = {}, 0
    while cursor != b"0":
        cursor, page = client("TIMEOUT", "SCAN", cursor)
        tasks.update((as_dict(task)["id"], as_dict(task)) for task in page)
    for task in tasks.values():
        if task["state"] == b"delivered":
            del task["next_at"]  # it follows the clock while the delivery waits in its queue
    return tasks


def times_of(client, keys):
    stamps = client.pipeline([("LCN", "INFO", key) for key in keys])
    return [stamp and as_dict(stamp)["written_at"] for stamp in stamps]


def set_dispatch(value, *clients):
    for client in clients:
        client("PROXY", "CONFIG", "SET", "timeout-dispatch", value)


def test_a_move_to_a_cluster_keeps_ages_and_tasks(start_proxy, proxy, client, direct, cluster):
    plant(direct, "old:", 30, age=40 * DAY)
    write(client, ["young"])
    write(direct, ["unstamped"])
    client("TIMEOUT", "SET", "later", "EX", 1000, "QUEUE", "q", "RAW", "PAYLOAD", b"\xff\x00")
    client("TIMEOUT", "SET", "tick", "EX", 1000, "STREAM", "s", "EVERY", "1h")
    client("TIMEOUT", "SET", "open", "EX", 0, "QUEUE", "work", "RETRY", "1h", "ATTEMPTS", 3)
    client("TIMEOUT", "SET", "dead", "EX", 0, "QUEUE", "young")
    wait_until(lambda: sum(task["state"] == b"pending" for task in tasks_of(client).values()) == 2)
    new_proxy = start_proxy(cluster)
    new = settled(new_proxy)
    assert "timeout-dispatch" in move(proxy, new_proxy).stderr and tasks_of(new) == {}

    set_dispatch("no", client, new)
    client("TIMEOUT", "SET", "due", "EX", 0, "QUEUE", "q")
    copy_keys(direct, cluster.owner_of)
    keys = [*names("old:", 30), "young", "unstamped"]
    tasks, times = tasks_of(client), times_of(client, keys)
    assert move(proxy, new_proxy).returncode == 0
    assert tasks_of(new) == tasks and tasks_of(client) == {}
    assert times_of(new, keys) == times

    set_dispatch("yes", new)
    assert b'"due"' in new("BRPOP", "q", 10)[1]
    new("SET", "old:0", "in use")
    direct("HDEL", "__lcnproxy:v1:stamps", "old:1")
    assert move(proxy, new_proxy).returncode == 0
    assert set(tasks_of(new)) == set(tasks) - {b"due"}
    assert new("LCN", "SWEEP", "OLDER-THAN", "30d", "TRUST-STAMPS") == 28
    assert new("EXISTS", "old:0", "old:1", "young", "unstamped") == 4


def test_a_move_loses_no_task_to_a_mistake(start_proxy, start_redis, redis, cluster):
    old, twin, new = (start_proxy(server, timeout_dispatch="no") for server in (redis, redis, start_redis()))
    client, other = old.connect(), new.connect()
    for connection, payload in (client, "old"), (other, "new"):
        connection("SELECT", 5)
        connection("TIMEOUT", "SET", "clash", "EXAT", 4000000000, "PAYLOAD", payload)
    client("TIMEOUT", "SET", "plain", "EX", 1000)

    assert "same database" in move(old, twin).stderr
    assert "--db 5:0" in move(old, start_proxy(cluster)).stderr
    result = move(old, new)
    assert result.returncode == 1 and "clash" in result.stderr
    assert set(tasks_of(client)) == {b"clash"} and set(tasks_of(other)) == {b"clash", b"plain"}
    assert move(old, new, "--db", "5:0").returncode == 0 and tasks_of(client) == {}


def purge(server, *settings):
    return subprocess.run([LCNPROXY, "--upstream", server.address, *settings, "--purge"],
                          capture_output=True, text=True, timeout=60)


def own_keys(server):
    return server.call("KEYS", "__lcnproxy:*")


@pytest.mark.parametrize("dispatch", ["yes", "no"])
def test_purge_refuses_while_a_proxy_runs(start_proxy, redis, direct, dispatch):
    client = start_proxy(redis, timeout_dispatch=dispatch).connect()
    write(client, ["k"])
    result = purge(redis)
    assert result.returncode == 1 and "another proxy" in result.stderr
    assert client("LCN", "GET", "k") == 1


def test_purge_refuses_for_a_task_and_then_cleans_a_full_redis(start_proxy, redis, direct):
    proxy = start_proxy(redis)
    proxy.connect().pipeline([("SET", "k", 1), ("SELECT", 7), ("SET", "k", 1),
                              ("TIMEOUT", "SET", "t", "EX", 99)])
    proxy.stop()
    result = purge(redis)
    assert result.returncode == 1 and "1 task" in result.stderr and own_keys(redis)

    proxy.start().connect().pipeline([("SELECT", 7), ("TIMEOUT", "CANCEL", "t")])
    proxy.stop()
    add_proxy_user(redis)
    direct("CONFIG", "SET", "maxmemory", 1)
    assert purge(redis, "--upstream-user", "lcnproxy", "--upstream-password", "pw").returncode == 0
    assert direct.pipeline([("KEYS", "*"), ("SELECT", 7), ("KEYS", "*")]) == [[b"k"], b"OK", [b"k"]]


def test_purge_covers_a_cluster(start_proxy, cluster):
    proxy = start_proxy(cluster)
    write(proxy.connect(), names("k", 500))
    assert "another proxy" in purge(cluster).stderr
    proxy.stop()
    assert purge(cluster).returncode == 0
    assert not any(map(own_keys, cluster.masters))
    assert sum(master.call("DBSIZE") for master in cluster.masters) == 500


def test_purge_says_when_redis_is_away(redis):
    redis.stop()
    result = purge(redis)
    assert result.returncode == 1 and "nothing was purged" in result.stderr
