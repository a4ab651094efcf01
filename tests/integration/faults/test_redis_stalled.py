"""Redis is stopped, paused or busy in a script."""

import socket

from integration.faults.helpers import assert_stamps_writes, outcome, wait_for_service
from support import wait_until


def test_a_late_answer_never_goes_to_a_later_command(redis, start_proxy):
    proxy = start_proxy(redis, upstream_timeout="500ms")
    wait_until(lambda: outcome(proxy.connect(), "MSET", "a", "first", "b", "second") == b"OK")
    client, other = proxy.connect(), proxy.connect()
    assert client("PING") == other("PING")
    with redis.paused():
        assert outcome(client, "GET", "a") == "closed"
        other.send("GET", "b")
    assert other.read() == b"second"
    assert "upstream-timeout" in proxy.log


def test_a_write_that_timed_out_is_not_sent_again(redis, start_proxy):
    proxy = start_proxy(redis, upstream_timeout="500ms")
    wait_for_service(proxy)
    client = proxy.connect()
    client("INCR", "count")
    with redis.paused():
        assert outcome(client, "INCR", "count") == "closed"
    wait_for_service(proxy)
    assert redis.call("GET", "count") in (b"1", b"2")


def test_new_clients_and_verbs_have_a_deadline_too(redis, start_proxy):
    proxy = start_proxy(redis, upstream_timeout="300ms", connect_timeout="300ms", upstream_wait="300ms")
    wait_for_service(proxy)
    commands = [("PING",), ("HELLO", 3), ("SELECT", 2), ("WATCH", "k"), ("LCN", "CURRENT"),
                ("TIMEOUT", "COUNT")]
    with redis.paused():
        clients = [proxy.connect() for _ in commands]
        for client, command in zip(clients, commands):
            client.send(*command)
            client.socket.shutdown(socket.SHUT_WR)
        assert all(client.read_to_end()[:1] in (b"", b"-") for client in clients)
    assert_stamps_writes(proxy)


def test_clients_that_sign_in_do_not_wait_out_each_others_deadlines(redis, start_proxy):
    proxy = start_proxy(redis, upstream_timeout="1s", connect_timeout="300ms", upstream_wait=0)
    wait_for_service(proxy)
    clients = [proxy.connect() for _ in range(10)]
    for client in clients:
        client("PING")
    before = proxy.stats()["upstream_failures"]
    with redis.paused():
        proxy.wait_for_log("no answer from Redis")
        for number, client in enumerate(clients):
            client.send("AUTH", f"user{number}", "password")
        assert all("upstream-timeout" in client.read() for client in clients)
    wait_for_service(proxy)
    assert proxy.stats()["upstream_failures"] - before < len(clients)


def test_blocked_clients_and_idle_subscribers_outlast_every_timeout(redis, start_proxy):
    proxy = start_proxy(redis, upstream_timeout="500ms", connect_timeout="500ms")
    wait_for_service(proxy)
    blocked, waiting, subscriber = proxy.connect(), proxy.connect(), proxy.connect()
    blocked.send("BZPOPMIN", "z", 0)
    waiting.send("WAIT", 1, 0)
    subscriber("SUBSCRIBE", "news")
    redis.wait_for_blocked(2)
    assert blocked.is_silent(1.2) and waiting.is_silent() and subscriber.is_silent()
    redis.call("ZADD", "z", 1, "member")
    redis.call("PUBLISH", "news", "hello")
    assert blocked.read() == [b"z", b"member", b"1"]
    assert subscriber.read() == [b"message", b"news", b"hello"]


def test_reads_go_on_while_writes_are_paused(redis, proxy, client):
    client("SET", "k", "old")
    client("TIMEOUT", "SET", "tick", "PX", 1, "EVERY", "10ms")
    redis.call("CLIENT", "PAUSE", 60_000, "WRITE")
    wait_until(lambda: redis.info()["blocked_clients"] >= 1)  # the dispatcher
    assert client("GET", "k") == b"old"
    assert proxy.connect()("GET", "k") == b"old"
    client.send("SET", "k", "new")
    assert client.is_silent(0.1)
    redis.call("CLIENT", "UNPAUSE")
    assert client.read() == b"OK"
    assert client("LCN", "GET", "k") == 2


def test_a_busy_script_can_be_killed_through_the_proxy(start_redis, start_proxy):
    proxy = start_proxy(start_redis(busy_reply_threshold=20))
    runner, other = proxy.connect(), proxy.connect()
    other("SET", "k", "old")
    runner.send("EVAL", "while true do end", 0)
    wait_until(lambda: str(other.reply("GET", "k")).startswith("BUSY"))
    assert other.error("SET", "k", "new").startswith("BUSY")
    assert outcome(proxy.connect(), "SCRIPT", "KILL") == b"OK"
    assert "killed" in runner.read()
    assert_stamps_writes(proxy)
    assert other("GET", "k") == b"old"
