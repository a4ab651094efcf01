"""The background sweeper: its rules, its databases, and the stamps that it clears away."""

from integration.sweeping.helpers import STAMPS, keys_of, names, plant, settled, wait_for_passes
from support import wait_until


def test_the_first_matching_rule_decides_and_never_wins_anywhere(start_proxy, redis, direct):
    for prefix in ("a:long:", "a:keep:", "a:", "b:", "c:"):
        plant(direct, prefix)
    client = settled(start_proxy(redis, sweep=[
        ("a:long:*", "OLDER-THAN", "30d"), ("a:*", "OLDER-THAN", "1h"), ("b:*", "LAG", 0),
        ("*keep*", "never")]))
    assert keys_of(direct) == {"a:long:0", "a:keep:0", "c:0"}
    assert client("LCN", "SWEEP", "OLDER-THAN", 0) == 1
    assert keys_of(direct) == {"a:long:0", "a:keep:0"}


def test_each_key_of_a_step_is_held_to_its_own_rule(start_proxy, redis, direct):
    for prefix in ("aged:", "numbered:", "unused:", "both:"):
        plant(direct, prefix, 100)
    direct("MGET", *set(names("unused:", 100)) - {"unused:7"})
    settled(start_proxy(redis, sweep=[
        ("aged:*", "OLDER-THAN", "1h"), ("numbered:*", "BELOW", 151), ("unused:*", "UNUSED-FOR", "1h"),
        ("both:*", "LAG", 0, "OLDER-THAN", "2d")]))
    in_use = set(names("unused:", 100)) - {"unused:7"}
    assert keys_of(direct) == {*names("numbered:", 100)[50:], *in_use, *names("both:", 100)}


def test_every_database_is_swept_even_behind_one_that_fails(start_proxy, redis, direct):
    direct("SET", STAMPS, "not a hash")
    databases = [redis.connect(db=db) for db in (1, 7, 15)]
    for database in databases:
        plant(database, "k", 300)
    proxy = start_proxy(redis, sweep=("*", "OLDER-THAN", "1h"))
    proxy.wait_for_log("failed: WRONGTYPE")
    assert [keys_of(database) for database in databases] == [set()] * 3
    assert proxy.stats()["sweep_passes_failed"] == 1


def test_an_empty_database_stays_empty(start_proxy, redis):
    redis.call("SET", "unstamped", 1)
    wait_for_passes(start_proxy(redis, sweep_interval="10ms"))
    assert redis.info()["rdb_changes_since_last_save"] == 1


def test_new_rules_and_a_new_interval_take_effect(proxy, client, direct):
    plant(direct, "k")
    client("PROXY", "CONFIG", "SET", "sweep", "k* OLDER-THAN 1h")
    client("PROXY", "CONFIG", "SET", "sweep-interval", "10ms")
    wait_until(lambda: keys_of(direct) == set())


def test_sweeping_resumes_after_its_connections_are_cut(start_proxy, redis, direct):
    plant(direct, "k", 4000)
    proxy = start_proxy(redis, sweep=("*", "OLDER-THAN", "1h"), sweep_time_percent=20)
    wait_until(lambda: direct("DBSIZE") < 4000)
    direct("CLIENT", "KILL", "TYPE", "normal")
    wait_until(lambda: keys_of(direct) == set())
    assert proxy.stats()["sweep_passes_failed"] == 0


def test_sweeping_goes_on_with_memory_full(start_proxy, redis, direct):
    plant(direct, "k", 10)
    direct("CONFIG", "SET", "maxmemory", 1)
    start_proxy(redis, sweep=("*", "OLDER-THAN", "1h"))
    wait_until(lambda: keys_of(direct) == set())


def test_a_counter_as_long_as_a_stamp_is_not_taken_for_one(start_proxy, redis, direct):
    direct("HSET", STAMPS, "__lcnproxy:counter", 10**12)
    assert settled(start_proxy(redis))("LCN", "CURRENT") == 10**12
