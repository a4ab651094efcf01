"""Pub/sub, keyspace notifications and client-side caching, whichever node has the channel or the key."""

import pytest

from support import Push, Twins, commands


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
    assert "Cluster" in cache.error(*commands("CLIENT TRACKING ON REDIRECT 5")[0])
