"""Redis's idle clock stands still while it has a child process, and no read through a proxy may be missed."""

import pytest

from integration.sweeping.helpers import create_idle, explain, keys_of, keys_on, names, settled, status
from integration.use.helpers import OLD, UNUSED, plan, saving, sweep
from support import wait_until
from support.acl import add_proxy_user


def is_fresh(direct, key):
    return direct("OBJECT", "IDLETIME", key) < 3600


@pytest.mark.parametrize("child", ["BGSAVE", "AOF"])
def test_a_key_that_is_read_during_a_save_stays(start_proxy, redis, direct, child):
    client = settled(start_proxy(redis, **add_proxy_user(redis)))
    read = ["get", "m1", "m2", "whole", "queued", "tested", "source", "scripted"]
    create_idle(redis, [*read, "unread", "inspected"], OLD)
    with saving(redis, child):
        client.pipeline([("GET", "get"), ("MGET", "m1", "m2"), ("MULTI",), ("STRLEN", "whole"), ("EXEC",),
                         ("EXISTS", "tested"), ("COPY", "source", "copy"), ("TTL", "inspected"),
                         ("EVAL_RO", "return redis.call('GET', KEYS[1])", 1, "scripted")])
        for command in (("SELECT", 1), ("MULTI",), ("SELECT", 0), ("GET", "queued"), ("EXEC",)):
            client(*command)
        assert not is_fresh(direct, "get")
    assert sweep(client) == 2 and keys_of(direct) == {*read, "copy"}


def test_a_lone_proxy_sweeps_during_a_save_and_says_what_it_keeps(start_proxy, redis, direct):
    client = settled(start_proxy(redis, no_stamp="*", sweep=("*", *UNUSED), sweep_dryrun="yes"))
    create_idle(redis, ["read", "written", "unread"], OLD)
    with saving(redis):
        client("APPEND", "written", "!")
        assert plan(client, "*", *UNUSED)["kept"] in ({"in-use": 1}, {"used": 1})
        assert explain(client, "written")["verdict"] == b"keep"
        client("PROXY", "CONFIG", "SET", "sweep", "", "sweep-dryrun", "no")
        client("GET", "read")
        assert sweep(client) == 1 and keys_of(direct) == {"read", "written"}
        assert b" in use" in status(client)["last_command"]


def test_a_save_between_two_looks_at_redis_is_noticed_and_nothing_is_stored(proxy, client, redis, direct):
    create_idle(redis, ["read", "unread"], OLD)
    with saving(redis):
        client("GET", "read")
    wait_until(lambda: is_fresh(direct, "read"))
    assert not is_fresh(direct, "unread") and direct("DBSIZE") == 2


def test_a_sweep_waits_for_what_other_proxies_read_during_a_save(start_proxy, server):
    reader, sweeper = start_proxy(server).connect(), start_proxy(server)
    client = settled(sweeper)
    keys = names("k", 40)
    create_idle(server, keys, OLD)
    master = getattr(server, "masters", [server])[0]
    with saving(master):
        reader("MGET", *keys[:30])
        client.send("LCN", "SWEEP", *UNUSED)
        wait_until(lambda: b"waits for Redis to end a save" in status(sweeper.call)["holds"])
    assert client.read() == 10 and keys_on(server) == set(keys[:30])


def test_stop_ends_a_sweep_that_waits_for_a_save(start_proxy, proxy, client, redis):
    other = settled(start_proxy(redis))
    create_idle(redis, ["k"], OLD)
    with saving(redis):
        sweep(client, *UNUSED, "ASYNC")
        wait_until(lambda: b"save" in status(client)["holds"])
        other("LCN", "STOP")
        wait_until(lambda: status(client)["state"] == b"idle")
    assert keys_on(redis) == {"k"}


def test_a_proxy_that_stops_during_a_save_leaves_its_reads_behind(start_proxy, proxy, client, redis):
    create_idle(redis, ["read", "unread"], OLD)
    with saving(redis):
        client("GET", "read")
        proxy.stop()
    assert sweep(settled(start_proxy(redis))) == 1 and keys_on(redis) == {"read"}


def test_no_touch_keeps_its_meaning(start_proxy, redis):
    if redis.version < (7, 2):
        pytest.skip("CLIENT NO-TOUCH came with Redis 7.2")
    proxy = start_proxy(redis, sweep=("*", *UNUSED), sweep_dryrun="yes")
    client, crawler = settled(proxy), proxy.connect()
    create_idle(redis, ["crawled", "tested", "in-save", "touched", "later"], OLD)
    crawler.pipeline([("CLIENT", "NO-TOUCH", "ON"), ("GET", "crawled"), ("EXISTS", "tested")])
    with saving(redis):
        crawler.pipeline([("GET", "in-save"), ("TOUCH", "touched"), ("RESET",), ("GET", "later")])
    assert set(plan(client, "*", *UNUSED)["sample"]) == {b"crawled", b"tested", b"in-save"}


def read_many(client, prefix, count):
    """With names so long that a few thousand exceed what the proxy can remember."""
    for first in range(0, count, 100):
        client("MGET", *(f"{prefix}{i:01000}" for i in range(first, first + 100)))


def test_reads_of_busy_keys_do_not_crowd_out_that_of_an_old_one(client, redis):
    create_idle(redis, ["read", "unread"], OLD)
    with saving(redis):
        client("GET", "read")
        for round in range(8):
            read_many(client, f"busy{round}", 1500)
            status(client)
    assert status(client)["holds"] == b"" and sweep(client) == 1 and keys_on(redis) == {"read"}


def test_more_old_keys_than_it_can_remember_hold_the_sweep(start_proxy, client, redis):
    create_idle(redis, [f"k{i:01000}" for i in range(9000)], OLD)
    with saving(redis):
        status(client)
        read_many(client, "k", 9000)
    assert "during a save" in wait_until(lambda: status(client)["holds"]).decode()
    assert "LCN RESUME idle-clock" in settled(start_proxy(redis)).error("LCN", "SWEEP", *UNUSED)


def test_a_flood_of_reads_without_a_save_costs_nothing(client, redis):
    create_idle(redis, ["unread"], OLD)
    client("MGET", *(f"{i:01000}" for i in range(12000)))
    assert sweep(client) == 1 and "cmdstat_touch" not in redis.info("commandstats")


def test_touching_keys_of_several_slots_leaves_the_clients_scripts_working(start_proxy, cluster):
    """After a script has made a call across slots, Valkey 9.1 fails every later one."""
    keys = [f"k{number}" for number in range(30)]
    create_idle(cluster, keys, OLD)
    client = settled(start_proxy(cluster))
    assert client("EXISTS", *keys) == 30
    wait_until(lambda: all(is_fresh(cluster.owner_of(key).call, key) for key in keys))
    assert sweep(client) == 0
    assert all(client("EVAL", "return redis.call('TIME') and 1", 1, key) == 1 for key in keys)
