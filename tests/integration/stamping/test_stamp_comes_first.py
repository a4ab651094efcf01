"""No write lands while its key still has an old stamp, which another proxy's sweep would act on."""

import pytest

from support import Error, commands, encode, wait_until
from support.acl import add_app_user, add_proxy_user
from support.versions import needs

LONG_KEY = "app:" + "k" * 4093


def sweep_just_after(writer, text, key, relay, sweeper):
    """The writer's proxy is too far from Redis to make up for a missing stamp before the sweep comes."""
    sweeper("SET", key, "old")
    threshold = sweeper("LCN", "CURRENT") + 1
    writer("PING")
    relay.round_trip = 0.15
    writer.send_bytes(b"".join(encode(*words) for words in commands(text.format(key))))
    wait_until(lambda: sweeper("GET", key) == b"new")
    assert sweeper("LCN", "SWEEP", "BELOW", threshold) == 0
    relay.round_trip = 0


@pytest.mark.parametrize("text", [
    "SET {} new", "MULTI; SET {} new; EXEC", "EVAL \"redis.call('SET', KEYS[1], 'new')\" 1 {}"])
def test_a_restricted_user_rewrites_a_key_with_a_long_name(redis, client, start_relay, start_proxy, text):
    relay = start_relay(redis, round_trip=0)
    sweep_just_after(start_proxy(relay).connect(**add_app_user(redis)), text, LONG_KEY, relay, client)


def test_the_proxy_cannot_ask_for_the_writers_rights(redis, client, start_relay, start_proxy):
    relay = start_relay(redis, round_trip=0)
    proxy = start_proxy(relay, **add_proxy_user(redis, "-acl|dryrun"))
    sweep_just_after(proxy.connect(**add_app_user(redis)), "SET {} new", "app:k", relay, client)


def test_a_refused_write_to_a_key_with_a_long_name_takes_no_number(redis, proxy, client):
    key = "other" + LONG_KEY
    redis.call("SET", key, "theirs")
    assert proxy.connect(**add_app_user(redis)).error("SET", key, "mine").startswith("NOPERM")
    assert client("LCN", "SWEEP", "OLDER-THAN", 0) == 0


def test_the_destination_of_a_command_that_blocked_is_not_stale(redis, client, start_proxy):
    proxy, app = start_proxy(redis), add_app_user(redis)
    forms = ["BLMOVE app:jobs {} RIGHT LEFT 0", "BRPOPLPUSH app:jobs {} 0"]
    cases = [(form, user) for form in forms for user in ({}, app)]
    workers = {f"app:busy{number}": proxy.connect(**user) for number, (_, user) in enumerate(cases)}
    for (busy, worker), (form, _) in zip(workers.items(), cases):
        worker.send(*form.format(busy).split())
    redis.wait_for_blocked(len(workers))
    client("SET", "clock", "value")
    wait_until(lambda: client("LCN", "SWEEP", "MATCH", "clock", "OLDER-THAN", "3s"))
    with proxy.paused():
        client("LPUSH", "app:jobs", *["job"] * len(workers))
        assert client("LCN", "SWEEP", "OLDER-THAN", "2s") == 0
    for busy, worker in workers.items():
        assert worker.read() == b"job"
        assert client("LRANGE", busy, 0, -1) == [b"job"] and client("LCN", "GET", busy) > 0


@needs(valkey=(8,))
def test_a_demoted_valkey_sends_no_client_past_the_proxy(redis, start_redis, client):
    successor = start_redis()
    client.reply("CLIENT", "CAPA", "redirect")
    client("SET", "k", "v")
    redis.call("REPLICAOF", *successor.address.split(":"))
    redis.wait_for_sync()
    replies = client.pipeline(commands("SET k w; GET k; MULTI; SET k w; EXEC"))
    assert isinstance(replies[0], Error) and str(successor.port) not in str(replies)


def test_a_write_that_a_subscriber_may_not_make_is_no_stamp_failure(proxy, client):
    client("SUBSCRIBE", "news")
    assert "only (P|S)SUBSCRIBE" in client.error("SET", "k", "v")
    client("PING")
    assert proxy.stats()["stamp_failures"] == 0
