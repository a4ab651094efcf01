"""The feed in a Cluster, where each master has a stream that moves with its slot."""

from integration.changes.helpers import ON, Reader
from support import wait_until
from support.versions import needs

KEYS = [f"key:{number}" for number in range(60)]


def own_keys(node, pattern):
    return [key.decode() for key in node.call("KEYS", f"__lcnproxy:v1:{pattern}")]


def test_changes_of_all_masters_come_in_order(start_proxy, cluster):
    proxy = start_proxy(cluster, **ON)
    reader, client = Reader(proxy.connect()), start_proxy(cluster).connect()
    for key in KEYS:
        client("SET", key, 1)
    assert reader.keys("COUNT", 7) == KEYS
    client("MSET", *(word for key in KEYS for word in (key, 2)))
    assert set(reader.changes()) == {(key, client("LCN", "GET", key), "set") for key in KEYS}
    assert client("DBSIZE") == len(KEYS)
    assert client("LCN", "SWEEP", "OLDER-THAN", "1ms") == len(KEYS)
    assert {key: state for key, _, state in reader.changes()} == dict.fromkeys(KEYS, "gone")

    for master in cluster.masters:
        reader.connection.send("LCN", "CHANGES", reader.cursor, "BLOCK", 0)
        client("SET", key := cluster.tag_on(master), 1)
        reader.cursor, changes = reader.connection.read()
        assert changes[0][0] == key.encode()
        reader.keys()
    cluster.masters[0].call("FLUSHALL")
    assert reader.is_stale()


def test_a_cursor_outlasts_moving_slots_and_a_new_master(start_proxy, start_cluster):
    cluster = start_cluster(masters=2)
    proxy = start_proxy(cluster, **ON)
    reader, client = Reader(proxy.connect()), proxy.connect()

    def writes_are_reported(keys):
        client.pipeline(("INCR", key) for key in keys)
        return set(reader.changes()) == {(key, client("LCN", "GET", key), "set") for key in keys}

    for master in cluster.masters:
        stream = wait_until(lambda: own_keys(master, "changes*"))[0]
        beside = [stream[stream.index("{"):] + name for name in "ab"]
        assert writes_are_reported(beside)
        with cluster.migrating(stream) as move:
            for key in beside[0], stream:
                move(key)
                assert writes_are_reported(KEYS + beside)
        assert writes_are_reported(KEYS + beside)

    newcomer, slot, owner = cluster.add_node(), cluster.slot_of("fresh"), cluster.owner_of("fresh")
    newcomer.call("CLUSTER", "SETSLOT", slot, "IMPORTING", cluster.id_of(owner))
    for node in newcomer, *cluster.masters:
        node.call("CLUSTER", "SETSLOT", slot, "NODE", cluster.id_of(newcomer))
    wait_until(lambda: b"cluster_state:ok" in newcomer.call("CLUSTER", "INFO"))
    assert writes_are_reported(["fresh"])
    wait_until(lambda: client("LCN", "SWEEP", "MATCH", "fresh", "OLDER-THAN", "1ms", "TRUST-STAMPS"))
    assert [(key, state) for key, _, state in reader.changes()] == [("fresh", "gone")]
    assert own_keys(newcomer, "changes*")


def test_every_master_is_observed(start_proxy, cluster):
    proxy = start_proxy(cluster, observe="*", **ON)
    reader = Reader(proxy.connect())
    wait_until(lambda: proxy.stats()["observed_masters"] == 3)
    for master in cluster.masters:
        master.call("SET", key := cluster.tag_on(master), 1)
        reader.wait_for(key, "set")
        assert reader.connection("LCN", "GET", key)


@needs(valkey=(9,))
def test_each_database_of_a_cluster_has_its_feed(start_proxy, start_cluster):
    cluster = start_cluster(masters=2, cluster_databases=4)
    proxy = start_proxy(cluster, observe="direct*", **ON)
    zero, two = Reader(proxy.connect()), Reader(proxy.connect(db=2))
    two.connection.pipeline(("SET", key, 1) for key in KEYS)
    assert (zero.keys(), sorted(two.keys())) == ([], sorted(KEYS))
    cluster.owner_of("direct").connect(db=2)("SET", "direct", 1)
    two.wait_for("direct", "set")
