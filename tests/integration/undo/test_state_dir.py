"""The archive as it comes: a file for each pass in the state folder, for a while, and never a full disk."""

import os
import subprocess

import pytest

from integration.faults.namespaces import in_namespace
from integration.sweeping.helpers import keys_of, names, plant, restore, settled
from integration.undo.helpers import EVERYTHING, RESTORE, files_of, last_line, last_sweep, sweep_value
from support import LCNPROXY, Proxy, wait_until

NO_STATE = {"STATE_DIRECTORY": "", "XDG_STATE_HOME": "", "HOME": ""}


def test_each_pass_that_deletes_has_a_file_for_its_owner_only(redis, proxy, client, direct):
    assert client(*EVERYTHING) == 0 and not proxy.state_dir.exists()
    passes = [sweep_value(client, key, 1).decode() for key in "ab"]
    assert [path.stem[-12:] for path in files_of(proxy)] == passes
    assert last_sweep(client)["archive"].decode() == str(files_of(proxy)[1])
    made = [proxy.state_dir, *proxy.state_dir.rglob("*")]
    assert {path.stat().st_mode & 0o777 for path in made} == {0o700, 0o600}
    assert restore(files_of(proxy)[0], redis) == 0 and keys_of(direct) == {"a"}


@pytest.mark.parametrize("given, expected", [
    (["state-dir", "STATE_DIRECTORY", "XDG_STATE_HOME", "HOME"], "state-dir"),
    (["STATE_DIRECTORY", "XDG_STATE_HOME", "HOME"], "STATE_DIRECTORY"),
    (["XDG_STATE_HOME", "HOME"], "XDG_STATE_HOME/lcnproxy"),
    (["HOME"], "HOME/.local/state/lcnproxy"),
])
def test_where_the_state_folder_is(start_proxy, redis, tmp_path, given, expected):
    environment = {**NO_STATE, **{name: str(tmp_path / name) for name in given if name.isupper()}}
    settings = {"state_dir": tmp_path / "state-dir"} if "state-dir" in given else {}
    sweep_value(settled(start_proxy(redis, env=environment, **settings)), "k", 1)
    assert [path.parents[2] for path in tmp_path.rglob("*.resp")] == [tmp_path / expected]


def test_none_deletes_without_a_copy(start_proxy, redis):
    proxy = start_proxy(redis, sweep_archive="none")
    sweep_value(settled(proxy), "k", 1)
    assert proxy.call(*RESTORE) == 0 and not proxy.state_dir.exists() and "cmdstat_dump" not in redis.info()


@pytest.mark.parametrize("folder", [None, "file/below"])
def test_without_a_state_folder_keys_stay_and_the_remedy_is_named(start_proxy, redis, direct, tmp_path,
                                                                  folder):
    (tmp_path / "file").touch()
    environment = {**NO_STATE, "STATE_DIRECTORY": str(tmp_path / folder) if folder else ""}
    proxy = start_proxy(redis, env=environment)
    client = settled(proxy)
    plant(direct, "k", 100)
    assert proxy.stats()["healthy"] == 1
    error = client.error(*EVERYTHING)
    assert "state-dir" in error and "sweep-archive none" in error and len(keys_of(direct)) == 100

    def check(*words):
        return subprocess.run([LCNPROXY, "--check", *words], env=environment, capture_output=True, text=True)

    assert check().returncode == 0 and "state-dir" in check("--sweep", "*", "OLDER-THAN", "9d").stderr
    client("PROXY", "CONFIG", "SET", "sweep", "* OLDER-THAN 9d")
    wait_until(lambda: proxy.stats()["healthy"] == 0)


class ProxyOnSmallDisk(Proxy):
    def command(self):
        self.state_dir.mkdir(exist_ok=True)
        return in_namespace("--mount", f"mount -t tmpfs -o size=4m none {self.state_dir}", super().command())


def test_it_leaves_a_part_of_the_disk_free(launch, redis, direct):
    proxy = launch(ProxyOnSmallDisk, redis)
    client = settled(proxy)
    client.pipeline([("SET", key, os.urandom(50000)) for key in names("k", 100)])
    error = client.error(*EVERYTHING)
    assert "nearly full" in error and "state-dir" in error and 0 < len(keys_of(direct)) < 100
    disk = os.statvfs(f"/proc/{proxy.pid}/root{proxy.state_dir}")
    assert disk.f_bavail >= disk.f_blocks * 0.045
    client(*RESTORE)
    assert len(keys_of(direct)) == 100


def test_old_files_are_removed_and_nothing_else(proxy, client):
    sweep_value(client, "k", 1)
    notes = files_of(proxy)[0].with_name("notes.resp")
    notes.touch()
    client("PROXY", "CONFIG", "SET", "sweep-archive-retention", "1s")
    wait_until(lambda: files_of(proxy) == [notes])
    assert client(*RESTORE) == 0 and proxy.stats()["archive_files_removed"] == 1


def test_a_longer_retention_keeps_what_is_there(start_proxy, redis, direct):
    client = settled(start_proxy(redis, sweep_archive_retention="2s"))
    sweep_value(client, "k", 1)
    client("PROXY", "CONFIG", "SET", "sweep-archive-retention", "1h")
    direct("SET", "clock", 1, "PX", 3100)
    wait_until(lambda: not direct("EXISTS", "clock"))
    assert client(*RESTORE) == 1


def test_a_long_history_stays_small_in_redis_and_can_all_be_restored(proxy, client, direct):
    first, *_ = [sweep_value(client, key, 1) for key in names("k", 40)]
    assert sum(field.startswith(b"archives:") for field in direct("HKEYS", "__lcnproxy:v1:shared")) == 16
    proxy.restart()
    assert (proxy.call(*RESTORE, "PASS", first), proxy.call(*RESTORE, "PASS", "other")) == (1, 0)
    assert proxy.call(*RESTORE) == 39


def test_the_copies_of_another_redis_stay_out(start_proxy, start_redis, redis, proxy, client):
    other = settled(start_proxy(start_redis(), state_dir=proxy.state_dir))
    sweep_value(client, "ours", 1)
    theirs = sweep_value(other, "theirs", 1)
    assert (client(*RESTORE, "PASS", theirs), client(*RESTORE), keys_of(client)) == (0, 1, {"ours"})

    proxy.kill()
    redis.restart()  # an empty one at the same address
    client = settled(proxy.start())
    assert client(*RESTORE) == 0 and "1 passes that this Redis does not list" in last_line(client)


def test_copies_outlast_a_flush_and_a_new_address(start_proxy, start_relay, redis, proxy, client, direct):
    sweep_value(client, "k", 1)
    direct("FLUSHALL")
    assert client(*RESTORE, "DRYRUN") == 1
    proxy.stop()
    assert start_proxy(start_relay(redis, round_trip=0), state_dir=proxy.state_dir).call(*RESTORE) == 1
