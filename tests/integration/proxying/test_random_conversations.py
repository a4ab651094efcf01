"""Seeded random mixtures of the commands that change a connection's state get the bytes that Redis gives."""

import random

COMMANDS = """
    MULTI; MULTI; MULTI; EXEC; EXEC; EXEC; DISCARD; EXEC x; MULTI x; WATCH k; UNWATCH; SET k v; SET k v;
    INCR n; GET k; GET none; DEL k; RPUSH kl a; BLPOP kl 0.001; BLMOVE kl km LEFT LEFT 0.001; SELECT 1;
    SELECT 0; SELECT 99; HELLO 3; HELLO 3; HELLO 2; HELLO; HELLO 3 SETNAME z; RESET; SUBSCRIBE a;
    SUBSCRIBE a b; UNSUBSCRIBE a; UNSUBSCRIBE a b; PSUBSCRIBE a; PUNSUBSCRIBE; SSUBSCRIBE a; SUNSUBSCRIBE;
    PUBLISH a m; PING; CLIENT SETNAME x; CLIENT GETNAME; CLIENT TRACKING ON; CLIENT TRACKING ON OPTIN;
    CLIENT TRACKING OFF; CLIENT CACHING YES; CLIENT NO-EVICT ON; DBSIZE; KEYS k; FLUSHDB; FLUSHALL;
    SWAPDB 0 1; MOVE k 1; COPY k kc DB 1; NOSUCH; GET; ACL WHOAMI;
    EVAL "return redis.call('SET', KEYS[1], 1)" 1 k
""".split(";")
# Queued in a transaction, these are among the differences that docs/clients.md names.
OUTSIDE_TRANSACTIONS = [
    "AUTH app pw", "HELLO 3 AUTH app pw", "CLIENT REPLY OFF", "CLIENT REPLY ON", "CLIENT REPLY SKIP"]


def conversation(generator):
    said = []
    for _ in range(generator.randrange(2, 14)):
        said.append(generator.choice(COMMANDS + ([] if "MULTI" in said else OUTSIDE_TRANSACTIONS)).strip())
    return "; ".join([*said, "RESET"])


def test_replies_match_and_every_key_is_stamped(twins):
    generator, observer = random.Random(1), twins.connect()
    observer("ACL", "SETUSER", "app", "on", ">pw", "~k*", "&a", "+@all", "-@scripting")
    for _ in range(150):
        text = conversation(generator)
        twins.transcript(text)
        for db in (1, 0):
            observer("SELECT", db)
            for key in observer.plain("KEYS", "*"):
                assert observer.proxied("LCN", "GET", key), text
        observer("FLUSHALL")
