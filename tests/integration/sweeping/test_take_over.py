"""LCN ADOPT and LCN IMPORT."""

from integration.sweeping.helpers import DAY, STAMPS, keys_of, names, scan_all, set_idle, status, write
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
    assert client("LCN", "CURRENT") == 1000 and client("LCN", "SWEEP", "LAG", 900) == 99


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
