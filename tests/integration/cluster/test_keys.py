"""Commands over the keys of several slots, or of all."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support import Twins, as_dict, commands, parse_info, run_differential


def fill(client, count):
    keys = [b"key:%d" % number for number in range(count)]
    assert client("MSET", *(word for key in keys for word in (key, key))) == b"OK"
    return keys


def scan_all(client, *options):
    cursor, found = 0, []
    while cursor != b"0":
        cursor, page = client("SCAN", cursor, *options)
        found += page
    return found


@pytest.mark.parametrize("sharing", ["yes", "no"])
def test_random_commands_get_the_bytes_of_a_standalone_server(start_proxy, cluster, redis, sharing):
    run_differential(start_proxy(cluster, share_connections=sharing), redis, seed=len(sharing), cluster=True)


@pytest.mark.parametrize("protocol", [2, 3])
def test_split_commands_answer_as_whole_ones(proxy, redis, protocol):
    Twins(proxy, redis).transcript(
        "MSET a 1 b 2 a 3 c 4; RPUSH l x; MGET c a none l b a; EXISTS a a b none; TOUCH a b none;"
        "MSET a 1 b; DEL a a b none; UNLINK c l; MGET a b; DBSIZE; RANDOMKEY; KEYS *", protocol=protocol)


def test_every_key_of_a_split_write_is_stamped(client):
    keys = fill(client, 300)
    assert client("MGET", *reversed(keys)) == keys[::-1]
    assert None not in client.pipeline(("LCN", "GET", key) for key in keys)


def test_a_split_write_that_names_a_key_of_the_proxy_writes_nothing(client):
    assert "belong to lcnproxy" in client.error("MSET", "a", 1, "__lcnproxy:x", 2)
    assert client("DBSIZE") == 0


@pytest.mark.parametrize("command", ["MSETNX a 1 b 2", "RENAME a b", "BLPOP a b 1", "EVAL '' 2 a b"])
def test_other_commands_need_one_slot(client, command):
    assert client.error(*commands(command)[0]).startswith("CROSSSLOT")


# The larger number makes each node count the proxy's keys slot by slot.
@pytest.mark.parametrize("count", [40, 9000])
def test_listing_and_counting_cover_every_master_and_leave_out_the_proxys_keys(client, count):
    keys = fill(client, count)
    client("TIMEOUT", "SET", "task", "EX", 100)
    client.pipeline(("EXPIRE", key, 100) for key in keys[:20])
    assert sorted(client("KEYS", "*")) == sorted(scan_all(client, "COUNT", 500)) == sorted(keys)
    assert sorted(scan_all(client, "MATCH", "key:?", "COUNT", 500)) == keys[:10]
    assert client("DBSIZE") == count
    assert parse_info(client("INFO", "keyspace"))["db0"].startswith(f"keys={count},expires=20,")

    client("DEL", *keys[1:])
    assert {client("RANDOMKEY") for _ in range(10)} == {keys[0]}
    client("DEL", keys[0])
    assert client.pipeline(commands("RANDOMKEY; DBSIZE")) == [None, 0]


def test_a_small_cluster_is_counted_exactly_while_the_proxys_keys_come_and_go(client, cluster):
    """The sweep lock does this: it makes a stamps hash for as long as a pass runs."""
    master = cluster.masters[0]
    own, direct = f"__lcnproxy:passing:{cluster.tag_on(master)}", master.connect()
    fill(client, 10)
    with ThreadPoolExecutor() as threads:
        counts = threads.submit(lambda: {client("DBSIZE") for _ in range(300)})
        while not counts.done():
            direct("SET", own, 1)
            direct("DEL", own)
    assert counts.result() == {10}


def test_a_bad_cursor_is_refused(client):
    assert client.error("SCAN", "soon") == "ERR invalid cursor"
    assert "syntax" in client.error("SCAN", 0, "NOSUCH")


@pytest.mark.parametrize("flush", ["FLUSHALL", "FLUSHDB"])
def test_a_flush_empties_every_master_and_later_writes_are_stamped(client, cluster, flush):
    fill(client, 50)
    assert client.pipeline(commands(f"SET a 1; {flush}; SET b 1; KEYS *"))[3] == [b"b"]
    assert client("LCN", "GET", "b") > 0
    stored = [key for master in cluster.masters for key in master.call("KEYS", "*")]
    assert [key for key in stored if not key.startswith(b"__lcnproxy:")] == [b"b"]
    assert client("LCN", "GET", "a") is None
    assert sum(b":stamps:" in key for key in stored) <= 2  # its slot's stamps, and its node's counter


def test_scripts_and_functions_are_loaded_on_every_master(client, cluster, tags):
    sha = client("SCRIPT", "LOAD", "return redis.call('INCR', KEYS[1])")
    library = "#!lua name=lib\nredis.register_function('up', function(k) return redis.call('INCR', k[1]) end)"
    client("FUNCTION", "LOAD", library)
    for tag in tags:
        assert (client("EVALSHA", sha, 1, tag), client("FCALL", "up", 1, tag)) == (1, 2)
    assert client("SCRIPT", "EXISTS", sha, "0" * 40) == [1, 0]
    cluster.masters[1].call("SCRIPT", "FLUSH")
    assert client("SCRIPT", "EXISTS", sha) == [0]
    assert client.error("SCRIPT", "KILL").startswith("NOTBUSY")
    client("FUNCTION", "FLUSH")
    assert all(master.call("FUNCTION", "LIST") == [] for master in cluster.masters)


def test_a_blocked_client_is_served_on_any_master(proxy, client, cluster, tags):
    for master, tag in zip(cluster.masters, tags):
        client.send("BLMOVE", f"{tag}from", f"{tag}to", "LEFT", "LEFT", 0)
        master.wait_for_blocked()
        proxy.call("RPUSH", f"{tag}from", "x")
        assert client.read() == b"x"
        assert client("LCN", "GET", f"{tag}to") > 0


def test_the_cluster_looks_like_one_server(client):
    client("PROXY", "CONFIG", "SET", "cluster-announce", "none")
    info = parse_info(client("INFO"))
    assert (info.get("redis_mode") or info["server_mode"], info["cluster_enabled"]) == ("standalone", 0)
    assert as_dict(client("HELLO", 3))["mode"] == b"standalone"
    assert "cluster support disabled" in client.error("CLUSTER", "SLOTS")
    assert client("CLUSTER", "KEYSLOT", "a") == 15495


def test_a_user_with_few_rights_is_stamped_and_held_to_them_on_every_master(proxy, client, tags):
    client("ACL", "SETUSER", "app", "on", ">pw", "~*app*", "+@read", "+@write", "+@transaction")
    app, keys = proxy.connect(user="app", password="pw"), [f"{tag}app" for tag in tags]
    assert app("MSET", *(word for key in keys for word in (key, 1))) == b"OK"
    assert None not in client.pipeline(("LCN", "GET", key) for key in keys)
    for tag, key in zip(tags, keys):
        assert app.error("MGET", keys[0], tag).startswith("NOPERM")
        assert app.pipeline(commands(f"MULTI; INCR {key}; EXEC"))[-1] == [2]
        replies = app.pipeline(commands(f"MULTI; INCR {key}; INCR {tag}; EXEC"))
        assert replies[2].startswith("NOPERM") and replies[3].startswith("EXECABORT")
    assert client("ACL", "DELUSER", "app") == 1


@pytest.mark.parametrize("failing, write, code", [
    (("CONFIG", "SET", "maxmemory", 1), "MSET", "OOM"),
    (("CONFIG", "SET", "min-replicas-to-write", 1), "DEL", "NOREPLICAS")])
def test_a_split_write_that_fails_on_one_master_says_that_a_part_was_written(
        cluster, client, tags, failing, write, code):
    def words(*keys):
        return [write, *(word for key in keys for word in ([key, "new"] if write == "MSET" else [key]))]

    master = cluster.masters[1]
    client.pipeline(("SET", tag, "old") for tag in tags)
    master.call(*failing)
    try:
        error = client.error(*words(*tags))
        assert error.startswith(code) and f"A part of this '{write.lower()}' was written" in error
        assert "part" not in client.error(*words(tags[1], tags[1] + "other"))
    finally:
        master.call(*failing[:-1], 0)
    assert [value == b"old" for value in client("MGET", *tags)] == [False, True, False]
