"""CRON and TZ, against Python's zoneinfo."""

import datetime
import shutil
import zoneinfo

import pytest

from integration.timeouts.helpers import (
    clock_ahead, deadline_of, let_pass, now_ms, pop, queued, schedule, set_command, task, wait_for_length,
    wait_for_state)
from support import wait_until

UTC = datetime.timezone.utc
MINUTE, DAY = 60, 86400

# Each expression, and the same in Python.
EXPRESSIONS = {
    "30 2 * * *": lambda at: (at.hour, at.minute) == (2, 30),
    "45 1 * * *": lambda at: (at.hour, at.minute) == (1, 45),
    "0 0 * * *": lambda at: (at.hour, at.minute) == (0, 0),
    "*/15 0-3,23 * * *": lambda at: at.minute % 15 == 0 and at.hour in (0, 1, 2, 3, 23),
    "0 10,40 23-9 * * sat,SUN": lambda at: (
        at.minute in (10, 40) and not 9 < at.hour < 23 and at.weekday() >= 5),
}


def ticks(client, expression, zone, after, count):
    reply = client("TIMEOUT", "TICKS", expression, "TZ", zone, "AFTER", int(after * 1000), "COUNT", count)
    return [tick // 1000 for tick in reply]


def changes_of_offset(zone, year):
    start = int(datetime.datetime(year, 1, 1, tzinfo=UTC).timestamp())
    offsets = [datetime.datetime.fromtimestamp(start + day * DAY, zone).utcoffset() for day in range(366)]
    return [start + day * DAY for day in range(1, 366) if offsets[day] != offsets[day - 1]]


def wall_times_passed(zone, start, end):
    """For each fifth minute, the wall times that the zone's clocks reach or pass then for the first time."""
    step = datetime.timedelta(minutes=5)
    reached = datetime.datetime.fromtimestamp(start, zone).replace(tzinfo=None)
    for instant in range(start, end, 5 * MINUTE):
        while reached < datetime.datetime.fromtimestamp(instant, zone).replace(tzinfo=None):
            reached += step
            yield instant, reached


@pytest.mark.parametrize("name, year", [
    ("America/New_York", 2027), ("Europe/Berlin", 2027), ("Europe/Dublin", 2027),
    ("Australia/Lord_Howe", 2027), ("Australia/Lord_Howe", 2071), ("America/Santiago", 2027),
    ("Pacific/Chatham", 2027), ("Antarctica/Troll", 2027), ("Pacific/Apia", 2011)])
def test_ticks_over_every_change_of_a_year(client, name, year):
    zone = zoneinfo.ZoneInfo(name)
    changes = changes_of_offset(zone, year)
    assert len(changes) >= 2
    for change in changes:
        passed = list(wall_times_passed(zone, change - 2 * DAY, change + 9 * DAY))
        for expression, fits in EXPRESSIONS.items():
            expected = sorted({instant for instant, wall in passed if fits(wall)})
            for after in range(change - DAY - 1, change + 1800, 1800):
                following = [tick for tick in expected if tick > after][:3]
                assert ticks(client, expression, name, after, 3) == following, (expression, after)


@pytest.mark.parametrize("expression, expected", [
    ("0 0 29 2 *", ["2028-02-29 00:00:00", "2032-02-29 00:00:00"]),
    ("0 12 13 * fri", ["2027-01-01 12:00:00", "2027-01-08 12:00:00", "2027-01-13 12:00:00"]),
    ("0 12 */2 * 5", ["2027-01-01 12:00:00", "2027-01-15 12:00:00"]),
    ("0 0 31 2 mon", ["2027-02-01 00:00:00"]),
    ("0 0 * * 7", ["2027-01-03 00:00:00", "2027-01-10 00:00:00"]),
    ("0 9 ? Mar-apr sat-sun", ["2027-03-06 09:00:00", "2027-03-07 09:00:00", "2027-03-13 09:00:00"]),
    (" 5/20\t0 0  * * *\n", ["2027-01-01 00:00:05", "2027-01-01 00:00:25", "2027-01-01 00:00:45"]),
    ("10-50/25,07 3 31 * *", ["2027-01-31 03:07:00", "2027-01-31 03:10:00", "2027-01-31 03:35:00",
                              "2027-03-31 03:07:00"]),
    ("@monthly", ["2027-02-01 00:00:00"]),
    ("0 0 L * *", ["2027-01-31 00:00:00", "2027-02-28 00:00:00"]),
    ("0 0 L-2 2 *", ["2027-02-26 00:00:00", "2028-02-27 00:00:00"]),
    ("0 0 * * 5L", ["2027-01-29 00:00:00", "2027-02-26 00:00:00"]),
    ("0 0 ? * MON#2", ["2027-01-11 00:00:00", "2027-02-08 00:00:00"]),
    ("0 0 * * sun#5", ["2027-01-31 00:00:00", "2027-05-30 00:00:00"]),
    ("0 0 15W 4,5,8 *", ["2027-04-15 00:00:00", "2027-05-14 00:00:00", "2027-08-16 00:00:00"]),
    ("0 0 1W 5 *", ["2027-05-03 00:00:00"]),
    ("0 0 LW 1,7 *", ["2027-01-29 00:00:00", "2027-07-30 00:00:00"]),
    ("0 23-1 * * *", ["2027-01-01 01:00:00", "2027-01-01 23:00:00", "2027-01-02 00:00:00"]),
    ("0 0 1 dec-feb *", ["2027-02-01 00:00:00", "2027-12-01 00:00:00", "2028-01-01 00:00:00"]),
    ("0 0 * * sat-mon", ["2027-01-02 00:00:00", "2027-01-03 00:00:00", "2027-01-04 00:00:00",
                         "2027-01-09 00:00:00"]),
])
def test_fields_mean_what_they_do_in_crontab(client, expression, expected):
    new_year = datetime.datetime(2027, 1, 1, tzinfo=UTC).timestamp()
    found = ticks(client, expression, "UTC", new_year, len(expected))
    assert [f"{datetime.datetime.fromtimestamp(tick, UTC):%F %T}" for tick in found] == expected


def test_bad_expressions_and_zones_are_refused_by_name(client):
    for expression, cause in {
            "0 0 30 2 *": "never fires", "0 0 31 apr,jun *": "never fires", "* * * *": "five fields",
            "* * * * * * *": "has 7", "": "five fields", "@reboot": "five fields", "60 * * * *": "minute",
            "* 24 * * *": "hour", "* * 0 * *": "day of the month", "* * * 13 *": "month",
            "* * * * 8": "day of the week", "*/0 * * * *": "minute", "5- * * * *": "minute",
            "1, * * * *": "minute", "* * * * monday": "monday", "61 * * * * *": "second",
            "0 9 * * ? *": "AWS", "*/90 * * * *": "EVERY", "0 0 9 ? * 2": "Quartz", "0 9 ? * 6L": "Quartz",
            "0 0 * * MON#6": "day of the week", "0 0 32W * *": "day of the month",
            "L * * * *": "minute"}.items():
        error = client.error(*set_command("a", "CRON", expression))
        assert f"'{expression}'" in error and cause in error, error
    assert "limit" in client.error(*set_command("a", "CRON", "1," * 600 + "1 * * * *"))
    for zone in ["Mars/Olympus", "Europe", "", "UTC+3", "localtime", "right/UTC", "Europe/../UTC", "UTC/x"]:
        assert f"unknown time zone '{zone}'" in client.error(*set_command("a", "CRON @daily TZ", zone))
    assert task(client, "a") is None


def test_a_wildcard_hour_follows_elapsed_time(client):
    for change in changes_of_offset(zoneinfo.ZoneInfo("Europe/London"), 2027):
        start = change - DAY
        assert ticks(client, "*/15 * * * *", "Europe/London", start, 96) == [
            start + n * 15 * MINUTE for n in range(1, 97)]


def test_an_expression_may_begin_with_its_zone(client):
    schedule(client, "a", "CRON", "CRON_TZ=Asia/Tokyo 0 9 1 1 *")
    shown = task(client, "a")
    assert (shown["cron"], shown["tz"], shown["next_at"] % (DAY * 1000)) == (b"0 9 1 1 *", b"Asia/Tokyo", 0)
    assert "give one" in client.error(*set_command("a", "TZ UTC CRON", "CRON_TZ=Asia/Tokyo @daily"))
    assert "unknown time zone 'Mars'" in client.error(*set_command("a", "CRON", "CRON_TZ=Mars @daily"))


@pytest.mark.parametrize("folder", ["", "../zones"])
def test_tzdir_may_be_empty_or_relative(start_proxy, redis, tmp_path, folder):
    (tmp_path / "zones").symlink_to("/usr/share/zoneinfo")
    client = start_proxy(redis, env={"TZDIR": folder}).connect()
    assert ticks(client, "0 10 * * *", "Asia/Tokyo", 0, 1) == [3600]


def test_a_task_fires_at_each_tick(anywhere):
    before = now_ms(anywhere)
    schedule(anywhere, "a", "QUEUE q CRON", "* * * * * *")
    set_by = now_ms(anywhere)
    first, second = deadline_of(pop(anywhere)), deadline_of(pop(anywhere))
    assert before - 1 < first <= set_by + 1000 and first < second <= now_ms(anywhere)
    assert first % 1000 == second % 1000 == 0


def test_missed_ticks_collapse_and_keep_their_place_in_the_queue(client):
    schedule(client, "b", "QUEUE q TZ Asia/Kathmandu CRON", "0 0 1 1 *")
    shown = task(client, "b")
    new_year = datetime.datetime.fromtimestamp(shown["next_at"] / 1000, zoneinfo.ZoneInfo("Asia/Kathmandu"))
    assert f"{new_year:%m-%d %T}" == "01-01 00:00:00"
    assert (shown["cron"], shown["tz"]) == (b"0 0 1 1 *", b"Asia/Kathmandu")
    client.pipeline([("MULTI",), set_command("a", "PXAT 1 QUEUE q"), set_command("c", "PXAT 3 QUEUE q"),
                     ("TIMEOUT", "RESCHEDULE", "b", "PXAT", 2), ("EXEC",)])
    wait_for_length(client, "q", 3)
    let_pass(client, 20)
    assert ([delivery["id"] for delivery in queued(client)], task(client, "b")) == (list("abc"), shown)


def test_many_calendars_are_due_at_once(anywhere):
    for n in range(300):
        anywhere.pipeline([set_command(n, "QUEUE q CRON", f"{n % 60} {n // 60} 29 2 *"),
                           ("TIMEOUT", "RESCHEDULE", n, "PX", 100)])
    wait_for_length(anywhere, "q", 300)
    let_pass(anywhere, 20)
    assert sorted(int(delivery["id"]) for delivery in queued(anywhere)) == list(range(300))


def test_the_first_tick_follows_the_clock_of_redis(start_redis, start_proxy, tmp_path):
    redis = start_redis(start=False)
    redis.environment = clock_ahead(tmp_path)
    client = start_proxy(redis.start()).connect()
    before = now_ms(client)
    schedule(client, "a", "QUEUE q CRON", "* * * * * *")
    assert deadline_of(pop(client)) > before - 1


def test_a_tick_that_passes_before_exec_does_not_fire(client, direct):
    client.pipeline([("MULTI",), set_command("a", "QUEUE q CRON", "* * * * * *")])
    passed = now_ms(direct) + 1000
    wait_until(lambda: now_ms(direct) > passed)
    client("EXEC")
    assert deadline_of(pop(client)) > passed - 1


def test_a_task_whose_zone_has_gone_dies_alone(start_proxy, redis, tmp_path):
    zone = shutil.copy("/usr/share/zoneinfo/Asia/Tokyo", tmp_path / "Tokyo")
    client = start_proxy(redis, env={"TZDIR": str(tmp_path)}).connect()
    schedule(client, "a", "QUEUE q CRON @yearly TZ Tokyo")
    zone.unlink()
    client("TIMEOUT", "RESCHEDULE", "a", "PXAT", 1)
    schedule(client, "b", "PXAT 2 QUEUE q")
    assert pop(client)["id"] == "b"
    wait_for_state(client, "a", "dead")
    assert b"unknown time zone 'Tokyo'" in task(client, "a")["reason"]
