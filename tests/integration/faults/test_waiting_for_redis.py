"""A command that has not been sent waits for Redis. Any other fails as it would have directly."""

import re

import pytest

from integration.faults.helpers import take_down
from support import commands, encode, wait_until
from support.acl import add_app_user

GIVEN_UP = re.compile(rb"-LOADING lcnproxy cannot reach Redis \([^\r]+\)\r\n")


def send_all(client, batch):
    client.send_bytes(b"".join(encode(*words) for words in batch))


def test_a_restart_is_only_a_pause_for_every_kind_of_command(start_redis, start_proxy):
    redis = start_redis(user=("app", "on", ">pw", "~app:*", "+@all"), key_load_delay=200,
                        loading_process_events_interval_bytes=1024, rdbcompression="no")
    proxy = start_proxy(redis, upstream_wait="60s")
    redis.call("DEBUG", "POPULATE", 1000, "key", 200)
    conversations = [
        ({"db": 3}, "RPUSH l a; RPUSH l b; LRANGE l 0 -1", [1, 2, [b"a", b"b"]]),
        ({"user": "app", "password": "pw"}, "INCR app:n; WAIT 0 0; INCR app:n", [1, 0, 2]),
        ({"db": 4}, "MULTI; INCR n; EXEC; LCN GET n", [b"OK", b"QUEUED", [1], 1]),
        ({"db": 5}, "TIMEOUT SET t PX 1 QUEUE q; BLMOVE q r LEFT LEFT 0; LLEN r", [b"OK", ..., 1]),
        ({"protocol": 3}, "AUTH app pw; SELECT 2; SET app:k v", [b"OK"] * 3),
        (None, "MGET " + "none " * 20, [[None] * 20]),
    ]
    clients = [options and proxy.connect(**options) for options, _, _ in conversations]
    take_down(redis, proxy)
    clients = [client or proxy.connect() for client in clients]
    for client, (_, text, _) in zip(clients, conversations):
        send_all(client, commands(text))
    assert proxy.stats()["connected_clients"] > len(clients)
    assert all(client.is_silent(0.01) for client in clients)
    redis.start()
    for client, (_, text, expected) in zip(clients, conversations):
        replies = [client.read() for _ in expected]
        assert all(wanted in (reply, ...) for reply, wanted in zip(replies, expected)), (text, replies)


def test_when_the_wait_ends_the_client_is_told_once_and_closed(redis, start_proxy):
    proxy = start_proxy(redis, upstream_wait="200ms")
    texts = ["SET k 1; SET j 1", "LCN CURRENT; GET k", "MULTI; SET k 1; EXEC", "BLPOP l 0", "AUTH a b"]
    clients = [proxy.connect(db=1) for _ in texts]
    take_down(redis, proxy)
    for client, text in zip([*clients, proxy.connect()], [*texts, "SET k 1"]):
        send_all(client, commands(text))
    assert all(GIVEN_UP.fullmatch(client.read_to_end()) for client in clients)
    redis.start()
    assert wait_until(lambda: proxy.connect(db=1)("EXISTS", "k", "j") == 0, ignoring=Exception)


def test_the_command_of_a_client_that_gave_up_never_runs(redis, start_proxy):
    proxy = start_proxy(redis, upstream_wait="60s")
    client = proxy.connect(db=1)
    take_down(redis, proxy)
    client.send("SET", "k", 1)
    client.close()
    wait_until(lambda: proxy.stats()["connected_clients"] == 1)
    redis.start()
    assert proxy.connect(db=1)("EXISTS", "k") == 0


def test_what_waits_stays_in_the_clients_socket(redis, start_proxy):
    proxy = start_proxy(redis, upstream_wait="60s")
    client = proxy.connect(db=1)
    take_down(redis, proxy)
    client.socket.settimeout(0.3)
    with pytest.raises(TimeoutError):
        client.send_bytes(encode("SET", "k", b"v" * 1000) * 100_000)
    assert int(proxy.process_status("VmRSS")) < 100_000
    proxy.stop()  # and a client that waits does not hold that up


def test_writes_wait_in_order_for_sentinel_to_replace_a_dead_master(start_sentinels, start_proxy):
    group = start_sentinels()
    proxy = start_proxy(group.address, upstream_wait="60s")
    client = proxy.connect(db=1)
    take_down(group.master, proxy, save=False)
    assert client.pipeline(("RPUSH", "list", number) for number in range(3000)) == list(range(1, 3001))
    assert group.replicas[0].connect(db=1)("LLEN", "list") == 3000


def test_in_a_cluster_only_the_dead_masters_commands_wait_and_follow_its_slots(start_cluster, start_proxy):
    cluster = start_cluster(masters=2, replicas=1, cluster_node_timeout=60_000)
    dead, living = (f"app:{cluster.tag_on(master)}" for master in cluster.masters)
    app = add_app_user(cluster)
    proxy, hasty = start_proxy(cluster, upstream_wait="60s"), start_proxy(cluster, upstream_wait="100ms")
    writer, restricted, piecewise, scheduler, splitter = (
        proxy.connect(**user) for user in ({}, app, {}, {}, {}))
    assert all(each.call("SET", dead, 0) == b"OK" for each in (proxy, hasty))
    take_down(cluster.masters[0], proxy, save=False)

    send_all(writer, [("RPUSH", f"{key}:list", number) for number in range(300) for key in (dead, living)])
    send_all(restricted, [("INCR", f"{dead}:count")] * 50)
    splitter.send("MSET", f"{living}:a", 1, f"{dead}:a", 1)
    scheduler.send("LCN", "GET", f"{dead}:none")
    assert [piecewise("MULTI"), piecewise("INCR", f"{dead}:b")] == [b"OK", b"QUEUED"]
    piecewise.send("EXEC")
    assert proxy.call("SET", living, 1) == b"OK" and b"keys=" in proxy.call("INFO", "keyspace")
    client = hasty.connect()
    send_all(client, [("GET", living), ("GET", dead), ("GET", living)])
    assert client.read() == b"1" and GIVEN_UP.fullmatch(client.read_to_end())

    cluster.replicas[0].call("CLUSTER", "FAILOVER", "TAKEOVER")
    assert [writer.read() for _ in range(600)] == [length for length in range(1, 301) for _ in range(2)]
    assert [restricted.read() for _ in range(50)] == list(range(1, 51))
    assert [piecewise.read(), scheduler.read(), splitter.read()] == [[1], None, b"OK"]
