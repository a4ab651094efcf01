"""The modes of redis-cli that do more than send a command, and a replica that follows through the proxy."""

import subprocess

import pytest

from support import LOOPBACK, REDIS_CLI, encode, wait_until

KEYS = [f"key:{n}" for n in range(5000)]


def cli(proxy, *arguments, data=b""):
    command = [REDIS_CLI, "-p", str(proxy.port), *arguments]
    return subprocess.run(command, input=data, capture_output=True, check=True, timeout=60).stdout.decode()


@pytest.fixture
def proxy(proxy):
    output = cli(proxy, "--pipe", data=b"".join(encode("SET", key, key) for key in KEYS))
    assert f"errors: 0, replies: {len(KEYS)}" in output
    return proxy


def test_pipe_stamps_every_write(client):
    assert client("LCN", "GET", KEYS[-1]) == client("DBSIZE") == len(KEYS)


def test_scan_lists_the_users_keys(proxy):
    assert set(cli(proxy, "--scan").split()) == set(KEYS)


def test_bigkeys_does_not_find_the_stamps(proxy):
    output = cli(proxy, "--bigkeys")
    assert f"{len(KEYS)} strings with" in output and "\n0 hashs with" in output


@pytest.mark.parametrize("diskless", ["yes", "no"])
def test_rdb_gives_a_backup_with_the_stamps(redis, proxy, start_redis, start_proxy, tmp_path, diskless):
    redis.call("CONFIG", "SET", "repl-diskless-sync", diskless)
    cli(proxy, "--rdb", tmp_path / "backup.rdb")
    restored = start_proxy(start_redis(dir=tmp_path, dbfilename="backup.rdb"))
    assert restored.call("LCN", "GET", KEYS[-1]) == restored.call("DBSIZE") == len(KEYS)


def test_a_replica_can_follow_through_the_proxy(proxy, client, start_redis):
    replica = start_redis(replicaof=(LOOPBACK, proxy.port))
    replica.wait_for_sync()
    client("SET", "later", "v")
    wait_until(lambda: replica.call("MGET", KEYS[0], "later") == [KEYS[0].encode(), b"v"])
