"""A Cluster is all its masters: none stands for the others."""

import contextlib
import socket

import pytest

from integration.admin.helpers import Watched
from support import LOOPBACK, Cluster, Connection, Redis, free_port, wait_until
from support.acl import add_app_user, add_proxy_user
from support.versions import needs


@pytest.fixture(scope="module")
def own_cluster(tmp_path_factory):
    """Its nodes do not give up on one that is stopped for a while."""
    cluster = Cluster(tmp_path_factory.mktemp("masters"), cluster_node_timeout=600000)
    with contextlib.closing(cluster):
        yield cluster.start()


@pytest.fixture
def cluster(own_cluster):
    own_cluster.flush()
    return own_cluster


@contextlib.contextmanager
def configured(nodes, name, value):
    before = nodes[0].call("CONFIG", "GET", name)[1]
    for node in nodes:
        node.call("CONFIG", "SET", name, value)
    try:
        yield
    finally:
        for node in nodes:
            node.call("CONFIG", "SET", name, before)


def test_sign_in_rights_and_health_go_on_while_the_named_master_hangs(start_proxy, cluster):
    """No timeout of the proxy's is short enough to come to the rescue."""
    app = add_app_user(cluster)
    key = "app:" + cluster.tag_on(cluster.masters[1])
    watched = Watched(start_proxy, cluster, connect_timeout="60s", upstream_timeout="60s")
    earlier = watched.proxy.connect(**app)
    earlier("SET", key, 1)
    with cluster.masters[0].paused():
        assert earlier("LCN", "GET", key) > 0
        later = watched.proxy.connect(**app)
        assert later.pipeline([("INCR", key), ("PING",)]) == [2, b"PONG"]
        assert watched.get("/healthz")[0] == 200


def test_a_rights_check_survives_the_death_of_the_master_that_it_was_put_to(start_proxy, start_cluster):
    cluster = start_cluster(masters=2, cluster_node_timeout=600000)
    key = "app:" + cluster.tag_on(cluster.masters[1])
    client = start_proxy(cluster, upstream_wait="300ms").connect(**add_app_user(cluster))
    client("SET", key, 1)
    cluster.masters[0].pause()
    client.send("LCN", "GET", key)
    cluster.masters[0].kill()
    assert client.read() == client("LCN", "GET", key) > 0


def test_the_proxy_starts_while_another_master_hangs(start_proxy, cluster):
    key = cluster.tag_on(cluster.masters[0])
    with cluster.masters[1].paused():
        proxy = start_proxy(cluster, connect_timeout="60s", upstream_timeout="60s")
        assert proxy.call("SET", key, 1) == b"OK"


@pytest.mark.parametrize("policy, at_risk, keeps_idle_times", [
    ("volatile-lfu", 0, False),
    ("allkeys-lru", 1, True),
    pytest.param("allkeys-lrm", 1, False, marks=needs(redis=(8, 6))),
])
def test_the_policy_of_any_master_counts(start_proxy, cluster, policy, at_risk, keeps_idle_times):
    with configured(cluster.masters[2:], "maxmemory-policy", policy):
        proxy = start_proxy(cluster)
        reply = proxy.connect().reply("LCN", "SWEEP", "UNUSED-FOR", "1s")
        assert reply == 0 if keeps_idle_times else "UNUSED-FOR" in reply
        assert proxy.stats()["eviction_risk"] == at_risk
    wait_until(lambda: proxy.stats()["eviction_risk"] == 0)


def test_a_right_that_one_master_withholds_is_reported_with_its_address(start_proxy, cluster):
    rights = add_proxy_user(cluster)
    cluster.masters[2].call("ACL", "SETUSER", "lcnproxy", "-time")
    watched = Watched(start_proxy, cluster, **rights)
    wait_until(lambda: cluster.masters[2].address in watched.get("/healthz")[1])
    assert watched.get("/healthz")[0] == 503


