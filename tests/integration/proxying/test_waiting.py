"""Blocked clients, subscribers, caches and monitors are served as Redis serves them, and hold up nobody."""

import pytest

from support import LOOPBACK, Push, commands, wait_until
from support.versions import IS_VALKEY

BLOCKED_AND_WAKER = """
    BLPOP a b 0; RPUSH b v; BRPOP a 0; RPUSH a v; BLMOVE a d LEFT RIGHT 0; RPUSH a v; BRPOPLPUSH a d 0;
    RPUSH a v; BLMPOP 0 2 a b LEFT; RPUSH b v; BZPOPMIN z 0; ZADD z 1.5 m; BZPOPMAX z 0; ZADD z 1 m;
    BZMPOP 0 1 z MIN; ZADD z 1 m; XREADGROUP GROUP g c BLOCK 0 STREAMS x >; XADD x 1-1 f v;
    XREAD BLOCK 0 STREAMS x $; XADD x 2-1 f v
"""


@pytest.mark.parametrize("protocol", [2, 3])
def test_every_blocking_command_waits_and_is_served(twins, redis, protocol):
    waiter, other = twins.connect(protocol=protocol), twins.connect(protocol=protocol)
    other("XGROUP", "CREATE", "x", "g", "$", "MKSTREAM")
    steps = commands(BLOCKED_AND_WAKER)
    for blocking, waker in zip(steps[::2], steps[1::2]):
        waiter.send(*blocking)
        waiter.send("ECHO", "behind")
        redis.wait_for_blocked()
        twins.plain.wait_for_blocked()
        assert other("PING") == b"PONG" and waiter.proxied.is_silent()
        other(*waker)
        assert waiter.read(blocking) and waiter.read() == b"behind"


def test_a_blocked_client_that_leaves_takes_no_element(redis, proxy, client):
    with proxy.connect() as waiter:
        waiter.send("BLPOP", "l", 0)
        redis.wait_for_blocked()
    redis.wait_for_blocked(0)
    assert client.pipeline([["RPUSH", "l", "v"], ["LLEN", "l"]]) == [1, 1]


def test_a_blocked_client_can_be_unblocked_by_its_id(redis, proxy, client):
    waiter = proxy.connect()
    number = waiter("CLIENT", "ID")
    waiter.send("BLPOP", "l", 0)
    redis.wait_for_blocked()
    assert client("CLIENT", "UNBLOCK", number, "ERROR") == 1
    assert waiter.read().startswith("UNBLOCKED")


def test_wait_counts_the_clients_own_writes_and_holds_up_nobody(redis, start_redis, proxy, client):
    replica = start_redis(replicaof=(LOOPBACK, redis.port))
    replica.wait_for_sync()
    assert client.pipeline([["SET", "k", 1], ["WAIT", 1, 0]]) == [b"OK", 1]
    with replica.paused():
        client("SET", "k", 2)
        assert client("WAIT", 1, 50) == 0
        client.send("WAIT", 1, 0)
        redis.wait_for_blocked()
        assert proxy.call("GET", "k") == b"2"
    assert client.read() == 1
    assert replica.call("GET", "k") == b"2"


def test_another_clients_write_breaks_a_watch_and_stamping_does_not(twins):
    watcher, other = twins.connect(), twins.connect()
    for write, result in (("SET k v", None), ("SET j v; DEL none; SETNX k v", [b"v"])):
        watcher("WATCH", "k")
        other.run(write)
        assert watcher.run("MULTI; GET k; EXEC")[-1] == result


@pytest.mark.parametrize("protocol", [2, 3])
def test_messages_reach_subscribers_in_order(twins, protocol):
    subscriber, publisher = twins.connect(protocol=protocol), twins.connect()
    subscriber.run("SUBSCRIBE news; PSUBSCRIBE n*; SSUBSCRIBE shard")
    texts = [b"%d\r\n" % number for number in range(100)] + [b"x" * 300_000, b"__lcnproxy:v1:stamps"]
    for text in texts:
        assert publisher.pipeline([["PUBLISH", "news", text], ["SPUBLISH", "shard", text]]) == [2, 1]
        assert [subscriber.read()[-1] for _ in range(3)] == [text] * 3
    subscriber.proxied.close()
    wait_until(lambda: publisher.proxied("PUBSUB", "NUMSUB", "news") == [b"news", 0])


def test_a_cache_is_invalidated_by_push(twins):
    cache, writer = twins.connect(protocol=3), twins.connect()
    cache.run("CLIENT TRACKING ON NOLOOP; GET own; SET own v; GET k")
    writer("SET", "k", "v")
    push = cache.read()
    assert isinstance(push, Push) and push == [b"invalidate", [b"k"]]


def test_invalidations_can_be_redirected(proxy, client):
    listener, cache = proxy.connect(), proxy.connect()
    number = listener("CLIENT", "ID")
    listener("SUBSCRIBE", "__redis__:invalidate")
    cache("CLIENT", "TRACKING", "ON", "REDIRECT", number)
    cache("GET", "k")
    client("SET", "k", "v")
    assert listener.read() == [b"message", b"__redis__:invalidate", [b"k"]]


def test_client_caching_applies_to_a_write_that_is_stamped(twins):
    cache, writer = twins.connect(protocol=3), twins.connect()
    cache.run("CLIENT TRACKING ON OPTIN; CLIENT CACHING YES")
    cache("EVAL", "return redis.call('GET', KEYS[1])", 1, "k")
    writer("SET", "k", "v")
    assert cache.read() == [b"invalidate", [b"k"]]


def test_a_monitor_sees_commands_until_it_resets(proxy, client):
    monitor = proxy.connect()
    assert monitor("MONITOR") == b"OK"
    client("SET", "k", "v")
    while not monitor.read().endswith(b'"SET" "k" "v"'):
        pass
    monitor.send("RESET")
    while monitor.read() != b"RESET":
        pass
    assert monitor("GET", "k") == b"v"


@pytest.mark.skipif(IS_VALKEY, reason="Valkey 9.1 debugs the scripts of other clients, also with no proxy")
def test_the_script_debugger_stays_with_its_client(proxy, client):
    debugged = proxy.connect()
    debugged("SCRIPT", "DEBUG", "YES")
    assert client("EVAL", "return 1", 0) == 1
    assert b"Stopped at 1" in debugged("EVAL", "return 2", 0)[0]
    assert client("SET", "k", "v") == b"OK"
    assert debugged("continue") == [b"<endsession>"]
    assert debugged.read() == 2
