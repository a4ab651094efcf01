"""Conditions on writes doubt the stamp of a key that was used after it, if a write could have gone
unstamped."""

import pytest

from integration.sweeping.helpers import explain, keys_on, set_rules, settled, status, write
from integration.use.helpers import next_second, plan, sweep
from support import Connection, wait_until
from support.acl import add_proxy_user

KEYS = ["{t}changed", "{t}read", "{t}untouched"]
CONDITIONS = [("OLDER-THAN", "0s"), ("BELOW", 2 ** 60), ("LAG", 0)]
REWRITE = ("EVAL", "return redis.call('APPEND', '{t}changed', '!')", 1, "{t}declared")


def stamp_keys(client):
    """In a later second than the test's own direct connections were last used, and an earlier one than what
    follows."""
    status(client)
    write(client, KEYS)
    client("SET", "last", "value")
    next_second()
    client("GET", "{t}read")


def left(client):
    return {key.decode() for key in client("KEYS", "{t}*")}


@pytest.mark.parametrize("writer", ["script", "brief client", "lasting client", "client that left"])
def test_a_key_that_is_rewritten_without_a_stamp_stays(start_proxy, server, writer):
    master = server.owner_of("{t}") if hasattr(server, "masters") else server
    direct = master.connect()
    direct("PING")
    other, client = settled(start_proxy(server)), settled(start_proxy(server))
    stamp_keys(client)
    if writer == "script":
        other(*REWRITE)
        other("LCN", "STATUS")
    elif writer == "brief client":
        with Connection(master.port) as brief:
            brief("APPEND", "{t}changed", "!")
    else:
        direct("APPEND", "{t}changed", "!")
    if writer == "client that left":
        direct.close()

    for condition in CONDITIONS[:2 if master is not server else 3]:
        assert sweep(client, "MATCH", "{t}*", *condition, "DRYRUN") == 1
    assert sweep(client, "MATCH", "{t}*", *CONDITIONS[0]) == 1 and left(client) == set(KEYS[:2])
    assert b"2 that a write without a stamp" in status(client)["last_command"]
    assert sweep(client, "MATCH", "{t}*", *CONDITIONS[0], "TRUST-STAMPS") == 2


def test_rehearsals_say_what_is_doubted(client):
    stamp_keys(client)
    client(*REWRITE)
    found = plan(client, "{t}*", "OLDER-THAN", "0s")
    assert (found["keys"], found["kept"]["doubted-stamp"]) == (1, 2)
    assert "A script could write" in found["notes"]
    client("PROXY", "CONFIG", "SET", "sweep-dryrun", "yes")
    set_rules(client, "{t}* OLDER-THAN 0s")
    assert b"TRUST-STAMPS" in explain(client, "{t}changed")["reason"]


def test_a_key_that_is_only_read_goes_while_only_proxies_and_replicas_connect(start_proxy, start_redis, redis,
                                                                              direct):
    direct("PING")  # it stays connected, and idle
    proxy = start_proxy(redis, **add_proxy_user(redis))
    client = settled(proxy)
    client("EVAL", "return 1", 0)
    next_second()
    stamp_keys(client)
    replica = start_redis(replicaof=("127.0.0.1", redis.port))
    replica.wait_for_sync()
    other = start_proxy(redis)
    for each in (other, proxy):
        with each.connect(db=1) as worker:
            worker.pipeline([("CLIENT", "NO-EVICT", "on"), ("BLPOP", "none", 0.01),
                             ("EVAL_RO", "return 1", 0)])
            status(client)
    assert sweep(client, "MATCH", "{t}*", "BELOW", 4) == 3


def test_sentinels_are_no_direct_clients(start_proxy, start_sentinels):
    client = settled(start_proxy(start_sentinels()))
    stamp_keys(client)
    assert sweep(client, "MATCH", "{t}*", "BELOW", 4) == 3


@pytest.mark.parametrize("bypassed", [False, True])
def test_a_proxy_that_starts_later_knows_whether_a_client_came_meanwhile(redis, proxy, client, bypassed):
    stamp_keys(client)
    proxy.kill()
    if bypassed:
        with Connection(redis.port) as brief:
            brief("APPEND", "{t}changed", "!")
    assert sweep(settled(proxy.start()), "MATCH", "{t}*", "BELOW", 4) == (1 if bypassed else 3)


def test_without_the_list_of_clients_every_other_connection_is_suspect(start_proxy, redis, direct):
    client = settled(start_proxy(redis, **add_proxy_user(redis, "-client|list")))
    direct("PING")
    stamp_keys(client)
    assert sweep(client, "MATCH", "{t}*", "BELOW", 4) == 2 and left(client) == {"{t}read"}


def test_where_no_clock_can_say_the_evidence_keeps_every_key(start_proxy, start_redis):
    client = settled(start_proxy(start_redis(maxmemory_policy="allkeys-lfu")))
    write(client, KEYS)
    assert sweep(client, "BELOW", 2) == 1
    client(*REWRITE)
    assert sweep(client, "MATCH", "{t}*", "BELOW", 4) == 0


def test_a_key_that_was_observed_throughout_is_not_doubted(start_proxy, redis):
    proxy = start_proxy(redis, observe="{t}r*")
    wait_until(lambda: proxy.stats()["observed_masters"] == 1)
    client = settled(proxy)
    stamp_keys(client)
    client(*REWRITE)
    assert sweep(client, "MATCH", "{t}*", "OLDER-THAN", "0s") == 2
    assert keys_on(redis) == {"{t}changed", "last"}


def test_a_small_integer_is_doubted_only_if_one_was_set_past_the_proxy(client, direct):
    """In Redis 7 such a key shares its clock, which a write does not move."""
    status(client)
    client.pipeline([("SET", "first", 7001), ("SET", "counter", 7002)])
    next_second()
    assert direct("DBSIZE") > 0 and sweep(client, "BELOW", 2) == 1
    direct("INCR", "counter")
    assert sweep(client, "BELOW", 3) == 0 and direct("GET", "counter") == b"7003"
