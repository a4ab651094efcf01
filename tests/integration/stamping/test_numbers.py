"""Each write takes the next number of its database, and LCN GET, INFO, CURRENT and TOUCH report on them."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support import as_dict, commands

COUNTER = "__lcnproxy:counter"
ONE_OF_EACH_TYPE = commands("""SET string v; RPUSH list v; HSET hash f v; SADD set m; ZADD zset 1 m;
    XADD stream * f v; SETBIT bits 7 1; PFADD counter m; GEOADD places 0 0 m""")


def numbers(client, keys):
    return client.pipeline(["LCN", "GET", key] for key in keys)


@pytest.mark.parametrize("pipelined", [False, True])
def test_all_data_types_are_stamped_in_order(client, pipelined):
    assert client("LCN", "CURRENT") == 0
    for batch in [ONE_OF_EACH_TYPE] if pipelined else [[words] for words in ONE_OF_EACH_TYPE]:
        client.pipeline(batch)
    assert numbers(client, [words[1] for words in ONE_OF_EACH_TYPE]) == list(range(1, 10))
    assert client("LCN", "CURRENT") == 9


def test_the_keys_of_one_command_share_its_number(client):
    client.pipeline(commands("SET a 1; MSET b 1 c 1 b 2; SET d 1; SET a 2"))
    assert numbers(client, "abcd") == [4, 2, 2, 3]


def test_a_write_that_changes_nothing_takes_a_number_and_a_read_does_not(client):
    client.pipeline(commands("SET k v; SETNX k v; DEL none; GET k; TOUCH k; PFCOUNT p; PUBLISH k v; NOSUCH"))
    assert client.pipeline(commands("LCN GET k; LCN CURRENT")) == [2, 3]


def test_the_wrong_number_of_arguments_stamps_nothing(client, direct):
    for words in commands("MSET a 1 b; SET a; GETSET a 1 2; MSETNX a 1 b"):
        assert client.frame(*words) == direct.frame(*words)
    assert client("LCN", "CURRENT") == 0


def test_a_key_that_is_gone_or_was_never_stamped_has_no_number(client, direct):
    direct("SET", "past", "v")
    client.pipeline(commands("SET deleted v; DEL deleted; SET expired v PXAT 1"))
    for key in ("past", "deleted", "expired", "none", "__lcnproxy:counter"):
        assert client.frame("LCN", "GET", key) == client.frame("LCN", "INFO", key) == b"$-1\r\n"
    client("HELLO", 3)
    assert client.frame("lcn", "get", "none") == client.frame("Lcn", "Info", "none") == b"_\r\n"


@pytest.mark.parametrize("protocol, shape", [(2, list), (3, dict)])
def test_info_gives_the_number_and_the_time_by_redis(proxy, protocol, shape):
    client = proxy.connect(protocol=protocol)
    before, _, after = client("TIME"), client("SET", "k", "v"), client("TIME")
    reply = client("LCN", "INFO", "k")
    assert isinstance(reply, shape) and as_dict(reply)["lcn"] == 1
    assert int(before[0]) <= as_dict(reply)["written_at"] <= int(after[0])


def test_touch_stamps_the_keys_that_exist(client, direct):
    direct("MSET", "a", 1, "b", 2)
    assert client("LCN", "TOUCH", "a", "none", "b") == 2
    assert numbers(client, ["a", "b", "none"]) == [1, 1, None]
    assert client("MGET", "a", "b", "none") == [b"1", b"2", None]


def test_a_read_of_a_stamp_does_not_see_later_writes_of_its_pipeline(client):
    replies = client.pipeline(commands("SET k v; LCN GET k; LCN CURRENT;" * 20))
    assert replies[1::3] == replies[2::3] == list(range(1, 21))


def test_each_database_has_its_own_sequence(proxy):
    first, second = proxy.connect(), proxy.connect(db=9)
    first.pipeline(commands("SET k v; SET k v; SELECT 9; SET j v; SELECT 0; SET k v"))
    assert (numbers(first, "kj"), numbers(second, "kj")) == ([3, None], [None, 1])


@pytest.mark.parametrize("flush", ["FLUSHDB", "FLUSHALL", "flushall async", "SWAPDB 0 1"])
def test_writes_behind_a_flush_keep_their_stamps(client, flush):
    text = f"SET a v; SET b v; {flush}; SET b v; SET c v"
    client.pipeline(commands(text))
    assert numbers(client, "abc") == [None, 1, 2]
    # All of a transaction is stamped again after its flush, so the writes before that take numbers too.
    client.pipeline(commands(f"FLUSHALL; MULTI; {text}; EXEC"))
    a, b, c = numbers(client, "abc")
    assert a is None and 0 < b < c


def test_another_clients_flush_leaves_no_write_unstamped(proxy):
    writer, flusher = proxy.connect(), proxy.connect(db=1)
    for _ in range(100):
        flusher.send("FLUSHALL")
        writer("SET", "k", "v")
        flusher.read()
        assert writer("EXISTS", "k") == (writer("LCN", "GET", "k") is not None)


def test_swapdb_carries_the_stamps_along(client):
    client.pipeline(commands("SET a v; SET b v; SWAPDB 0 1; SELECT 1; SET c v"))
    assert numbers(client, "abc") == [1, 2, 3]


@pytest.mark.parametrize("frame", ["{}", "MULTI; {}; EXEC"])
def test_move_and_copy_stamp_the_destination_database(proxy, client, frame):
    client.pipeline(commands("SET a v; SET b v; SET b v"))
    client.pipeline(commands(frame.format("MOVE a 1; COPY b c DB 1; COPY b d DB 0; MOVE b 99")))
    assert numbers(proxy.connect(db=1), "abc") == [1, None, 2]
    assert client("LCN", "GET", "d") > 3


def test_proxies_share_one_sequence_which_outlives_them(redis, proxy, start_proxy):
    def write(connection, name):
        return [connection("SET", f"{name}:{n}", "v") and f"{name}:{n}" for n in range(100)]

    connections = [each.connect() for each in (proxy, start_proxy(redis)) for _ in range(2)]
    with ThreadPoolExecutor(len(connections)) as pool:
        written = list(pool.map(write, connections, "abcd"))
    proxy.restart()
    stamps = [numbers(proxy.connect(), keys) for keys in written]
    assert all(own == sorted(own) for own in stamps)
    assert sorted(sum(stamps, [])) == list(range(1, 401))


def test_wrong_arguments_are_refused_by_name(client):
    for words in commands("LCN GET; LCN GET a b; LCN INFO; LCN CURRENT a; LCN TOUCH"):
        assert client.error(*words) == f"ERR wrong number of arguments for 'lcn|{words[1].lower()}' command"
    assert client.error("LCN") == "ERR wrong number of arguments for 'lcn' command"
    assert client.error("LCN", "nosuch") == "ERR unknown subcommand 'nosuch'. Try LCN HELP."


def test_lcn_is_refused_in_a_transaction_and_aborts_it(client):
    replies = client.pipeline(commands("MULTI; SET k v; LCN CURRENT; EXEC; EXISTS k"))
    assert replies[2].startswith("ERR") and replies[3].startswith("EXECABORT") and replies[4] == 0


def test_in_a_cluster_numbers_rise_when_the_clock_steps_back_and_when_a_slot_moves(start_cluster,
                                                                                   start_proxy):
    cluster = start_cluster(masters=2)
    client, other = start_proxy(cluster).connect(), start_proxy(cluster).connect()
    client("SET", "{a}first", "v")
    node = cluster.owner_of("{a}")
    [counter] = [name for name in node.call("KEYS", "*:stamps:*") if node.call("HEXISTS", name, COUNTER)]
    # This is how the node would look if its clock had just been set back by a thousand seconds.
    ahead = node.call("HINCRBY", counter, COUNTER, 10**9)
    for writer, count in (client, 3), (other, 40), (client, 1):
        keys = [f"{{a}}{n}" for n in range(count)]
        writer.pipeline(("SET", key, "v") for key in keys)
        given = numbers(client, keys)
        assert ahead < given[0] and given == sorted(set(given))
        ahead = given[-1]
    with cluster.migrating("{a}"):
        pass
    for write in commands("SET {a}0 v; SET {a}0 v; LCN TOUCH {a}0"):
        client(*write)
        before, ahead = ahead, client("LCN", "GET", "{a}0")
        assert ahead > before
