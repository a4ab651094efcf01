"""A command without keys covers every master that it concerns, or is refused."""

import socket
import struct
import subprocess

import pytest

from support import REDIS_CLI, Twins, as_dict, commands, parse_info, wait_until
from support.acl import add_app_user
from support.versions import needs


def calls(cluster, name):
    lines = [master.info("commandstats").get(f"cmdstat_{name}", "calls=0,") for master in cluster.masters]
    return [int(line.split(",")[0].removeprefix("calls=")) for line in lines]


@pytest.mark.parametrize("protocol", [2, 3])
def test_pubsub_counts_the_subscribers_of_every_proxy(start_proxy, cluster, tags, protocol):
    proxies = [start_proxy(master) for master in cluster.masters[1:]]
    for number, proxy in enumerate(proxies):
        for words in commands(f"SUBSCRIBE news; SUBSCRIBE own{number}; PSUBSCRIBE p{number}*"):
            proxy.connect()(*words)
        proxy.connect()("SSUBSCRIBE", tags[number])
    client = proxies[0].connect(protocol=protocol)
    assert client("PUBSUB", "NUMSUB", "news", "own1", "none") == [b"news", 2, b"own1", 1, b"none", 0]
    assert sorted(client("PUBSUB", "CHANNELS")) == [b"news", b"own0", b"own1"]
    assert client("PUBSUB", "CHANNELS", "n*") == [b"news"]
    assert client.pipeline(commands("PUBSUB NUMPAT; PUBSUB NUMSUB")) == [2, []]
    assert sorted(client("PUBSUB", "SHARDCHANNELS")) == sorted(tag.encode() for tag in tags[:2])
    assert client("PUBSUB", "SHARDNUMSUB", *tags)[1::2] == [1, 1, 0]


def test_a_listener_for_notifications_counts_once(proxy, client):
    client("SUBSCRIBE", "__keyevent@0__:expired")
    client.send("SUBSCRIBE", "news", "__keyevent@0__:del")
    assert [client.read()[2], client.read()[2]] == [2, 3]
    assert proxy.call("PUBSUB", "NUMSUB", "__keyevent@0__:expired", "news")[1::2] == [1, 1]


def test_users_are_saved_and_loaded_on_every_master(start_cluster, start_proxy):
    cluster = start_cluster(masters=2, aclfile="users.acl", start=False)
    files = [node.directory / "users.acl" for node in cluster.nodes]
    for file in files:
        file.touch()
    client = start_proxy(cluster.start()).connect()
    assert client.pipeline(commands("ACL SETUSER app on nopass; ACL SAVE")) == [b"OK", b"OK"]
    assert all("user app on" in file.read_text() for file in files)
    assert client.pipeline(commands("ACL DELUSER app; ACL LOAD")) == [1, b"OK"]
    assert all(b"app" in master.call("ACL", "USERS") for master in cluster.masters)
    assert client("SAVE") == b"OK" and all((node.directory / "dump.rdb").exists() for node in cluster.nodes)
    assert client("LASTSAVE") == min(master.call("LASTSAVE") for master in cluster.masters)


@pytest.mark.parametrize("text", ["MEMORY PURGE", "LATENCY RESET", "SLOWLOG RESET", "CLIENT UNPAUSE"])
def test_a_command_for_the_whole_server_runs_on_each_master(client, cluster, text):
    name = text.lower().replace(" ", "|")
    before = calls(cluster, name)
    client(*text.split())
    assert calls(cluster, name) == [count + 1 for count in before]


def test_the_slow_logs_are_one(client, cluster):
    client("SLOWLOG", "RESET")
    for master in cluster.masters:
        master.call("DEBUG", "SLEEP", 0.011)
    entries = client("SLOWLOG", "GET", -1)
    assert [entry[3][0] for entry in entries].count(b"DEBUG") == 3
    assert [entry[1] for entry in entries] == sorted((entry[1] for entry in entries), reverse=True)
    assert client("SLOWLOG", "LEN") >= 3 and len(client("SLOWLOG", "GET", 2)) == 2


