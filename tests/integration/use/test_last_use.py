"""The stored last use, by which a rule outlasts restarts, failovers and the wrap of Redis's idle clock."""

import time

import pytest

from integration.sweeping.helpers import DAY, create_idle, explain, keys_on, names, set_rules, settled, status
from integration.use.helpers import (OLD, SHARED, UNUSED, caught_up, copied, next_second, plan, start_replica,
                                     sweep)
from support import wait_until

REHEARSING = {"sweep": ("k*", *UNUSED), "sweep_dryrun": "yes", "sweep_interval": "100ms"}
WRAP = 2 ** 24


def delete_by_rules(proxy):
    proxy.call("PROXY", "CONFIG", "SET", "sweep-dryrun", "no")
    sweep(proxy.call, "RULES")


@pytest.mark.parametrize("config", [{}, {"maxmemory_policy": "allkeys-lru"}, {"appendonly": "yes"}], ids=str)
@pytest.mark.parametrize("proxy_stays", [True, False])
def test_a_rule_goes_on_after_restarts(start_proxy, start_redis, config, proxy_stays):
    redis = start_redis(**config)
    proxy = start_proxy(redis, **REHEARSING)
    create_idle(redis, ["k-stale", "k-direct", "k-proxied", "unruled"], OLD)
    redis.call("GET", "k-direct")
    copied(redis)
    proxy.call("PROXY", "CONFIG", "SET", "sweep-interval", "1h")
    proxy.call("GET", "k-proxied")
    wait_until(lambda: proxy.stats()["last_uses_stored"] >= 4)
    for _ in range(2):
        if not proxy_stays:
            proxy.stop()
        redis.restart(save=True)
        if not proxy_stays:
            proxy.start()
        proxy.call("PROXY", "CONFIG", "SET", "sweep-interval", "100ms")
        copied(redis)
    assert status(proxy.call)["holds"] == b"" and proxy.stats()["sweep_holds"] == 0
    assert plan(proxy.call, "*", *UNUSED)["kept"] == {"last-use": 2, "idle-clock": 1}
    assert explain(proxy.call, "k-stale")["used_at"] == pytest.approx(time.time() - OLD, abs=60)
    delete_by_rules(proxy)
    assert sweep(proxy.call) == 0 and keys_on(redis) == {"k-direct", "k-proxied", "unruled"}


def test_a_rule_goes_on_after_a_failover(start_proxy, start_sentinels):
    sentinels = start_sentinels()
    old, new = sentinels.master, sentinels.replicas[0]
    proxy = start_proxy(sentinels, **REHEARSING)
    create_idle(old, ["k-stale", "k-direct", "k-replica"], OLD)
    caught_up(old, new)
    old.call("GET", "k-direct")
    new.call("GET", "k-replica")
    copied(old)
    caught_up(old, new)
    sentinels.failover()
    wait_until(lambda: f"{new.port}" in proxy.log)
    old.stop()
    copied(new)
    proxy.call("PROXY", "CONFIG", "SET", "sweep-dryrun", "no")
    wait_until(lambda: "k-stale" not in keys_on(new))
    assert keys_on(new) == {"k-direct", "k-replica"}


def test_keys_wait_if_no_pass_ran_shortly_before_the_restart(start_proxy, redis, direct):
    proxy = start_proxy(redis, **REHEARSING)
    create_idle(redis, ["k-read"], OLD)
    copied(redis)
    proxy.stop()
    lapses, began, *rest = direct("HGET", SHARED, "copies:0").split()
    direct("HSET", SHARED, "copies:0", b" ".join([lapses, b"%d" % (int(began) - DAY * 1000), *rest]))
    direct("GET", "k-read")
    for _ in range(2):  # neither a pass nor a later restart that is bridged may end the wait
        redis.restart(save=True)
        proxy.start()
        copied(redis)
        assert b"UNUSED-FOR 30d is held until" in status(proxy.call)["holds"]
        assert sweep(proxy.call, "RULES", "DRYRUN") == 0
        proxy.stop()


def test_a_promoted_replica_is_held_until_resume_names_the_idle_clock(start_proxy, start_redis, redis):
    replica = start_replica(start_redis, redis)
    create_idle(redis, ["k-read"], OLD)
    caught_up(redis, replica)
    redis.call("GET", "k-read")
    replica.call("REPLICAOF", "NO", "ONE")
    proxy = start_proxy(replica, **REHEARSING)
    copied(replica)
    proxy.call("PROXY", "CONFIG", "SET", "sweep-dryrun", "no")
    copied(replica)
    assert keys_on(replica) == {"k-read"}
    proxy.call("LCN", "RESUME", "idle-clock")
    wait_until(lambda: not keys_on(replica))


def test_a_key_without_room_for_a_record_waits(start_proxy, redis, direct):
    create_idle(redis, names("k", 50), OLD)
    direct("SETRANGE", "ballast", 4_000_000, "x")
    direct("CONFIG", "SET", "maxmemory", int(redis.info("memory")["used_memory"] / 0.92) + 400_000)
    direct("CONFIG", "SET", "maxmemory", int(redis.info("memory")["used_memory"] / 0.91))
    proxy = start_proxy(redis, **REHEARSING)
    copied(redis)
    assert proxy.stats()["last_uses_withheld"] >= 50 and proxy.stats()["last_uses_stored"] == 0
    redis.restart(save=True)
    copied(redis)
    delete_by_rules(proxy)
    assert len(keys_on(redis)) == 51


def test_a_busy_key_is_recorded_once_a_period_by_all_proxies_together(start_proxy, redis, direct):
    first, second = settled(start_proxy(redis, **REHEARSING)), settled(start_proxy(redis))
    create_idle(redis, ["k", "other"], OLD)
    second.pipeline([("GET", "k"), ("GET", "other"), ("GET", "k-none")] * 500)
    wait_until(lambda: b"last_uses_stored:2" in second("PROXY", "STATS"), "another proxy's rule to count")
    copied(redis)
    before = direct("DUMP", "__lcnproxy:v1:stamps")
    first.pipeline([("GET", "k")] * 500)
    copied(redis)
    assert direct("DUMP", "__lcnproxy:v1:stamps") == before
    assert b"last_uses_stored:2" in second("PROXY", "STATS")


def test_a_rule_can_last_longer_than_the_idle_clock_runs(start_proxy, redis, direct):
    proxy = start_proxy(redis, sweep_interval="100ms")
    client = settled(proxy)
    create_idle(redis, ["k-stale", "k-read"], WRAP - 4)
    set_rules(client, f"k* UNUSED-FOR {WRAP + 1}s UNSTAMPED")
    copied(redis)
    wait_until(lambda: direct("OBJECT", "IDLETIME", "k-stale") < 60, "the clock to wrap")
    next_second()
    direct("GET", "k-read")
    wait_until(lambda: "k-stale" not in keys_on(redis))
    assert keys_on(redis) == {"k-read"}
