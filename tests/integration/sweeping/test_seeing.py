"""LCN SCAN."""

from integration.sweeping.helpers import names, plant, scan_all, write
from support import as_dict


def test_scan_lists_existing_keys_that_pass_its_filters(client, direct):
    plant(direct, "a", 500)
    write(client, ["b", "gone"])
    direct("DEL", "gone")
    direct("SET", "unstamped", 1)
    direct("MGET", *set(names("a", 500)) - {"a7"})
    everything = {**{f"a{i}": i + 1 for i in range(500)}, "b": 501}
    assert scan_all(client) == scan_all(client, "COUNT", 2**62) == everything
    assert scan_all(client, "MATCH", "a49?", "ABOVE", 498) == {"a498": 499, "a499": 500}
    assert scan_all(client, "BELOW", 3) == scan_all(client, "LAG", 499) == {"a0": 1, "a1": 2}
    assert set(scan_all(client, "OLDER-THAN", "1h")) == set(names("a", 500))
    assert scan_all(client, "UNUSED-FOR", "1h") == {"a7": 8}


def test_scan_misses_no_key_while_the_stamps_grow(client, direct):
    plant(direct, "k", 1000)
    seen, cursor, pages = set(), 0, 0
    while cursor != b"0":
        cursor, page = client("LCN", "SCAN", cursor, "COUNT", 100)
        seen.update(as_dict(page))
        pages += 1
        plant(direct, f"more{pages}:", 500 if pages < 8 else 1)
    assert pages > 5 and seen >= set(names("k", 1000))
