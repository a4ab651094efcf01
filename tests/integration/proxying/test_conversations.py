"""Conversations that change a connection's state, each sent in one write and compared with Redis's answer."""

import pytest

from support import commands

# In these each command has one reply, so they are also tried a command at a time.
STEPWISE = {
    "hello": """HELLO 3; NOSUCH; PING; HGETALL none; HELLO; HELLO 2; HGETALL none; HELLO 4; HELLO x;
        HELLO 3 SETNAME "a b"; HGETALL none; HELLO 3 SETNAME; HELLO 3 NOSUCH; HELLO 3 SETNAME ann;
        CLIENT GETNAME""",
    "names": """CLIENT GETNAME; CLIENT SETNAME ann; CLIENT GETNAME; CLIENT SETNAME "a b"; CLIENT GETNAME;
        MULTI; CLIENT GETNAME; CLIENT SETNAME bob; EXEC; CLIENT GETNAME; CLIENT SETNAME ""; CLIENT GETNAME;
        CLIENT SETNAME; CLIENT; CLIENT NOSUCH""",
    "library": """CLIENT SETINFO LIB-NAME x; PING; CLIENT SETINFO LIB-VER "1 2"; CLIENT SETINFO x y;
        CLIENT SETINFO; CLIENT MAINT_NOTIFICATIONS ON moving-endpoint-type internal-ip; PING""",
    "select": """SET k 0; SELECT 1; SET k 1; SELECT 16; GET k; SELECT -1; SELECT x; SELECT 01; SELECT;
        SELECT 1 2; SELECT 99999999999; GET k; SELECT 0; GET k""",
    "reset": """HELLO 3; SELECT 2; SET k v; CLIENT SETNAME ann; WATCH k; MULTI; RESET; GET k; CLIENT GETNAME;
        EXEC; RESET x; RESET; PING""",
    "transaction": "SADD s 1; MULTI; SET k v; SMEMBERS s; EXEC; MULTI; EXEC; EXEC; DISCARD; MULTI x; GET k",
    "failed transaction": """MULTI; SET k v; NOSUCH; EXEC; MULTI; GET; EXEC; MULTI; MULTI; WATCH k; SET k v;
        EXEC; MULTI; SET k v; LPUSH k v; GET k; EXEC; MULTI; DEL k; EXEC x; EXEC; MULTI; DISCARD x; PING;
        DISCARD; GET k""",
    "state changed in a transaction": """MULTI; SELECT 3; SET k 3; EXEC; GET k; MULTI; SELECT 4; DISCARD;
        GET k; MULTI; SELECT 99; EXEC; GET k; MULTI; SELECT 5; GET; EXEC; GET k; WATCH k; SET k 4; MULTI;
        SELECT 6; EXEC; GET k; MULTI; HELLO 3; GET none; EXEC; GET none""",
    "watch": """WATCH k; SET k v; MULTI; GET k; EXEC; WATCH k; UNWATCH; SET k v; MULTI; GET k; EXEC; WATCH k;
        EXEC; SET k v; MULTI; EXEC; WATCH k; SELECT 1; SET k v; MULTI; UNWATCH; EXEC; WATCH""",
    "blocking": """RPUSH l a; BLPOP l 0; BLPOP l 0.01; BLPOP l x; MULTI; BLPOP l 0; EXEC;
        XREAD BLOCK 1 STREAMS x $; WAIT 0 0; WAIT 1 1; PING""",
    "scripts": """EVAL "return {KEYS[1], ARGV[1]}" 1 k v; EVAL "return 1" 2 k; EVAL "return 1" -1; EVAL "(" 0;
        SCRIPT LOAD "return 7"; EVALSHA 0000000000000000000000000000000000000000 1 k; SCRIPT FLUSH; SET k v;
        EVAL "redis.call('select', 1)" 0; GET k; FCALL none 0; FUNCTION FLUSH;
        FUNCTION LOAD "#!lua name=l\nredis.register_function('f', function(keys) return keys end)";
        FCALL f 1 k""",
    "every reply type": "HELLO 3;" + "".join(
        f"DEBUG PROTOCOL {kind};"
        for kind in "string integer double bignum null array set map attrib verbatim true false".split()),
    "cluster commands": "CLUSTER INFO; READONLY; READWRITE; ASKING; SET k v; GET k",
    "listing keys": """DBSIZE; RANDOMKEY; KEYS *; SET k v; DBSIZE; RANDOMKEY; KEYS *; SCAN 0;
        SCAN 0 TYPE hash; INFO keyspace; SCAN x; SCAN 0 COUNT 0; KEYS; DBSIZE x; MULTI; DBSIZE; KEYS *;
        SCAN 0; RANDOMKEY; INFO keyspace; DEL k; DBSIZE; RANDOMKEY; INFO keyspace; EXEC; HELLO 3; RANDOMKEY;
        INFO keyspace; KEYS *; SCAN 0""",
}
# Redis 8.8 itself loses the reply to a failed AUTH in a pipeline.
NEEDLESS_SIGN_IN = "AUTH pw; PING; AUTH default pw; AUTH nobody pw; AUTH; AUTH a b c; ACL WHOAMI"
PIPELINED = {
    "reply off": """CLIENT REPLY OFF; SET k 1; INCR k; NOSUCH; SELECT 1; SET k 5; DBSIZE; CLIENT REPLY ON;
        GET k""",
    "reply skip": """CLIENT REPLY SKIP; SET k 1; INCR k; CLIENT REPLY SKIP; CLIENT REPLY SKIP; INCR k; INCR k;
        CLIENT REPLY x; CLIENT REPLY SKIP; SELECT 1; GET k; CLIENT REPLY SKIP; DBSIZE; CLIENT REPLY SKIP;
        NOSUCH; PING""",
    "silent transaction": """CLIENT REPLY OFF; MULTI; SET k 1; EXEC; CLIENT REPLY SKIP; PING; RESET; GET k;
        CLIENT REPLY SKIP; MULTI; INCR k; EXEC""",
    "subscriptions": """SUBSCRIBE a b a; PSUBSCRIBE p*; SSUBSCRIBE s; PING; PING x; SET k v; SELECT 1; DBSIZE;
        MULTI; UNSUBSCRIBE a none; PUNSUBSCRIBE; PUNSUBSCRIBE; SUBSCRIBE; UNSUBSCRIBE; GET k; SUNSUBSCRIBE;
        GET k; UNSUBSCRIBE; SET k v; SUBSCRIBE a; RESET; GET k""",
    "subscriptions in RESP3": """HELLO 3; SUBSCRIBE a; SET k v; PING; PUBLISH a m; DBSIZE; MULTI; INCR n;
        EXEC; SELECT 1; GET k; UNSUBSCRIBE; GET k""",
    "subscribing in a transaction": "MULTI; SET k v; SUBSCRIBE a; EXEC; GET k; UNSUBSCRIBE; GET k",
    "subscribing to two in a transaction": """MULTI; SUBSCRIBE a b; EXEC; PING; UNSUBSCRIBE a; UNSUBSCRIBE b;
        GET k""",
    "subscribing in silence": "CLIENT REPLY OFF; SUBSCRIBE a b; UNSUBSCRIBE a b; CLIENT REPLY ON; PING",
    "a reply that looks like a message": """RPUSH l message a b; LRANGE l 0 -1; SUBSCRIBE a; UNSUBSCRIBE a;
        LRANGE l 0 -1; RPUSH u unsubscribe a 0; MULTI; EXEC; LRANGE u 0 -1""",
    "push": "HELLO 3; DEBUG PROTOCOL push; PING",
    "tracking": """HELLO 3; CLIENT TRACKING ON OPTIN; CLIENT CACHING YES; GET k; GET j; SET j v; SET k v;
        PING; CLIENT TRACKINGINFO; CLIENT CACHING YES; GET k; FLUSHALL; CLIENT TRACKING OFF; GET k""",
    "replication settings": "REPLCONF listening-port 1234; REPLCONF ACK 1; PING",
}