def test_a_latency_spike_on_any_master_shows(client, cluster):
    client("CONFIG", "SET", "latency-monitor-threshold", 10)
    try:
        for master, seconds in zip(cluster.masters[1:], (0.06, 0.02)):
            master.call("DEBUG", "SLEEP", seconds)
    finally:
        client("CONFIG", "SET", "latency-monitor-threshold", 0)
    [worst] = [entry[3] for entry in client("LATENCY", "LATEST") if entry[0] == b"command"]
    history = client("LATENCY", "HISTORY", "command")
    assert len(history) >= 2 and worst == max(spike for _, spike in history) >= 60
    assert [time for time, _ in history] == sorted(time for time, _ in history)
    assert client("LATENCY", "DOCTOR").count(b"# Master ") == 3
    assert client("LATENCY", "RESET") >= 2 and client("LATENCY", "LATEST") == []


@pytest.mark.parametrize("protocol", [2, 3])
def test_latency_histograms_add_up(proxy, cluster, tags, protocol):
    client = proxy.connect(protocol=protocol)
    client("CONFIG", "RESETSTAT")
    for number, tag in enumerate(tags):
        writes = [("SETRANGE", tag, 1000 ** number, "x")] if number != 1 else []
        client.pipeline([*writes, ("STRLEN", tag), ("STRLEN", tag)])
    merged = as_dict(client("LATENCY", "HISTOGRAM", "strlen", "setrange", "lpop"))
    assert {name: as_dict(entry)["calls"] for name, entry in merged.items()} == {"setrange": 2, "strlen": 6}
    for name, entry in merged.items():
        parts = [part[b"histogram_usec"] for master in cluster.masters
                 for part in master.connect(protocol=3)("LATENCY", "HISTOGRAM", name).values()]
        buckets = as_dict(entry)["histogram_usec"]
        pairs = list(buckets.items() if protocol == 3 else zip(buckets[::2], buckets[1::2]))
        assert [bound for bound, _ in pairs] == sorted(set().union(*parts))
        for bound, calls in pairs:
            assert calls == sum(max([0, *(part[own] for own in part if own <= bound)]) for part in parts)


def test_debug_finds_a_key_on_any_master(client, tags):
    for tag in tags:
        client("SET", tag, "text")
        assert b"encoding:embstr" in client("DEBUG", "OBJECT", tag)


def test_debug_switches_expiry_on_every_master(client, cluster):
    before = calls(cluster, "debug")
    assert client("DEBUG", "SET-ACTIVE-EXPIRE", 1) == b"OK"
    assert calls(cluster, "debug") == [count + 1 for count in before]


def test_a_busy_script_is_found_and_killed_on_any_master(start_cluster, start_proxy):
    cluster = start_cluster(masters=2, busy_reply_threshold=20, cluster_node_timeout=60_000)
    proxy = start_proxy(cluster)
    runner, other, key = proxy.connect(), proxy.connect(), cluster.tag_on(cluster.masters[1])
    other("FUNCTION", "LOAD", "#!lua name=a\nredis.register_function('spin', function() while 1 do end end)")
    runner.send("FCALL", "spin", 1, key)
    running = wait_until(lambda: as_dict(other("FUNCTION", "STATS"))["running_script"])
    assert as_dict(running)["name"] == b"spin"
    assert other("FUNCTION", "KILL") == b"OK" and "killed" in runner.read()


@pytest.mark.parametrize("protocol", [2, 3])
def test_the_acl_logs_are_one(proxy, cluster, tags, protocol):
    client, app = proxy.connect(protocol=protocol), proxy.connect(**add_app_user(cluster))
    assert client("ACL", "LOG", "RESET") == b"OK"
    for tag in tags:
        app.error("GET", tag)
    assert {as_dict(entry)["object"].decode() for entry in client("ACL", "LOG")} == set(tags)
    assert len(client("ACL", "LOG", 1)) == 1


