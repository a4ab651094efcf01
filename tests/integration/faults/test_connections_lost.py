"""Redis drops the proxy's connections."""

import pytest

from integration.faults.helpers import assert_stamps_writes, outcome, wait_for_service
from support import encode, wait_until

CUT = ("CLIENT", "KILL", "TYPE", "normal")


@pytest.fixture
def relay(start_relay, redis):
    return start_relay(redis, round_trip=0)


def test_writes_whose_replies_were_lost_are_not_sent_again(redis, relay, start_proxy):
    proxy = start_proxy(relay)
    client = proxy.connect()
    client("RPUSH", "journal", 0)
    with relay.losing_replies():
        client.send_bytes(b"".join(encode("RPUSH", "journal", number) for number in range(1, 11)))
        wait_until(lambda: redis.call("LLEN", "journal") == 11)
    assert client.read_to_end() == b""
    assert_stamps_writes(proxy)
    assert redis.call("LRANGE", "journal", 0, -1) == [b"%d" % number for number in range(11)]


def test_a_sharing_client_carries_on_after_its_connection_is_killed(redis, proxy):
    client = proxy.connect(db=3)
    client("SET", "k", "v")
    redis.call(*CUT)
    wait_until(lambda: not any(each["db"] == "3" for each in redis.clients()))
    wait_for_service(proxy)
    assert client("GET", "k") == b"v"


@pytest.mark.parametrize("verb", [("LCN", "GET", "k"), ("TIMEOUT", "SET", "t", "EX", 60)])
def test_a_verb_in_flight_closes_its_client_too(redis, relay, start_proxy, verb):
    client = start_proxy(relay).connect()
    client(*verb)
    with relay.losing_replies():
        client.send(*verb)
        assert client.is_silent(0.2)
    assert client.read_to_end() == b""


def test_a_lost_watch_cannot_let_a_transaction_through(redis, client):
    client("WATCH", "k")
    redis.call(*CUT)
    redis.call("SET", "k", "theirs")
    for command in ("MULTI",), ("SET", "k", "mine"), ("EXEC",):
        assert outcome(client, *command) == "closed"
    assert redis.call("GET", "k") == b"theirs"


def test_a_reply_that_is_cut_short_is_never_patched_up(redis, relay, start_proxy):
    redis.call("SET", "large", b"x" * (4 << 20))
    client = start_proxy(relay).connect()
    whole = client.frame("GET", "large")
    with relay.losing_replies(after=2 << 20):
        client.send_bytes(encode("GET", "large") + encode("PING"))
        wait_until(lambda: not client.is_silent())
    received = client.read_to_end()
    assert 0 < len(received) < len(whole) and whole.startswith(received)


def test_the_idle_timeout_of_redis_costs_no_command(start_redis, start_proxy):
    redis = start_redis(timeout=1, hz=100)
    proxy = start_proxy(redis)
    client = proxy.connect(db=1)
    client("SET", "k", "v")
    wait_until(lambda: not any(each["db"] == "1" and each["cmd"] == "set" for each in redis.clients()))
    assert proxy.connect(db=1)("GET", "k") == b"v"
