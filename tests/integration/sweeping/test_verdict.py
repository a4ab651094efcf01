"""One verdict for sweeps, dry runs, LCN SCAN and LCN EXPLAIN, with UNSTAMPED and rules for one database."""

import random
import time

import pytest

from integration.sweeping.helpers import (DAY, STAMPS, create_idle, explain, keys_of, keys_on, names, plant,
                                          read_log, scan_all, set_idle, set_rules, settled, write)
from support import wait_until
from support.acl import add_app_user, add_proxy_user
from support.versions import needs

UNUSED = ("UNUSED-FOR", "1h", "UNSTAMPED")


def test_unstamped_sweeps_by_idle_time_and_stores_no_stamp(start_proxy, server):
    old, used = names("old:", 700), names("used:", 50)
    create_idle(server, old + used + ["kept"])
    client = settled(start_proxy(server, sweep=("kept", "never")))
    client("MGET", *used)
    assert client("LCN", "SWEEP", "UNUSED-FOR", "1h") == 0
    assert scan_all(client, *UNUSED, "COUNT", 100) == dict.fromkeys(old, 0)
    assert [client("LCN", "SWEEP", *UNUSED, *dry) for dry in (["DRYRUN"], [])] == [700, 700]
    assert keys_on(server) == {*used, "kept"}
    masters = getattr(server, "masters", [server])
    assert sum(master.call("DBSIZE") for master in masters) == 51 + 1, "and the shared state"


def test_unstamped_still_heeds_a_stamp_that_is_young_or_damaged(client, redis, direct):
    plant(direct, "old")
    client("MSET", "young", 1, "damaged", 1)
    create_idle(redis, ["old0", "young", "damaged"])
    direct("HSET", STAMPS, "damaged", "?")
    assert scan_all(client, *UNUSED) == {"old0": 1}
    assert client("LCN", "SWEEP", *UNUSED) == 1 and keys_of(direct) == {"young", "damaged"}


def test_a_rule_reaches_unstamped_keys_and_still_drops_dead_stamps(start_proxy, redis, direct):
    create_idle(redis, ["a:idle", "b:idle"])
    plant(direct, "b:old", 2)
    direct("DEL", "b:old1")
    settled(start_proxy(redis, sweep=[("a:*", *UNUSED), ("b:*", "OLDER-THAN", "1h")]))
    assert keys_of(direct) == {"b:idle"}
    wait_until(lambda: direct("HEXISTS", STAMPS, "b:old1") == 0)


@pytest.mark.parametrize("words, complaint", [
    ("OLDER-THAN 3M", "ambiguous"), ("UNUSED-FOR 1.5M", "ambiguous"), ("UNSTAMPED", "only condition"),
    ("OLDER-THAN 1d UNSTAMPED", "only condition"), ("UNUSED-FOR 1d BELOW 5 UNSTAMPED", "only condition"),
    ("UNUSED-FOR 0 UNSTAMPED", "above 0"), ("UNUSED-FOR 30", "without a unit"),
    ("OLDER-THAN 1.5", "without a unit"), ("TRUST-STAMPS", "needs a condition"),
])
def test_conditions_that_could_mislead_are_refused_everywhere(client, words, complaint):
    for command in (["SWEEP"], ["SCAN", 0], ["REPORT"]):
        assert complaint in client.error("LCN", *command, *words.split())
    assert complaint in client.error("PROXY", "CONFIG", "SET", "sweep", f"* {words}")


def test_only_a_rule_may_ask_for_more_than_the_idle_clock_spans(client):
    assert "190 days" in client.error("LCN", "SWEEP", "UNUSED-FOR", "28w")
    rules = "a UNUSED-FOR 400d\nb OLDER-THAN 1d TRUST-STAMPS"
    set_rules(client, rules)
    assert client("PROXY", "CONFIG", "GET", "sweep")[1] == rules.encode()


def test_bad_rules_and_options_are_refused(client):
    for rule in ("* DB never", "* DB -1 never", "* DB 1", "* DB 1 DB 2 never", "* never LAG 1"):
        assert client.error("PROXY", "CONFIG", "SET", "sweep", rule).startswith("ERR")
    for line in ("SWEEP RULES BELOW 5", "SWEEP BELOW 5 LIMIT -1", "SWEEP RULES FORCE",
                 "SCAN 0 RULES ABOVE 1"):
        assert client.error("LCN", *line.split()).startswith("ERR")


def test_a_rule_can_be_for_one_database(start_proxy, redis):
    databases = [redis.connect(db=db) for db in range(3)]
    for database in databases:
        plant(database, "a", age=8 * DAY)
        plant(database, "b", age=8 * DAY)
    client = settled(start_proxy(redis, sweep=[
        ("a*", "DB", 1, "OLDER-THAN", "1w"), ("b*", "OLDER-THAN", "1w"), ("b*", "DB", 2, "never")]))
    assert [keys_of(database) for database in databases] == [{"a0"}, set(), {"a0", "b0"}]
    assert client("PROXY", "CONFIG", "GET", "sweep")[1].endswith(b"b* DB 2 never")


def test_suspicious_durations_are_warned_of(start_proxy, redis):
    proxy = start_proxy(redis, sweep=[("b", "UNUSED-FOR", "30s"), ("c", "OLDER-THAN", "1m")])
    settled(proxy)
    warnings = [line for line in proxy.log.splitlines() if "warning" in line]
    assert len(warnings) == 1 and "'b UNUSED-FOR 30s' has a duration of under a minute" in warnings[0]


