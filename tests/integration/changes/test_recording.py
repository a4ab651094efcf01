"""Every way to change a key puts it in the feed before the change is acknowledged."""

import random
import re
import threading

import pytest

from integration.changes.helpers import ON, STREAM, Reader, calls, stream_bytes
from support import Error, commands, encode, wait_until
from support.acl import add_app_user, add_proxy_user, add_user


@pytest.mark.parametrize("sharing", ["yes", "no"])
def test_each_kind_of_write_is_reported(start_proxy, redis, sharing):
    proxy = start_proxy(redis, share_connections=sharing, no_stamp="bare:*", **ON)
    reader, client = Reader(proxy.connect()), proxy.connect()
    for pipeline, keys in [
        ([("SET", "a", 1), ("GET", "b")], ["a"]),
        ([("MSET", "b", 1, b"\0\r\n$\xff", 2, "", 3)], ["b", "\0\r\n$\xff", ""]),
        ([("RENAME", "a", "c")], ["a", "c"]),
        ([("SET", "large", "x" * 300_000)], ["large"]),
        ([("SET", "n" * 100_000, 1)], ["n" * 100_000]),
        ([("SET", "bare:1", 1)], ["bare:1"]),
        ([("EVAL", "return redis.call('INCR', KEYS[1])", 1, "d")], ["d"]),
        ([("EVAL", "redis.call('INCR', KEYS[1]) return redis.call('NOPE')", 1, "failed")], ["failed"]),
        ([("MULTI",), ("SET", "e", 1), ("DEL", "b"), ("EXEC",)], ["e", "b"]),
    ]:
        client.pipeline(pipeline)
        assert reader.keys() == keys

    for command in ("WATCH", "e"), ("MULTI",), ("SET", "e", 2), ("INCR", "f"):
        client(*command)
    assert reader.keys() == []
    client("EXEC")
    assert reader.keys() == ["e", "f"]


def test_a_blocked_write_is_reported_when_it_has_run(proxy, redis, reader, direct):
    worker = proxy.connect()
    worker.send("BLMOVE", "jobs", "busy", "RIGHT", "LEFT", 0)
    redis.wait_for_blocked()
    assert reader.keys() == []
    direct("LPUSH", "jobs", "job")
    assert worker.read() == b"job"
    assert {key: state for key, _, state in reader.changes()} == {"jobs": "gone", "busy": "set"}


def test_each_database_has_its_own_feed(proxy, client, reader):
    other = Reader(proxy.connect(db=3))
    client("MSET", "moved", 1, "copied", 1)
    assert (reader.keys(), other.keys()) == (["moved", "copied"], [])
    client("COPY", "copied", "copy", "DB", 3)
    assert (reader.keys(), other.keys()) == ([], ["copy"])
    client("MOVE", "moved", 3)
    assert [(key, state) for key, _, state in reader.changes() + other.changes()] == [
        ("moved", "gone"), ("moved", "set")]
    for command in commands("MULTI; SELECT 3; SET there 1; SELECT 99; SET still 1; EXEC"):
        client(*command)
    assert sorted(other.keys()) == ["still", "there"]


@pytest.mark.parametrize("rights", [["~app:*"], ["~*", "-xadd"], ["~*", "-evalsha"]], ids=str)
def test_a_user_who_may_not_append_is_recorded_all_the_same(proxy, redis, reader, rights):
    client = proxy.connect(**add_user(redis, "app", "+@all", *rights))
    keys = [f"app:{number}" for number in range(30)]
    for key in keys:
        assert client("SET", key, 1) == b"OK"
    assert reader.keys() == keys
    assert sum(entry[1] for entry in redis.call("ACL", "LOG")) <= 2


def test_a_write_that_is_refused_is_not_reported(proxy, redis, reader):
    assert proxy.connect(**add_app_user(redis)).error("SET", "other", 1).startswith("NOPERM")
    assert reader.keys() == []


