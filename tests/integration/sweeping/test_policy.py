"""One policy: the rules and protections of every proxy bind every sweep."""

import random
import socket

import pytest

from integration.sweeping.helpers import (DAY, create_idle, explain, keys_on, names, set_rules, settled,
                                          wait_for_passes)
from integration.sweeping.plans import plan
from support import as_dict, wait_until
from support.acl import add_proxy_user, add_user

MONTH = ("UNUSED-FOR", "30d", "UNSTAMPED")
HALF_A_YEAR = ("UNUSED-FOR", "180d", "UNSTAMPED")
SHARED = "__lcnproxy:v1:shared"
# It publishes its rules, but does not delete by them.
ONLY_OBJECTS = {"sweep_dryrun": "yes"}


def create_old(server, *keys, days=40):
    create_idle(server, keys, days * DAY)


def rules_of(client):
    return {(row["rule"].decode(), row["source"].decode()) for row in map(as_dict, client("LCN", "RULES"))}


def texts_of(client):
    return sorted(rule for rule, _ in rules_of(client))


def wait_until_gone(client, count):
    wait_until(lambda: len(client("PROXY", "PEERS")) == count)


def test_a_never_of_one_proxy_binds_the_others(start_proxy, server):
    create_old(server, "billing:1", "other")
    rights = add_proxy_user(server)
    guard = start_proxy(server, sweep=("billing:*", "never"), **rights)
    settled(guard)("LCN", "RULES")
    client = settled(start_proxy(server, sweep=("*", *MONTH), **rights))
    assert keys_on(server) == {"billing:1"}
    assert client("LCN", "SWEEP", "MATCH", "billing:1", *MONTH) == 0
    found = explain(client, "billing:1")
    assert (found["verdict"], found["rule"]) == (b"keep", b"billing:* never")
    assert f"{socket.gethostname()} {guard.address}" in found["source"].decode()
    assert rules_of(client) == rules_of(guard.connect()) and len(rules_of(client)) == 2


def test_a_more_specific_rule_keeps_what_a_broader_one_would_delete(start_proxy, redis):
    create_old(redis, "user:1", "user:1:prefs")
    create_old(redis, "user:2:prefs", days=185)
    proxy = start_proxy(redis, sweep=[("user:*", *MONTH), ("user:*:prefs", *HALF_A_YEAR)])
    client = settled(proxy)
    assert keys_on(redis) == {"user:1:prefs"}
    assert explain(client, "user:1:prefs")["rule"] == b"user:*:prefs UNUSED-FOR 180d UNSTAMPED"
    for match in ((), ("MATCH", "user:*"), ("MATCH", "user:[1]:pref?")):
        assert client("LCN", "SWEEP", *match, *MONTH) == 0
    assert client("LCN", "SWEEP", "MATCH", "user:*:prefs", *MONTH) == 1


def test_equally_specific_rules_of_two_proxies_must_agree(start_proxy, redis):
    create_old(redis, "a:young", "b:young")
    create_old(redis, "a:old", days=185)
    settled(start_proxy(redis, sweep=[("a:*", *HALF_A_YEAR), ("*", *HALF_A_YEAR)], **ONLY_OBJECTS))
    client = settled(start_proxy(redis, sweep=[("a:*", *MONTH), ("b:*", *MONTH)]))
    assert keys_on(redis) == {"a:young"}
    assert client("LCN", "SWEEP", "MATCH", "a:*", *MONTH) == 1


def test_a_specific_rule_that_needs_a_stamp_keeps_a_key_without_one(start_proxy, redis):
    create_old(redis, "a:1", "b:1", "c:1")
    settled(start_proxy(redis, sweep=[("a:*", "OLDER-THAN", "1d"), ("b:*", "BELOW", 5)], **ONLY_OBJECTS))
    assert start_proxy(redis).call("LCN", "SWEEP", *MONTH) == 1 and keys_on(redis) == {"a:1", "b:1"}


