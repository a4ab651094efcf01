"""The LCN verb gives a user nothing that its ACL withholds."""

import pytest

from integration.sweeping.helpers import keys_of, plant, scan_all


@pytest.fixture
def user(proxy, direct):
    plant(direct, "app:")
    plant(direct, "secret:")

    def user(rules):
        direct("ACL", "SETUSER", "someone", "reset", "on", ">pw", *rules.split())
        return proxy.connect(user="someone", password="pw")
    return user


def is_refused(connection, line):
    return connection.error("LCN", *line.split()).startswith("NOPERM")


def test_an_ordinary_user_works_with_its_own_keys_only(user):
    app = user("~app:* +@read +@write")
    assert (app("LCN", "TOUCH", "app:0"), app("LCN", "GET", "app:0"), app("LCN", "CURRENT")) == (1, 3, 3)
    for line in ("GET secret:0", "INFO secret:0", "GET secret:none", "TOUCH app:0 secret:0"):
        assert is_refused(app, line)
    assert scan_all(app) == {"app:0": 3}
    report = app("LCN", "REPORT")
    assert report.startswith(b"1 keys") and b"app:" in report and b"secret" not in report


def test_reading_and_writing_are_separate_rights(user):
    split = user("%R~app:* %W~secret:* +@all")
    assert is_refused(split, "TOUCH app:0") and is_refused(split, "GET secret:0")
    assert split("LCN", "TOUCH", "secret:0") == 1 and set(scan_all(split)) == {"app:0"}


def test_listing_needs_the_right_to_scan(user):
    blind = user("~* +@all -scan")
    assert all(is_refused(blind, line) for line in ("SCAN 0", "REPORT", "STATUS"))


@pytest.mark.parametrize("rules", ["~app:* +@all", "~* +@read", "%R~* +@all", "~[^s]* +@all",
                                   "~* +get +unlink"])
def test_sweeping_needs_the_right_to_find_and_delete_any_key(user, direct, rules):
    limited = user(rules)
    for line in ("SWEEP BELOW 9", "SWEEP BELOW 9 DRYRUN", "ADOPT", "IMPORT", "STOP"):
        assert is_refused(limited, line)
    assert keys_of(direct) == {"app:0", "secret:0"}


def test_a_user_with_that_right_may_sweep(user):
    operator = user("~* +@read +@write")
    assert [operator("LCN", *line.split()) for line in ("ADOPT", "SWEEP BELOW 9", "STOP")] == [0, 2, b"OK"]