def test_a_monitor_sees_every_master(proxy, client, tags):
    assert client("MONITOR") == b"OK"
    for tag in tags:
        proxy.call("GET", tag)
        wait_until(lambda: client.read().endswith(b'"GET" "%s"' % tag.encode()))


def test_a_blocked_client_can_be_found_and_unblocked_on_any_master(proxy, client, cluster, tags):
    for master, tag in zip(cluster.masters, tags):
        worker = proxy.connect()
        worker("CLIENT", "SETNAME", "worker")
        number = worker("CLIENT", "ID")
        worker.send("BLPOP", tag, 0)
        master.wait_for_blocked()
        assert client("CLIENT", "LIST").count(b" name=worker ") == 1
        assert (client("CLIENT", "UNBLOCK", number), worker.read()) == (1, None)
        assert client("CLIENT", "KILL", "ID", number) == 1
        assert worker.read_to_end() == b""


def test_killing_a_users_clients_reaches_every_master(client, cluster):
    app = add_app_user(cluster)
    direct = [master.connect(**app) for master in cluster.masters]
    assert client("CLIENT", "KILL", "USER", "app") == 3
    assert [connection.read_to_end() for connection in direct] == [b""] * 3


@pytest.mark.parametrize("text", ["SYNC", "PSYNC ? -1", "SHUTDOWN NOSAVE"])
def test_what_would_reach_one_master_alone_is_refused_with_the_reason(client, text):
    assert "Cluster" in client.error(*text.split())
    assert client("PING") == b"PONG"


def test_a_backup_of_a_third_of_the_keys_does_not_pass_for_a_whole_one(proxy, tmp_path):
    command = [REDIS_CLI, "-p", str(proxy.port), "--rdb", tmp_path / "dump.rdb"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=20)
    assert result.returncode != 0 and "Cluster" in result.stderr


def test_info_does_not_wait_for_a_hung_master(start_cluster, start_proxy):
    """Libraries send it whenever they connect."""
    cluster = start_cluster(masters=2, cluster_node_timeout=60_000)
    proxy = start_proxy(cluster)
    proxy.call("SET", cluster.tag_on(cluster.masters[1]), 1)
    with cluster.masters[0].paused():
        wait_until(lambda: proxy.stats("upstream")["upstream_masters_down"] == 1)
        assert parse_info(proxy.connect(timeout=8)("INFO"))["db0"].startswith("keys=1,")


@needs(valkey=(9,))
def test_each_database_is_counted_by_itself(start_cluster, start_proxy):
    proxy = start_proxy(start_cluster(masters=2, cluster_databases=16))
    clients = {db: proxy.connect(db=db) for db in (0, 1, 12)}
    assert clients[1].pipeline(commands("SET k v; LCN TOUCH k; DBSIZE")) == [b"OK", 1, 1]
    assert clients[0].pipeline(commands("DBSIZE; RANDOMKEY")) == [0, None]
    clients[12].pipeline(("SET", number, 1, "EX", 1000) for number in range(9000))
    clients[0]("MSET", "a", 1, "b", 2)
    assert [client("DBSIZE") for client in clients.values()] == [2, 1, 9000]
    keyspace = parse_info(clients[0]("INFO", "keyspace"))
    assert {db: line.split(",")[:2] for db, line in keyspace.items()} == {
        "db0": ["keys=2", "expires=0"], "db1": ["keys=1", "expires=0"], "db12": ["keys=9000", "expires=9000"]}
    assert clients[1].pipeline(commands("RANDOMKEY; KEYS *")) == [b"k", [b"k"]]


@needs(valkey=(9, 1))
def test_clusterscan_finds_every_key_and_none_of_the_proxys(client):
    keys = [b"key:%d" % number for number in range(50)]
    client.pipeline(("SET", key, 1) for key in keys)
    cursor, found = client("CLUSTERSCAN", 0, "COUNT", 1000)
    while cursor != b"0":
        cursor, page = client("CLUSTERSCAN", cursor, "COUNT", 1000)
        found += page
    assert sorted(found) == sorted(keys)


