"""LCN ADOPT, LCN IMPORT and LCN SETTIME."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from integration.sweeping.helpers import (DAY, STAMPS, keys_of, names, plant, scan_all, set_idle, settled,
                                          stamped, status, write)
from support import as_dict, wait_until


def test_adopt_gives_one_number_to_all_keys_without_a_stamp(client, direct):
    client("MSET", "stamped", 1, "damaged", 1)
    direct("HSET", STAMPS, "damaged", "?")
    write(direct, names("a:", 1000) + ["b"])
    assert client("LCN", "ADOPT", "MATCH", "a:*") == 1000
    assert [client("LCN", "ADOPT") for _ in range(2)] == [2, 0]
    assert scan_all(client) == {"stamped": 1, **dict.fromkeys(names("a:", 1000), 2), "b": 3, "damaged": 3}
    assert client("LCN", "SWEEP", "OLDER-THAN", "1h") == 0


def test_backdate_lets_cleaning_start_at_once(client, direct):
    write(direct, ["idle", "busy"])
    set_idle(direct, "idle", 40 * DAY)
    assert client("LCN", "ADOPT", "BACKDATE", "ASYNC") == b"OK"
    wait_until(lambda: b"2 stamped" in status(client)["last_command"])
    age = int(direct("TIME")[0]) - as_dict(client("LCN", "INFO", "idle"))["written_at"]
    assert 40 * DAY - 2 <= age < 40 * DAY + 60
    assert client("LCN", "SWEEP", "UNUSED-FOR", "30d") == 1
    assert keys_of(direct) == {"busy"}


def test_import_keeps_each_number_and_continues_above_the_counter(client, direct):
    write(direct, ["a", "a:lcn:b", "text", "negative", "huge", "list"])
    direct("MSET", "lcn:a", 7, "lcn:a:lcn:b", 8, "lcn:counter", 50, "lcn:gone", 9, "lcn:text", "1e1",
           "lcn:negative", -1, "lcn:huge", 2**63, "lcn:" + STAMPS, 1)
    direct("RPUSH", "lcn:list", 1)
    before = keys_of(direct)
    assert client("LCN", "IMPORT") == 2
    assert b"2 imported, 6 skipped" in status(client)["last_command"]
    assert scan_all(client) == {"a": 7, "a:lcn:b": 8} and keys_of(direct) == before
    client("SET", "next", 1)
    assert client("LCN", "GET", "next") == 51


def test_import_lowers_neither_a_stamp_nor_the_counter(client, direct):
    write(client, ["raised", "x", "kept"])
    direct("MSET", "v*kept", 1, "v*raised", 2, "v*counter", 2, "v:x", 99)
    assert [client("LCN", "IMPORT", "PREFIX", "v*") for _ in range(2)] == [1, 0]
    assert scan_all(client) == {"raised": 2, "x": 2, "kept": 3} and client("LCN", "CURRENT") == 3


def test_import_without_a_counter_continues_above_the_highest_number(client, direct):
    direct.pipeline([("MSET", f"k{i}", 1, f"lcn:k{i}", i) for i in range(1, 1001)])
    assert client("LCN", "IMPORT") == 1000
    assert client("LCN", "CURRENT") == 1000 and client("LCN", "SWEEP", "LAG", 900, "TRUST-STAMPS") == 99


def test_import_can_run_in_the_background(client, direct):
    direct("MSET", "k", 1, "old:k", 7)
    assert client("LCN", "IMPORT", "PREFIX", "old:", "ASYNC") == b"OK"
    wait_until(lambda: b"1 imported" in status(client)["last_command"])
    assert client("LCN", "GET", "k") == 7


def test_an_application_that_keeps_its_own_stamps_works_on(client):
    for expected in (1, 2):
        number = client("INCR", "lcn:counter")
        client("SET", "k", "v")
        client("SET", "lcn:k", number)
        client("LCN", "IMPORT")
        assert client("MGET", "lcn:k", "lcn:counter") == [b"%d" % expected] * 2


def age_of(client, key):
    return int(client("TIME")[0]) - as_dict(client("LCN", "INFO", key))["written_at"]


def test_adopt_all_renews_stamps_and_a_dry_run_only_counts(client, direct):
    plant(direct, "old", 3, age=60 * DAY)
    write(direct, ["new"])
    assert [client("LCN", "ADOPT", *more, "DRYRUN") for more in ([], ["ALL"])] == [1, 4]
    assert scan_all(client) == {"old0": 1, "old1": 2, "old2": 3}

    set_idle(direct, "old0", 40 * DAY)
    set_idle(direct, "old1", 90 * DAY)
    direct("GET", "old2")
    assert client("LCN", "ADOPT", "ALL", "BACKDATE") == 4
    assert [round(age_of(client, key) / DAY) for key in names("old", 3)] == [40, 60, 0]
    assert client("LCN", "ADOPT", "ALL") == 4
    assert set(scan_all(client).values()) == {5} and client("LCN", "SWEEP", "OLDER-THAN", "1h") == 0


def test_keys_under_no_stamp_get_none(start_proxy, redis, direct):
    client = settled(start_proxy(redis, no_stamp="c*"))
    direct("MSET", "cache:1", 1, "a", 1, "b", 1, "lcn:cache:1", 5, "lcn:a", 6, "lcn:counter", 50)
    assert client("LCN", "IMPORT") == 1 and client("LCN", "CURRENT") == 50
    assert client("LCN", "ADOPT", "MATCH", "[abc]*") == 1
    assert client("LCN", "SETTIME", "cache:1", 1700000000000) == 0
    assert stamped(direct) == {"a", "b"}


FILL = """for i = 1, ARGV[1] do
    redis.call('SET', ARGV[2] .. i, string.rep('v', 1000))
    redis.call('SET', 'lcn:' .. ARGV[2] .. i, i)
