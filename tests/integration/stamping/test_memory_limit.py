"""stamp-memory-limit: stamps never crowd out the keys, and a key without a stamp is never taken for stale."""

import itertools

import pytest

from integration.stamping.helpers import (STAMPS, burst, fill_to, loose, masters_of, pack_all, packed_count,
                                          stamped)
from integration.sweeping.helpers import DAY, create_idle, plant
from soak.memory import POLICIES, Scenario, compare
from support import commands, wait_until
from support.acl import add_app_user, add_proxy_user
from support.versions import VERSION

EVICTING = [policy for policy in POLICIES if policy != "noeviction"]
VALUE = "x" * 700
ROOM = 4_000_000


def names(count, prefix="app:key:"):
    """Long names make large stamps, so that few writes fill the room."""
    return [f"{prefix}{number:0400}" for number in range(count)]


def limit_memory(servers, policy, room=ROOM):
    for node in masters_of(servers):
        used = node.info("memory")["used_memory"]
        node.call("CONFIG", "SET", "maxmemory-policy", policy, "maxmemory", used + room)


def keys_held(servers):
    return sum(len(node.call("KEYS", "app:*")) for node in masters_of(servers))


def set_and_delete(client, count):
    """Without eviction the keys must fit, so they go again at once and only their stamps pile up."""
    for first in range(0, count, 100):
        keys = names(100, f"app:{{{first}}}:")
        assert burst(client, keys, "v") == [] and client("DEL", *keys) == 100


@pytest.mark.parametrize("scenario", [
    Scenario("rewrite", 50, "noeviction"),
    Scenario("rewrite", 99, "volatile-lru"),
    Scenario("churn", 80, "noeviction"),
    Scenario("churn", 89, "allkeys-random", restricted=True),
    Scenario("growth", 60, "noeviction"),
    Scenario("growth", 55, "allkeys-lfu", restricted=True),
    Scenario("large values", 60, "noeviction"),
    Scenario("direct growth", 60, "noeviction"),
], ids=str)
def test_a_workload_that_redis_carries_alone_meets_no_error_and_no_eviction(tmp_path, scenario):
    """A quick form of `make soak ARGS=--memory`."""
    directly, proxied = compare(tmp_path, scenario, seed=1, keys=15_000)
    assert (proxied.errors, proxied.evictions) == (directly.errors, directly.evictions) == (0, 0)
    assert proxied.stamps_given_back + proxied.stamps_packed > 0 or scenario.workload in ("rewrite", "churn")


@pytest.mark.parametrize("share, policy", [(0.8, "allkeys-lru"), (0.95, "noeviction")])
def test_rewriting_every_key_of_a_small_full_redis_does_no_harm(start_redis, start_proxy, share, policy):
    redis, keys = start_redis(maxmemory_policy=policy), [f"key:{number}" for number in range(50_000)]
    burst(redis.connect(), keys, "x" * 100)
    if VERSION >= (8,):  # these store the keys in less, and 5% of that is below the proxy's fixed cost
        redis.call("SETRANGE", "ballast", 7_000_000, "x")
    redis.call("CONFIG", "SET", "maxmemory", int(redis.info("memory")["used_memory"] / share))
    proxy = start_proxy(redis)
    assert burst(proxy.connect(), keys, "y" * 100) == [] and redis.info("stats")["evicted_keys"] == 0
    assert proxy.stats()["stamps_withheld"] > 0
    assert "stamps are being withheld" in proxy.log and "raise maxmemory" in proxy.log


@pytest.mark.parametrize("policy", ["volatile-lru", "volatile-ttl", "allkeys-lru", "allkeys-random"])
def test_a_cache_refuses_nothing_and_holds_as_many_keys_as_without_stamps(redis, direct, start_proxy, policy):
    proxy = start_proxy(redis, **add_proxy_user(redis))
    client = proxy.connect()
    limit_memory(redis, policy, 2 * ROOM)
    assert burst(client, names(10_000), VALUE, "EX", 1000) == []
    held = keys_held(redis)
    assert proxy.stats()["stamps_withheld"] > 0 and proxy.stats()["stamps_given_back"] > 0
    direct("FLUSHALL")
    assert burst(direct, names(10_000), VALUE, "EX", 1000) == []
    assert held >= 0.97 * keys_held(redis)


