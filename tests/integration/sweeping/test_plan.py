"""LCN PLAN, and what all rehearsals have in common: they work under any hold, and write nothing."""

import pytest

from integration.sweeping.helpers import (DAY, create_idle, explain, keys_of, keys_on, names, plant,
                                          read_log, scan_all, set_rules, settled, status, wait_for_passes)
from integration.sweeping.plans import plan
from support import as_dict, wait_until
from support.acl import add_app_user

MONTH = "UNUSED-FOR 30d UNSTAMPED"


def changes_of(server):
    return [master.info()["rdb_changes_since_last_save"] for master in getattr(server, "masters", [server])]


def test_it_counts_for_each_rule_what_goes_and_why_the_rest_stays(start_proxy, server):
    create_idle(server, [*names("user:", 40), *names("user:kept:", 3), "user:1:prefs", "other"], 40 * DAY)
    create_idle(server, ["user:2:prefs"], 185 * DAY)
    create_idle(server, names("user:new:", 5), DAY)
    client = settled(start_proxy(server))
    set_rules(client, f"user:* {MONTH}", "user:*:prefs UNUSED-FOR 180d UNSTAMPED", f"none:* {MONTH}",
              "*:kept:* never")
    before = changes_of(server)
    users, prefs, none = plan(client)
    assert changes_of(server) == before
    assert (users["rule"], users["db"], users["keys"], users["notes"]) == (f"user:* {MONTH}", 0, 40, [])
    assert users["kept"] == {"never": 3, "more-specific-rule": 1, "used": 5}
    assert len(users["sample"]) == 10 and set(users["sample"]) < set(names("user:", 40))
    assert (prefs["keys"], prefs["sample"]) == (1, ["user:2:prefs"])
    assert prefs["bytes"] == client("MEMORY", "USAGE", "user:2:prefs")
    assert none["keys"] == 0 and "no key" in none["notes"][0]
    assert client("LCN", "SWEEP", "RULES") == 41


def test_it_covers_every_database_and_takes_given_rules(proxy, client, redis):
    for db, count in [(0, 1), (3, 2), (15, 3)]:
        plant(redis.connect(db=db), "k", count, age=9 * DAY)
    set_rules(client, "k* OLDER-THAN 30d", "k2 never")
    rows = plan(proxy.connect(db=5), "k* DB 3 LAG 0 TRUST-STAMPS", "k* OLDER-THAN 1w TRUST-STAMPS",
                "k0 DB 0 never")
    assert [(row["rule"][:7], row["db"], row["keys"], row["kept"]) for row in rows] == [
        ("k* DB 3", 3, 1, {"written": 1}), ("k* OLDE", 0, 0, {"never": 1}), ("k* OLDE", 15, 2, {"never": 1})]
    assert [row["keys"] for row in plan(client)] == [0, 0, 0]


def test_its_maps_are_maps_in_resp3(proxy, redis):
    create_idle(redis, ["k"])
    frame = proxy.connect(3).frame("LCN", "PLAN", "RULE", f"* {MONTH}")
    assert frame.startswith(b"*1\r\n%8\r\n") and b"kept\r\n%1\r\n$4\r\nused\r\n:1\r\n" in frame


@pytest.mark.parametrize("rule, complaint", [
    ("", "empty"), ("a:*", "needs a pattern and a condition"), ("a:* UNUSED-FOR 30", "without a unit"),
    ('"a OLDER-THAN 1d', "quotes"), ("a:* SOON", "'SOON' is not a condition"),
])
def test_a_bad_rule_is_refused_with_the_cause(client, rule, complaint):
    assert complaint in client.error("LCN", "PLAN", "RULE", f"b:* {MONTH}", "RULE", rule)


def test_it_says_that_the_cap_would_trip(start_proxy, redis):
    create_idle(redis, names("a", 9) + names("b", 91), 40 * DAY)
    client = settled(start_proxy(redis, sweep_max_deletes="10%"))
    assert plan(client, f"a* {MONTH}")[0]["notes"] == []
    [row] = plan(client, f"b* {MONTH}")
    assert row["keys"] == 91 and "sweep-max-deletes" in row["notes"][0] and "10 of the 91" in row["notes"][0]


