"""LCN SCAN and LCN REPORT."""

from integration.sweeping.helpers import DAY, names, plant, scan_all, set_idle, write
from support import as_dict


def test_scan_lists_existing_keys_that_pass_its_filters(client, direct):
    plant(direct, "a", 500)
    write(client, ["b", "gone"])
    direct("DEL", "gone")
    direct("SET", "unstamped", 1)
    set_idle(direct, "a7", DAY)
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


def rows_of(report):
    rows = [line.split("  ") for line in report.decode("ascii").splitlines() if line.endswith("#")]
    return {cells[0]: int([cell for cell in cells if cell][1]) for cells in rows}


def test_report_counts_by_prefix_and_by_age(client, direct):
    plant(direct, "user:", 300, age=40 * DAY)
    plant(direct, "cart:", 20, age=7200)
    client("SET", "plain", "x" * 100000)
    write(direct, names("user:old:", 7))
    report = client("LCN", "REPORT")
    assert report.startswith(b"328 keys, about ") and b"7 of them have no stamp" in report
    assert list(rows_of(report).items()) == [
        ("(no prefix)", 1), ("user:", 307), ("cart:", 20),
        ("under 1 minute", 1), ("1 to 24 hours", 20), ("30 to 90 days", 300), ("no stamp", 7)]
    assert len({line.index(b"%") for line in report.splitlines() if b"#" in line}) == 1

    report = client("LCN", "REPORT", "MATCH", "user:*", "OLDER-THAN", "1d")
    assert rows_of(report) == {"user:": 300, "30 to 90 days": 300} and b"7 other keys have no stamp" in report


def test_report_stays_short_and_printable(proxy, client):
    assert client("LCN", "REPORT").startswith(b"0 keys")
    write(client, [f"p{i}:" for i in range(100)] + [b"\x1b\n\xff%s:" + bytes(1000)])
    rows = rows_of(client("LCN", "REPORT"))
    assert rows["\\x1b\\x0a\\xff%s:"] == 1 and rows["(all others)"] == 71
    assert proxy.connect(protocol=3).frame("LCN", "REPORT").startswith(b"=")
