"""LCN RESTORE brings back the latest archived copy of the keys that are asked for."""

import os
import re

import pytest

from integration.sweeping.helpers import keys_of, keys_on, names, plant, settled, status, write
from integration.undo.helpers import (EVERYTHING, RESTORE, disk_stalled, files_of, last_line, last_sweep,
                                      restore_file, sweep_value)
from support import wait_until
from support.acl import add_proxy_user, add_user
from support.wire import encode


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "swept.resp"


def test_the_latest_copy_comes_back_with_its_expiry_and_a_new_stamp(start_proxy, server):
    proxy = start_proxy(server)
    client, keys = settled(proxy), names("k", 300)
    for value in ("first", "last"):
        client.pipeline([("SET", key, value, "PXAT", 99999999999999) for key in keys])
        assert client(*EVERYTHING) == 300
    client("SET", "k0", "newer")
    before = client("LCN", "CURRENT")
    assert client(*RESTORE, "DRYRUN") == 299 and keys_on(server) == {"k0"}
    assert (client(*RESTORE), client(*RESTORE), proxy.stats()["keys_restored"]) == (299, 0, 299)
    assert "left out 300 that exist" in last_line(client)
    assert client("MGET", *keys) == [b"newer"] + [b"last"] * 299
    assert client("PEXPIRETIME", "k1") == 99999999999999 and client("LCN", "GET", "k1") > before


def test_keys_are_chosen_by_database_name_pass_and_time(proxy, client):
    other = proxy.connect(db=1)
    for connection, keys in ((other, ["a:other"]), (client, ["a:1", "b:1"]), (client, ["a:2"])):
        write(connection, keys)
        connection(*EVERYTHING)
    last = re.search(rb"pass (\w+)", status(client)["last_command"])[1]
    for options, count in ((["MATCH", "a:*"], 2), (["PASS", last], 1), (["PASS", "unknown"], 0),
                           (["SINCE", "1h"], 3), (["PASS", last, "MATCH", "b:*"], 0)):
        assert client(*RESTORE, *options, "DRYRUN") == count
    wait_until(lambda: client(*RESTORE, "SINCE", "50ms", "DRYRUN") == 0)
    assert (client(*RESTORE, "PASS", last), keys_of(client), keys_of(other)) == (1, {"a:2"}, set())
    assert (client(*RESTORE, "ALL"), keys_of(other)) == (3, {"a:other"})


def test_a_key_whose_latest_copy_has_expired_stays_away(client, direct):
    for expiry in ((), ("PX", 1500)):
        client("SET", "k", 1, *expiry)
        client(*EVERYTHING)
    wait_until(lambda: client(*RESTORE, "DRYRUN") == 0)
    assert client(*RESTORE) == 0 and keys_of(direct) == set()
    assert "left out 1 that have expired" in last_line(client)


def test_a_hash_whose_fields_have_all_expired_is_not_counted(client, direct):
    if not direct("COMMAND", "INFO", "HPEXPIRE")[0]:
        pytest.skip("this server has no expiry of fields")
    client.pipeline([("HSET", key, "brief", 1, "other", 2) for key in ("all", "some")])
    client("SET", "clock", 1, "PX", 1100)
    client("HPEXPIRE", "all", 1000, "FIELDS", 2, "brief", "other")
    client("HPEXPIRE", "some", 1000, "FIELDS", 1, "brief")
    assert client(*EVERYTHING, "MATCH", "[as]*") == 2
    wait_until(lambda: not direct("EXISTS", "clock"))
    assert (client(*RESTORE), keys_of(direct), direct("HKEYS", "some")) == (1, {"some"}, [b"other"])


def test_an_archive_of_the_first_release_is_read_up_to_its_torn_end(start_proxy, redis, direct, archive):
    client = settled(start_proxy(redis, sweep_archive=archive))
    direct("SET", "sample", "value")
    dump = direct("DUMP", "sample")
    whole = encode("SELECT", 0) + b"".join(encode("RESTORE", key, 0, value, "ABSTTL") for key, value in (
        (b"\0\xff", dump), ("foreign", dump[:-1] + b"?"), ("k", dump)))
    archive.write_bytes(whole + b"*5\r\n$7\r\nRESTORE\r\n$4000000000\r\ntorn")
    assert client(*RESTORE, "SINCE", "1h") == 0
    assert re.search("refused 1 archived values.*after 2 keys", client.error(*RESTORE))
    assert client("MGET", b"\0\xff", "k") == [b"value"] * 2


