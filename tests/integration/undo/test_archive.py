"""sweep-archive PATH: one file for all passes, on disk before a key is deleted, and replayed by redis-cli
--pipe."""

import os
import resource
from pathlib import Path

import pytest

from integration.sweeping.helpers import keys_of, names, plant, restore, settled
from integration.undo.helpers import EVERYTHING, RESTORE, disk_stalled, last_line, restore_file, sweep_value
from support import ROOT, wait_until

TORN_RECORD = b"*5\r\n$7\r\nRESTORE\r\n$4\r\ntorn\r\n$1\r\n0\r\n$99999\r\n*1\r\n"


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "swept.resp"


@pytest.fixture
def proxy(start_proxy, redis, archive):
    return start_proxy(redis, sweep_archive=archive, sweep_archive_max_key_size="1mb")


def test_restoring_brings_back_value_expiry_and_database(redis, proxy, client, direct, archive):
    other = proxy.connect(db=9)
    client("SET", b"\0\r\n\xff", b"\r\n\0", "PXAT", 99999999999999)
    client("HSET", "hash", *range(2000))
    client("XADD", "stream", "1-1", "a", "b")
    other.pipeline([("RPUSH", "list", 1, 2), ("ZADD", "zset", 1.5, "m"), ("SADD", "set", "m")])
    for key in names("large", 5):
        client("SET", key, bytes(range(256)) * 2000)

    def contents():
        return [[(key, direct("DEBUG", "DIGEST-VALUE", key), direct("PEXPIRETIME", key))
                 for key in sorted(connection("KEYS", "*"))]
                for connection, db in ((client, 0), (other, 9)) if direct("SELECT", db)]

    before = contents()
    assert (client(*EVERYTHING), other(*EVERYTHING)) == (8, 3)
    assert contents() == [[], []] and proxy.stats()["keys_archived"] == 11
    assert restore(archive, proxy) == 0
    assert contents() == before
    assert archive.stat().st_mode & 0o777 == 0o600


def test_restoring_never_overwrites_a_newer_key(redis, client, direct, archive):
    plant(direct, "k", 2)
    client(*EVERYTHING)
    client("SET", "k0", "newer")
    restore(archive, redis)
    assert direct("MGET", "k0", "k1") == [b"newer", b"value"]


def test_a_key_goes_only_once_on_disk_and_only_if_unchanged(proxy, client, direct, archive):
    plant(direct, "k", 5)
    with disk_stalled(archive, proxy, client):
        assert proxy.call("DBSIZE") == 5
        proxy.call("SET", "k0", "value")
        direct("SET", "k1", "past the proxy")
        direct("EXPIRE", "k2", 1000)
        proxy.call("PROXY", "CONFIG", "SET", "sweep", "k3 never")
    assert client.read() == 1
    assert keys_of(direct) == {"k0", "k1", "k2", "k3"}


def test_a_key_that_redis_would_not_take_back_stays(start_proxy, start_redis, archive):
    client = settled(start_proxy(start_redis(proto_max_bulk_len="1mb"), sweep_archive=archive))
    client("RPUSH", "large", *(os.urandom(2**19) for _ in range(3)))
    assert (client(*EVERYTHING), client("EXISTS", "large")) == (0, 1)


@pytest.mark.parametrize("spoil", [Path.mkdir, lambda path: path.write_text("someone's notes\n")])
def test_keys_stay_if_the_archive_cannot_be_written(proxy, client, direct, archive, spoil):
    plant(direct, "k", 1000)
    spoil(archive)
    assert "archive" in client.error(*EVERYTHING)
    assert len(keys_of(direct)) == proxy.stats()["archive_failures"] == 1000
    assert archive.is_dir() or archive.read_text() == "someone's notes\n"


def test_a_disk_that_fills_up_leaves_a_whole_file(redis, proxy, client, direct, archive):
    plant(direct, "k", 2000)
    resource.prlimit(proxy.pid, resource.RLIMIT_FSIZE, (50000, 50000))
    assert "File too large" in client.error(*EVERYTHING)
    assert 0 < len(keys_of(direct)) < 2000
    assert restore(archive, redis) == 0 and len(keys_of(direct)) == 2000


def test_a_torn_end_is_cut_off_before_more_is_appended(redis, proxy, client, direct, archive):
    tails = [TORN_RECORD[:size] for size in range(1, len(TORN_RECORD), 4)]
    tails += [TORN_RECORD, TORN_RECORD[:20] + bytes(5000)]
    archive.touch()
    for number, tail in enumerate(tails):
        with archive.open("ab") as file:
            file.write(tail)
        plant(direct, f"k{number}:")
        assert client(*EVERYTHING) == 1
    assert restore(archive, redis) == 0 and len(keys_of(direct)) == len(tails)


@pytest.mark.parametrize("through_the_proxy", [False, True])
def test_a_torn_file_restores_every_deleted_key(redis, proxy, client, direct, archive, through_the_proxy):
    plant(direct, "k", 1000)
    client(*EVERYTHING)
    archive.write_bytes(archive.read_bytes() + TORN_RECORD[:1])
    assert restore(archive, proxy if through_the_proxy else redis) == 1
    assert len(keys_of(direct)) == 1000