def test_a_reader_that_fetches_sees_the_write(proxy, reader):
    """The reply to a large value comes long after its stamp is visible."""
    writer, value = proxy.connect(), b"x" * 2_000_000
    for round_number in range(10):
        reader.keys()
        writing = threading.Thread(target=writer, args=("SET", "k", b"%d" % round_number + value))
        writing.start()
        reader.wait_for("k", "set")
        assert reader.connection("GETRANGE", "k", 0, 0) == b"%d" % round_number
        writing.join()


def test_each_batch_of_a_long_pipeline_is_recorded_right_behind_its_writes(redis, client, reader):
    client("SET", "first", 1)
    monitor, keys = redis.connect(), [f"k{n}" for n in range(600)]
    monitor("MONITOR")
    client.pipeline(("SET", key, 1) for key in keys)
    written, entries = [], []
    while sum(entries) < len(keys):
        line = str(monitor.read())
        if '"SET"' in line:
            written.append(line.split('"')[3])
        elif '"XADD"' in line:
            names = re.findall(r"k\d+", line)
            assert names == written[sum(entries):]
            entries.append(len(names))
    assert len(entries) > 2


def test_a_proxy_without_the_setting_feeds_and_reads_too(start_proxy, redis):
    plain = start_proxy(redis)
    writer = plain.connect()
    writer("SET", "before", 1)
    assert "changes-retention" in writer.error("LCN", "CHANGES", "$")
    with plain.paused():
        reader = Reader(start_proxy(redis, **ON).connect())
        writer.send("SET", "after", 1)
    assert writer.read() == b"OK"
    reader.connection = plain.connect()
    assert reader.is_stale() or reader.keys() == ["after"]
    reader = Reader(plain.connect())
    start_proxy(redis).call("SET", "at-once", 1)
    assert reader.keys() == ["at-once"]


def test_the_feed_costs_nothing_while_it_is_off(start_proxy, redis, direct):
    client = start_proxy(redis).connect()
    client.pipeline(("SET", number, 1) for number in range(100))
    assert not direct("EXISTS", STREAM) and calls(redis, "xadd") == 0
    assert start_proxy(redis).stats()["changes_appends"] == 0


def test_a_feed_at_rest_sends_nothing(redis, reader):
    def sent():
        return [calls(redis, command) for command in ("xrange", "xadd", "hdel")]

    def is_quiet_for_two_seconds():
        before, started = sent(), redis.info("server")["server_time_usec"]
        wait_until(lambda: redis.info("server")["server_time_usec"] > started + 2_000_000)
        return sent() == before

    assert reader.keys() == []
    wait_until(is_quiet_for_two_seconds)


def test_recording_takes_no_round_trip_of_its_own(start_proxy, start_relay, redis):
    relay = start_relay(redis, round_trip=0.005)
    client = start_proxy(relay, **ON).connect()
    reader = Reader(client)
    assert min(relay.round_trips(lambda: client("SET", "k", 1)) for _ in range(10)) == 1
    assert reader.keys() == ["k"]


def test_sweeps_and_restores_are_reported(start_proxy, redis, tmp_path):
    proxy = start_proxy(redis, sweep_archive=tmp_path / "archive", **add_proxy_user(redis, "+restore"), **ON)
    client = proxy.connect()
    keys = [f"k{number}" for number in range(700)]
    client.pipeline(("SET", key, 1) for key in keys)
    reader = Reader(client)
    assert client("LCN", "SWEEP", "BELOW", 9999, "DRYRUN") == 700 and reader.keys() == []
    assert client("LCN", "SWEEP", "BELOW", 9999) == 700
    assert {key: state for key, _, state in reader.changes()} == dict.fromkeys(keys, "gone")
    assert client("LCN", "RESTORE") == 700
    assert {key: state for key, _, state in reader.changes()} == dict.fromkeys(keys, "set")


def test_an_expired_key_is_reported_soon(client, reader):
    """Its stamp must stay for 10 s. wait_for gives up after 20."""
    client("SET", "brief", 1, "PX", 100)
    reader.wait_for("brief", "gone")


