"""Slots move and masters change under clients that know nothing of it."""

import concurrent.futures
import json
import subprocess
import threading

import pytest

from support import REDIS_CLI, ReplyError, commands, wait_until
from support.cluster import SLOTS


@pytest.fixture
def cluster(start_cluster):
    return start_cluster()


def test_commands_follow_keys_that_have_moved_and_keep_their_order(client, cluster):
    client("MSET", "{t}moved", 0, "{t}stayed", 0)
    before = client("LCN", "GET", "{t}stayed")
    with cluster.migrating("{t}") as move:
        move("{t}moved")
        for key in ("{t}moved", "{t}stayed", "{t}new"):
            assert client.pipeline([("INCR", key)] * 50) == list(range(1, 51))
            assert client.pipeline(commands(f"MULTI; INCR {key}; GET {key}; EXEC"))[-1] == [51, b"51"]
        client.send_bytes(b"MSET {t}moved a {t}stayed b\r\nAPPEND {t}stayed c\r\nMULTI\r\n")
        assert client.is_silent(0.1)
    assert [client.read() for _ in range(3)] == [b"OK", 2, b"OK"]
    assert client.pipeline(commands("GET {t}moved; GET {t}stayed; EXEC"))[-1] == [b"a", b"bc"]
    assert all(client("LCN", "GET", key) > before for key in ("{t}moved", "{t}stayed", "{t}new"))


def test_an_open_transaction_follows_its_slot_unless_it_watches(proxy, client, cluster):
    watcher = proxy.connect()
    client.pipeline(commands("MULTI; INCR {t}a"))
    watcher.pipeline(commands("WATCH {t}b; MULTI; INCR {t}b"))
    with cluster.migrating("{t}"):
        pass
    assert (client("EXEC"), watcher("EXEC")) == ([1], None)
    assert watcher.pipeline(commands("WATCH {t}b; MULTI; INCR {t}b; EXEC"))[-1] == [1]


def test_a_scan_misses_no_key_whose_slot_moves_behind_it(client, cluster):
    keys = {b"key:%d" % number for number in range(60)}
    client.pipeline(("SET", key, 1) for key in keys)
    cursor, seen = 0, set()
    while len(seen) < 30:
        cursor, page = client("SCAN", cursor, "COUNT", 5)
        seen.update(page)
    for key in sorted(keys - seen)[:5]:
        with cluster.migrating(key):
            pass
    assert client("EXISTS", *keys) == len(keys)
    while cursor != b"0":
        cursor, page = client("SCAN", cursor)
        seen.update(page)
    assert seen == keys


def test_a_subscriber_whose_shard_channel_moves_is_closed(client, cluster):
    client("SSUBSCRIBE", "news")
    with cluster.migrating("news"):
        pass
    assert client.read_to_end() == b""


def write_until(stop, client, name):
    """Returns what each key must hold."""
    keys, rounds = [f"live:{name}:{number}" for number in range(40)], 0
    while not stop.is_set():
        rounds += 1
        assert client.pipeline(("INCR", key) for key in keys) == [rounds] * len(keys)
        assert client("MGET", *keys) == [b"%d" % rounds] * len(keys)
        key = keys[rounds % len(keys)]
        assert client.pipeline(commands(f"MULTI; INCR {key}; DECR {key}; EXEC"))[-1] == [rounds + 1, rounds]
    return dict.fromkeys(keys, b"%d" % rounds)


def schedule_until(stop, client):
    ids = []
    while not stop.is_set():
        ids.append(f"task:{len(ids)}")
        client("TIMEOUT", "SET", ids[-1], "PX", 20, "QUEUE", f"queue:{len(ids) % 16}")
    return ids


def sweep_until(stop, client, threshold):
    while not stop.is_set():
        client("LCN", "SWEEP", "BELOW", threshold)


def test_a_reshard_to_a_new_node_under_writes_sweeps_and_timers(start_cluster, start_proxy):
    cluster = start_cluster(replicas=1)
    proxy = start_proxy(cluster)
    client, stop = proxy.connect(), threading.Event()
    client.pipeline(("SET", f"stale:{number}", 1) for number in range(500))
    threshold = client("LCN", "CURRENT") + 1
    newcomer = cluster.add_node()
    reshard = [REDIS_CLI, "--cluster", "reshard", cluster.address, "--cluster-from", "all", "--cluster-yes",
               "--cluster-to", cluster.id_of(newcomer), "--cluster-slots", "300"]
    check = [REDIS_CLI, "--cluster", "check", cluster.address]
    wait_until(lambda: subprocess.run(check, capture_output=True).returncode == 0)
    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        writers = [threads.submit(write_until, stop, proxy.connect(), name) for name in "ab"]
        scheduler = threads.submit(schedule_until, stop, proxy.connect())
        sweeper = threads.submit(sweep_until, stop, proxy.connect(), threshold)
        try:
            result = subprocess.run(reshard, capture_output=True, timeout=120)
        finally:
            stop.set()
    assert result.returncode == 0, result.stdout[-2000:]
    sweeper.result()
    expected = {**writers[0].result(), **writers[1].result()}
    assert client("MGET", *expected) == list(expected.values())
    assert all(lcn >= threshold for lcn in client.pipeline(("LCN", "GET", key) for key in expected))
    assert proxy.stats()["cluster_redirects"] > 0 and newcomer.call("DBSIZE") > 0

    wait_until(lambda: client("LCN", "SWEEP", "BELOW", threshold, "TRUST-STAMPS") >= 0
               and client("KEYS", "stale:*") == [])
    wait_until(lambda: client("TIMEOUT", "COUNT") == 0)
    queues = client.pipeline(("LRANGE", f"queue:{number}", 0, -1) for number in range(16))
    assert sorted(json.loads(task)["id"] for queue in queues for task in queue) == sorted(scheduler.result())


def test_a_blocked_client_outlives_the_removal_of_its_node(start_cluster, start_proxy):
    cluster = start_cluster(masters=2)
    leaver, stayer = cluster.masters
    proxy = start_proxy(leaver)
    waiter, key = proxy.connect(), cluster.tag_on(leaver)
    proxy.call("SET", f"{key}kept", 1)
    waiter.send("BLPOP", key, 0)
    leaver.wait_for_blocked()
    with cluster.migrating(key):
        pass
    stayer.wait_for_blocked()

    stayer.call("CLUSTER", "DELSLOTSRANGE", 0, SLOTS - 1)
    stayer.call("CLUSTER", "FORGET", cluster.id_of(leaver))
    leaver.kill()
    stayer.call("CLUSTER", "ADDSLOTSRANGE", 0, SLOTS - 1)
    wait_until(lambda: proxy.call("DBSIZE") == 1, ignoring=(ReplyError, ConnectionError))
    proxy.call("RPUSH", key, "x")
    assert waiter.read() == [key.encode(), b"x"]


def test_a_failover_is_followed(start_cluster, start_proxy):
    cluster = start_cluster(replicas=1, cluster_node_timeout=1000)
    proxy = start_proxy(cluster.replicas[1])
    client, key = proxy.connect(), cluster.tag_on(cluster.masters[0])
    client("SET", key, 1)
    assert client("WAIT", 1, 0) == 1
    stamp = client("LCN", "GET", key)
    cluster.masters[0].kill()
    wait_until(lambda: proxy.call("GET", key) == b"1", ignoring=(ReplyError, ConnectionError))
    client = proxy.connect()
    assert client("LCN", "GET", key) == stamp
    assert client("INCR", key) == 2 and client("LCN", "GET", key) > stamp
