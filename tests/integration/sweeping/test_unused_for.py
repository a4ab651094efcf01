"""UNUSED-FOR, and the ways in which Redis's idle clock can mislead."""

import pytest

from integration.sweeping.helpers import (DAY, create_idle, keys_of, keys_on, plant, scan_all, set_idle,
                                          set_rules, settled, wait_for_passes)
from support import wait_until
from support.acl import add_app_user, add_proxy_user


def plant_unused(direct, prefix, count=1):
    plant(direct, prefix, count, age=DAY)
    for i in range(count):
        set_idle(direct, f"{prefix}{i}", DAY)


def test_it_spares_keys_that_are_read_or_written_past_the_proxy(client, direct):
    plant_unused(direct, "k", 5)
    client("GET", "k0")
    direct("GET", "k1")
    direct("APPEND", "k2", "!")
    client("LCN", "TOUCH", "k3")
    assert client("LCN", "SWEEP", "UNUSED-FOR", "1h") == 1
    assert keys_of(direct) == {"k0", "k1", "k2", "k3"}


def test_it_spares_a_counter_whose_value_redis_shares_with_an_idle_key(client, direct):
    plant(direct, "k", 2)
    direct("SET", "k0", 7)
    set_idle(direct, "k0", DAY)
    direct("SET", "k1", 6)
    direct("INCR", "k1")
    client("LCN", "SWEEP", "UNUSED-FOR", "1h")
    assert direct("EXISTS", "k1") == 1


def test_looking_changes_no_idle_time(start_proxy, redis, direct, tmp_path):
    plant_unused(direct, "k")
    proxy = start_proxy(redis, sweep=("*", "UNUSED-FOR", "2d"), sweep_archive=tmp_path / "archive")
    client = settled(proxy)
    for line in ("GET k0", "INFO k0", "SCAN 0 UNUSED-FOR 1h", "REPORT UNUSED-FOR 1h", "ADOPT BACKDATE",
                 "SWEEP UNUSED-FOR 1h DRYRUN"):
        client("LCN", *line.split())
    assert direct("OBJECT", "IDLETIME", "k0") >= DAY - 1
    assert client("LCN", "SWEEP", "UNUSED-FOR", "1h") == 1


def test_it_is_refused_under_lfu_and_waits_once_lfu_ends(start_proxy, start_redis):
    redis = start_redis(maxmemory_policy="allkeys-lfu")
    direct = redis.connect()
    plant(direct, "k")
    proxy = start_proxy(redis, sweep=[("k*", "UNUSED-FOR", "1h"), ("*", "BELOW", 9)], sweep_interval="10ms")
    client = settled(proxy)
    for line in ("SWEEP UNUSED-FOR 1h", "SCAN 0 UNUSED-FOR 1h", "REPORT UNUSED-FOR 1h", "ADOPT BACKDATE"):
        assert "LFU" in client.error("LCN", *line.split())
    proxy.wait_for_log("deletes nothing")

    client("CONFIG", "SET", "maxmemory-policy", "noeviction")
    wait_until(lambda: "held" in client.error("LCN", "SWEEP", "UNUSED-FOR", "1h"))
    set_idle(direct, "k0", DAY)
    wait_for_passes(proxy)
    assert "held" in client.error("LCN", "SWEEP", "UNUSED-FOR", "1h")
    assert keys_of(direct) == {"k0"}


def test_it_waits_when_another_server_process_has_taken_over(redis, proxy, client):
    redis.restart()
    direct = redis.connect()
    plant_unused(direct, "k")
    wait_until(lambda: "held" in proxy.connect().error("LCN", "SWEEP", "UNUSED-FOR", "1h"), ignoring=OSError)
    assert keys_of(direct) == {"k0"}
    assert proxy.call("LCN", "SWEEP", "OLDER-THAN", "1h") == 1


def test_exists_counts_as_use_of_a_key_of_any_type(start_proxy, redis):
    proxy = start_proxy(redis, **add_proxy_user(redis))
    direct, client = redis.connect(db=2), proxy.connect(db=2, **add_app_user(redis))
    writes = [("SET", "app:string", "v"), ("HSET", "app:hash", 1, 1), ("RPUSH", "app:list", 1),
              ("SADD", "app:set", 1), ("ZADD", "app:zset", 1, 1), ("XADD", "app:stream", "*", 1, 1),
              ("SET", "app:untested", "v")]
    direct.pipeline(writes)
    keys = [write[1] for write in writes]
    for key in keys:
        set_idle(direct, key, DAY)
    assert client("EXISTS", *keys[:6], "app:none") == 6
    wait_until(lambda: [direct("OBJECT", "IDLETIME", key) > 3600 for key in keys] == [False] * 6 + [True])


def test_exists_keeps_a_key_but_inspection_does_not(start_proxy, server):
    client = settled(start_proxy(server))
    create_idle(server, ["tested", "{t}queued", "inspected", "a", "b"])
    set_rules(client, "* UNUSED-FOR 1h UNSTAMPED")
    client.pipeline([("EXISTS", "tested"), ("MULTI",), ("EXISTS", "{t}queued"), ("EXEC",),
                     ("EXISTS", "a", "b"), ("TYPE", "inspected"), ("TTL", "inspected")])
    wait_until(lambda: set(scan_all(client, "RULES")) == {"inspected"})
    assert client("LCN", "SWEEP", "RULES") == 1 and len(keys_on(server)) == 4


def test_the_touches_after_exists_are_coalesced(start_proxy, redis, direct):
    direct("SET", "k", "v")
    client = settled(start_proxy(redis, sweep=("*", "UNUSED-FOR", "30d")))
    assert set(client.pipeline([("EXISTS", "k")] * 2000)) == {1}
    calls = wait_until(lambda: redis.info("commandstats").get("cmdstat_touch"))
    assert int(calls.split(",")[0].removeprefix("calls=")) < 200


def test_what_an_lfu_policy_left_in_the_clocks_is_no_idle_time(start_proxy, start_redis):
    """No proxy saw the policy change. Read as a time, such a clock can be any number of days."""
    redis = start_redis(maxmemory_policy="allkeys-lfu")
    redis.call("MSET", "a", "value", "b", "value")
    redis.call("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
    create_idle(redis, ["old"], 40 * DAY)
    duration = min(redis.call("OBJECT", "IDLETIME", "a"), 30 * DAY) // 2 + 1
    assert settled(start_proxy(redis))("LCN", "SWEEP", "UNUSED-FOR", f"{duration}s", "UNSTAMPED") == 1
    assert keys_on(redis) == {"a", "b"}


@pytest.mark.parametrize("way", ["this proxy", "another proxy", "past the proxies"])
def test_a_quiet_stream_stays_while_a_consumer_is_blocked_on_it(start_proxy, redis, proxy, client, way):
    server = {"this proxy": proxy, "past the proxies": redis}.get(way) or start_proxy(redis)
    redis.call("XGROUP", "CREATE", "events", "group", "$", "MKSTREAM")
    consumer = server.connect()
    consumer.send("XREADGROUP", "GROUP", "group", "me", "BLOCK", 0, "STREAMS", "events", ">")
    redis.wait_for_blocked()
    redis.call("SET", "later", "value")
    wait_until(lambda: client("LCN", "SWEEP", "UNUSED-FOR", "2s", "UNSTAMPED"))
    assert keys_on(redis) == {"events"}
