"""Each replica has an idle clock of its own, and a read there keeps the key."""

import json
import signal

import pytest

from integration.sweeping.helpers import create_idle, explain, keys_of, keys_on, names, settled, status
from integration.use.helpers import OLD, UNUSED, caught_up, copied, next_second, plan, start_replica, sweep
from support import free_port, wait_until
from support.acl import add_proxy_user


@pytest.fixture
def replica(start_redis, redis):
    return start_replica(start_redis, redis)


def test_a_key_that_is_read_on_a_replica_stays_and_every_rehearsal_says_so(start_proxy, start_redis, redis,
                                                                           replica):
    chained = start_replica(start_redis, replica)
    add_proxy_user(replica), add_proxy_user(chained)
    client = settled(start_proxy(redis, **add_proxy_user(redis)))
    create_idle(redis, ["near", "far", "unread"], OLD)
    caught_up(redis, replica, chained)
    replica.call("GET", "near")
    chained.call("GET", "far")

    assert sweep(client, *UNUSED, "DRYRUN") == 1 and client("LCN", "SCAN", 0, *UNUSED)[1] == [b"unread", 0]
    assert json.loads(client("LCN", "REPORT", *UNUSED, "JSON"))["keys"] == 1
    assert plan(client, "*", *UNUSED)["kept"] == {"read-on-replica": 2}
    assert explain(client, "near")["used_at"] == pytest.approx(int(redis.call("TIME")[0]), abs=30)
    assert sweep(client) == 1 and keys_on(redis) == {"near", "far"}
    assert b"2 read on a replica" in status(client)["last_command"]
    client("PROXY", "CONFIG", "SET", "sweep-replicas", "none")
    assert sweep(client) == 2


def test_replicas_count_under_sentinel(start_proxy, start_sentinels):
    sentinels = start_sentinels()
    client = settled(start_proxy(sentinels))
    create_idle(sentinels.master, ["read", "unread"], OLD)
    caught_up(sentinels.master, *sentinels.replicas)
    sentinels.replicas[0].call("GET", "read")
    assert sweep(client) == 1 and keys_on(sentinels.master) == {"read"}


def test_replicas_count_in_a_cluster_and_a_rule_outlasts_its_failover(start_proxy, start_cluster):
    cluster = start_cluster(masters=2, replicas=1)
    proxy = start_proxy(cluster, **add_proxy_user(cluster), sweep=("*", *UNUSED), sweep_dryrun="yes",
                        sweep_interval="100ms", sweep_time_percent=100)
    client, keys = settled(proxy), names("k", 40)
    create_idle(cluster, keys, OLD)
    for master, replica in zip(cluster.masters, cluster.replicas):
        caught_up(master, replica)
        replica.connect().pipeline([("READONLY",), *(("GET", key) for key in keys[:10])])
        master.connect().pipeline([("GET", key) for key in keys[10:20]])
    assert sweep(client, *UNUSED, "DRYRUN") == 20

    copied(cluster.masters[0])
    old, new = cluster.masters[1], cluster.replicas[1]
    caught_up(old, new)
    new.call("CLUSTER", "FAILOVER", "TAKEOVER")
    wait_until(lambda: old.call("ROLE")[0] == b"slave")
    client("PROXY", "CONFIG", "SET", "sweep-dryrun", "no")
    wait_until(lambda: keys_of(new.call) | keys_of(cluster.masters[0].call) <= set(keys[:20]))
    assert keys_of(new.call) | keys_of(cluster.masters[0].call) == set(keys[:20])


@pytest.mark.parametrize("fault", ["password", "hung", "address", "lfu"])
def test_a_replica_that_cannot_be_asked_is_a_hold_that_names_the_remedy(start_proxy, redis, replica, fault):
    create_idle(redis, ["k"], OLD)
    caught_up(redis, replica)
    mend = replica.connect()
    if fault == "hung":
        replica.signal(signal.SIGSTOP)
    elif fault != "address":
        mend("CONFIG", "SET",
             *{"password": ("requirepass", "other"), "lfu": ("maxmemory-policy", "allkeys-lfu")}[fault])
    addresses = f"127.0.0.1:{free_port()}" if fault == "address" else "auto"
    proxy = start_proxy(redis, sweep=("k", *UNUSED), sweep_replicas=addresses, connect_timeout="500ms")
    client = settled(proxy)
    assert "sweep-replicas" in client.error("LCN", "SWEEP", *UNUSED) and keys_on(redis) == {"k"}
    assert b"sweep-replicas" in status(client)["holds"] and proxy.stats()["sweep_holds"] == 1
    assert "sweep-replicas" in plan(client, "*", *UNUSED)["notes"]
    assert b"sweep-replicas" in client("LCN", "REPORT", *UNUSED)
    assert client("LCN", "RESUME") == b"OK" and b"replica" in status(client)["holds"]

    replica.signal(signal.SIGCONT)
    mend("CONFIG", "SET", "requirepass", "", "maxmemory-policy", "noeviction")
    client("PROXY", "CONFIG", "SET", "sweep-replicas", "auto")
    wait_until(lambda: status(client)["holds"] == b"")
    assert sweep(client) == 1


def test_sweep_replicas_names_where_to_ask_and_only_a_copy_of_this_redis_will_do(start_proxy, start_redis,
                                                                                 redis):
    replica = start_replica(start_redis, redis, replica_announce_port=free_port())
    create_idle(redis, ["read", "unread"], OLD)
    caught_up(redis, replica)
    replica.call("GET", "read")
    stranger = settled(start_proxy(redis, sweep_replicas=start_redis().address))
    assert "copy of this Redis" in stranger.error("LCN", "SWEEP", *UNUSED)
    assert "reload" in stranger.error("PROXY", "CONFIG", "SET", "sweep-replicas", replica.address)
    client = settled(start_proxy(redis, sweep_replicas=(replica.address, redis.address)))
    assert sweep(client) == 1 and keys_on(redis) == {"read"}


@pytest.mark.parametrize("policy", ["noeviction", "allkeys-lru"])
def test_a_replica_knows_of_no_read_before_it_loaded_its_keys(start_proxy, start_redis, policy):
    redis = start_redis(maxmemory_policy=policy)
    create_idle(redis, ["read", "unread"], OLD)
    replica = start_replica(start_redis, redis, maxmemory_policy=policy)
    client = settled(start_proxy(redis))
    found = plan(client, "*", *UNUSED)
    assert sweep(client) == 0 and found["kept"] == {"idle-clock": 2} and "loaded its keys" in found["notes"]
    report = json.loads(client("LCN", "REPORT", *UNUSED, "JSON"))
    assert report["keys"] == 2 and any("loaded its keys" in caveat for caveat in report["caveats"])
    next_second()
    replica.call("GET", "read")
    client("LCN", "RESUME", "idle-clock")
    assert sweep(client) == 1 and keys_on(redis) == {"read"}


def test_a_rule_goes_on_after_a_resync_and_remembers_the_reads_before_it(start_proxy, redis, replica):
    proxy = start_proxy(redis, sweep=("*", *UNUSED), sweep_dryrun="yes", sweep_interval="100ms")
    client = settled(proxy)
    create_idle(redis, ["read", "unread"], OLD)
    caught_up(redis, replica)
    replica.call("GET", "read")
    copied(redis)
    replica.restart()
    replica.wait_for_sync()
    copied(redis)
    client("PROXY", "CONFIG", "SET", "sweep-dryrun", "no")
    wait_until(lambda: "unread" not in keys_on(redis))
    assert keys_on(redis) == {"read"}
