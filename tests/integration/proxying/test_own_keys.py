"""The proxy's keys show nowhere that lists or announces keys, and clients cannot write them."""

import pytest

from support import commands, parse_info, wait_until

STAMPS = "__lcnproxy:v1:stamps"


@pytest.fixture
def client(client, direct):
    """Database 0 holds stamps, tasks and nothing else."""
    client.pipeline(commands("SET gone v; DEL gone; TIMEOUT SET later EX 1000"))
    assert direct("EXISTS", STAMPS) == 1 and direct("DBSIZE") > 1
    return client


def scan(client, *options):
    cursor, keys = client("SCAN", 0, *options)
    while cursor != b"0":
        cursor, more = client("SCAN", cursor, *options)
        keys += more
    return sorted(set(keys))


@pytest.mark.parametrize("protocol", [2, 3])
def test_a_database_with_only_the_proxys_keys_looks_empty(client, start_redis, protocol):
    empty = start_redis().connect(protocol=protocol)
    client("HELLO", protocol)
    for words in commands("KEYS *; KEYS __lcn*; DBSIZE; RANDOMKEY; INFO keyspace; SCAN 0 COUNT 1000"):
        assert client.frame(*words) == empty.frame(*words), words
    for sections in ([], ["all"], ["everything"], ["default"], ["memory", "KEYSPACE"]):
        assert "db0" not in parse_info(client("INFO", *sections))


def test_users_keys_are_all_listed_and_counted(client):
    keys = sorted([b"__lcnproxy", b"_lcnproxy:", b"a__lcnproxy:", b"__LCNPROXY:a"]
                  + [b"k%d" % n for n in range(50)])
    client.pipeline(["HSET", key, "f", "v"] for key in keys)
    client.pipeline(commands("EXPIRE k0 1000; SELECT 3; SET k v; SELECT 0"))
    assert sorted(client("KEYS", "*")) == scan(client, "COUNT", 1) == scan(client, "TYPE", "hash") == keys
    assert client("DBSIZE") == len(keys)
    keyspace = parse_info(client("INFO"))
    assert keyspace["db0"].startswith(f"keys={len(keys)},expires=1,")
    assert keyspace["db3"].startswith("keys=1,expires=0,")


def test_randomkey_always_finds_the_one_user_key(client):
    client("SET", "k", "v")
    assert client.pipeline([["RANDOMKEY"]] * 200) == [b"k"] * 200
    assert client.pipeline([["MULTI"], *[["RANDOMKEY"]] * 50, ["EXEC"]])[-1] == [b"k"] * 50


def test_they_are_hidden_from_a_user_who_may_not_read_them(redis, proxy, client):
    redis.call("ACL", "SETUSER", "app", "on", ">pw", "~app:*", "+@all", "-@scripting")
    app = proxy.connect(user="app", password="pw")
    app("SET", "app:k", "v")
    assert app.pipeline(commands("KEYS *; DBSIZE; RANDOMKEY")) == [[b"app:k"], 1, b"app:k"]
    assert parse_info(app("INFO", "keyspace"))["db0"].startswith("keys=1,")


def test_counts_follow_a_flush_in_the_same_pipeline_or_transaction(client):
    steps = """DBSIZE; FLUSHDB; DBSIZE; SET a 1; DBSIZE; SWAPDB 0 1; DBSIZE; SELECT 1; DBSIZE; FLUSHALL;
        SELECT 0"""
    for replies in (client.pipeline(commands(steps)), client.pipeline(commands(f"MULTI; {steps}; EXEC"))[-1]):
        assert [reply for reply in replies if reply != b"OK"] == [0, 0, 1, 0, 1]


