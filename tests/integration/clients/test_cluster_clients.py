"""To a Cluster client the proxy is a Cluster of one master: by itself in front of a Cluster, else if told."""

import re
import socket
import subprocess

import pytest
import redis as redis_py

from integration.connections.certificates import Authority
from support import (
    LOOPBACK, REDIS_CLI, Connection, as_dict, commands, free_port, parse_info, run_node, wait_until)
from support.acl import add_user


@pytest.fixture
def announce(start_proxy):
    def start(upstream):
        if "cluster_enabled" in upstream.config:
            return start_proxy(upstream)
        port = free_port()
        return start_proxy(upstream, port=port, cluster_announce=f"{LOOPBACK}:{port}")

    return start


@pytest.fixture(params=["standalone", "cluster"])
def nodes(request, start_redis):
    if request.param == "cluster":
        return request.getfixturevalue("cluster").nodes
    master = start_redis()
    replica = start_redis(replicaof=(LOOPBACK, master.port))
    replica.wait_for_sync()
    return [master, replica]


@pytest.mark.parametrize("protocol", [2, 3])
def test_every_description_of_the_cluster_agrees(nodes, announce, protocol):
    proxy = announce(nodes[0])
    client, host = proxy.connect(protocol=protocol), LOOPBACK.encode()
    name = client("CLUSTER", "MYID")
    assert re.fullmatch(b"[0-9a-f]{40}", name)
    [(first, last, master)] = client("CLUSTER", "SLOTS")
    assert (first, last, *master[:3]) == (0, 16383, host, proxy.port, name)
    [shard] = map(as_dict, client("CLUSTER", "SHARDS"))
    [node] = map(as_dict, shard["nodes"])
    assert shard["slots"] == [0, 16383]
    assert [node[field] for field in ("id", "endpoint", "port", "role", "health")] == [
        name, host, proxy.port, b"master", b"online"]
    assert re.fullmatch(rf"{name.decode()} {proxy.address}@\d+ myself,master - 0 0 1 connected 0-16383\n",
                        client("CLUSTER", "NODES").decode())
    state = parse_info(client("CLUSTER", "INFO"))
    assert [state[f"cluster_{field}"] for field in ("state", "slots_ok", "known_nodes")] == ["ok", 16384, 1]
    assert client.pipeline([("CLUSTER", "REPLICAS", name), ("CLUSTER", "KEYSLOT", "a")]) == [[], 15495]
    assert client.pipeline(commands("READONLY; READWRITE; ASKING")) == [b"OK"] * 3
    assert client.pipeline(commands("MULTI; CLUSTER MYID; EXEC"))[-1] == [name]

    info, hello = parse_info(client("INFO")), as_dict(client("HELLO"))
    assert (info.get("redis_mode") or info["server_mode"], info["cluster_enabled"]) == ("cluster", 1)
    assert (info["tcp_port"], info["role"], info["connected_slaves"]) == (proxy.port, "master", 0)
    assert (hello["mode"], hello["role"]) == (b"cluster", b"master")
    assert as_dict(client("CONFIG", "GET", "cluster-enabled", "port")) == {
        "cluster-enabled": b"yes", "port": b"%d" % proxy.port}
    check = subprocess.run([REDIS_CLI, "--cluster", "check", proxy.address], capture_output=True, text=True)
    assert check.returncode == 0 and "All 16384 slots covered" in check.stdout


def test_no_reply_names_a_real_node(nodes, announce):
    client = announce(nodes[0]).connect()
    client("CLUSTER", "SLOTS")
    nodes[0].connect()("PING")
    ports = "|".join(f"{node.port}|{node.config.get('cluster_port', node.port)}" for node in nodes)
    for words in commands(
            "INFO everything; ROLE; HELLO; CONFIG GET *; CLIENT LIST; CLIENT INFO; CLUSTER LINKS;"
            "CLUSTER NODES; CLUSTER SHARDS; CLUSTER SLOTS; CLUSTER INFO"):
        assert not re.search(rf"(port[:=]|\.1[: ]|@|')({ports})\b", str(client(*words))), words


def test_the_real_cluster_cannot_be_changed_through_it(cluster, announce):
    client = announce(cluster).connect()
    for words in commands("CLUSTER DELSLOTS 1; CLUSTER FLUSHSLOTS; CLUSTER RESET; CLUSTER FAILOVER"):
        assert "lcnproxy" in client.error(*words)
    cluster.wait_until_ok()


def test_the_keys_of_a_slot_are_listed_without_the_proxys(cluster, announce):
    client = announce(cluster).connect()
    for tag in map(cluster.tag_on, cluster.masters):
        keys, slot = [f"{tag}{number}".encode() for number in range(3)], cluster.slot_of(tag)
        client.pipeline(("SET", key, 1) for key in keys)
        assert client("CLUSTER", "COUNTKEYSINSLOT", slot) == 3
        assert sorted(client("CLUSTER", "GETKEYSINSLOT", slot, 99)) == keys
        assert [len(client("CLUSTER", "GETKEYSINSLOT", slot, count)) for count in (0, 1, 3)] == [0, 1, 3]
    for words in commands("COUNTKEYSINSLOT x; COUNTKEYSINSLOT 16384; GETKEYSINSLOT 1 -1; GETKEYSINSLOT -1 1"):
        assert client.frame("CLUSTER", *words) == cluster.masters[0].connect().frame("CLUSTER", *words)


