"""The size of a pass's steps, and the databases that it covers."""

import json

import pytest

from integration.sweeping.helpers import DAY, names, plant, settled, write
from support import wait_until
from support.versions import needs


@pytest.mark.parametrize("command, count", [
    ("SWEEP OLDER-THAN 1h", 40), ("SWEEP OLDER-THAN 1h DRYRUN", 40), ("ADOPT ALL", 40), ("REPORT", None)])
def test_names_of_a_megabyte_are_taken_a_few_at_a_time(start_proxy, redis, direct, command, count):
    """Redis closes a client that sends or is owed more than its limits, which a step of all keys would be.

    The limits leave room for one of Valkey's buckets, which SCAN returns whole with up to a dozen keys.
    """
    client = settled(start_proxy(redis, sweep_interval="1d"))
    plant(direct, "x" * 2**20, 40, age=DAY)
    direct("CONFIG", "SET", "client-query-buffer-limit", "24mb")
    direct("CONFIG", "SET", "client-output-buffer-limit", "normal 24mb 0 0")
    reply = client("LCN", *command.split())
    assert reply == count or reply.startswith(b"40 keys")


@needs(valkey=(9,))
def test_walks_cover_every_database_of_a_cluster(start_cluster, start_proxy):
    cluster = start_cluster(cluster_databases=16)
    proxy = start_proxy(cluster, sweep_interval="100ms")
    first, client = proxy.connect(), proxy.connect()
    write(first, names("k", 10))
    client("SELECT", 9)
    write(client, names("k", 50))
    owner = cluster.owner_of("bare").connect()
    owner.pipeline([("SELECT", 9), ("SET", "bare", 1)])

    wait_until(lambda: any(master.call("KEYS", "__lcnproxy:v1:shared*") for master in cluster.masters))
    report = json.loads(client("LCN", "REPORT", "JSON"))
    assert (report["keys"], report["other_databases"]) == (51, [{"db": 0, "keys": 10, "keys_with_ttl": 0}])
    assert client("LCN", "ADOPT") == 1
    assert client("LCN", "SWEEP", "MATCH", "bare", "BELOW", client("LCN", "CURRENT") + 1) == 1
    client("PROXY", "CONFIG", "SET", "sweep", "k* DB 9 OLDER-THAN 1ms")
    wait_until(lambda: client("KEYS", "*") == [])
    assert len(first("KEYS", "*")) == 10


def test_a_glob_that_would_backtrack_is_matched_in_one_pass_or_refused(client, direct):
    """By backtracking, each of these names would take over a billion steps, and outlast the test's
    patience."""
    direct.pipeline(("SET", "a" * 1_000_000 + str(number), "value") for number in range(20))
    glob = "*" + "a" * 1000 + "b"
    assert client("LCN", "ADOPT", "MATCH", glob) == client("LCN", "SWEEP", "MATCH", glob, "BELOW", 9) == 0
    assert client("LCN", "ADOPT", "MATCH", "*" + "a" * 1000 + "7") == 1
    assert "1024" in client.error("LCN", "SWEEP", "MATCH", "*" + "a" * 1024, "BELOW", 9)