def test_masters_whose_endpoint_is_unknown_are_reached_by_their_ip(start_proxy, launch):
    """They share a port, so only the ip tells them apart."""
    port, hosts = free_port(), [LOOPBACK, "127.0.0.2"]
    buses = [free_port() for _ in hosts]
    nodes = []
    for host, bus in zip(hosts, buses):
        launch(Redis, port=port, bind=host, cluster_enabled="yes", cluster_port=bus, cluster_announce_ip=host,
               cluster_preferred_endpoint_type="hostname", protected_mode="no", start=False).spawn()
        nodes.append(Connection(wait_until(lambda: socket.create_connection((host, port)), ignoring=OSError)))
    with nodes[0], nodes[1]:
        nodes[0]("CLUSTER", "ADDSLOTSRANGE", 0, 8191)
        nodes[1]("CLUSTER", "ADDSLOTSRANGE", 8192, 16383)
        nodes[0]("CLUSTER", "MEET", hosts[1], port, buses[1])
        wait_until(lambda: all(b"cluster_state:ok" in node("CLUSTER", "INFO") for node in nodes))
        assert [master[0] for _, _, master in nodes[0]("CLUSTER", "SLOTS")] == [b"?", b"?"]

        client = start_proxy(f"{LOOPBACK}:{port}").connect()
        assert client.pipeline([("SET", "a", 1), ("SET", "b", 1), ("DBSIZE",)]) == [b"OK", b"OK", 2]
        client("FLUSHALL")
        assert nodes[1]("EXISTS", "a") == nodes[0]("EXISTS", "b") == 0


FORGE = "redis.call('INCR', KEYS[1]) return redis.error_reply(ARGV[1])"


@pytest.mark.parametrize("text", [
    "TRYAGAIN later", "TRYAGAIN Multiple keys request during rehashing of slot",
    "CLUSTERDOWN The cluster is down", "CLUSTERDOWN Hash slot not served",
    "MOVED {slot} {other}", "MOVED {other_slot} {other}", "MOVED {slot} {own}", "ASK {slot} {other}",
    "NOSCRIPT No matching script. Please use EVAL."])
def test_a_script_that_answers_like_redis_runs_once_and_teaches_nothing(start_proxy, cluster, text):
    own, other = cluster.masters[:2]
    key = cluster.tag_on(own)
    text = text.format(slot=cluster.slot_of(key), other_slot=cluster.slot_of(cluster.tag_on(other)),
                       own=own.address, other=other.address)
    proxy = start_proxy(cluster)
    script = ("EVAL", FORGE, 2, key, key + "2", text)
    assert proxy.connect().pipeline([script, ("GET", key)]) == [text, b"1"]
    assert proxy.connect().reply("EVAL", "return redis.error_reply(ARGV[1])", 0, text) == text
    assert proxy.stats()["cluster_redirects"] == 0


def test_a_script_that_redis_redirects_runs_once_and_in_order(start_proxy, cluster):
    def refusals():
        counts = (master.info().get("errorstat_TRYAGAIN", "count=0") for master in cluster.masters)
        return sum(int(count.removeprefix("count=")) for count in counts)

    key = cluster.tag_on(cluster.masters[0])
    client = start_proxy(cluster).connect()
    steps = [("EVAL", "return redis.call('INCR', KEYS[1])", 1, key), ("INCR", key)] * 3
    assert client.pipeline(steps) == [1, 2, 3, 4, 5, 6]
    with cluster.migrating(key) as move:
        move(key)
        assert client.pipeline(steps) == [7, 8, 9, 10, 11, 12]
        # One of its keys has moved and one does not exist, so it can run on neither node just now.
        before = refusals()
        client.send("EVAL", "return redis.call('INCR', KEYS[1])", 2, key, key + "2")
        wait_until(lambda: refusals() >= before + 2, "the proxy to check that the refusal is Redis's")
    assert client.read() == 13
    with cluster.migrating(key):
        pass
    assert client.pipeline(steps) == [14, 15, 16, 17, 18, 19]


@needs(valkey=(9,))
def test_the_proxys_own_calls_reach_a_clusters_other_databases_in_a_migration(start_proxy, start_cluster):
    cluster = start_cluster(masters=2, cluster_databases=16)
    key = "app:" + cluster.tag_on(cluster.masters[0])
    proxy = start_proxy(cluster)
    clients = [proxy.connect(db=db, **add_app_user(cluster)) for db in (0, 1)]
    clients[1]("SET", key, 1)
    source, target = cluster.masters
    slot = cluster.slot_of(key)
    assert [client("LCN", "TOUCH", key) for client in clients] == [0, 1]
    target.call("CLUSTER", "SETSLOT", slot, "IMPORTING", cluster.id_of(source))
    source.call("CLUSTER", "SETSLOT", slot, "MIGRATING", cluster.id_of(target))
    assert [client("LCN", "GET", key) is not None for client in clients] == [False, True]
    assert clients[1]("EVAL", "return redis.call('INCR', KEYS[1])", 1, key) == 2
