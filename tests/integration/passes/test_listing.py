"""LCN PASSES and LCN STATUS say the same on every proxy."""

import time

from integration.passes.helpers import OLD, SHARED, make_old, passes, status, wait_for_state
from support import as_dict, wait_until
from support.acl import add_proxy_user, add_user


def test_every_proxy_lists_every_pass_with_memory_full(start_proxy, redis):
    first, second = (start_proxy(redis, **add_proxy_user(redis)) for _ in range(2))
    make_old(redis, "a", 30)
    make_old(redis, "b", 5)
    redis.call("CONFIG", "SET", "maxmemory", 1)
    operator = add_user(redis, "ann", "~*", "+@all")
    assert first.connect(**operator)("LCN", "SWEEP", "MATCH", "a*", *OLD) == 30
    assert second.connect(db=2)("LCN", "SWEEP", "MATCH", b"\xff\r\n", *OLD) == 0
    [newer, older] = passes(first)
    assert passes(second) == [newer, older] and passes(second, 1) == [newer]
    assert {name: older[name] for name in ("kind", "why", "user", "state", "checked", "deleted", "db")} == {
        "kind": "sweep", "why": "LCN SWEEP MATCH a* UNUSED-FOR 30d UNSTAMPED", "user": "ann", "state": "done",
        "checked": 35, "deleted": 30, "db": 0}
    assert older["bytes"] > 0 and abs(older["started_at"] - time.time()) < 60
    assert older["id"] in older["summary"]
    assert (newer["db"], newer["deleted"], newer["archive"]) == (2, 0, None)
    peers = {as_dict(peer)["id"].decode() for peer in first.call("PROXY", "PEERS")}
    assert {older["proxy"], newer["proxy"]} == peers
    assert status(first) == status(second) and status(first)["last_command"].decode() == newer["summary"]
    assert first.connect(3, **operator)("LCN", "PASSES", 1)[0][b"id"].decode() == newer["id"]


def test_a_running_pass_shows_elsewhere_and_a_killed_one_is_lost(start_proxy, redis, proxy):
    make_old(redis, "k", 50_000)
    runner = start_proxy(redis, sweep_time_percent=1)
    runner.call("LCN", "SWEEP", *OLD, "ASYNC")
    [running] = passes(proxy)
    assert running["state"] == "running" and status(proxy)["pass_id"].decode() == running["id"]
    wait_until(lambda: status(proxy)["keys_affected"] > 0)
    runner.kill()
    assert wait_for_state(proxy, "lost")["deleted"] > 0 and status(proxy)["state"] == b"idle"


def test_a_pass_that_only_looks_is_listed_and_stores_nothing(proxy, redis, client):
    make_old(redis, "k", 10)
    changes = redis.info("persistence")["rdb_changes_since_last_save"]
    client("LCN", "REPORT")
    assert client("LCN", "SWEEP", *OLD, "DRYRUN") == 10
    assert [(each["kind"], each["affected"], each["deleted"]) for each in passes(proxy)] == [
        ("dry run", 10, 0), ("report", 10, 0)]
    assert status(proxy)["state"] == b"idle"
    assert redis.info("persistence")["rdb_changes_since_last_save"] == changes


def test_the_list_is_bounded_and_keeps_the_passes_that_deleted(proxy, redis, client):
    make_old(redis, "k", 1)
    assert client("LCN", "SWEEP", *OLD) == 1
    assert set(client.pipeline([("LCN", "SWEEP", *OLD)] * 120)) == {0}
    listed = passes(proxy, 1000)
    assert len(listed) == 101 and listed[-1]["deleted"] == 1 and len(passes(proxy)) == 50
    assert sum(field.startswith(b"passes:") for field in redis.call("HKEYS", SHARED)) == 101


def test_background_passes_that_find_nothing_are_not_listed(start_proxy, redis, proxy):
    make_old(redis, "k", 3)
    redis.call("SET", "fresh", 1)
    sweeper = start_proxy(redis, sweep=("*", *OLD), sweep_interval="100ms")
    wait_until(lambda: sweeper.stats()["sweep_passes"] >= 4)
    assert [(each["why"], each["deleted"], each["db"])
            for each in passes(proxy) if each["state"] == "done"] == [
        ("the rules", 3, None)]
    assert b" 0 deleted" in status(proxy)["last_background"]


def test_bad_input_and_missing_rights_are_refused(proxy, redis, client):
    for count in 0, -1, "many":
        assert client.error("LCN", "PASSES", count).startswith("ERR")
    for pass_id in "0123456789ab", "all", "background":
        assert "LCN PASSES" in client.error("LCN", "STOP", pass_id)
    assert client.error("LCN", "STOP", "").startswith("ERR") and not redis.call("EXISTS", SHARED)
    looker = proxy.connect(**add_user(redis, "looker", "~*", "+@read"))
    assert looker("LCN", "PASSES") == [] and looker.error("LCN", "STOP").startswith("NOPERM")
    assert proxy.connect(**add_user(redis, "blind", "~*", "+get")).error("LCN", "PASSES").startswith("NOPERM")
