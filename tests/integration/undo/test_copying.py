"""Copying a key to the archive neither hides a use of it, nor counts as one, nor stalls Redis."""

import os
import re

import pytest

from integration.sweeping.helpers import DAY, create_idle, keys_of, names, plant, set_idle, settled, status
from integration.undo.helpers import EVERYTHING, RESTORE, UNUSED, disk_stalled
from support import wait_until
from support.acl import add_proxy_user
from support.versions import IS_VALKEY


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "swept.resp"


@pytest.fixture(params=["every right", "the documented rights"])
def proxy(request, start_proxy, redis, archive):
    """With every right, newer servers let it dump without touching."""
    user = add_proxy_user(redis) if request.param == "the documented rights" else {}
    return start_proxy(redis, sweep_archive=archive, **user)


def calls(redis, command):
    return int(re.search(r"calls=(\d+)", redis.info().get(f"cmdstat_{command}", "calls=0"))[1])


def make_every_type(direct, prefix):
    members = [f"member{i}" for i in range(600)]
    direct.pipeline([("SET", f"{prefix}string", "v", "EX", DAY), ("RPUSH", f"{prefix}list", *members),
                     ("SADD", f"{prefix}set", *members), ("HSET", f"{prefix}hash", *members * 2),
                     ("ZADD", f"{prefix}zset", 1, "m"), ("XADD", f"{prefix}stream", "1-1", "a", "b"),
                     ("XGROUP", "CREATE", f"{prefix}stream", "group", 0)])
    keys = keys_of(direct, f"{prefix}*")
    for key in keys:
        expiry = max(direct("PEXPIRETIME", key), 0)
        direct("RESTORE", key, expiry, direct("DUMP", key), "REPLACE", "ABSTTL", "IDLETIME", DAY)
    return keys


def test_a_read_between_copying_and_deleting_keeps_the_key(redis, proxy, client, direct, archive):
    create_idle(redis, names("k", 3))
    with disk_stalled(archive, proxy, client, UNUSED):
        direct("GET", "k0")
        proxy.call("GET", "k1")
    assert client.read() == 1 and keys_of(direct) == {"k0", "k1"}


def test_a_counter_with_a_clock_of_its_own_is_kept_by_a_read_too(start_proxy, start_redis, archive):
    redis = start_redis(maxmemory="100mb", maxmemory_policy="volatile-lru")
    proxy = start_proxy(redis, sweep_archive=archive)
    client = settled(proxy)
    create_idle(redis, ["read", "unread"], value=7)
    with disk_stalled(archive, proxy, client, UNUSED):
        redis.call("GET", "read")
    assert client.read() == 1 and keys_of(redis.call) == {"read"}


def test_a_key_that_was_copied_and_kept_is_as_it_was(redis, proxy, client, direct, archive):
    keys = sorted(make_every_type(direct, "k"))

    def contents():
        return [(direct("DEBUG", "DIGEST-VALUE", key), direct("PEXPIRETIME", key)) for key in keys]

    before = contents()
    archive.mkdir()
    assert "keys stay" in client.error(*UNUSED) and calls(redis, "dump") > len(keys)
    assert all(direct("OBJECT", "IDLETIME", key) >= DAY for key in keys) and contents() == before
    archive.rmdir()
    direct("CONFIG", "RESETSTAT")
    assert client(*UNUSED) == calls(redis, "dump") == len(keys)
    assert client(*RESTORE) == len(keys) and contents() == before


def test_replicas_get_only_the_deletes(start_redis, start_proxy, redis, direct):
    replica = start_redis(replicaof=("127.0.0.1", redis.port))
    replica.wait_for_sync()
    client = settled(start_proxy(redis, sweep_replicas="none"))
    create_idle(redis, names("k", 50))
    assert client(*UNUSED) == 50
    wait_until(lambda: calls(replica, "unlink") > 0 and keys_of(replica.call) == set())
    assert calls(replica, "restore") == 50  # which made them