def test_what_is_missing_is_named(start_proxy, redis, proxy, client, direct):
    assert client(*RESTORE) == 0
    plant(direct, "k")
    client(*EVERYTHING)
    restricted = start_proxy(redis, **add_proxy_user(redis, "-restore"))
    assert "restore" in restricted.connect().error(*RESTORE).lower()
    ann = proxy.connect(**add_user(redis, "ann", "~*", "+@all", "-restore"))
    assert ann.error(*RESTORE).startswith("NOPERM")
    direct("CONFIG", "SET", "maxmemory", 1)
    assert client.error(*RESTORE).startswith("OOM") and client.error(*RESTORE, "FORCE").startswith("OOM")
    files_of(proxy)[0].write_text("someone's notes\n")
    assert "something else" in client.error(*RESTORE) and keys_of(direct) == set()


def test_a_key_that_the_sweep_kept_after_all_is_not_brought_back(start_proxy, redis, direct, tmp_path):
    proxy = start_proxy(redis, sweep_log=tmp_path / "log")
    client = settled(proxy)
    plant(direct, "k", 3)
    with disk_stalled(tmp_path / "log", proxy, client):
        proxy.call("SET", "k1", "new")
    assert client.read() == 2
    client("DEL", "k1")
    assert (client(*RESTORE), keys_of(direct)) == (2, {"k0", "k2"})


def test_more_keys_than_its_table_may_hold_take_several_rounds(start_proxy, redis, direct):
    client = settled(start_proxy(redis, total_buffer_limit="1mb"))
    plant(direct, "k", 30000)
    assert client(*EVERYTHING) == 30000
    client.pipeline([("SET", key, "last") for key in names("k", 500)])
    assert client(*EVERYTHING) == 500
    assert (client(*RESTORE, "DRYRUN"), client(*RESTORE)) == (30000, 30000)
    assert set(direct("MGET", *names("k", 500))) == {b"last"}


def test_restoring_one_pass_reads_no_other(start_proxy, redis, direct, archive):
    def bytes_read(proxy):
        return int(re.search(r"rchar: (\d+)", open(f"/proc/{proxy.pid}/io").read())[1])

    for proxy in start_proxy(redis), start_proxy(redis, sweep_archive=archive):
        client = settled(proxy)
        client.pipeline([("SET", key, os.urandom(5000)) for key in names("k", 1000)])
        assert client(*EVERYTHING, "MATCH", "k*") == 1000
        wanted = sweep_value(client, "wanted", 1)
        before = bytes_read(proxy)
        assert client(*RESTORE, "PASS", wanted) == 1 and bytes_read(proxy) - before < 500_000


# Room


def swept_then_filled(client, direct, values, share=0.85):
    """Sweeps the values, and then makes 5,000 live keys fill that share of Redis."""
    client.pipeline([("SET", f"swept{i}", value) for i, value in enumerate(values)])
    assert client(*EVERYTHING) == len(values)
    direct.pipeline([("SET", key, "x" * 1000) for key in names("live", 5000)])
    wait_until(lambda: b"lazyfree_pending_objects:0" in direct("INFO", "memory"))
    most = int(int(re.search(rb"used_memory:(\d+)", direct("INFO", "memory"))[1]) / share)
    direct("CONFIG", "SET", "maxmemory", most)
    return most


@pytest.mark.parametrize("policy", ["noeviction", "allkeys-lru"])
@pytest.mark.parametrize("count, size", [(5000, 1000), (2, 3_000_000)])
def test_it_stops_before_redis_is_full_and_says_what_it_needs(redis, client, direct, policy, count, size):
    direct("CONFIG", "SET", "maxmemory-policy", policy)
    most = swept_then_filled(client, direct, ["x" * size] * count)
    error = client.error(*RESTORE)
    left, megabytes = re.search(r"^OOM .* (\d+) more keys need about ([\d.]+) MB", error).groups()
    assert len(keys_of(direct, "swept*")) == count - int(left) and "FORCE" in error
    assert redis.info()["evicted_keys"] == 0
    wait_until(lambda: redis.info()["used_memory"] < most * 0.96, "Redis to shrink the connection's buffers")
    assert client("SET", "live0", "y" * 1000) == b"OK" and float(megabytes) < 12

    direct("CONFIG", "SET", "maxmemory", most + int(float(megabytes) * 2**20 / 0.95))
    assert client(*RESTORE) == int(left) and redis.info()["evicted_keys"] == 0


