"""In front of Sentinel the proxy is a sentinel whose master is the proxy itself."""

import contextlib
import re

import pytest

from integration.faults.helpers import take_down
from support import LOOPBACK, Error, Push, SentinelSet, as_dict, commands, parse_info


@pytest.fixture(scope="module")
def group(tmp_path_factory):
    """Redis has a password, and the sentinel another."""
    with contextlib.closing(SentinelSet(
            tmp_path_factory.mktemp("sentinels"), requirepass="pw", masterauth="pw",
            sentinel_lines=["sentinel auth-pass main pw"])) as group:
        group.start().sentinels[0].call("ACL", "SETUSER", "default", "resetpass", ">watch")
        group.sentinels[0].password = "watch"
        yield group


@pytest.fixture
def proxy(start_proxy, group):
    return start_proxy(group.address, upstream_password="pw", sentinel_password="watch")


def address_of(proxy):
    return [LOOPBACK.encode(), b"%d" % proxy.port]


def assert_all_succeed(client, text):
    replies = client.pipeline(commands(text))
    assert not any(isinstance(reply, Error) for reply in replies), replies
    return replies


@pytest.mark.parametrize("protocol", [2, 3])
@pytest.mark.parametrize("password", [None, "watch", "pw"])
def test_the_master_is_the_proxy_and_errors_are_a_sentinels(proxy, group, protocol, password):
    client = proxy.connect(protocol=protocol, password=password)
    real = group.sentinels[0].connect(protocol=protocol, password="watch")
    assert client("SENTINEL", "get-master-addr-by-name", "main") == address_of(proxy)
    master = as_dict(client("SENTINEL", "MASTER", "main"))
    assert [master["ip"], master["port"], master["flags"]] == [*address_of(proxy), b"master"]
    assert master.keys() == as_dict(real("SENTINEL", "MASTER", "main")).keys()
    assert list(map(as_dict, client("SENTINEL", "MASTERS"))) == [master]
    for what in "REPLICAS", "SLAVES", "SENTINELS":
        assert client("SENTINEL", what, "main") == []
    for what in "GET-MASTER-ADDR-BY-NAME", "MASTER", "REPLICAS":
        assert client.frame("SENTINEL", what, "other") == real.frame("SENTINEL", what, "other")
    for words in commands("FAILOVER main; REMOVE main; SET main quorum 2; CONFIG GET *"):
        assert "lcnproxy" in client.error("SENTINEL", *words)
    assert "wrong number" in client.error("SENTINEL") and "wrong number" in client.error("SENTINEL", "MASTER")


@pytest.mark.parametrize("greeting", ["PING", "HELLO 3", "AUTH watch", "HELLO 3 AUTH default watch"])
def test_nothing_else_is_answered_before_sign_in(proxy, greeting):
    client = proxy.connect()
    assert_all_succeed(client, f"{greeting}; SENTINEL MASTERS")
    for words in commands("GET k; SET k v; INFO; ROLE; CLIENT LIST; CONFIG GET *; PROXY STATS; LCN CURRENT;"
                          "SUBSCRIBE news; SUBSCRIBE __sentinel__:hello; SELECT 1; HELLO; COMMAND"):
        assert client.error(*words).startswith("NOAUTH"), words
    assert client.error("AUTH", "watc").startswith("WRONGPASS")
    assert client("AUTH", "pw") == client("SET", "k", "v") == b"OK"


def test_no_reply_names_a_real_server(proxy, group):
    proxy.connect()("SENTINEL", "MASTERS")
    client, listener = proxy.connect(password="pw"), proxy.connect(password="pw")
    ports = "|".join(str(server.port) for server in group.nodes + group.sentinels)
    for words in commands("INFO everything; ROLE; HELLO; CONFIG GET *; CLIENT LIST; CLIENT INFO"):
        assert not re.search(rf"(port[:=]|\.1[: ]|')({ports})\b", str(client(*words))), words
    assert client("ROLE")[::2] == [b"master", []]
    listener("PSUBSCRIBE", "*")
    with group.master.connect(password="pw") as direct:
        direct("SUBSCRIBE", "__sentinel__:hello")
        direct.read()
    client("PUBLISH", "news", "first")
    assert listener.read()[2:] == [b"news", b"first"]


@pytest.mark.parametrize("protocol", [2, 3])
def test_events_are_subscribed_to_as_on_a_sentinel(proxy, group, protocol):
    client = proxy.connect(protocol=protocol)
    real = group.sentinels[0].connect(protocol=protocol, password="watch")
    for words in commands("SUBSCRIBE +switch-master; SUBSCRIBE +switch-master; PSUBSCRIBE [-+]odown; PING;"
                          "PING x; UNSUBSCRIBE; UNSUBSCRIBE; PUNSUBSCRIBE [-+]odown; PING"):
        assert client.frame(*words) == real.frame(*words), words
    assert any(isinstance(client.reply("SUBSCRIBE", f"+{number}"), Error) for number in range(1000))


