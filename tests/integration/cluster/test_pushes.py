"""Pub/sub, keyspace notifications and client-side caching, whichever node has the channel or the key."""

import pytest

from support import Push, Twins, commands
from support.acl import add_user


@pytest.mark.parametrize("protocol", [2, 3])
def test_a_subscriber_hears_what_it_would_from_one_server(proxy, redis, tags, protocol):
    twins = Twins(proxy, redis)
    subscriber, publisher = twins.connect(protocol=protocol), twins.connect()
    subscriber.run("; ".join(["SUBSCRIBE news", "PSUBSCRIBE *", *(f"SSUBSCRIBE {tag}" for tag in tags)]))
    assert publisher("PUBLISH", "news", "hello") in (2, 4)
    assert [subscriber.read()[0], subscriber.read()[0]] == [b"message", b"pmessage"]
    for tag in tags:
        publisher("SPUBLISH", tag, "hello")
        assert subscriber.read()[0] == b"smessage"
    subscriber.run(f"PING; UNSUBSCRIBE; PUNSUBSCRIBE; SUNSUBSCRIBE {tags[0]}; PING")

    subscriber.proxied.send("SUNSUBSCRIBE")
    left = [subscriber.proxied.read(), subscriber.proxied.read()]
    assert [count for _, _, count in left] == [1, 0]
    assert sorted(channel.decode() for _, channel, _ in left) == sorted(tags[1:])
    assert subscriber.proxied("PING") == b"PONG"


def test_a_message_published_on_any_node_arrives_once(client, cluster):
    client("PSUBSCRIBE", "*")
    for master in cluster.masters:
        master.call("PUBLISH", "news", master.port)
        assert client.read()[3] == b"%d" % master.port
    assert client("PING") == [b"pong", b""]


def test_notifications_come_from_every_master(proxy, client, tags):
    proxy.call("CONFIG", "SET", "notify-keyspace-events", "EA")
    try:
        client("PSUBSCRIBE", "__keyevent@0__:*")
        for tag in tags:
            proxy.call("HSET", tag, "field", 1)
            assert client.read()[2:] == [b"__keyevent@0__:hset", tag.encode()]
        assert client("PUNSUBSCRIBE")[2] == 0
        assert client.pipeline(("DEL", tag) for tag in tags) == [1, 1, 1]
    finally:
        proxy.call("CONFIG", "SET", "notify-keyspace-events", "")


def test_invalidations_come_from_every_master(proxy, tags):
    cache = proxy.connect(protocol=3)
    cache("CLIENT", "TRACKING", "ON")
    for tag in tags:
        cache("GET", tag)
        proxy.call("SET", tag, 1)
        assert cache.read() == Push([b"invalidate", [tag.encode()]])


@pytest.mark.parametrize("subscribes_first", [True, False])
@pytest.mark.parametrize("mode", [(), ("BCAST",)])
def test_invalidations_are_redirected_from_every_master(proxy, tags, subscribes_first, mode):
    listener, cache = proxy.connect(), proxy.connect()
    track = ("CLIENT", "TRACKING", "ON", "REDIRECT", listener("CLIENT", "ID"), *mode)
    steps = [lambda: listener("SUBSCRIBE", "__redis__:invalidate"), lambda: cache(*track)]
    for step in steps if subscribes_first else reversed(steps):
        step()
    assert cache("CLIENT", "GETREDIR") == track[4]
    for tag in tags:
        cache("GET", tag)
        proxy.call("SET", tag, 1)
        assert listener.read() == [b"message", b"__redis__:invalidate", [tag.encode()]]
    assert "does not exist" in cache.error("CLIENT", "TRACKING", "ON", "REDIRECT", 1 << 30)


def test_a_resp3_client_gets_redirected_invalidations_without_subscribing(proxy, tags):
    listener, cache = proxy.connect(), proxy.connect()
    cache("CLIENT", "TRACKING", "ON", "REDIRECT", listener("HELLO", 3)[b"id"])
    for tag in tags:
        cache("GET", tag)
        proxy.call("SET", tag, 1)
        assert listener.read() == Push([b"invalidate", [tag.encode()]])


def test_tracking_and_notifications_outlast_a_change_of_protocol_and_user(proxy, cluster, tags):
    user = add_user(cluster, "reader", "~*", "&*", "+@all", "-set")
    writer, reader = proxy.connect(), proxy.connect()
    reader("CLIENT", "TRACKING", "ON")
    reader("HELLO", 3)
    reader("SUBSCRIBE", "__keyspace@0__:none")
    reader("AUTH", user["user"], user["password"])
    for tag in tags:
        assert reader("GET", tag) is None and reader.error("SET", tag, 0).startswith("NOPERM")
        writer("SET", tag, 1)
        assert reader.read() == [b"invalidate", [tag.encode()]]
    assert all(master.call("PUBSUB", "NUMSUB", "__keyspace@0__:none")[1] == 1 for master in cluster.masters)


def test_opting_out_holds_for_one_command_only(proxy, tags):
    cache = proxy.connect(protocol=3)
    cache.pipeline(commands(f"CLIENT TRACKING ON OPTOUT; CLIENT CACHING NO; GET {tags[0]}"))
    cache.pipeline(("GET", tag) for tag in tags[1:])
    for tag in tags:
        proxy.call("SET", tag, 1)
    assert sorted(cache.read()[1][0].decode() for _ in tags[1:]) == sorted(tags[1:])
    assert cache("PING") == b"PONG"


def test_whoever_would_miss_a_new_masters_events_is_closed(start_cluster, start_proxy):
    cluster = start_cluster(masters=1, notify_keyspace_events="Ex")
    proxy = start_proxy(cluster)
    expiries, monitor, cache, plain = (proxy.connect(protocol=3) for _ in range(4))
    expiries("SUBSCRIBE", "__keyevent@0__:expired")
    monitor("MONITOR")
    cache("CLIENT", "TRACKING", "ON", "BCAST")
    plain("SUBSCRIBE", "news")
    cluster.add_node()
    with cluster.migrating("moved"):
        pass
    for client in expiries, monitor, cache:
        client.read_to_end()
    assert plain("PING") == b"PONG"
    expiries = proxy.connect()
    expiries("SUBSCRIBE", "__keyevent@0__:expired")
    proxy.call("SET", "moved", 1, "PX", 1)
    assert expiries.read()[2] == b"moved"