def test_an_old_archive_without_sizes_is_stopped_too(start_proxy, redis, direct, archive):
    direct("SET", "sample", "x" * 500_000)
    dump = direct("DUMP", "sample")
    archive.write_bytes(encode("SELECT", 0) + b"".join(
        encode("RESTORE", key, 0, dump, "ABSTTL") for key in names("k", 50)))
    direct("CONFIG", "SET", "maxmemory", "8mb", "maxmemory-policy", "allkeys-lru")
    assert start_proxy(redis, sweep_archive=archive).connect().error(*RESTORE).startswith("OOM stopped")
    assert redis.info()["evicted_keys"] == 0


def test_force_goes_on(client, direct):
    direct("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
    swept_then_filled(client, direct, ["x" * 1000] * 2000)
    assert client(*RESTORE, "FORCE") == 2000


# A restore is a pass


@pytest.fixture
def relay(start_relay, redis):
    return start_relay(redis, round_trip=0.02)


@pytest.fixture
def slow(start_proxy, relay, proxy, client, direct):
    """A distant proxy, which needs a while to restore what `client` has swept."""
    plant(direct, "k", 12000)
    assert client(*EVERYTHING) == 12000
    sweep_value(client, "doc", "old")
    return start_proxy(relay, state_dir=proxy.state_dir)


def start_restoring(proxy, direct):
    restorer = proxy.connect()
    restorer.send(*RESTORE)
    wait_until(lambda: direct("DBSIZE") > 100)
    return restorer


def test_status_shows_it_and_stop_on_any_proxy_ends_it(slow, relay, client, direct):
    restorer = start_restoring(slow, direct)
    relay.round_trip = 0.2  # other proxies hear of a pass once it has run for a second
    wait_until(lambda: status(client).get("pass") == b"restore")
    assert client("LCN", "STOP") == b"OK"
    assert restorer.read() == len(keys_of(direct)) < 12000


def test_it_ends_with_its_client(slow, direct):
    start_restoring(slow, direct).close()
    slow.wait_for_log("stopped")
    assert len(keys_of(direct)) < 12000


def test_a_key_that_is_swept_again_meanwhile_ends_as_its_latest_copy(slow, client, direct):
    client("SET", "doc", "new")
    restorer = start_restoring(slow, direct)
    assert client(*EVERYTHING, "MATCH", "doc") == 1
    assert restorer.read() == 12000 and direct("GET", "doc") is None
    assert client(*RESTORE) == 1 and direct("GET", "doc") == b"new"


def test_sweeps_go_on_past_a_frozen_restore_which_then_looks_again(slow, client, direct):
    client("SET", "doc", "new")
    restorer = start_restoring(slow, direct)
    with slow.paused():
        assert client(*EVERYTHING, "MATCH", "doc") == 1
    assert restorer.read() == 12001 and direct("GET", "doc") == b"new"


# --restore


def test_a_file_is_restored_into_any_redis_when_asked(start_redis, proxy, client, direct):
    write(client, ["a", "b"])
    client(*EVERYTHING)
    other, path = start_redis(), last_sweep(client)["archive"].decode()
    assert "2 to restore" in restore_file(other, path, "DRYRUN").stdout and keys_of(other.call) == set()
    assert restore_file(other, path, "MATCH", "a").returncode == 0 and keys_of(other.call) == {"a"}
    result = restore_file(other, path)
    assert result.returncode == 0 and "1 restored" in result.stdout and "1 that exist" in result.stdout


def test_a_file_is_restored_into_a_cluster(cluster, proxy, client):
    write(client, names("k", 50))
    client(*EVERYTHING)
    assert restore_file(cluster, *files_of(proxy)).returncode == 0 and len(keys_on(cluster)) == 50


def test_a_file_that_cannot_be_restored_is_refused_with_the_cause(redis, archive):
    def refusal(*words):
        result = restore_file(redis, *words)
        assert result.returncode == 1
        return result.stderr

    assert "FILE" in refusal() and "No such file" in refusal(archive) and "SOON" in refusal(archive, "SOON")
    archive.write_text("someone's notes\n")
    assert "something else" in refusal(archive)
    redis.stop()
    assert "nothing was restored" in refusal(archive)
