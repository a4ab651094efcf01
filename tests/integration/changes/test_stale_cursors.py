"""Whenever changes may be lost the feed says so, and then starts again."""

import pytest

from integration.changes.helpers import ON, SHARED, STAMPS, STREAM, Reader
from support import ReplyError, parse_info, wait_until


def starts_again(connection):
    reader = Reader(connection)
    connection("SET", "again", 1)
    return reader.keys() == ["again"]


@pytest.mark.parametrize("db, loss", [
    (0, ("FLUSHALL",)), (0, ("SWAPDB", 0, 1)), (0, ("DEL", STREAM)), (0, ("DEL", STAMPS)),
    (1, ("FLUSHDB",)), (1, ("SWAPDB", 1, 2)), (1, ("DEL", STAMPS)), (1, ("SET", STREAM, "text")),
], ids=str)
def test_a_loss_past_the_proxy(proxy, redis, db, loss):
    client = proxy.connect(db=db)
    reader = Reader(client)
    redis.connect(db=db)(*loss)
    client("SET", "k", 1)
    assert reader.is_stale()
    assert starts_again(client) and reader.is_stale()


def test_a_flush_ends_a_wait_and_spares_other_databases(proxy, client, reader):
    waiter = Reader(proxy.connect(db=1))
    waiter.connection.send("LCN", "CHANGES", waiter.cursor, "BLOCK", 0)
    wait_until(lambda: proxy.stats()["changes_blocked_readers"] == 1)
    proxy.connect(db=1)("FLUSHDB")
    assert waiter.connection.read().startswith("STALECURSOR ")
    client("SET", "k", 1)
    assert reader.keys() == ["k"]


def test_a_proxy_that_starts_while_the_shared_state_is_lost_skips_nothing(start_proxy, redis, direct, proxy):
    reader = Reader(proxy.connect(db=1))
    with proxy.paused():
        direct("DEL", SHARED)
        start_proxy(redis).connect(db=1)("SET", "unrecorded", 1)
    assert reader.is_stale() and starts_again(reader.connection)


def test_a_cursor_is_good_in_one_database(proxy, reader):
    reader.connection = Reader(proxy.connect(db=1)).connection
    assert reader.is_stale()


def test_a_missing_entry(client, direct, reader):
    for key in "abc":
        client("SET", key, 1)
    direct("XDEL", STREAM, direct("XRANGE", STREAM, "-", "+")[2][0])
    assert reader.is_stale()


def test_a_restart_keeps_cursors_and_an_older_backup_does_not(proxy, redis, reader):
    def restart(save):
        redis.restart(save)
        wait_until(lambda: proxy.call("LCN", "CHANGES", "$"), ignoring=(ReplyError, ConnectionError))
        reader.connection = proxy.connect()

    proxy.call("SET", "saved", 1)
    restart(save=True)
    assert reader.keys() == ["saved"]
    proxy.call("SET", "lost1", 1)
    assert reader.keys() == ["lost1"]
    restart(save=False)
    proxy.call("SET", "lost2", 1)
    assert reader.is_stale()


def test_old_changes_go_and_a_reader_that_keeps_up_stays(start_proxy, redis):
    client = start_proxy(redis, changes_retention="1s").connect()
    slow, quick = Reader(client), Reader(client)
    client("SET", "a", 1)
    assert quick.keys() == ["a"]
    wait_until(lambda: quick.keys() == [] and slow.is_stale())
    client("SET", "b", 1)
    assert quick.keys() == ["b"]


def test_the_last_proxy_switches_the_feed_off(start_proxy, redis, direct, proxy, client, reader):
    def terms():
        return [field for field in direct("HKEYS", SHARED) if field.startswith(b"feedterms:")]

    same, other = start_proxy(redis, **ON), start_proxy(redis, changes_retention="2h")
    wait_until(lambda: len(terms()) == 2)
    client("PROXY", "CONFIG", "SET", "changes-retention", 0)
    other.call("PROXY", "CONFIG", "SET", "changes-retention", 0)
    wait_until(lambda: len(terms()) == 1)
    client("SET", "a", 1)
    assert reader.keys() == ["a"]
    same.call("PROXY", "CONFIG", "SET", "changes-retention", 0)
    wait_until(lambda: not direct("EXISTS", STREAM))
    assert reader.is_stale() and not [field for field in direct("HKEYS", STAMPS) if b"feed" in field]
    client("PROXY", "CONFIG", "SET", "changes-retention", "1h")
    assert starts_again(client) and reader.is_stale()


@pytest.mark.parametrize("loses", [False, True])
def test_a_failover_keeps_cursors_only_if_it_loses_nothing(start_proxy, start_sentinels, loses):
    sentinels = start_sentinels()
    proxy, [master, replica] = start_proxy(sentinels, **ON), sentinels.nodes
    client = wait_until(lambda: proxy.call("SET", "first", 1) and proxy.connect(), ignoring=ReplyError)
    behind, ahead = Reader(client), Reader(client)
    client("SET", "a", 1)
    assert client("WAIT", 1, 0) == 1
    if loses:
        master.call("ACL", "SETUSER", "default", "-psync", "-sync")
        master.call("CLIENT", "KILL", "TYPE", "replica")
        client("SET", "a", 2)
    assert ahead.keys() == ["a"]
    sentinels.failover()
    new_id = replica.info()["run_id"]
    wait_until(lambda: parse_info(proxy.call("INFO"))["run_id"] == new_id, ignoring=(ReplyError, OSError))
    behind.connection = ahead.connection = client = proxy.connect()
    for _ in range(5):
        client("SET", "b", 1)
    if loses:
        assert behind.is_stale() and ahead.is_stale() and starts_again(client)
    else:
        assert (behind.keys(), ahead.keys()) == (["a", "b"], ["b"])