end"""


def leave_room(server, percent_full):
    server.wait_for_rehashing()
    limit = server.live_memory() * 100 // percent_full
    server.call("CONFIG", "SET", "maxmemory", limit)
    return limit


@pytest.mark.parametrize("verb, policy", [("ADOPT", "noeviction"), ("ADOPT", "allkeys-lru"),
                                          ("IMPORT", "allkeys-lru")])
def test_taking_over_stops_short_of_filling_redis(start_redis, start_proxy, verb, policy):
    redis = start_redis(maxmemory_policy=policy)
    proxy = start_proxy(redis)
    client, application = settled(proxy), proxy.connect()
    redis.call("EVAL", FILL, 0, 30000, "key:")
    limit = leave_room(redis, 93)
    with ThreadPoolExecutor() as threads:
        error = threads.submit(client.error, "LCN", verb)
        while not error.done():
            write(application, names("live:", 20))
    needed_mb, done = re.fullmatch(r"OOM .* ([\d.]+) MB of room .*after (\d+) .*", error.result()).groups()
    assert int(done) > 1000 and redis.live_memory() < limit * 0.95
    assert redis.info("stats")["evicted_keys"] == 0

    redis.call("CONFIG", "SET", "maxmemory", limit + int((float(needed_mb) + 0.1) * 2**20 / 0.95))
    # The application's twenty keys may have found no room for a stamp either.
    assert int(done) + client("LCN", verb) in ((60000, 60020) if verb == "ADOPT" else (30000,))


def test_a_full_redis_can_be_renewed_and_forced(client, redis, direct):
    plant(direct, "old", 100)
    redis.call("EVAL", FILL, 0, 5000, "key:")
    leave_room(redis, 110)
    assert client("LCN", "ADOPT", "DRYRUN") == 10000
    assert "10000 more keys" in client.error("LCN", "ADOPT", "ALL")
    assert len(stamped(direct)) == 100 and client("LCN", "SWEEP", "OLDER-THAN", "1h") == 0
    assert client("LCN", "ADOPT", "ASYNC") == b"OK"
    wait_until(lambda: b"0 stamped" in (last := status(client)["last_command"]) and b"of room" in last)
    leave_room(redis, 96)
    assert client("LCN", "ADOPT", "MATCH", "key:1?", "FORCE") == 10


def test_the_fullest_master_of_a_cluster_sets_the_limit(start_proxy, cluster):
    client, full = settled(start_proxy(cluster)), cluster.masters[2]
    tag = cluster.tag_on(full)
    full.call("EVAL", FILL, 1, tag, 10000, tag)
    try:
        limit = leave_room(full, 93)
        assert all("of room" in client.error("LCN", verb) for verb in ("ADOPT", "IMPORT"))
        assert full.live_memory() < limit * 0.95
    finally:
        full.call("CONFIG", "SET", "maxmemory", 0)


def test_settime_never_makes_a_key_look_older(client, direct):
    now_ms = int(direct("TIME")[0]) * 1000
    write(direct, ["copied", "future"])
    write(client, ["live"])
    month_ago = now_ms - 30 * DAY * 1000
    times = ["copied", month_ago, "live", month_ago, "future", 2 * now_ms, "absent", month_ago]
    assert client("LCN", "SETTIME", *times) == 2
    assert [round(age_of(client, key) / DAY) for key in ("copied", "live", "future")] == [30, 0, 0]
    assert stamped(direct) == {"copied", "live", "future"}
    assert client("LCN", "SETTIME", "copied", month_ago - 1000) == 0
    assert "milliseconds" in client.error("LCN", "SETTIME", "copied", now_ms // 1000)
    assert "each name needs" in client.error("LCN", "SETTIME", "copied", now_ms, "live")