@pytest.mark.parametrize("protocol", [2, 3])
def test_notifications_leave_them_out(twins, protocol):
    listener, writer = twins.connect(protocol=protocol), twins.connect()
    writer("CONFIG", "SET", "notify-keyspace-events", "KEAnm")
    listener.run("PSUBSCRIBE *; SUBSCRIBE __keyevent@0__:hset")
    writer.proxied.pipeline(commands("TIMEOUT SET later EX 1000; TIMEOUT CANCEL later; LCN CURRENT"))
    # The key stays, since the proxy may look at it afterwards, which would be a miss.
    writer.run("HSET h f v g w; MULTI; HDEL h f; EXEC; DBSIZE; PUBLISH end end")
    heard = []
    while b"end" not in heard:
        heard.append(listener.read()[-1])
    assert heard == [b"new", b"h", b"hset", b"h", b"h", b"hdel", b"h", b"end"]


def test_broadcast_invalidations_leave_them_out(proxy, client):
    cache, listener = proxy.connect(protocol=3), proxy.connect()
    cache("CLIENT", "TRACKING", "ON", "BCAST")
    proxy.connect()("CLIENT", "TRACKING", "ON", "BCAST", "REDIRECT", listener("CLIENT", "ID"))
    listener("SUBSCRIBE", "__redis__:invalidate")
    client.pipeline(commands("TIMEOUT SET other EX 1000; DEL none"))
    for key in (b"a", b"b"):
        client("SET", key, "v")
        assert cache.read() == [b"invalidate", [key]]
        assert listener.read() == [b"message", b"__redis__:invalidate", [key]]


def test_clients_cannot_write_them(client, direct):
    client.pipeline(commands("SET k v; RPUSH l 1; GEOADD g 0 0 m"))
    own = sorted(direct("KEYS", "__lcnproxy:*"))
    for words in commands(f"""DEL {STAMPS}; UNLINK k {STAMPS}; HSET {STAMPS} k x; EXPIRE {STAMPS} 1;
            MOVE {STAMPS} 1; RENAME {STAMPS} x; RENAME k {STAMPS}; COPY k {STAMPS} REPLACE;
            COPY k __lcnproxy:new DB 1;
            MSET a 1 __lcnproxy:new 2; SORT l STORE {STAMPS}; GEORADIUS g 0 0 1 m STORE x STORE {STAMPS};
            BLMOVE l __lcnproxy:new LEFT LEFT 0; EVAL "return redis.call('DEL', KEYS[1])" 1 {STAMPS}"""):
        assert "__lcnproxy:" in client.error(*words)
    assert sorted(direct("KEYS", "__lcnproxy:*")) == own
    assert client.pipeline(commands("LCN GET k; EXISTS a")) == [3, 0]


def test_writing_one_aborts_a_transaction(client):
    replies = client.pipeline(commands(f"MULTI; SET k v; DEL {STAMPS}; EXEC; EXISTS k"))
    assert "__lcnproxy:" in replies[2] and replies[3].startswith("EXECABORT") and replies[4] == 0


def test_writing_one_is_refused_with_replies_off_too(client, direct):
    client.send_bytes(f"CLIENT REPLY OFF\r\nDEL {STAMPS}\r\n".encode())
    assert client("CLIENT", "REPLY", "ON") == b"OK"
    assert direct("EXISTS", STAMPS) == 1


def test_keys_made_by_another_proxy_are_not_counted_either(redis, start_proxy, client):
    start_proxy(redis).connect(db=5).pipeline(commands("SET k v; TIMEOUT SET soon PX 1 RETRY 1h"))
    client("SELECT", 5)
    wait_until(lambda: client("LLEN", "timeout-task-list"))
    assert client("DBSIZE") == 2


def test_info_leaves_out_the_proxys_own_tracking(redis, client):
    wait_until(lambda: redis.info("stats")["tracking_total_keys"] > 0)
    client("HELLO", 3)
    client.pipeline([("CLIENT", "TRACKING", "ON"), ("GET", "key")])
    shown = parse_info(client("INFO"))
    assert [shown[f"tracking_{name}"] for name in ("clients", "total_keys", "total_items")] == [1, 1, 1]
