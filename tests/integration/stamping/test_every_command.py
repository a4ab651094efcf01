"""Each write command that the server lists stamps the keys that it writes, and no others."""

import pytest

from support import Error, commands

# Keys that start with w are the written ones. The letters after that, or after r, give the type.
FIXTURES = {
    "s": "SET {} 1",
    "l": "RPUSH {} 1 2 3",
    "h": "HSET {} f 1 g 2",
    "e": "SADD {} 1 2 3",
    "z": "ZADD {} 1 a 2 b 3 c",
    "p": "PFADD {} a",
    "g": "GEOADD {} 0 0 a 1 1 b",
    "x": "XADD {0} 1-1 f v; XGROUP CREATE {0} g 0; XREADGROUP GROUP g c STREAMS {0} >; XADD {0} 2-1 f v",
    "a": "ARSET {} 0 a b c",
    "v": "VADD {0} VALUES 2 1 0 a; VADD {0} VALUES 2 0 1 b",
}
CASES = commands("""
    APPEND ws a; BITFIELD ws SET u8 0 1; BITOP AND ws rs rs2; COPY rs ws REPLACE; DECR ws; DECRBY ws 1;
    DEL ws ws2; EXPIRE ws 99; EXPIREAT ws 4000000000; GETDEL ws; GETEX ws EX 99; GETSET ws rs; INCR ws;
    INCRBY ws 1; INCRBYFLOAT ws 1; MOVE ws 1; MSET ws rs ws2 rs; MSETNX ws rs ws2 rs; PERSIST ws;
    PEXPIRE ws 99000; PEXPIREAT ws 4000000000000; PSETEX ws 99000 rs; RENAME ws ws2; RENAMENX ws ws2;
    RESTORE ws 0 DUMP REPLACE; RESTORE-ASKING ws 0 DUMP REPLACE; SET ws rs; SET ws rs GET; SETBIT ws 1 1;
    SETEX ws 99 rs; SETNX ws rs; SETRANGE ws 0 a; UNLINK ws ws2; DELEX ws IFEQ rs; DELIFEQ ws rs; INCREX ws;
    MSETEX 2 ws rs ws2 rs EX 99; MIGRATE 127.0.0.1 PORT ws 0 9000 REPLACE;
    MIGRATE 127.0.0.1 PORT "" 0 9000 REPLACE KEYS ws ws2;

    BLMOVE wl wl2 LEFT LEFT 0; BLMPOP 0 2 wl wl2 LEFT; BLPOP wl wl2 0; BRPOP wl 0; BRPOPLPUSH wl wl2 0;
    LINSERT wl BEFORE 1 a; LMOVE wl wl2 LEFT LEFT; LMPOP 1 wl LEFT; LPOP wl; LPUSH wl rl; LPUSHX wl a;
    LREM wl 0 1; LSET wl 0 a; LTRIM wl 0 1; RPOP wl; RPOPLPUSH wl wl2; RPUSH wl a; RPUSHX wl a; SORT rl;
    SORT rl STORE wl; SORT rl STORE rl2 LIMIT 0 2 store wl; SORT rl BY store GET store STORE wl;
    SORT rl GET store GET rl2;

    HDEL wh f; HINCRBY wh f 1; HINCRBYFLOAT wh f 1; HMSET wh f 1; HSET wh f 1; HSETNX wh n 1;
    HGETDEL wh FIELDS 1 f; HEXPIRE wh 99 FIELDS 1 f; HEXPIREAT wh 4000000000 FIELDS 1 f;
    HGETEX wh EX 99 FIELDS 1 f; HPERSIST wh FIELDS 1 f; HPEXPIRE wh 99000 FIELDS 1 f;
    HPEXPIREAT wh 4000000000000 FIELDS 1 f; HSETEX wh EX 99 FIELDS 1 f 1;

    SADD we 4; SDIFFSTORE we re re2; SINTERSTORE we re re2; SMOVE we we2 1; SPOP we; SREM we 1;
    SUNIONSTORE we re re2;

    BZMPOP 0 2 wz wz2 MIN; BZPOPMAX wz 0; BZPOPMIN wz wz2 0; ZADD wz 4 d; ZDIFFSTORE wz 2 rz rz2;
    ZINCRBY wz 1 a; ZINTERSTORE wz 2 rz rz2; ZMPOP 1 wz MIN; ZPOPMAX wz; ZPOPMIN wz; ZRANGESTORE wz rz 0 1;
    ZREM wz a; ZREMRANGEBYLEX wz [a [a; ZREMRANGEBYRANK wz 0 0; ZREMRANGEBYSCORE wz 1 1;
    ZUNIONSTORE wz 2 rz rz2 WEIGHTS 1 2;

    PFADD wp b; PFDEBUG TODENSE wp; PFMERGE wp rp rp2; GEOADD wg 2 2 c; GEORADIUS rg 0 0 1 km;
    GEORADIUS rg 0 0 1 km STORE wz; GEORADIUS rg 0 0 1 km STORE rz STOREDIST wz;
    GEORADIUS rg 0 0 1 km STORE rz STORE wz; GEORADIUSBYMEMBER rg a 1 km STOREDIST rz STORE wz;
    GEOSEARCHSTORE wz rg FROMMEMBER a BYRADIUS 1 km;

    XACK wx g 1-1; XADD wx * f v; XAUTOCLAIM wx g d 0 0; XCLAIM wx g d 0 1-1; XDEL wx 1-1;
    XGROUP CREATE wx h 0; XGROUP CREATECONSUMER wx g d; XGROUP DELCONSUMER wx g c; XGROUP DESTROY wx g;
    XGROUP SETID wx g 0; XREADGROUP GROUP g streams STREAMS wx wx2 > >; XSETID wx 9-9; XTRIM wx MAXLEN 1;
    XACKDEL wx g IDS 1 1-1; XCFGSET wx IDMP-MAXSIZE 10; XDELEX wx IDS 1 1-1; XIDMPRECORD wx p i 1-1;
    XNACK wx g FAIL IDS 1 1-1;

    ARDEL wa 0; ARDELRANGE wa 0 1; ARINSERT wa d; ARMSET wa 0 d; ARRING wa 5 d; ARSEEK wa 1; ARSET wa 0 d;
    VADD wv VALUES 2 1 1 c; VREM wv a; VSETATTR wv a {};

    EVAL "return 1" 2 ws ws2 rs; EVALSHA SHA 1 ws rs; FCALL f 1 ws rs; EVAL "return 1" 0 rs;
    EVAL_RO "return 1" 1 rs; EVALSHA_RO SHA 1 rs; FCALL_RO f 1 rs; PFCOUNT rp; SORT_RO rl; XREAD STREAMS rx 0;
    GEORADIUS_RO rg 0 0 1 km
""")
# These name no key. What a flush or a swap does to stamps is in test_numbers.py.
KEYLESS = {
    "flushall", "flushdb", "swapdb", "function|delete", "function|flush", "function|load", "function|restore",
    "cluster|flushslot", "trimslots",
}
LIBRARY = """#!lua name=l
redis.register_function{function_name = 'f', callback = function() end, flags = {'no-writes'}}"""


