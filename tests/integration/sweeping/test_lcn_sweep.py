"""LCN SWEEP deletes exactly the keys that meet its conditions at the instant of deletion."""

import pytest

from integration.sweeping.helpers import DAY, STAMPS, keys_of, names, plant, set_idle, settled, stamped, write
from support import wait_until


@pytest.mark.parametrize("options, deleted", [
    ("BELOW 3", "a0 a1"), ("BELOW 0", ""), ("LAG 2", "a0 a1 a2"), ("LAG 0", "a0 a1 a2 b0 b1"),
    ("LAG 99", ""), ("OLDER-THAN 2d", "a0 a1 a2"), ("older-than 30m", "a0 a1 a2 b0 b1"),
    ("OLDER-THAN 30m BELOW 5 MATCH ?0", "a0 b0"), ("MATCH b* BELOW 9223372036854775807", "b0 b1"),
])
def test_all_conditions_must_hold(client, direct, options, deleted):
    plant(direct, "a", 3, age=3 * DAY)
    plant(direct, "b", 2, age=3600)
    client("SET", "c", 1)
    before, deleted = keys_of(direct), set(deleted.split())
    assert client("LCN", "SWEEP", *options.split(), "DRYRUN") == len(deleted)
    assert keys_of(direct) == before
    assert client("LCN", "SWEEP", *options.split()) == len(deleted)
    assert keys_of(direct) == stamped(direct) == before - deleted


def test_a_sweep_of_20000_keys_loses_none_that_another_client_rewrites(proxy, client, direct):
    old, new = names("old:", 20000), names("new:", 100)
    write(client, old)
    threshold = client("LCN", "CURRENT") + 1
    write(client, new)
    writer, rewritten = proxy.connect(), old[::2]

    client.send("LCN", "SWEEP", "BELOW", threshold)
    lengths = []
    for start in range(0, len(rewritten), 250):
        lengths += writer.pipeline([("APPEND", key, "!") for key in rewritten[start:start + 250]])
    swept_before_their_write = lengths.count(1)

    assert client.read() == 10000 + swept_before_their_write == proxy.stats()["keys_swept"]
    assert keys_of(direct) == {*rewritten, *new}
    assert direct("MGET", *rewritten) == [b"!" if length == 1 else b"value!" for length in lengths]


def hold_sweep_after_its_scan(redis, direct, client, rival, command, condition=("BELOW", 1000)):
    """While writes are paused a sweep can scan but not delete, and waiting clients keep their order."""
    direct("CLIENT", "PAUSE", 20000, "WRITE")
    rival.send(*command)
    redis.wait_for_blocked(1)
    client.send("LCN", "SWEEP", *condition)
    redis.wait_for_blocked(2)
    direct("CLIENT", "UNPAUSE")
    rival.read()
    return client.read()


def test_a_key_rewritten_between_scan_and_delete_survives(redis, proxy, client, direct):
    plant(direct, "k", 2)
    assert hold_sweep_after_its_scan(redis, direct, client, proxy.connect(), ("SET", "k0", "new")) == 1
    assert keys_of(direct) == {"k0"}


def test_a_key_read_between_scan_and_delete_survives_unused_for(redis, client, direct):
    plant(direct, "k", 2)
    for key in names("k", 2):
        set_idle(direct, key, DAY)
    reader, read = redis.connect(), ("GETEX", "k0")  # Redis pauses GETEX like a write
    assert hold_sweep_after_its_scan(redis, direct, client, reader, read, ("UNUSED-FOR", "1h")) == 1
    assert keys_of(direct) == {"k0"}


def test_a_pass_ends_if_the_counter_falls(redis, proxy, client, direct):
    plant(direct, "k", 1000)
    rewind = ("HSET", STAMPS, "__lcnproxy:counter", 5)
    assert hold_sweep_after_its_scan(redis, direct, client, redis.connect(), rewind) == 0
    assert len(keys_of(direct)) == 1000
    proxy.wait_for_log("the counter fell")


def test_a_pass_spares_newer_keys_that_replace_its_database(redis, client, direct):
    plant(direct, "k", 1000)
    direct("SELECT", 1)
    plant(direct, "k", 2000, age=-60)
    assert hold_sweep_after_its_scan(redis, direct, client, redis.connect(), ("SWAPDB", 0, 1)) == 0


def test_a_key_with_no_stamp_or_a_damaged_one_stays(proxy, client, direct):
    plant(direct, "k", 5)
    direct("HDEL", STAMPS, "k0")
    direct("HSET", STAMPS, "k1", "", "k2", "1", "k3", b"\xff" * 13)
    assert client("LCN", "SWEEP", "BELOW", 1000) == 1
    assert keys_of(direct) == {"k0", "k1", "k2", "k3"}
    assert proxy.stats()["stamps_damaged"] == 2


def test_a_young_stamp_outlives_its_key_but_is_not_counted_again(client, direct):
    client("SET", "k", 1)
    assert [client("LCN", "SWEEP", "BELOW", 9, *dry) for dry in ([], ["DRYRUN"], [])] == [1, 0, 0]
    assert stamped(direct) == {"k"} and client("LCN", "CURRENT") == 1


def test_it_sweeps_only_the_selected_database(proxy, client):
    other = proxy.connect(db=5)
    for connection in (client, other):
        write(connection, [b"\0", b"\xff\r\n", b""])
    assert other("LCN", "SWEEP", "OLDER-THAN", 0) == 3
    assert (client("DBSIZE"), other("DBSIZE")) == (3, 0)


def test_task_queues_and_own_keys_stay(start_proxy, redis, direct):
    client = settled(start_proxy(redis, timeout_capture="captured"))
    queues = {"timeout-task-list", "captured", "named"}
    for queue in queues:
        client("RPUSH", queue, "task")
    client("TIMEOUT", "SET", "later", "EX", 1000, "QUEUE", "named")
    client("SET", "k", 1)
    for own in direct("KEYS", "__lcnproxy:*"):
        direct("HSET", STAMPS, own, direct("HGET", STAMPS, "k"))
    assert [client("LCN", "SWEEP", "BELOW", 1000, *dry) for dry in (["DRYRUN"], [])] == [1, 1]
    assert keys_of(direct) == queues and client("TIMEOUT", "COUNT") == 1


def test_a_large_value_is_freed_in_the_background(redis, client, direct):
    client("SADD", "large", *range(5000))
    assert client("LCN", "SWEEP", "BELOW", 9) == 1
    wait_until(lambda: redis.info()["lazyfreed_objects"] == 1)


def test_it_works_with_memory_full(client, direct):
    plant(direct, "k", 500)
    direct("CONFIG", "SET", "maxmemory", 1)
    assert client("LCN", "SWEEP", "OLDER-THAN", "1h") == 500


def test_a_hash_that_redis_returns_in_one_piece_is_swept(client, direct):
    direct("CONFIG", "SET", "hash-max-listpack-entries", 10000)
    plant(direct, "k", 1000)
    direct("DEL", *names("k", 400))
    assert client("LCN", "SWEEP", "OLDER-THAN", "1h") == 600
    assert stamped(direct) <= set(names("k", 400))