def test_no_policy_refuses_a_write_in_a_cluster(start_cluster, start_proxy):
    cluster = start_cluster(masters=2)
    proxy = start_proxy(cluster)
    client = proxy.connect()
    # Newer servers pay for each slot in use, which would leave little of so small a room.
    keys = [f"app:{{{number % 500}}}{name}" for number, name in enumerate(names(8000, ""))]
    for policy in ["volatile-lru", "allkeys-lfu", "noeviction"]:
        client("FLUSHALL")
        limit_memory(cluster, policy, ROOM * 3 // 4)
        withheld = proxy.stats()["stamps_withheld"]
        if policy == "noeviction":
            set_and_delete(client, 15_000)
        else:
            assert burst(client, keys, VALUE, "EX", 1000) == [], policy
            assert keys_held(cluster) > 3000 and len(stamped(cluster)) < 100, policy
        assert proxy.stats()["stamps_withheld"] > withheld, policy


@pytest.mark.parametrize("restricted", [False, True])
def test_the_stamps_of_short_lived_keys_do_not_fill_a_store(redis, proxy, restricted):
    client = proxy.connect(**add_app_user(redis) if restricted else {})
    limit_memory(redis, "noeviction", ROOM)
    set_and_delete(client, 11_000)
    assert proxy.stats()["stamps_withheld"] > 0


def test_stamps_are_withheld_only_while_redis_is_nearly_full_and_they_are_over_the_limit(redis, start_proxy):
    redis.call("SETRANGE", "ballast", 60_000_000, "x")
    proxy = start_proxy(redis, stamp_memory_limit="10kb")
    client = proxy.connect()
    burst(client, names(500), "v")
    serial = iter(range(10**6))

    def new_key_is_stamped():
        key = f"new{next(serial)}"
        return client.pipeline([("SET", key, 1), ("LCN", "GET", key)])[1] is not None

    fill_to(redis, 0.95)
    wait_until(lambda: not new_key_is_stamped())
    before = client("LCN", "CURRENT")
    client("MSET", names(1)[0], "w", "other", "w")
    assert client.pipeline([("LCN", "GET", names(1)[0]), ("LCN", "GET", "other")]) == [before + 1, None]
    for limit, is_stamped in ("25%", True), ("0", True), ("0.1%", False):
        client("PROXY", "CONFIG", "SET", "stamp-memory-limit", limit)
        assert new_key_is_stamped() == is_stamped, limit
    fill_to(redis, 0.8)
    assert new_key_is_stamped()


def test_over_ninety_percent_stamps_are_renewed_where_they_are_and_none_is_added(redis, start_proxy):
    redis.call("SETRANGE", "ballast", 30_000_000, "x")
    client = start_proxy(redis).connect()
    client("SET", "packed", 1)
    pack_all(start_proxy, redis)
    client("SET", "loose", 1)
    redis.call("SET", "unstamped", 1)
    fill_to(redis, 0.93)
    wait_until(lambda: client("SET", "wait", 1) and not redis.call("HDEL", STAMPS, "wait"))
    for write in "SET {} 2", "LCN TOUCH {}":
        first = client("LCN", "CURRENT") + 1
        for key in "packed", "loose", "unstamped":
            client(*write.format(key).split())
        packed, renewed, none = (client("LCN", "GET", key) for key in ("packed", "loose", "unstamped"))
        assert first <= packed < renewed and none is None and loose(redis) == {"loose"}
    for condition in commands(f"BELOW {first}; OLDER-THAN 1m; LAG 100"):
        assert client("LCN", "SWEEP", *condition) == 0


def test_packing_comes_before_dropping_and_the_youngest_go_first(redis, direct, start_proxy):
    direct("SETRANGE", "ballast", 20_000_000, "x")
    prefixes = {age: f"age{age}:{'k' * 40}" for age in range(10, 0, -1)}
    for age, prefix in prefixes.items():
        plant(direct, prefix, 5000, age=age)
    proxy = start_proxy(redis)
    client = proxy.connect()
    fill_to(redis, 1.0)
    wait_until(lambda: redis.info("memory")["used_memory"] < 0.97 * redis.info("memory")["maxmemory"])
    assert proxy.stats()["stamps_packed"] > 0 and len(stamped(redis)) == 50_000

    pack_all(start_proxy, redis)
    wait_until(lambda: fill_to(redis, 0.973) or proxy.stats()["stamps_given_back"] > 0)
    direct("CONFIG", "SET", "maxmemory", 0)
    assert proxy.stats()["stamps_dropped"] > 0 and "youngest stamps are being dropped" in proxy.log
    kept = stamped(redis)
    assert {f"{prefixes[age]}{n}" for age in range(7, 11) for n in range(5000)} <= kept and len(kept) < 50_000
    assert client("LCN", "SWEEP", "MATCH", "age1:*", "OLDER-THAN", "1ms", "TRUST-STAMPS") < 5000


@pytest.mark.parametrize("limit, least", [("0", 20_000), ("250kb", 5000)])
def test_a_limit_is_room_that_stamps_may_keep(redis, direct, start_proxy, limit, least):
    direct("SETRANGE", "ballast", 60_000_000, "x")
    plant(direct, "k", 20_000)
    pack_all(start_proxy, redis)
    proxy = start_proxy(redis, stamp_memory_limit=limit)
    wait_until(lambda: proxy.stats()["stamps_stored"] == 20_000)
    fill_to(redis, 0.995)
    wait_until(lambda: proxy.call("SET", "k0", 1) and (limit == "0" or packed_count(redis) < 12_000))
    assert burst(proxy.connect(), [f"k{n}" for n in range(20)], "v") == [] and packed_count(redis) >= least


def test_the_tour_works_on_a_restarted_redis_that_is_95_percent_full(start_redis, start_proxy):
    redis = start_redis(maxmemory_policy="volatile-lru", maxmemory="1gb")
    create_idle(redis, [f"forgotten:{n}" for n in range(3000)], 40 * DAY, "x" * 10_000)
    redis.restart(save=True)
    fill_to(redis, 0.95)
    redis.call("CONFIG", "SET", "maxmemory-policy", "noeviction")
    proxy = start_proxy(redis)
    client = proxy.connect()
    assert b"forgotten:" in client("LCN", "REPORT", "UNUSED-FOR", "30d", "UNSTAMPED")
    tour = commands("""SET session:ann token; SET session:bob token; LCN GET session:bob;
        LCN SWEEP MATCH session:* BELOW 2; TIMEOUT SET order:42 PX 20 PAYLOAD unpaid;
        BRPOP timeout-task-list 15""")
    *replies, (_, task) = (client(*words) for words in tour)
    assert replies == [b"OK", b"OK", None, 0, b"OK"] and b"unpaid" in task

    client("LCN", "RESUME", "idle-clock")
    assert client("LCN", "SWEEP", "UNUSED-FOR", "30d", "UNSTAMPED", "LIMIT", 1000) == 1000
    wait_until(lambda: client("SET", "session:ann", "token") and client("LCN", "GET", "session:ann"))
    client("SET", "session:bob", "token")
    assert client("LCN", "SWEEP", "MATCH", "session:*", "BELOW", client("LCN", "GET", "session:bob")) == 1


def test_no_live_key_is_swept_while_the_limit_comes_and_goes(redis, start_proxy):
    redis.call("SETRANGE", "ballast", 60_000_000, "x")
    limited, sweeping = start_proxy(redis, stamp_memory_limit="1kb"), start_proxy(redis, stamp_memory_limit=0)
    client, live = limited.connect(), []
    for turn in range(1000):
        fill_to(redis, 0.95 if turn % 2 else 0.5)
        stale = f"stale{turn}"
        sweeping.call("SET", stale, "value")
        mark = client("LCN", "CURRENT")
        live = live[-100:] + names(20, f"app:{turn}:")
        assert burst(client, live, turn) == []
        sweeping.call("LCN", "SWEEP", "BELOW", mark + 1, "TRUST-STAMPS")
        assert client.pipeline([("EXISTS", *live), ("EXISTS", stale)]) == [len(live), 0]
        if turn > 10 and limited.stats()["stamps_withheld"] > 100:
            return
    pytest.fail("the limit never came")


@pytest.mark.parametrize("write", ["LPOP list", "LMPOP 2 list other LEFT"])
def test_with_memory_full_the_stamp_is_renewed_before_the_write(redis, proxy, client, write):
    client("RPUSH", "list", 1, 2)
    monitor = redis.connect()
    redis.call("CONFIG", "SET", "maxmemory", 1)
    monitor("MONITOR")
    client.pipeline(commands(write))
    seen = b""
    while b"POP" not in (line := monitor.read()):
        seen += line
    assert f'"HSET" "{STAMPS}" "list"'.encode() in seen
    assert proxy.stats()["stamp_failures"] == 0


def test_the_statistics_count_the_stamps_of_every_proxy(redis, proxy, start_proxy):
    other = start_proxy(redis)
    burst(proxy.connect(), names(300), "v")
    burst(proxy.connect(db=5), names(700), "v")
    wait_until(lambda: other.stats()["stamps_stored"] == proxy.stats()["stamps_stored"] == 1000)
    assert 430_000 < other.stats()["stamp_memory_bytes"] < 600_000
    redis.call("FLUSHALL")
    wait_until(lambda: proxy.stats()["stamps_stored"] == proxy.stats()["stamp_memory_bytes"] == 0)


def test_the_statistics_cover_every_master(cluster, start_proxy):
    burst(start_proxy(cluster).connect(), names(300), "v")
    proxy = start_proxy(cluster)
    wait_until(lambda: proxy.stats()["stamps_stored"] == len(stamped(cluster)) == 300)


def test_a_restricted_users_write_waits_for_room_too(redis, direct, start_proxy):
    direct("SETRANGE", "ballast", 30_000_000, "x")
    plant(direct, "k", 50_000, age=0)
    proxy = start_proxy(redis)
    client = proxy.connect(**add_app_user(redis))
    wait_until(lambda: proxy.stats()["stamps_stored"] == 50_000)
    for number in itertools.count():  # until the proxy has seen how full Redis is
        fill_to(redis, 0.94)
        if client("SET", f"app:{number}", "value") and proxy.stats()["stamps_withheld"] > 0:
            break
    assert client("SET", "app:large", "x" * 1_200_000) == b"OK" and proxy.stats()["stamps_packed"] > 0
