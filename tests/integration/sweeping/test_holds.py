"""Holds and brakes: stored in Redis, binding on every proxy, and never silent."""

import pytest

from integration.sweeping.helpers import (DAY, SHARED, STAMPS, create_idle, explain, keys_of, keys_on, names,
                                          plant,
                                          scan_all, set_idle, set_rules, settled, status, wait_for_passes,
                                          write)
from support import LOOPBACK, wait_until
from support.acl import add_proxy_user

UNUSED = ("UNUSED-FOR", "1h", "UNSTAMPED")
HOLDS = "__lcnproxy:holds"  # where version 0.2 kept them


@pytest.mark.parametrize("recorded", [False, True])
def test_limit_is_met_exactly(start_proxy, server, tmp_path, recorded):
    records = {"sweep_archive": tmp_path / "archive", "sweep_log": tmp_path / "log"} if recorded else {}
    client = settled(start_proxy(server, **records))
    create_idle(server, names("k", 500))
    for limit, deleted in ((0, 0), (1, 1), (333, 333), (1000, 166)):
        before = len(keys_on(server))
        sweep = ("LCN", "SWEEP", *UNUSED, "LIMIT", limit)
        assert (client(*sweep, "DRYRUN"), client(*sweep)) == (deleted, deleted)
        assert len(keys_on(server)) == before - deleted


@pytest.mark.parametrize("brake", [40, "10%"])
def test_the_brake_stops_every_proxy_until_resume(start_proxy, server, brake):
    other = start_proxy(server, sweep_time_percent=100)
    client = settled(other)
    write(client, names("k", 400))
    braking = start_proxy(server, sweep=("*", "OLDER-THAN", 0), sweep_max_deletes=brake,
                          sweep_time_percent=100)
    braking.wait_for_log("reached sweep-max-deletes, so")
    braking.restart()
    settled(braking)
    assert len(keys_on(server)) == 360

    set_rules(client, "* OLDER-THAN 0")
    assert b"sweep-max-deletes" in status(client)["holds"] and other.stats()["sweep_holds"] == 1
    assert "LCN RESUME" in client.error("LCN", "SWEEP", "RULES")
    found = explain(client, keys_on(server).pop())
    assert (found["verdict"], found["due_at"]) == (b"keep", None) and b"hold" in found["reason"]
    for force in ([], ["FORCE"]):
        assert client("LCN", "SWEEP", "RULES", "DRYRUN",
                      *force) == len(scan_all(client, "RULES", *force)) == 360
    assert client("LCN", "SWEEP", "OLDER-THAN", 0, "LIMIT", 1) == 1

    assert client("LCN", "RESUME") == b"OK" and status(client)["holds"] == b""
    assert client("LCN", "SWEEP", "RULES") == 359


def test_the_brake_counts_each_database_and_outlives_a_flush_of_one(start_proxy, redis):
    databases = [redis.connect(db=db) for db in range(3)]
    for database, count in zip(databases, (9, 9, 50)):
        plant(database, "k", count)
    proxy = start_proxy(redis, sweep=("*", "OLDER-THAN", "1h"), sweep_max_deletes=10)
    settled(proxy)
    assert [len(keys_of(database)) for database in databases] == [0, 0, 40]
    databases[0]("FLUSHDB")
    wait_until(lambda: databases[0]("HEXISTS", SHARED, "holds:max-deletes"), "the hold to be put back")
    proxy.restart()
    assert b"10 keys of db 2" in status(settled(proxy))["holds"] and len(keys_of(databases[2])) == 40


def backdate_last_run(direct, seconds):
    """As a backup from that long ago would have it, which also has another history."""
    lapses, ran_ms = direct("HGET", SHARED, "holds:ran").split()
    direct("HSET", SHARED, "holds:ran", b"%s %d" % (lapses, int(ran_ms) - seconds * 1000), "head", "1 1 1")


@pytest.mark.parametrize("hold_after, away, is_held",
                         [("1h", 3700, True), ("1h", 3600, False), (0, DAY, False)])