def test_a_flushed_script_cache_loses_nothing(redis, client, reader):
    for key in "abc":
        redis.call("SCRIPT", "FLUSH")
        client("SET", key, 1)
    assert reader.keys() == ["a", "b", "c"]


def test_a_write_that_cannot_be_recorded_is_not_acknowledged(start_proxy, redis):
    proxy = start_proxy(redis, **add_proxy_user(redis), **ON)
    Reader(proxy.connect())
    redis.call("ACL", "SETUSER", "lcnproxy", "-xadd")
    assert "was applied" in proxy.connect(**add_app_user(redis)).error("SET", "app:1", 1)
    assert proxy.stats()["changes_append_failures"] > 0


def test_history_stays_within_its_memory_in_all_databases_together(start_proxy, redis):
    proxy = start_proxy(redis, changes_max_memory="256kb", **ON)
    readers = [Reader(proxy.connect(db=db)) for db in (0, 1)]
    for size, pipeline in (10, 1), (10, 3000), (300, 500), (9000, 20):
        for _ in range(4 if pipeline > 1 else 300):
            for reader in readers:
                reader.connection.pipeline(("SET", f"{number % 50:0{size}}", 1) for number in range(pipeline))
        assert 0 < stream_bytes(redis, (0, 1)) <= 256 << 10
    assert all(reader.is_stale() for reader in readers)


def test_a_name_larger_than_the_history_makes_cursors_stale(start_proxy, redis):
    reader = Reader(start_proxy(redis, changes_max_memory="64kb", **ON).connect())
    reader.connection("SET", "k" * 100_000, 1)
    assert reader.is_stale() and stream_bytes(redis) <= 64 << 10
    assert Reader(reader.connection).keys() == []


def test_with_memory_full_deletions_are_recorded_and_refused_writes_are_not(redis, client, reader):
    client.pipeline(("SET", number, "value") for number in range(10))
    reader.keys()
    redis.call("CONFIG", "SET", "maxmemory", 1)
    assert isinstance(client.reply("SET", "new", 1), Error)
    assert client("DEL", 0) == 1
    assert client("LCN", "SWEEP", "MATCH", 1, "BELOW", 99) == 1
    assert reader.keys() == ["0", "1"]


def test_monitor_does_not_show_the_recording(proxy, client, reader):
    monitor = proxy.connect()
    monitor("MONITOR")
    client("SET", "k", 1)
    client("ECHO", "end")
    assert b'"SET"' in monitor.read() and b'"ECHO"' in monitor.read()
    wait_until(lambda: proxy.stats()["changes_memory_bytes"] > 0)


def test_a_write_ahead_of_large_replies_is_acknowledged_while_they_wait(proxy, client, reader):
    client("SET", "large", "x" * 500_000)
    slow = proxy.connect()
    slow.send_bytes(encode("SET", "k", 1) + encode("GET", "large") * 600)
    assert client("SET", "other", 1) == b"OK"
    assert slow.read() == b"OK" and all(len(slow.read()) == 500_000 for _ in range(600))
    assert sorted(reader.keys()) == ["k", "large", "other"]


def test_a_copy_stays_equal_under_random_commands(proxy, client, direct, reader):
    chance, copy = random.Random(17), {}
    forms = ["SET a v", "APPEND a x", "DEL a b", "RENAME a b", "COPY a b REPLACE", "MSET a 1 b 2", "GETDEL a",
             "MULTI; INCR a; UNLINK b; EXEC", "LCN SWEEP MATCH a LAG 0", "EXPIRE a 0", "SETNX a n"]
    for _ in range(40):
        for form in chance.choices(forms, k=chance.randint(1, 12)):
            names = dict(zip("ab", chance.sample(range(30), 2)))
            client.pipeline([names.get(word, word) for word in line.split()] for line in form.split(";"))
        for key in reader.keys("COUNT", chance.choice([1, 3, 1000])):
            copy[key] = client("GET", key)
        assert [copy.get(str(key)) for key in range(30)] == direct("MGET", *range(30))