def test_redis_decides_who_may_ask(start_redis, announce):
    redis = start_redis(requirepass="secret")
    proxy = announce(redis)
    assert proxy.connect().error("CLUSTER", "SLOTS").startswith("NOAUTH")
    client = proxy.connect(**add_user(redis, "app", "+cluster|slots"))
    assert len(client("CLUSTER", "SLOTS")) == 1
    assert client.error("CLUSTER", "NODES").startswith("NOPERM")
    assert "wrong number of arguments" in client.error("CLUSTER", "SLOTS", "extra")


def test_proxies_behind_one_name_are_one_node(redis, start_proxy):
    one, two = (start_proxy(redis, cluster_announce="cache.example:7000") for _ in range(2))
    assert one.call("CLUSTER", "SLOTS") == two.call("CLUSTER", "SLOTS")
    assert one.call("CLUSTER", "SLOTS")[0][2][:2] == [b"cache.example", 7000]


def test_each_client_is_told_the_address_that_it_came_to(cluster, start_proxy, tmp_path):
    other, tls_port, authority = free_port(), free_port(), Authority(tmp_path)
    identity = authority.issue("proxy")
    proxy = start_proxy(cluster, "--listen", f"127.0.0.2:{other}", tls_listen=f"{LOOPBACK}:{tls_port}",
                        tls_cert_file=identity.cert, tls_key_file=identity.key)
    with Connection(socket.create_connection(("127.0.0.2", other))) as second, \
            authority.connect(tls_port) as secure:
        told = [client("CLUSTER", "SLOTS")[0][2][:2] for client in (proxy.connect(), second, secure)]
    assert told == [[LOOPBACK.encode(), proxy.port], [b"127.0.0.2", other], [b"localhost", tls_port]]


def test_a_client_that_never_asks_for_the_slots_sees_a_standalone_server(cluster, start_proxy):
    client = start_proxy(cluster).connect()
    info = parse_info(client("INFO", "server"))
    assert (info.get("redis_mode") or info["server_mode"], client("HELLO", 3)[b"mode"]) == (
        "standalone", b"standalone")
    assert client("MSET", "a", 1, "b", 2) == b"OK"


def test_nobody_is_offered_a_cluster_with_none_or_before_a_standalone_server(cluster, redis, start_proxy):
    for proxy in start_proxy(cluster, cluster_announce="none"), start_proxy(redis):
        client = proxy.connect()
        assert "cluster support disabled" in client.error("CLUSTER", "SLOTS")
        assert parse_info(client("INFO", "cluster"))["cluster_enabled"] == 0
        assert client("COMMAND", "INFO", "timeout")[0][3:6] == [0, 0, 0]


def use_redis_py(client, subscriber, round_number):
    pipeline = client.pipeline()
    for number in range(50):
        pipeline.incr(f"py:{number}")
    assert pipeline.execute() == [round_number] * 50
    assert client.mget_nonatomic(["py:1", "py:2"]) == [b"%d" % round_number] * 2
    assert len(list(client.scan_iter("py:*", count=1000))) == 50
    # This version has transactions only on a node's own client.
    node = client.get_redis_connection(client.get_node_from_key("{moving}"))
    assert node.pipeline().incr("{moving}a").incr("{moving}b").execute() == [round_number] * 2
    assert client.execute_command("LCN", "GET", "py:1") > 0
    client.publish("py", round_number)
    assert wait_until(lambda: subscriber.get_message(True, 0.05))["data"] == b"%d" % round_number


@pytest.mark.parametrize("behind", ["standalone", "cluster"])
def test_the_cluster_clients_of_four_libraries(start_redis, start_cluster, announce, behind):
    upstream = (start_cluster if behind == "cluster" else start_redis)(requirepass="pw")
    proxy = announce(upstream)

    def move_slots():
        for key in ["{moving}", "ioredis:1", "node-redis:1", "glide:1", "py:1"] * (behind == "cluster"):
            with upstream.migrating(key):
                pass

    with redis_py.RedisCluster(LOOPBACK, proxy.port, password="pw", read_from_replicas=True) as client:
        subscriber = client.pubsub()
        subscriber.subscribe("py")
        use_redis_py(client, subscriber, 1)
        output = run_node("cluster.js", proxy.port, "ioredis", "node-redis", "glide", meanwhile=move_slots)
        assert "done" in output.splitlines()  # Glide may log while it closes
        use_redis_py(client, subscriber, 2)
        subscriber.close()