def test_rules_are_held_after_a_long_absence(start_proxy, redis, direct, hold_after, away, is_held):
    plant(direct, "young", age=0)
    proxy = start_proxy(redis, sweep=("*", "OLDER-THAN", "1h"), sweep_hold_after=hold_after)
    settled(proxy)
    proxy.stop()
    backdate_last_run(direct, away)
    plant(direct, "bypassed")
    for _ in range(2):  # the hold must not end just because a pass has now run
        client = settled(proxy.start())
        assert (b"sweep-hold-after" in status(client)["holds"]) == is_held == ("bypassed0" in keys_of(direct))
        proxy.stop()
    client = settled(proxy.start())
    client("LCN", "RESUME")
    assert client("LCN", "SWEEP", "RULES") == is_held and keys_of(direct) == {"young0"}


def test_a_running_proxy_holds_the_rules_when_an_old_backup_is_restored(start_proxy, redis, direct):
    plant(direct, "k")
    proxy = start_proxy(redis, sweep=("*", "OLDER-THAN", "2d"))
    client = settled(proxy)
    wait_until(lambda: not any(field.startswith(b"lease") for field in direct("HKEYS", SHARED)))
    backdate_last_run(direct, DAY)
    plant(direct, "k", age=3 * DAY)
    client("PROXY", "CONFIG", "SET", "sweep-interval", "10ms")
    wait_for_passes(proxy)
    assert keys_of(direct) == {"k0"} and "old backup" in proxy.log


def test_a_damaged_record_holds_the_rules(start_proxy, redis, direct):
    plant(direct, "k")
    direct("HSET", STAMPS, HOLDS, "{")
    client = settled(start_proxy(redis, sweep=("*", "OLDER-THAN", "1h")))
    assert b"damaged" in status(client)["holds"] and keys_of(direct) == {"k0"}
    assert (client("LCN", "RESUME"), client("LCN", "SWEEP", "RULES")) == (b"OK", 1)


def wait_until_noted(master):
    """A proxy that stamps notes which servers there are, though it has no rule."""
    wait_until(lambda: any(field.startswith(b"clocks:") for name in master.call("KEYS", SHARED + "*")
                           for field in master.call("HKEYS", name)))


@pytest.mark.parametrize("was_watched", [True, False])
def test_a_proxy_that_starts_after_a_failover_keeps_keys_that_were_only_read(start_proxy, start_redis, redis,
                                                                             direct, was_watched):
    replica = start_redis(replicaof=(LOOPBACK, redis.port))
    replica.wait_for_sync()
    plant(direct, "k")
    set_idle(direct, "k0", DAY)
    direct("GET", "k0")
    if was_watched:
        start_proxy(redis).call("SET", "stamped", "value")
        wait_until_noted(redis)
    direct("SET", "last", 1)
    wait_until(lambda: replica.call("EXISTS", "last"))
    replica.call("REPLICAOF", "NO", "ONE")
    assert replica.call("OBJECT", "IDLETIME", "k0") >= DAY - 1

    proxy = start_proxy(replica, sweep=("k*", "UNUSED-FOR", "1h"))
    client = settled(proxy)
    assert "k0" in keys_of(replica.call) and b"UNUSED-FOR 1h is held until 2" in status(client)["holds"]
    for line in ("SWEEP UNUSED-FOR 1h", "SWEEP RULES"):
        assert "failover" in client.error("LCN", *line.split())
    assert b"failover" in client("LCN", "REPORT", "UNUSED-FOR", "1h")
    found = explain(client, "k0")
    assert found["due_at"] == pytest.approx(int(replica.call("TIME")[0]) + 3600, abs=30)
    assert client("LCN", "RESUME") == b"OK" and b"is held" in status(client)["holds"]
    assert (client("LCN", "RESUME", "idle-clock"), status(client)["holds"]) == (b"OK", b"")
    proxy.restart()
    settled(proxy)
    assert "k0" not in keys_of(replica.call)