def specificity(pattern):
    return len(pattern.replace("*", "").replace("?", ""))


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_random_rules_of_three_proxies_agree_with_a_model(start_proxy, redis, seed):
    chance = random.Random(seed)
    ages = {f"{a}:{b}:{days}": days for a in "abc" for b in "xyz" for days in (15, 25, 35, 45)}
    for days in set(ages.values()):
        create_old(redis, *(key for key in ages if ages[key] == days), days=days)
    patterns = ["*", "a*", "b:*", "*:x:*", "?:y*", "a:x*", "c:z:*", "*5", "*:45", "b:?:25"]
    lists = [[(pattern, chance.choice([10, 20, 30, 40, 40, None]))
              for pattern in chance.sample(patterns[1:], 3)]
             for _ in range(3)]
    lists[0].append(("*", 10))
    clients = [settled(start_proxy(redis, sweep_interval="1h")) for _ in lists]
    for client, rules in zip(clients, lists):
        set_rules(client, *(f"{glob} UNUSED-FOR {days}d UNSTAMPED" if days else f"{glob} never"
                            for glob, days in rules))

    def goes(key, proxy):
        matching = [[rule for rule in rules if key in matches[rule[0]]] for rules in lists]
        if not matching[proxy] or any(days is None for rules in matching for _, days in rules):
            return False
        glob, days = matching[proxy][0]
        objections = [other_days for index, rules in enumerate(matching) for other, other_days in rules
                      if specificity(other) + (index != proxy) > specificity(glob)]
        return ages[key] > max([days, *objections])

    matches = {pattern: {key.decode() for key in redis.call("KEYS", pattern)} for pattern in patterns}
    by_any = {key for key in ages if any(goes(key, proxy) for proxy in range(3))}
    assert {key for key in ages if explain(clients[1], key)["verdict"] == b"delete"} == by_any
    assert sum(row["keys"] for row in plan(clients[2])) == len(by_any)
    left = set(ages)
    for proxy, client in enumerate(clients):
        client("LCN", "SWEEP", "RULES")
        left = {key for key in left if not goes(key, proxy)}
        assert keys_on(redis) == left


def test_a_never_outlives_its_proxy_until_unprotect(start_proxy, server):
    create_old(server, "a:1", "b:1")
    guard = start_proxy(server, sweep=[("a:*", "never"), ("b:*", "never")])
    client = settled(start_proxy(server))
    wait_until(lambda: len(rules_of(client)) == 2)
    assert client("LCN", "UNPROTECT", "a:*") == 0, "a running proxy's settings have it"
    guard.kill()
    wait_until_gone(client, 1)
    assert client("LCN", "SWEEP", *MONTH) == 0
    assert [client("LCN", "UNPROTECT", "a:*") for _ in range(2)] == [1, 0]
    assert client("LCN", "SWEEP", *MONTH) == 1 and keys_on(server) == {"b:1"}


def test_other_rules_bind_for_an_hour_after_their_proxy(start_proxy, redis, client, direct):
    create_old(redis, "a:1")
    create_old(redis, "a:2", days=185)
    other = start_proxy(redis, sweep=("a:*", *HALF_A_YEAR), **ONLY_OBJECTS)
    settled(other)
    assert explain(client, "a:2")["verdict"] == b"delete"
    other.stop()
    wait_until_gone(client, 1)
    assert explain(client, "a:2")["verdict"] == b"keep", "no proxy proposes it now"
    assert client("LCN", "SWEEP", *MONTH) == 1 and keys_on(redis) == {"a:1"}

    [(field, value)] = [pair for pair in as_dict(direct("HGETALL", SHARED)).items()
                        if pair[0].startswith("rules:")]
    until_ms, rules = value.split(b" ", 1)
    assert 3600 <= int(until_ms) / 1000 - int(direct("TIME")[0]) <= 3800
    direct("HSET", SHARED, field, b"1000 " + rules)
    assert start_proxy(redis).call("LCN", "SWEEP", *MONTH) == 1


def test_a_proxy_that_starts_again_replaces_its_own(start_proxy, redis, client):
    create_old(redis, "a:1", "b:1")
    proxy = start_proxy(redis, file="sweep a:* never\nsweep b:* UNUSED-FOR 180d UNSTAMPED\n")
    settled(proxy)
    proxy.file.write_text("sweep * UNUSED-FOR 30d UNSTAMPED\n")
    proxy.restart()
    settled(proxy)
    assert texts_of(client) == ["* UNUSED-FOR 30d UNSTAMPED"] and keys_on(redis) == set()
    proxy.file.write_text("")
    proxy.restart()
    wait_until(lambda: texts_of(client) == [])