@needs(redis=(8, 8))
@pytest.mark.parametrize("pattern", ["__subkeyspace@0__:*", "__subkeyevent@*", "__subkeyspaceitem@*",
                                     "__subkeyspaceevent@0__:hset|*", "__*"])
def test_subkey_notifications_come_from_every_master_and_never_for_the_proxys_keys(
        proxy, client, tags, pattern):
    proxy.call("CONFIG", "SET", "notify-keyspace-events", "STIVh")
    try:
        client("PSUBSCRIBE", pattern)
        for tag in tags:
            proxy.call("HSET", tag, "field", 1)
            events = [client.read() for _ in range(4 if pattern == "__*" else 1)]
            assert all(tag.encode() in event[2] + event[3] for event in events)
            assert "__lcnproxy" not in str(events)
        assert client("PING") == [b"pong", b""]
    finally:
        proxy.call("CONFIG", "SET", "notify-keyspace-events", "")


ODD_COMMANDS = """SLOWLOG GET x; SLOWLOG GET -2; SLOWLOG GET 0; ACL LOG x; ACL LOG 0; LATENCY HISTORY none;
    PUBSUB NUMSUB ""; PUBSUB CHANNELS a b; PUBSUB SHARDNUMSUB; SCRIPT EXISTS x; INFO nosuch; BGSAVE x;
    CLIENT KILL 127.0.0.1:1; CLIENT KILL TYPE x; CLIENT KILL USER nobody; CLIENT KILL ID; CLIENT PAUSE x;
    CLIENT UNBLOCK x; CLIENT UNBLOCK 0; MSET a 1 b; MSET a 1 b 2 c; MGET "" a ""; DEL "" a; PING a b"""


@pytest.mark.parametrize("protocol", [2, 3])
def test_odd_arguments_get_the_reply_of_a_standalone_server(proxy, redis, protocol):
    Twins(proxy, redis).transcript(ODD_COMMANDS, protocol=protocol)


def test_a_client_that_leaves_during_a_command_for_all_masters_harms_nobody(proxy, client, cluster):
    texts = ["INFO", "DBSIZE", "MONITOR", "PSUBSCRIBE *", "PUBSUB CHANNELS", "CLIENT KILL USER default x"]
    client("MSET", "a", 1, "b", 2, "c", 3)
    leavers = [proxy.connect() for _ in texts]
    for leaver in leavers:
        leaver("PING")
    with cluster.masters[2].paused():
        for leaver, text in zip(leavers, texts):
            leaver.send(*text.split())
            leaver.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            leaver.close()
        assert client("PING") == b"PONG"
    wait_until(lambda: proxy.stats("clients")["connected_clients"] == 2)
    assert client("DBSIZE") == 3


def test_the_counts_in_info_cover_every_master(proxy, client, cluster, tags):
    client("CONFIG", "RESETSTAT")
    for tag in tags[1:]:
        proxy.connect().send("BLPOP", f"{tag}empty", 0)
        client.pipeline([("SET", tag, 1, "EX", 1000), ("STRLEN", tag), ("LPOP", tag)])
    client("GETDEL", tags[2] + "none")
    info = wait_until(
        lambda: (info := parse_info(client("INFO", "everything")))["blocked_clients"] == 2 and info)
    assert info["errorstat_WRONGTYPE"] == "count=2"
    assert info["cmdstat_lpop"].endswith(",failed_calls=2") and info["cmdstat_getdel"].startswith("calls=1,")
    strlen = dict(field.split("=") for field in info["cmdstat_strlen"].split(","))
    assert (strlen["calls"], float(strlen["usec_per_call"])) == ("2", int(strlen["usec"]) / 2)
    keyspace = dict(field.split("=") for field in info["db0"].split(","))
    assert (keyspace["keys"], keyspace["expires"]) == ("2", "2") and int(keyspace["avg_ttl"]) <= 1000_000
    own = [master.info() for master in cluster.masters]
    assert info["connected_clients"] > max(each["connected_clients"] for each in own)
    assert info["maxclients"] == own[0]["maxclients"] and info["run_id"] in [each["run_id"] for each in own]