def test_a_proxy_mends_a_torn_file_when_it_starts(proxy, client, direct, archive):
    plant(direct, "k")
    client(*EVERYTHING)
    whole = archive.read_bytes()
    archive.write_bytes(whole + TORN_RECORD)
    proxy.restart()
    wait_until(lambda: archive.read_bytes() == whole)


def test_a_proxy_killed_in_mid_sweep_has_archived_all_that_it_deleted(redis, proxy, client, direct, archive):
    plant(direct, "k", 5000)
    client.send(*EVERYTHING)
    wait_until(lambda: direct("DBSIZE") < 4500)
    proxy.restart()
    wait_until(lambda: archive.read_bytes().endswith(b"ABSTTL\r\n"))
    restore(archive, redis)
    assert len(keys_of(direct)) == 5000


def test_nothing_is_written_to_a_file_that_was_removed_under_the_lock(redis, proxy, client, direct, archive):
    plant(direct, "k")
    with disk_stalled(archive, proxy, client):
        archive.unlink()
    assert client.read() == 1
    assert restore(archive, redis) == 0 and keys_of(direct) == {"k0"}


def test_proxies_share_one_file_which_may_be_moved_away(start_proxy, redis, client, direct, archive):
    other = settled(start_proxy(redis, sweep_archive=archive))
    plant(direct, "early")
    client(*EVERYTHING)
    moved = archive.rename(archive.with_suffix(".old"))
    plant(direct, "a", 1000)
    plant(direct, "b", 1000)
    client.send(*EVERYTHING, "MATCH", "a*")
    assert (other(*EVERYTHING, "MATCH", "b*"), client.read()) == (1000, 1000)
    assert restore(archive, redis) == 0 and len(keys_of(direct)) == 2000
    assert restore(moved, redis) == 0 and "early0" in keys_of(direct)


def test_a_pass_is_found_behind_a_batch_that_a_crash_tore(proxy, client, direct, archive):
    plant(direct, "k", 10)
    client(*EVERYTHING)
    archive.write_bytes(archive.read_bytes()[:-200])
    later = sweep_value(client, "later", "x" * 500)
    assert client(*RESTORE, "PASS", later) == 1 and 0 < client(*RESTORE) < 10


def test_a_file_that_was_moved_away_is_named_and_can_be_restored(redis, client, direct, archive):
    sweep_value(client, "k", 1)
    moved = archive.rename(archive.with_suffix(".old"))
    assert str(archive) in client.error(*RESTORE)
    assert restore_file(redis, moved).returncode == 0 and keys_of(direct) == {"k"}


def test_the_copies_of_another_redis_in_the_same_file_stay_out(start_proxy, start_redis, client, archive):
    other = settled(start_proxy(start_redis(), sweep_archive=archive))
    sweep_value(client, "ours", 1)
    sweep_value(other, "theirs", 1)
    assert client(*RESTORE) == 1 and keys_of(client) == {"ours"}
    assert "1 passes that this Redis does not list" in last_line(client)


def test_the_file_is_read_after_redis_has_lost_everything(proxy, client, direct):
    sweep_value(client, "k", 1)
    proxy.kill()
    direct("FLUSHALL")
    assert proxy.start().call(*RESTORE) == 1


def test_the_file_is_removed_once_all_of_it_is_past_the_retention(client, archive):
    sweep_value(client, "k", 1)
    client("PROXY", "CONFIG", "SET", "sweep-archive-retention", "1s")
    wait_until(lambda: not archive.exists())
    assert client(*RESTORE) == 0


@pytest.mark.parametrize("version", ["0.1", "0.2"])
def test_an_earlier_versions_file_is_read_and_never_removed(start_proxy, redis, archive, version):
    stored = (ROOT / f"tests/integration/stored/archive-{version}.resp").read_bytes()
    archive.write_bytes(stored)
    proxy = start_proxy(redis, sweep_archive=archive, sweep_archive_retention="1s")
    client = settled(proxy)
    assert client(*RESTORE, "PASS", "3a8487ea4d3a", "DRYRUN") == (4 if version == "0.2" else 0)
    assert (client(*RESTORE), client(*RESTORE, "ALL")) == (4, 1)
    assert client("MGET", "doc", b"\0\r\n\xff") == [b"last", b"binary"]
    assert client("HGET", "hash", "f") == b"v"
    assert client("PEXPIRETIME", "lasting") == 99999999999999
    assert proxy.connect(db=3)("LRANGE", "list", 0, -1) == [b"1", b"2"]

    sweep_value(client, "doc", "latest")
    assert client(*RESTORE) == 1 and client("GET", "doc") == b"latest"
    os.utime(archive, (0, 0))
    old = proxy.state_dir / f"archive/127-0-0-1-{redis.port}/19700101T000000.000Z-{'0' * 12}-{'0' * 12}.resp"
    old.parent.mkdir(parents=True)
    old.touch()
    os.utime(old, (0, 0))
    wait_until(lambda: proxy.stats()["archive_files_removed"] == 1)
    assert archive.read_bytes().startswith(stored)