def test_the_sentinel_answers_while_redis_is_down(start_sentinels, start_proxy):
    group = start_sentinels(replicas=0)
    proxy = start_proxy(group.address, upstream_wait="1h")
    proxy.call("PING")
    take_down(group.master, proxy)
    client = proxy.connect()
    client("CLIENT", "SETINFO", "LIB-NAME", "redis-py")
    assert client("SENTINEL", "GET-MASTER-ADDR-BY-NAME", "main") == address_of(proxy)


def test_without_sentinel_the_command_stays_unknown(redis, start_proxy, direct):
    assert start_proxy(redis).connect().frame("SENTINEL", "MASTERS") == direct.frame("SENTINEL", "MASTERS")


# These libraries are not run. The commands are those that their source sends on connecting.

def test_as_jedis_connects(proxy):
    sentinel = proxy.connect()
    replies = assert_all_succeed(sentinel, "CLIENT SETNAME app; CLIENT SETINFO LIB-NAME jedis;"
                                 "SENTINEL get-master-addr-by-name main; SUBSCRIBE +switch-master")
    assert replies[2:] == [address_of(proxy), [b"subscribe", b"+switch-master", 1]]
    assert_all_succeed(proxy.connect(), "AUTH pw; SELECT 1; CLIENT SETNAME app; PING; SET k v")


def test_as_lettuce_connects(proxy):
    sentinel, events = proxy.connect(), proxy.connect()
    hello, _, address, master, replicas = assert_all_succeed(
        sentinel, "HELLO 3 SETNAME app; CLIENT SETINFO lib-name Lettuce;"
        "SENTINEL get-master-addr-by-name main; SENTINEL MASTER main; SENTINEL REPLICAS main")
    assert (hello[b"mode"], hello[b"proto"], type(hello[b"id"])) == (b"sentinel", 3, int)
    assert (address, [master[b"ip"], master[b"port"]], replicas) == (address_of(proxy), address_of(proxy), [])
    assert assert_all_succeed(events, "HELLO 3; PSUBSCRIBE *")[1] == Push([b"psubscribe", b"*", 1])
    hello, role, _ = assert_all_succeed(proxy.connect(), "HELLO 3 AUTH default pw; ROLE; SET k v")
    assert (hello[b"mode"], role[0]) == (b"standalone", b"master")


def kind_for_stackexchange(client, *, wants_sentinel=False):
    """The last of its questions to be answered decides what it takes the server for."""
    kind = None
    questions = "SENTINEL MASTERS; INFO replication; INFO server"
    if not wants_sentinel:
        questions = (f"CLIENT SETNAME host; CLIENT SETINFO lib-name SE.Redis; CLIENT ID; CONFIG GET timeout;"
                     f"CONFIG GET replica-read-only; CONFIG GET databases; {questions};"
                     "CLUSTER NODES; ECHO id")
    for words, reply in zip(commands(questions), client.pipeline(commands(questions))):
        if words[0] in ("SENTINEL", "CLUSTER") and not isinstance(reply, Error):
            kind = words[0].lower()
        elif words == ["INFO", "server"] and not isinstance(reply, Error):
            kind = parse_info(reply).get("redis_mode") or parse_info(reply)["server_mode"]
    return kind


@pytest.mark.parametrize("password", [None, "pw"])
def test_as_stackexchange_connects(proxy, password):
    sentinel, data = proxy.connect(password=password), proxy.connect(password="pw")
    assert kind_for_stackexchange(sentinel, wants_sentinel=True) == "sentinel"
    assert_all_succeed(sentinel, "PING; SENTINEL get-master-addr-by-name main; SENTINEL replicas main")
    events = proxy.connect(password=password)
    assert_all_succeed(events, "SUBSCRIBE +switch-master; SUBSCRIBE +sentinel; PING")
    assert (kind_for_stackexchange(data), data("ROLE")[0]) == ("standalone", b"master")


def test_stackexchange_stays_a_standalone_client_in_front_of_a_cluster(cluster, start_proxy):
    """As a Cluster client it would itself refuse commands over several slots."""
    assert kind_for_stackexchange(start_proxy(cluster).connect()) == "standalone"
    assert kind_for_stackexchange(start_proxy(cluster, cluster_announce="cache:7000").connect()) == "cluster"


def test_as_the_cluster_clients_of_jedis_and_lettuce_connect(cluster, start_proxy):
    proxy = start_proxy(cluster)
    replies = assert_all_succeed(proxy.connect(), "CLIENT SETNAME app; CLUSTER SLOTS; READONLY")
    [(first, last, master)] = replies[1]
    assert (first, last, master[:2]) == (0, 16383, [LOOPBACK.encode(), proxy.port])
    _, _, nodes, info = assert_all_succeed(
        proxy.connect(), "HELLO 3; CLIENT SETNAME lettuce#ClusterTopologyRefresh; CLUSTER NODES; INFO")
    assert nodes.split()[:3] == [master[2], f"{proxy.address}@0".encode(), b"myself,master"]
    assert {"connected_clients", "master_repl_offset"} <= parse_info(info).keys()