@pytest.mark.parametrize("saves", ["before", "meanwhile"])
def test_a_write_that_the_clock_misses_during_a_save_is_not_lost(redis, proxy, client, direct, archive,
                                                                 saves):
    def start_saving():
        direct("CONFIG", "SET", "rdb-key-save-delay", 10**7)
        direct("BGSAVE")

    plant(direct, "k", 2)
    for key in names("k", 2):
        set_idle(direct, key, DAY)
    if saves == "before":
        start_saving()
    with disk_stalled(archive, proxy, client):
        if saves == "meanwhile":
            start_saving()
        direct("APPEND", "k0", " and more")
    deleted = client.read()  # a key may be copied again as it is now, and then go
    assert client(*RESTORE) == deleted > 0 and direct("MGET", "k0", "k1") == [b"value and more", b"value"]
    direct("FLUSHALL")  # which ends the save


def test_under_lfu_a_changed_key_is_kept(start_proxy, start_redis, archive):
    redis = start_redis(maxmemory_policy="allkeys-lfu")
    proxy = start_proxy(redis, sweep_archive=archive)
    client = settled(proxy)
    plant(redis.call, "k", 2)
    with disk_stalled(archive, proxy, client):
        redis.call("SET", "k0", "other")
    assert client.read() == 1 and keys_of(redis.call) == {"k0"}


def test_an_observed_key_is_archived_and_deleted(start_proxy, redis, direct):
    create_idle(redis, names("k", 5))
    proxy = start_proxy(redis, observe="k*")
    wait_until(lambda: proxy.stats()["observed_masters"] == 1)
    assert (proxy.call(*UNUSED), proxy.call(*RESTORE)) == (5, 5)


TAILS = {
    "list": lambda i, value: ("RPUSH", "large", value),
    "hash": lambda i, value: ("HSET", "large", i, value),
    "set": lambda i, value: ("SADD", "large", b"%d" % i + value),
    "zset": lambda i, value: ("ZADD", "large", i, b"%d" % i + value),
    "stream": lambda i, value: ("XADD", "large", "*", "field", value),
}


@pytest.mark.parametrize("kind", TAILS)
def test_a_key_with_a_small_head_and_a_huge_tail_is_not_dumped(start_proxy, start_redis, kind):
    redis = start_redis(list_max_listpack_size=2, stream_node_max_entries=2)
    proxy = start_proxy(redis, sweep_archive_max_key_size="1mb")
    client = settled(proxy)
    client.pipeline([TAILS[kind](i, b"x") for i in range(3000)] + [TAILS[kind](3000, os.urandom(2**21))])
    assert (client(*EVERYTHING, "DRYRUN"), client(*EVERYTHING), calls(redis, "dump")) == (0, 0, 0)
    assert proxy.stats()["archive_too_large"] == 1


def test_a_key_that_was_too_large_is_measured_again_only_once_it_has_changed(start_proxy, start_redis):
    redis = start_redis(list_max_listpack_size=2)
    client = settled(start_proxy(redis, sweep_archive_max_key_size="1mb"))
    client("RPUSH", "large", *range(3000), os.urandom(2**21))

    def measurements():
        before = calls(redis, "memory|usage")
        assert client(*EVERYTHING) == 0
        return calls(redis, "memory|usage") - before

    # Redis 8 knows the size of a list, so its first estimate is enough.
    assert [measurements(), measurements()] == [2 if redis.version < (8, 4) or IS_VALKEY else 1, 1]
    client("RPOP", "large", 10)
    assert client(*EVERYTHING) == 1


def test_a_server_that_cannot_measure_is_archived_too(start_proxy, start_redis):
    client = settled(start_proxy(start_redis(rename_command=("MEMORY", "")),
                                 sweep_archive_max_key_size="1kb"))
    client("MSET", "small", 1, "large", os.urandom(2000))
    assert (client(*EVERYTHING), keys_of(client), client(*RESTORE)) == (1, {"large"}, 1)


def test_sweep_max_deletes_binds_a_command_without_a_limit(start_proxy, server):
    client = settled(start_proxy(server, sweep_max_deletes="10%"))
    create_idle(server, names("k", 1000))
    assert re.search("sweep-max-deletes.*LIMIT.*after 100 keys", client.error(*UNUSED))
    assert client(*UNUSED, "LIMIT", 500) == 500
    assert client(*UNUSED, "MATCH", "k1?") <= 10 and status(client)["holds"] == b""