@pytest.mark.parametrize("name", [*STEPWISE, *PIPELINED])
def test_in_one_write(twins, name):
    assert twins.transcript({**STEPWISE, **PIPELINED}[name]).endswith(b"+OK\r\n")


def test_a_command_at_a_time(twins):
    for text in [*STEPWISE.values(), NEEDLESS_SIGN_IN]:
        twin = twins.connect()
        twin("FLUSHALL")
        assert len(twin.run(text)) == len(commands(text))


def test_both_protocols_side_by_side(proxy):
    old, new = proxy.connect(), proxy.connect(protocol=3)
    for _ in range(20):
        old.send("HGETALL", "none")
        new.send("HGETALL", "none")
        assert (old.read_frame(), new.read_frame()) == (b"*0\r\n", b"%0\r\n")


def test_hello_signs_in_as_the_first_command(start_redis, start_proxy):
    client = start_proxy(start_redis(requirepass="pw")).connect()
    assert client("HELLO", 3, "AUTH", "default", "pw")[b"proto"] == 3
    assert client.pipeline([["SET", "k", "v"], ["LCN", "GET", "k"]]) == [b"OK", 1]


def test_the_new_verbs_keep_their_place_among_replies(client):
    replies = client.pipeline(commands(
        "SET a 1; LCN GET a; GET a; LCN NOSUCH; BLPOP l 0.01; LCN CURRENT; SELECT 1; LCN CURRENT; PING"))
    assert replies.pop(3).startswith("ERR unknown subcommand 'NOSUCH'")
    assert replies.pop(4) >= 1
    assert replies == [b"OK", 1, b"1", None, b"OK", 0, b"PONG"]


def test_the_new_verbs_obey_client_reply(client):
    client.send_bytes(b"CLIENT REPLY SKIP\r\nLCN CURRENT\r\nECHO a\r\n")
    client.send_bytes(b"CLIENT REPLY OFF\r\nTIMEOUT SET t EX 99\r\n")
    assert [client.read(), client("CLIENT", "REPLY", "ON"), client("TIMEOUT", "COUNT")] == [b"a", b"OK", 1]
