"""Every LCN subcommand and the background sweeper, on a Cluster."""

import pytest

from integration.sweeping.helpers import (DAY, STAMPS, keys_of, names, restore, scan_all, set_idle, settled,
                                          status, write)
from support import wait_until

KEYS = names("k", 600) + names("{one slot}", 700) + ["a}b", "{", ""]


@pytest.fixture
def proxy(start_proxy, cluster):
    return start_proxy(cluster)


def all_keys(cluster):
    return set().union(*(keys_of(master.call) for master in cluster.masters))


def write_past_the_proxy(cluster, pairs):
    """Each master takes the keys of its own slots, and redirects the others."""
    for master in cluster.masters:
        with master.connect() as direct:
            direct.pipeline([("SET", key, value) for key, value in pairs.items()])


def test_current_parts_earlier_writes_from_later_ones(cluster, client):
    for _ in range(5):
        write(client, KEYS)
        mark = client("LCN", "CURRENT")
        write(client, KEYS[::2])
    numbers = scan_all(client, "COUNT", 50)
    assert max(numbers[key] for key in KEYS[1::2]) <= mark < min(numbers[key] for key in KEYS[::2])
    assert client("LCN", "GET", "a}b") == numbers["a}b"]
    assert set(scan_all(client, "ABOVE", mark, "COUNT", 1000)) == set(KEYS[::2])

    assert client("LCN", "TOUCH", *KEYS[1:20:2], "none") == 10
    left = {*KEYS[::2], *KEYS[1:20:2]}
    assert [client("LCN", "SWEEP", "BELOW", mark + 1, *dry) for dry in (["DRYRUN"], [])] == [641, 641]
    assert all_keys(cluster) == left


def test_lag_is_refused(client):
    for line in ("LCN SWEEP LAG 5", "LCN SCAN 0 LAG 5", "LCN REPORT LAG 5"):
        assert "Cluster" in client.error(*line.split())
    assert "Cluster" in client.error("PROXY", "CONFIG", "SET", "sweep", "* LAG 5")


def test_rules_cover_every_master_and_the_archive_restores_through_the_proxy(start_proxy, cluster, client,
                                                                             proxy, tmp_path):
    write(client, KEYS + ["lag"])
    client("RPUSH", "queue", "task")
    client("TIMEOUT", "SET", "later", "EX", 1000, "QUEUE", "queue")
    sweeper = start_proxy(cluster, sweep=[("lag", "LAG", 1), ("*", "OLDER-THAN", 0)], sweep_time_percent=100,
                          sweep_archive=tmp_path / "archive")
    settled(sweeper)
    assert all_keys(cluster) == {"lag", "queue"} and "deletes nothing" in sweeper.log
    assert restore(tmp_path / "archive", proxy) == 0
    assert all_keys(cluster) == {*KEYS, "lag", "queue"}


def test_import_adopt_and_report_cover_every_master(cluster, client):
    keys = names("k:", 1000)
    numbers = {key: number for number, key in enumerate(keys[:500], 1)}
    write_past_the_proxy(cluster, dict.fromkeys(keys, "v"))
    write_past_the_proxy(cluster, {f"lcn:{key}": number for key, number in numbers.items()})
    write_past_the_proxy(cluster, {"lcn:counter": 500, "lcn:k:500": 2**52})
    assert client("LCN", "IMPORT") == 500 and scan_all(client, "COUNT", 1000) == numbers
    assert client("LCN", "REPORT", "MATCH", "k:*").startswith(b"1000 keys")
    assert client("LCN", "ADOPT", "MATCH", "k:*") == 500
    assert client("LCN", "SWEEP", "BELOW", 1000) == 500
    assert set(scan_all(client, "COUNT", 1000)) == set(keys[500:])


@pytest.mark.parametrize("stamps_have_moved", [False, True])
def test_a_slot_in_migration_can_be_read_but_is_not_swept(cluster, client, stamps_have_moved):
    moving, others = {"{m}here", "{m}there"}, set(names("k", 50))
    write(client, [*moving, "{m}gone", *others])
    client("DEL", "{m}gone")
    source = cluster.owner_of("m")
    slot = cluster.slot_of("m")
    stamps = [key for key in source.call("KEYS", STAMPS + "*") if cluster.slot_of(key) == slot]
    with cluster.migrating("m") as move:
        move("{m}there", *(stamps if stamps_have_moved else []))
        numbers = scan_all(client)
        assert set(numbers) == moving | others
        assert all(client("LCN", "GET", key) == numbers[key] for key in moving)
        assert (client("LCN", "GET", "{m}gone"), client("LCN", "TOUCH", *moving, "{m}gone")) == (None, 2)

        assert client("LCN", "SWEEP", "BELOW", client("LCN", "CURRENT") + 1) == 50
        assert b"1 moving slots left alone" in status(client)["last_command"]
        assert client("LCN", "ADOPT") == 0 and all_keys(cluster) == moving
        assert sum(stamps[0] in master.call("KEYS", "*") for master in cluster.masters) == 1
    wait_until(lambda: client("LCN", "SWEEP", "OLDER-THAN", 0, "TRUST-STAMPS") and not all_keys(cluster),
               "the proxy to learn of the move")


def test_unused_for_spares_keys_that_are_read_on_any_master(cluster, client):
    keys = names("k", 30)
    write_past_the_proxy(cluster, dict.fromkeys(keys, "value"))
    for key in keys:
        set_idle(cluster.owner_of(key).call, key, DAY)
    assert client("LCN", "ADOPT", "BACKDATE") == 30
    client("MGET", *keys[:10])
    assert set(scan_all(client, "UNUSED-FOR", "1h")) == set(keys[10:])
    assert client("LCN", "SWEEP", "UNUSED-FOR", "1h") == 20 and all_keys(cluster) == set(keys[:10])


def test_the_stamps_of_deleted_keys_go_on_every_master(start_proxy, cluster, client):
    write(client, names("k", 30))
    client("DEL", *names("k", 29))
    hashes = [(master, name) for master in cluster.masters for name in master.call("KEYS", STAMPS + "*")]
    for master, name in hashes:
        for key in set(master.call("HKEYS", name)) - {b"__lcnproxy:counter"}:
            master.call("HSET", name, key, bytes(13))  # written in 1970
    assert settled(start_proxy(cluster))("DBSIZE") == 1
    wait_until(lambda: {field for master, name in hashes for field in master.call("HKEYS", name)
                        if not field.startswith(b"__lcnproxy:")} == {b"k29"})


def test_an_empty_cluster_stays_empty(start_proxy, cluster):
    proxy = start_proxy(cluster, sweep_interval="10ms")
    changes = [master.info()["rdb_changes_since_last_save"] for master in cluster.masters]
    wait_until(lambda: proxy.stats()["sweep_passes"] > 3)
    assert [master.info()["rdb_changes_since_last_save"] for master in cluster.masters] == changes