def test_it_leaves_out_what_the_user_may_not_read(proxy, redis):
    create_idle(redis, ["app:1", "secret:1"], 40 * DAY)
    [row] = plan(proxy.connect(**add_app_user(redis)), f"* {MONTH}")
    assert (row["keys"], row["sample"]) == (1, ["app:1"]) and "may not read" in row["notes"][0]


def hold_by_stop(client, redis):
    client("LCN", "STOP")


def hold_by_failover(client, redis):
    redis.call("REPLICAOF", "127.0.0.1", redis.port)
    redis.call("REPLICAOF", "NO", "ONE")
    wait_until(lambda: status(client)["holds"])


@pytest.mark.parametrize("hold", [hold_by_stop, hold_by_failover])
def test_rehearsals_work_under_a_hold_and_write_nothing(proxy, client, redis, hold):
    create_idle(redis, names("k", 30), 40 * DAY)
    set_rules(client, f"k* {MONTH}")
    hold(client, redis)
    assert "held" in client.error("LCN", "SWEEP", "RULES")
    wait_until(lambda: changes_of(redis) == (client("LCN", "PLAN") and changes_of(redis)))
    before = changes_of(redis)
    for words in (["RULES"], ["RULES", "FORCE"], MONTH.split()):
        assert client("LCN", "SWEEP", *words, "DRYRUN") == 30 == len(scan_all(client, *words))
    client("LCN", "SWEEP", "RULES", "DRYRUN")
    assert b"held" in status(client)["last_command"]
    [row] = plan(client)
    assert row["keys"] == 30 and "hold" in row["notes"][0]
    assert b"hold" in explain(client, "k1")["reason"]
    assert changes_of(redis) == before and len(keys_on(redis)) == 30


def test_rehearsals_on_a_restarted_redis_store_nothing(start_proxy, redis):
    create_idle(redis, ["k"], 40 * DAY)
    redis.restart(save=True)
    client = settled(start_proxy(redis))
    assert client("LCN", "SWEEP", *MONTH.split(), "DRYRUN") == 0 and scan_all(client, *MONTH.split()) == {}
    assert plan(client, f"* {MONTH}")[0]["notes"] and explain(client, "k")["verdict"] == b"keep"
    assert redis.call("KEYS", "*") == [b"k"]


def test_sweep_dryrun_shows_in_the_statistics_and_logs_one_line_a_pass(start_proxy, redis, direct, tmp_path):
    create_idle(redis, names("k", 30), 40 * DAY)
    proxy = start_proxy(redis, sweep=f"k? {MONTH}", sweep_dryrun="yes", sweep_max_deletes=5,
                        sweep_log=tmp_path / "log")
    client = settled(proxy)
    [line] = wait_until(lambda: read_log(tmp_path / "log"), ignoring=FileNotFoundError)
    assert line["dryrun"] and line["keys"] == 10 and "key" not in line
    assert b"10 to delete" in status(client)["last_background"] and status(client)["holds"] == b""
    stats = proxy.stats()
    assert (stats["sweep_would_delete_keys"], stats["keys_swept"], len(keys_of(direct))) == (10, 0, 30)
    assert stats["sweep_would_delete_bytes"] == line["bytes"] > 0
    assert f"sweep_would_delete_by_rule_0:count=10,rule=k? {MONTH}".encode() in client("PROXY", "STATS")

    client("PROXY", "CONFIG", "SET", "sweep-dryrun", "no", "sweep-max-deletes", 100, "sweep-interval", "10ms")
    wait_for_passes(proxy)
    assert len(keys_of(direct)) == 20 and proxy.stats()["sweep_would_delete_keys"] == 0


def test_many_large_scans_stay_under_the_buffer_limit(start_proxy, redis, direct):
    plant(direct, "k" * 1000, 6000)
    proxy = start_proxy(redis, total_buffer_limit="16mb")
    clients = [proxy.connect() for _ in range(30)]
    for client in clients:
        client.send("LCN", "SCAN", 0, "COUNT", 100000)
    pages = [client.read() for client in clients]
    assert sum(len(as_dict(page)) for _, page in pages) * 1000 < 32 << 20
    assert all(page for _, page in pages) and len(scan_all(clients[0], "COUNT", 100000)) == 6000
