"""Seeded random commands for a plain Redis and the proxy. Replies must match, and changed keys be stamped."""

import itertools
import random

from .twins import Twins

# S, L, H, E, Z, X, P and G stand for a key of a type, K for any key, and the other capitals for values.
# Nothing here depends on the clock or on a hash table's order, in which two servers differ.
ONE_SLOT = """
    set S V; set S V nx; set S V xx get; set S N; set S V exat T; set S V keepttl; setnx S V; get S; getdel S;
    getex S persist; getset S V; append S V; incr S; decrby S N; incrbyfloat S F; strlen S; getrange S N N;
    setrange S I V; setbit S I 1; bitcount S; bitop or S S S; bitfield S incrby u8 I N; msetnx S V S V;
    lpush L V V; rpush L V; rpush L N N; lpushx L V; lpop L; rpop L I; lrange L 0 -1; llen L; lset L N V;
    linsert L before V V; lrem L N V; ltrim L I -1; lmove L L left right; lmpop 2 L L left count 2; lpos L V;
    sort L alpha; sort L alpha store L; hset H V V; hset H V N V N; hsetnx H V V; hget H V; hgetall H;
    hdel H V; hincrby H V N; hincrbyfloat H V F; hmget H V V; hkeys H; sadd E N N; srem E N; smembers E;
    smove E E N; smismember E N N; scard E; sinterstore E E E; sunionstore E E E; sdiffstore E E E;
    sintercard 2 E E; zadd Z F V; zadd Z gt ch N V N V; zincrby Z F V; zrem Z V; zscore Z V;
    zrange Z 0 -1 withscores; zpopmin Z; zmpop 2 Z Z max; zunionstore Z 2 Z Z; zrangestore Z Z 0 I;
    zremrangebyscore Z N N; zrank Z V; xadd X 1-* V V; xadd X maxlen 3 2-* V V; xrange X - +; xlen X;
    xdel X 1-1; xread streams X 0; xgroup create X g 0 mkstream; xreadgroup group g c streams X >;
    xack X g 1-0 2-0; xpending X g; pfadd P V V; pfcount P P; pfmerge P P; geoadd G N N V; geopos G V;
    geodist G V V; georadius G 0 0 900 km asc; georadius G 0 0 900 km store Z; del K; exists K K; type K;
    rename K K; renamenx K K; copy K K replace; expireat K T; expiretime K; persist K; expireat K 1; incr K;
    lpush K V; hgetall K; eval WRITER 1 S V; eval_ro READER 1 S; eval TYPES 0; echo V; ping; ping V; get;
    mset S V S; nosuch V
"""
ANY_SLOTS = "mset S V S V S V; mget S K S; del K K; unlink K K; exists K K K; touch K K; dbsize; keys S"
# Each waits only if its keys are empty, and then briefly.
BLOCKING = "blpop L L 0.001; blmove L L left right 0.001; bzpopmin Z 0.001; xread block 1 streams X 0"
CONNECTION = "hello 2; hello 3; client setname W; client getname; watch K; unwatch; exec; discard; reset"
DATABASES = "select D; select D; move K D; copy K K db D replace; select 99"

TYPES = "SLHEZXPG"
VALUES = [b"", b"a", b"b", b"c", b"10", b"\r\n\x00\xff", "é".encode(), b"v" * 60]
SCRIPTS = {
    "WRITER": "return redis.call('append', KEYS[1], ARGV[1])",
    "READER": "return redis.call('get', KEYS[1])",
    "TYPES": "return {1, 'a', false, {double = 1.5}, {map = {k = 'v'}}, redis.status_reply('FINE')}",
}


class Commands:
    def __init__(self, seed, cluster):
        self.random = random.Random(seed)
        self.cluster = cluster
        self.databases = [0] if cluster else [0, 1, 9]
        self.tags = ["{a}", "{b}", "{c}"] if cluster else [""]
        self.keys = ["".join(parts) for parts in itertools.product(self.tags, TYPES, "12")]

    def _word(self, word, tags):
        choice = self.random.choice
        if word in TYPES + "K" and len(word) == 1:
            return choice(tags) + (choice(TYPES) if word == "K" else word) + choice("12")
        choices = {
            "V": VALUES, "N": range(-3, 6), "I": range(4), "F": ["0.5", "-1.25", "3e2"], "W": ["ann", "bob"],
            "T": range(4_000_000_000, 4_000_000_009), "D": self.databases}
        return choice(choices[word]) if word in choices else SCRIPTS.get(word, word)

    def _command(self, templates, tags):
        return [self._word(word, tags) for word in self.random.choice(templates.split(";")).split()]

    def _transaction(self, tags):
        templates = ";".join([ONE_SLOT, BLOCKING] + ([] if self.cluster else [DATABASES] * 4))
        body = [self._command(templates, tags) for _ in range(self.random.randrange(5))]
        return [["multi"], *body, [self.random.choice(["exec", "exec", "exec", "discard"])]]

    def _step(self, home):
        """`home` is the one slot that the client's WATCHes and transactions use."""
        tags, kind = [self.random.choice(self.tags)], self.random.randrange(200)
        if kind < 16:
            return self._transaction(home)
        if kind < 26:
            return [self._command(CONNECTION, home)]
        if kind < 42:
            return [self._command(ANY_SLOTS, self.tags)]
        if kind < 52 and not self.cluster:
            return [self._command(DATABASES, tags)]
        return [self._command(BLOCKING if kind == 52 else ONE_SLOT, tags)]

    def batch(self, client_number):
        home = [self.tags[client_number % len(self.tags)]]
        return [words for _ in range(self.random.choice([1, 1, 4, 30])) for words in self._step(home)]


class StampChecker:
    """Sees on the plain Redis which keys changed, and asks the proxy for their numbers."""

    def __init__(self, twins, commands):
        self.commands = commands
        self.twins = {db: twins.connect(db=db) for db in commands.databases}
        self.contents = {}
        self.floors = {}
        self.changes = 0

    def check(self, batch):
        keys = self.commands.keys
        for db, twin in self.twins.items():
            seen = twin.plain.pipeline([verb, key] for key in keys for verb in ("DUMP", "PEXPIRETIME"))
            numbers = twin.proxied.pipeline(["LCN", "GET", key] for key in keys)
            current = None if self.commands.cluster else twin.proxied("LCN", "CURRENT")
            for key, content, lcn in zip(keys, zip(seen[::2], seen[1::2]), numbers):
                exists, floor = content[0] is not None, self.floors.get((db, key), 0)
                assert (lcn is not None) == exists, f"{key} in database {db} after {batch}"
                # SORT changes the encoding of a sorted set that it reads.
                was_sorted = any(words[:2] == ["sort", key] for words in batch)
                if exists and content != self.contents.get((db, key)) and not was_sorted:
                    assert lcn > floor, f"{key} in database {db} changed unstamped in {batch}"
                    self.changes += 1
                self.contents[db, key] = content
                self.floors[db, key] = (lcn or floor) if self.commands.cluster else current


def run_differential(proxy, plain, seed, batches=120, cluster=False):
    """Both start empty. With `cluster`, the proxy is in front of one, and only what that allows is sent."""
    twins, commands = Twins(proxy, plain), Commands(seed, cluster)
    clients = [twins.connect(protocol=protocol) for protocol in (2, 3, 2)]
    checker = StampChecker(twins, commands)
    for _ in range(batches):
        number = commands.random.randrange(len(clients))
        batch = commands.batch(number)
        clients[number].pipeline(batch)
        checker.check(batch)
    assert checker.changes > batches / 2