@pytest.fixture
def table(direct):
    """The server's commands and subcommands, each with its flags."""
    return {each[0].decode().lower(): each[2] for entry in direct("COMMAND") for each in [entry, *entry[9]]}


def name_of(words):
    return "|".join(words[:2] if words[0] == "XGROUP" else words[:1]).lower()


def test_every_write_command_has_a_case(table):
    writes = {name for name, flags in table.items() if b"write" in flags}
    assert len(writes) > 100
    assert writes - KEYLESS - {name_of(words) for words in CASES} == set()


@pytest.mark.parametrize("in_multi", [False, True])
def test_exactly_the_written_keys_are_stamped(client, direct, table, start_redis, in_multi):
    direct("FUNCTION", "LOAD", LIBRARY)
    direct("SET", "k", "v")
    values = dict(PORT=start_redis().port, DUMP=direct("DUMP", "k"), SHA=direct("SCRIPT", "LOAD", "return 1"))
    for case in (words for words in CASES if name_of(words) in table):
        keys = sorted({word for word in case if word[:1] in ("r", "w") and word[1:].rstrip("2") in FIXTURES})
        direct("FLUSHALL")
        for words in commands(";".join(FIXTURES[key[1]].format(key) for key in keys)):
            direct(*words)
        words = [values.get(word, word) for word in case]
        reply = client.pipeline([["MULTI"], words, ["EXEC"]])[-1][0] if in_multi else client.reply(*words)
        assert not isinstance(reply, Error), (case, reply)
        # LCN GET says nothing of a key that is gone, so those are brought back past the proxy.
        direct.pipeline(["SETNX", key, "v"] for key in keys)
        stamps = {key: client("LCN", "GET", key) for key in keys}
        assert stamps == {key: 1 if key[0] == "w" else None for key in keys}, case
