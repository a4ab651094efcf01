"""Redis is down at the start, stops, restarts or is still loading."""

import socket
import time

import pytest

from integration.faults.helpers import assert_stamps_writes, outcome, wait_for_service
from support import LOOPBACK, Error, wait_until

COMMANDS = [("GET", "k"), ("SET", "k", 1), ("LCN", "CURRENT"), ("TIMEOUT", "SET", "t", "EX", 1),
            ("BLPOP", "l", 0)]


def test_the_proxy_starts_without_redis_and_serves_once_it_is_up(start_redis, start_proxy):
    redis = start_redis(start=False)
    proxy = start_proxy(redis, upstream_wait=0)
    for command in COMMANDS:
        assert proxy.connect().error(*command).startswith("LOADING lcnproxy cannot reach Redis (")
    redis.start()
    assert_stamps_writes(proxy)
    assert redis.call("EXISTS", "k") == 0


def test_a_client_keeps_its_database_and_protocol_over_a_restart(redis, proxy):
    client = proxy.connect(protocol=3, db=9)
    client("SET", "before", 1)
    redis.restart(save=True)
    assert client("SET", "after", 1) == b"OK"
    assert client.frame("HGETALL", "none") == b"%0\r\n"
    assert client("LCN", "GET", "after") > client("LCN", "GET", "before") == 1
    assert redis.connect(db=9)("EXISTS", "before", "after") == 2
    assert all(key.startswith(b"__lcnproxy:") for key in redis.call("KEYS", "*"))


@pytest.mark.parametrize("command", [
    ("WATCH", "k"), ("MULTI",), ("SUBSCRIBE", "news"), ("CLIENT", "TRACKING", "ON"), ("MONITOR",)])
def test_a_client_whose_state_is_lost_with_redis_is_closed(redis, proxy, command):
    client = proxy.connect(protocol=3)
    client(*command)
    redis.restart()
    wait_for_service(proxy)
    client.read_to_end()
    assert outcome(client, "PING") == "closed"


def test_a_blocked_client_is_not_left_waiting_for_a_dead_redis(redis, client):
    client.send("BLPOP", "list", 0)
    redis.wait_for_blocked()
    redis.kill()
    assert client.read_to_end()[:1] in (b"", b"-")


def test_a_redis_that_loads_for_long_speaks_for_itself_and_is_then_used(redis, start_proxy):
    proxy = start_proxy(redis, upstream_wait="200ms")
    client = proxy.connect()
    client("PING")
    redis.call("DEBUG", "POPULATE", 20_000, "key", 200)
    redis.call("CONFIG", "SET", "rdbcompression", "no")
    redis.stop(save=True)
    redis.config.update(key_load_delay=1000, loading_process_events_interval_bytes=1024)
    redis.spawn()
    wait_until(lambda: "is loading" in outcome(proxy.connect(), "GET", "key:1"))
    assert client.error("SET", "k", 1).startswith("LOADING")
    assert isinstance(client.reply("TIMEOUT", "SET", "t", "EX", 1), Error)
    redis.call("CONFIG", "SET", "key-load-delay", 0)
    assert_stamps_writes(proxy)
    assert client("EXISTS", "key:1", "k") == 1


def test_a_connect_that_gets_no_answer_has_a_deadline(start_proxy):
    """The kernel ignores new connections while a listener's queue is full."""
    with socket.create_server((LOOPBACK, 0), backlog=0) as deaf, socket.create_connection(deaf.getsockname()):
        proxy = start_proxy("%s:%d" % deaf.getsockname(), connect_timeout="200ms", upstream_wait="100ms")
        proxy.wait_for_log("timed out")
        assert isinstance(outcome(proxy.connect(), "GET", "k"), Error)


def test_connecting_backs_off_and_the_log_does_not_flood(start_redis, start_proxy):
    redis = start_redis(start=False)
    proxy = start_proxy(redis, upstream_wait=0)
    attempts, started = 0, time.monotonic()
    with socket.create_server((LOOPBACK, redis.port)) as rude:
        rude.setblocking(False)
        while time.monotonic() < started + 1 or attempts == 0:
            with proxy.connect() as client:
                assert isinstance(outcome(client, "GET", "k"), Error)
            try:
                rude.accept()[0].close()
                attempts += 1
            except BlockingIOError:
                pass
    assert attempts < 30 * (time.monotonic() - started)
    assert len(proxy.log.splitlines()) < 40