@pytest.mark.parametrize("seed", [1, 2])
def test_every_way_of_asking_agrees_with_the_sweep(start_proxy, server, tmp_path, seed):
    chance = random.Random(seed)
    client = settled(start_proxy(server, sweep_log=tmp_path / "log", sweep_interval="1h"))
    keys = [f"{chance.choice('abcd')}:{chance.choice('xyz')}:{i}" for i in range(200)]
    create_idle(server, keys[:100], 5 * DAY)
    create_idle(server, keys[100:], 2 * 3600)
    client("LCN", "ADOPT", "MATCH", "*[0-4]", "BACKDATE")
    write(client, chance.sample(keys, 20))
    client("MGET", *chance.sample(keys, 20))
    conditions = ["UNUSED-FOR 1d UNSTAMPED", "UNUSED-FOR 1h UNSTAMPED", "UNUSED-FOR 1h", "OLDER-THAN 1d"]
    chance.shuffle(conditions)
    set_rules(client, *map(" ".join, zip(("a:x*", "a*", "b*", "c*"), conditions)), "*:z:* never")

    doomed = {key for key in keys if explain(client, key)["verdict"] == b"delete"}
    assert 10 < len(doomed) < 100 and not any(":z:" in key or key[0] == "d" for key in doomed)
    assert set(scan_all(client, "RULES")) == doomed
    assert set(scan_all(client, "RULES", "MATCH", "b*", "COUNT", 1000)) == {k for k in doomed if k[0] == "b"}
    assert [client("LCN", "SWEEP", "RULES", *dry) for dry in (["DRYRUN"], [])] == [len(doomed)] * 2
    assert keys_on(server) == set(keys) - doomed
    assert sorted(line["key"] for line in read_log(tmp_path / "log")) == sorted(doomed)


def test_explain_says_why_and_when(client, redis, direct):
    plant(direct, "aged:", age=DAY)
    plant(direct, "unused:", age=10 * DAY)
    set_idle(direct, "unused:0", DAY)
    plant(direct, "stale:", age=5 * DAY)
    create_idle(redis, ["aged:unstamped", "kept", "other"])
    client("RPUSH", "stale:queue", "task")
    client("TIMEOUT", "SET", "later", "EX", 1000, "QUEUE", "stale:queue")
    set_rules(client, "aged:* OLDER-THAN 3d", "unused:* UNUSED-FOR 1w", "stale:* OLDER-THAN 2d", "kept never")

    aged, unused, stale = (explain(client, key) for key in ("aged:0", "unused:0", "stale:0"))
    assert list(aged) == ["verdict", "reason", "rule", "lcn", "written_at", "idle_seconds", "due_at",
                          "used_at",
                          "source"]
    assert (aged["verdict"], aged["rule"], aged["lcn"]) == (b"keep", b"aged:* OLDER-THAN 3d", 1)
    assert aged["due_at"] - aged["written_at"] in (3 * DAY, 3 * DAY + 1) and b"24 hours ago" in aged["reason"]
    assert unused["due_at"] == pytest.approx(time.time() + 6 * DAY, abs=30)
    assert direct("OBJECT", "IDLETIME", "unused:0") >= unused["idle_seconds"] >= DAY - 1
    assert stale["verdict"] == b"delete" and stale["due_at"] <= time.time()
    for key, verdict, rule, why in [
            ("aged:unstamped", b"keep", b"aged:* OLDER-THAN 3d", b"no stamp"),
            ("kept", b"keep", b"kept never", b"never"), ("other", b"keep", None, b"No rule"),
            ("stale:queue", b"keep", b"stale:* OLDER-THAN 2d", b"queue"),
            ("stale:none", b"absent", None, b"not exist"), (STAMPS, b"absent", None, b"not exist")]:
        found = explain(client, key)
        assert (found["verdict"], found["rule"], found["due_at"]) == (verdict, rule, None)
        assert why in found["reason"]


def test_the_new_subcommands_ask_for_rights(proxy, redis, direct):
    plant(direct, "app:")
    app = proxy.connect(**add_app_user(redis))
    assert explain(app, "app:0")["lcn"] == 1
    for line in ("EXPLAIN secret", "SWEEP RULES", "RESUME", "RESTORE"):
        assert app.error("LCN", *line.split()).startswith("NOPERM")


def test_the_manuals_rights_are_enough(start_proxy, server, tmp_path):
    create_idle(server, names("k", 20))
    proxy = start_proxy(server, **add_proxy_user(server), sweep=("*", *UNUSED), sweep_max_deletes="50%",
                        sweep_log=tmp_path / "log")
    client = settled(proxy)
    assert len(keys_on(server)) == 10 and client("LCN", "RESUME") == b"OK"
    assert explain(client, keys_on(server).pop())["verdict"] == b"delete"


@needs(valkey=(9,))
def test_a_cluster_with_several_databases(start_proxy, start_cluster, tmp_path):
    cluster = start_cluster(cluster_databases=16)
    proxy = start_proxy(cluster, sweep_archive=tmp_path / "archive")
    first, second, keys = settled(proxy), proxy.connect(db=1), names("k", 40)
    write(first, keys[:5])
    write(second, keys)
    assert second("LCN", "TOUCH", *keys) == 40 and second("LCN", "GET", "k30") == scan_all(second)["k30"]
    set_rules(first, "* DB 1 OLDER-THAN 0")
    assert set(scan_all(second, "RULES")) == set(keys) and explain(second, "k30")["verdict"] == b"delete"
    first("PROXY", "CONFIG", "SET", "sweep-interval", "10ms")
    wait_until(lambda: second("DBSIZE") == 0)
    set_rules(first, "* never")
    assert (second("LCN", "RESTORE"), second("DBSIZE"), first("DBSIZE")) == (40, 40, 5)