def test_proxies_that_share_a_port_keep_their_own_rules_while_both_run(start_proxy, redis, client):
    old = start_proxy(redis, sweep=("a:*", "never"), reuse_port="yes")
    wait_until(lambda: texts_of(client) == ["a:* never"])
    start_proxy(redis, sweep=("b:*", "never"), reuse_port="yes", port=old.port)
    wait_until(lambda: texts_of(client) == ["a:* never", "b:* never"])
    old.stop()
    wait_until(lambda: texts_of(client) == ["b:* never"])


def store_entries(start_proxy, redis, entries):
    """As if other proxies had written them, and were gone."""
    first = start_proxy(redis)
    first.call("LCN", "PROTECT", "")
    first.call("LCN", "UNPROTECT", "")
    first.stop()
    for name, rules in entries.items():
        redis.call("HSET", SHARED, f"rules:{name}", f"0 {rules}\n")


def test_equal_protections_of_many_former_containers_become_few(start_proxy, redis):
    entries = {f"never {number:012x} pod-{number} 0.0.0.0:6380": "a:* never" for number in range(120)}
    store_entries(start_proxy, redis, {**entries, "never ffffffffffff another 0.0.0.0:6380": "b:* never"})
    client = start_proxy(redis).connect()
    wait_until(lambda: len(rules_of(client)) < 100)
    assert set(texts_of(client)) == {"a:* never", "b:* never"}


def test_a_rule_that_cannot_be_read_protects_its_pattern(start_proxy, redis):
    create_old(redis, "a:1", "b:1")
    store_entries(start_proxy, redis, {"sweep 0123456789ab later 0.0.0.0:6380": "a:* LARGER-THAN 1mb"})
    assert start_proxy(redis).call("LCN", "SWEEP", *MONTH) == 1 and keys_on(redis) == {"a:1"}


def test_rules_are_published_again_after_a_flush(start_proxy, server):
    guard = settled(start_proxy(server, sweep=[("a:*", "never"), ("b:*", *HALF_A_YEAR)]))
    guard("LCN", "PROTECT", "c:*")
    guard("FLUSHALL")
    create_old(server, "a:1", "b:1", "c:1", "d:1")
    client = start_proxy(server).connect()
    wait_until(lambda: len(rules_of(client)) == 3)
    assert client("LCN", "SWEEP", *MONTH) == 1 and keys_on(server) == {"a:1", "b:1", "c:1"}


@pytest.mark.parametrize("pattern, key",
                         [("a b:*", "a b:1"), ("#\\[*", "#[1"), (b"\xff\n*", b"\xff\n1"), ("", "")])
def test_protect_is_stored_in_redis(start_proxy, redis, direct, pattern, key):
    create_old(redis, key)
    first = start_proxy(redis)
    assert [first.call("LCN", "PROTECT", pattern) for _ in range(2)] == [b"OK"] * 2
    first.stop()
    client = start_proxy(redis).connect()
    assert [source for _, source in rules_of(client)] == ["LCN PROTECT"]
    assert client("LCN", "SWEEP", *MONTH) == 0 and explain(client, key)["source"] == b"LCN PROTECT"
    assert [client("LCN", "UNPROTECT", pattern) for _ in range(2)] == [1, 0]
    assert client("LCN", "SWEEP", *MONTH) == 1


def test_a_protection_binds_a_sweep_that_is_running_elsewhere(start_proxy, redis, client, direct):
    create_old(redis, *names("a:", 3000), *names("b:", 3000))
    sweeper = settled(start_proxy(redis, sweep_time_percent=3))
    sweeper("LCN", "SWEEP", *MONTH, "ASYNC")
    wait_until(lambda: direct("DBSIZE") < 5950)
    client("LCN", "PROTECT", "a:*")
    protected = set(direct("KEYS", "a:*"))
    sweeper("PROXY", "CONFIG", "SET", "sweep-time-percent", 100)
    wait_until(lambda: direct("KEYS", "b:*") == [])
    assert protected and set(direct("KEYS", "a:*")) == protected


def test_all_of_it_works_with_memory_full(start_proxy, redis, direct):
    create_old(redis, "a:1", "b:1", "c:1")
    direct("CONFIG", "SET", "maxmemory", 1)
    guard = settled(start_proxy(redis, sweep=("a:*", "never")))
    assert guard("LCN", "PROTECT", "b:*") == b"OK"
    assert [row["keys"] for row in plan(guard, "* UNUSED-FOR 30d UNSTAMPED")] == [1]
    settled(start_proxy(redis, sweep=("*", *MONTH)))
    assert keys_on(redis) == {"a:1", "b:1"} and guard("LCN", "UNPROTECT", "b:*") == 1


