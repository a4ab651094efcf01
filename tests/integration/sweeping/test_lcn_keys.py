"""LCN GET, INFO, CURRENT and TOUCH."""

import pytest

from integration.sweeping.helpers import STAMPS, plant
from support import as_dict


def test_numbers_count_from_one_in_each_database(proxy, client):
    assert client("LCN", "CURRENT") == 0
    client("SET", "a", 1)
    client("MSET", "b", 1, "c", 1)
    assert client.pipeline([("LCN", "GET", key) for key in "abc"] + [("lcn", "current")]) == [1, 2, 2, 2]
    other = proxy.connect(db=3)
    assert (other("LCN", "CURRENT"), other("LCN", "GET", "a")) == (0, None)


def test_a_key_that_is_gone_unstamped_or_damaged_has_no_number(client, direct):
    client("MSET", "gone", 1, "damaged", 1)
    direct("DEL", "gone")
    direct("SET", "unstamped", 1)
    direct("HSET", STAMPS, "damaged", "7")
    for key in ("gone", "unstamped", "damaged", "__lcnproxy:counter", STAMPS):
        assert (client("LCN", "GET", key), client("LCN", "INFO", key)) == (None, None)


@pytest.mark.parametrize("protocol, head, null", [(2, b"*4\r\n", b"$-1\r\n"), (3, b"%2\r\n", b"_\r\n")])
def test_info_answers_in_the_clients_protocol(proxy, direct, protocol, head, null):
    client = proxy.connect(protocol)
    before = int(direct("TIME")[0])
    plant(direct, "k", age=100)
    info = as_dict(client("LCN", "INFO", "k0"))
    assert info["lcn"] == 1 and before <= info["written_at"] + 100 <= int(direct("TIME")[0])
    assert client.frame("LCN", "INFO", "k0").startswith(head)
    assert client.frame("LCN", "INFO", "none") == null


def test_touch_gives_one_number_to_the_keys_that_exist(client, direct):
    direct("MSET", "a", 1, b"\0\xff", 1)
    assert client("LCN", "TOUCH", "none", "__lcnproxy:counter") == 0
    assert client("LCN", "TOUCH", "a", "none", b"\0\xff", STAMPS) == 2
    assert [client("LCN", "GET", key) for key in ("a", b"\0\xff", "none")] == [1, 1, None]
    assert client("LCN", "CURRENT") == 1


def test_touch_works_with_memory_full(client, direct):
    client("SET", "a", 1)
    direct("SET", "unstamped", 1)
    direct("CONFIG", "SET", "maxmemory", 1)
    assert client("LCN", "TOUCH", "a", "unstamped") == 1 and client("LCN", "GET", "a") == 2


def test_a_pipeline_sees_each_write_and_no_later_one(client):
    commands = [("SET", "k", 1), ("LCN", "GET", "k"), ("LCN", "TOUCH", "k"), ("LCN", "CURRENT")] * 20
    replies = client.pipeline(commands)
    assert replies[1::4] == list(range(1, 41, 2)) and replies[3::4] == list(range(2, 41, 2))


def test_wrong_arguments_are_named_and_delete_nothing(client):
    client("SET", "k", 1)
    for line, named in [
        ("SWEEP", "condition"), ("SWEEP MATCH * DRYRUN", "condition"), ("SWEEP BELOW", "BELOW"),
        ("SWEEP BELOW x", "BELOW"), ("SWEEP LAG -1", "LAG"), ("SWEEP OLDER-THAN 5y", "OLDER-THAN"),
        ("SWEEP UNUSED-FOR 191d", "UNUSED-FOR"), ("SWEEP BELOW 9 DRY-RUN", "DRY-RUN"),
        ("SWEEP BELOW 9 MATCH", "MATCH"), ("SWEEP MATCH a MATCH * BELOW 9", "MATCH"),
        ("SWEEP BELOW 9 ABOVE 1", "ABOVE"), ("SCAN x", "cursor"), ("SCAN -1", "cursor"),
        ("SCAN 0 COUNT 0", "COUNT"), ("SCAN 0 ABOVE x", "ABOVE"), ("ADOPT BELOW 5", "BELOW"),
        ("REPORT ASYNC", "ASYNC"), ("IMPORT PREFIX", "PREFIX"), ("GET", "wrong number"),
    ]:
        error = client.error("LCN", *line.split())
        assert error.startswith("ERR ") and named in error, line
    assert "PREFIX" in client.error("LCN", "IMPORT", "PREFIX", "")
    assert client("EXISTS", "k") == 1
