"""Redis drops the proxy's connections."""

from integration.faults.helpers import assert_stamps_writes, outcome
from support import Error, wait_until

CUT = ("CLIENT", "KILL", "TYPE", "normal")


def test_writes_whose_replies_were_lost_are_not_sent_again(redis, proxy, client, direct):
    client("RPUSH", "journal", "first")
    direct("PING")
    with redis.paused():
        for number in range(50):
            client.send("RPUSH", "journal", number)
        assert client.is_silent(0.1)
        direct.send(*CUT)
    replies = [client.read() for _ in range(50)]
    assert_stamps_writes(proxy)
    journal = redis.call("LRANGE", "journal", 0, -1)
    assert len(journal) == len(set(journal))
    for number, reply in enumerate(replies):
        assert isinstance(reply, Error) or journal[reply - 1] == b"%d" % number


def test_a_sharing_client_carries_on_after_its_link_is_killed(redis, proxy):
    client = proxy.connect(db=3)
    client("SET", "k", "v")
    redis.call(*CUT)
    wait_until(lambda: client.reply("GET", "k") == b"v")


def test_a_lost_watch_cannot_let_a_transaction_through(redis, client):
    client("WATCH", "k")
    redis.call(*CUT)
    redis.call("SET", "k", "theirs")
    for command in ("MULTI",), ("SET", "k", "mine"), ("EXEC",):
        assert outcome(client, *command) == "closed"
    assert redis.call("GET", "k") == b"theirs"


def test_a_reply_that_is_cut_short_is_never_patched_up(redis, proxy, client):
    value = b"x" * (1 << 20)
    client("SET", "large", value)
    for _ in range(100):
        client.send("GET", "large")
    assert client.read() == value
    redis.kill()
    try:
        for _ in range(99):
            reply = client.read()
            assert isinstance(reply, Error) or reply == value
    except ConnectionError:
        assert proxy.running


def test_the_idle_timeout_of_redis_costs_no_command(start_redis, start_proxy):
    redis = start_redis(timeout=1, hz=100)
    proxy = start_proxy(redis)
    client = proxy.connect(db=1)
    client("SET", "k", "v")
    wait_until(lambda: not any(link["db"] == "1" and link["cmd"] == "set" for link in redis.clients()))
    assert proxy.connect(db=1)("GET", "k") == b"v"