def test_a_never_from_config_set_survives_a_reload_until_unprotect(start_proxy, redis, client):
    proxy = start_proxy(redis, file="sweep a:* never\n")
    own = settled(proxy)
    set_rules(own, "b:* never")
    assert texts_of(client) == ["a:* never", "b:* never"]
    proxy.file.write_text("")
    own("PROXY", "RELOAD")
    assert texts_of(client) == ["b:* never"] and own("PROXY", "CONFIG", "GET", "sweep")[1] == b"b:* never"
    assert own("LCN", "UNPROTECT", "b:*") == 1 and texts_of(client) == []


def test_sweep_dryrun_binds_commands(start_proxy, redis):
    create_old(redis, *names("k", 20))
    client = settled(start_proxy(redis, sweep=("*", *MONTH), sweep_dryrun="yes", sweep_max_deletes="10%"))
    for words in (MONTH, (*MONTH, "LIMIT", 1), (*MONTH, "ASYNC"), ("RULES",)):
        assert "sweep-dryrun" in client.error("LCN", "SWEEP", *words)
    assert client("LCN", "SWEEP", *MONTH, "DRYRUN") == 20 == len(keys_on(redis))


def test_a_below_rule_waits_for_the_counter(start_proxy, redis):
    proxy = start_proxy(redis, sweep=("k:*", "BELOW", 400, "TRUST-STAMPS"), sweep_interval="10ms")
    client = proxy.connect()
    client.pipeline([("SET", key, 1) for key in names("k:", 3)])
    wait_for_passes(proxy, 3)
    assert len(keys_on(redis)) == 3 and b"waits" in explain(client, "k:0")["reason"]
    assert proxy.log.count("BELOW 400, above the current LCN") == 1
    assert plan(client)[0]["kept"] == {"counter-too-low": 3}
    client.pipeline([("SET", "other", 1)] * 397)
    wait_until(lambda: keys_on(redis) == {"other"})


def test_the_most_rules_work_and_more_are_refused(start_proxy, redis, client):
    create_old(redis, *(f"tenant:{number}:x" for number in range(0, 10000, 10)), "x:7:cart", "other")
    rules = [f"tenant:{number}:* UNUSED-FOR 30d UNSTAMPED" for number in range(5000)]
    rules += [f"tenant:{number}:* never" for number in range(5000, 7500)]
    rules += [f"*:{number}:cart never" for number in range(2500)]
    proxy = start_proxy(redis, file="".join(f"sweep {rule}\n" for rule in rules))
    own = settled(proxy)
    assert proxy.stats()["sweep_rules"] == len(client("LCN", "RULES")) == 10000
    assert len(keys_on(redis)) == 502 and len(plan(client)) == 5000
    assert client("LCN", "SWEEP", *MONTH) == 251
    assert "at most 10000 rules" in own.error("PROXY", "CONFIG", "SET", "sweep", "\n".join(rules[:5000] * 6))
    assert "1024 bytes" in own.error("PROXY", "CONFIG", "SET", "sweep", "x" * 1025 + " never")


def test_a_proxy_without_rules_stores_nothing(start_proxy, server):
    create_old(server, "k")
    client = settled(start_proxy(server))
    assert (client("LCN", "RULES"), client("LCN", "PLAN"), client("LCN", "UNPROTECT", "k")) == ([], [], 0)
    assert explain(client, "k")["verdict"] == b"keep"
    assert sum(master.call("DBSIZE") for master in getattr(server, "masters", [server])) == 1


def test_changing_the_policy_needs_the_right_to_sweep(proxy, redis):
    reader = proxy.connect(**add_user(redis, "reader", "~*", "+@read"))
    blind = proxy.connect(**add_user(redis, "blind", "~*", "+@all", "-scan"))
    assert reader("LCN", "RULES") == []
    for user, line in [(reader, "PROTECT a"), (reader, "UNPROTECT a"), (blind, "RULES"), (blind, "PLAN")]:
        assert user.error("LCN", *line.split()).startswith("NOPERM")