def test_an_idle_hold_ends_by_itself_and_spares_other_rules(redis, proxy, client, direct):
    direct("CONFIG", "SET", "maxmemory-policy", "volatile-lfu")
    status(client)
    direct("CONFIG", "SET", "maxmemory-policy", "noeviction")
    status(client)
    plant(direct, "old")
    create_idle(redis, ["long", "short"])
    set_rules(client, "long UNUSED-FOR 1h UNSTAMPED", "old* OLDER-THAN 1h TRUST-STAMPS")
    error = client.error("LCN", "SWEEP", "RULES")
    assert "is held" in error and "after 1 keys were deleted" in error
    assert keys_of(direct) == {"long", "short"}
    set_rules(client, "short UNUSED-FOR 500ms UNSTAMPED")
    wait_until(lambda: status(client)["holds"] == b"")
    assert client("LCN", "SWEEP", "RULES") == 1 and keys_of(direct) == {"long"}


def test_a_change_of_policy_in_mid_pass_is_noticed_before_the_next_delete(start_proxy, redis, direct):
    client = settled(start_proxy(redis, sweep_time_percent=1))
    create_idle(redis, names("k", 5000))
    client("LCN", "SWEEP", *UNUSED, "ASYNC")
    wait_until(lambda: direct("DBSIZE") < 5000)
    direct("CONFIG", "SET", "maxmemory-policy", "volatile-lfu")
    wait_until(lambda: status(client)["state"] == b"idle")
    assert b"LFU" in status(client)["last_command"] and direct("DBSIZE") > 1000


def test_one_master_without_idle_times_is_enough_to_refuse(start_proxy, cluster):
    proxy = start_proxy(cluster, sweep=("*", "UNUSED-FOR", "30d"))
    client = settled(proxy)
    create_idle(cluster, names("k", 30))
    try:
        cluster.masters[1].call("CONFIG", "SET", "maxmemory-policy", "volatile-lfu")
        assert "LFU" in client.error("LCN", "SWEEP", *UNUSED) and len(keys_on(cluster)) == 30
        proxy.wait_for_log("a sweep rule cannot be applied")
    finally:
        cluster.masters[1].call("CONFIG", "SET", "maxmemory-policy", "noeviction")


def test_a_failover_in_a_cluster_holds_only_that_master(start_proxy, start_cluster):
    cluster = start_cluster(masters=2, replicas=1)
    proxy = start_proxy(cluster)
    keys = names("k", 40)
    create_idle(cluster, keys)
    settled(proxy)("SET", "stamped", 1)
    wait_until_noted(cluster.masters[0])
    proxy.stop()
    old, new, theirs = cluster.masters[1], cluster.replicas[1], keys_of(cluster.masters[1].call)
    new.call("CLUSTER", "FAILOVER", "TAKEOVER")
    wait_until(lambda: old.call("ROLE")[0] == b"slave" and cluster.owner_of(min(theirs)) is new)
    cluster.wait_until_ok()

    proxy.arguments += ["--sweep", "k*", *UNUSED]
    client = settled(proxy.start())
    assert keys_of(new.call) == theirs and keys_of(cluster.masters[0].call) <= {"stamped"}
    assert b"failover" in status(client)["holds"]

    client("LCN", "RESUME", "idle-clock")
    added = cluster.add_node()
    slot = 1
    for node in (added, cluster.masters[0]):
        node.call("CLUSTER", "SETSLOT", slot, "NODE", cluster.id_of(added))
    wait_until(lambda: "the Cluster has 3 masters" in proxy.log)
    assert client("LCN", "SWEEP", *UNUSED) == len(theirs), "a master that replaces none is no reason to hold"


def test_a_pass_that_cannot_work_is_unhealthy_until_one_does(start_proxy, redis, direct):
    plant(direct, "k")
    proxy = start_proxy(redis, **add_proxy_user(redis, "-object"), sweep=("*", "UNUSED-FOR", "1h"),
                        sweep_interval="10ms")
    wait_until(lambda: proxy.stats()["sweep_passes_failed"] > 0 and proxy.stats()["sweeping_works"] == 0)
    add_proxy_user(redis)
    wait_until(lambda: proxy.stats()["sweeping_works"] == 1)
