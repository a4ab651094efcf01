"""stamp-memory-limit: stamps never crowd out the keys, and a key without a stamp is never taken for stale."""

import pytest

from integration.stamping.helpers import STAMPS, burst, masters_of, stamped
from support import commands, wait_until
from support.acl import add_app_user, add_proxy_user

EVICTING = """volatile-lru volatile-lfu volatile-random volatile-ttl
    allkeys-lru allkeys-lfu allkeys-random""".split()
VALUE = "x" * 700
ROOM = 4_000_000


def names(count, prefix="app:key:"):
    """Long names make large stamps, so that few writes fill the room."""
    return [f"{prefix}{number:0400}" for number in range(count)]


def limit_memory(servers, policy, room=ROOM):
    for node in masters_of(servers):
        used = node.info("memory")["used_memory"]
        node.call("CONFIG", "SET", "maxmemory-policy", policy, "maxmemory", used + room)


def keys_held(servers):
    return sum(len(node.call("KEYS", "app:*")) for node in masters_of(servers))


def set_and_delete(client, count):
    """Without eviction the keys must fit, so they go again at once and only their stamps pile up."""
    for first in range(0, count, 100):
        keys = names(100, f"app:{{{first}}}:")
        assert burst(client, keys, "v") == [] and client("DEL", *keys) == 100


@pytest.mark.parametrize("policy", EVICTING)
def test_a_cache_refuses_nothing_and_keeps_half_its_keys(redis, direct, start_proxy, policy):
    proxy = start_proxy(redis, **add_proxy_user(redis))
    client = proxy.connect()
    client("PING")
    limit_memory(redis, policy)
    assert burst(direct, names(4000), VALUE, "EX", 1000) == []
    held_directly = keys_held(redis)
    direct("FLUSHALL")
    assert burst(client, names(10_000), VALUE, "EX", 1000) == []
    assert keys_held(redis) >= held_directly / 2
    assert proxy.stats()["stamps_withheld"] > 0 or policy.startswith("allkeys")


def test_no_policy_refuses_a_write_in_a_cluster(start_cluster, start_proxy):
    cluster = start_cluster(masters=2)
    proxy = start_proxy(cluster)
    client = proxy.connect()
    # Newer servers pay for each slot in use, which would leave little of so small a room.
    keys = [f"app:{{{number % 500}}}{name}" for number, name in enumerate(names(8000, ""))]
    for policy in [*EVICTING, "noeviction"]:
        client("FLUSHALL")
        limit_memory(cluster, policy, ROOM * 3 // 4)
        withheld = proxy.stats()["stamps_withheld"]
        if policy == "noeviction":
            set_and_delete(client, 15_000)
        else:
            assert burst(client, keys, VALUE, "EX", 1000) == [], policy
            assert keys_held(cluster) > 1500, policy
        # An allkeys policy may evict whole hashes of stamps before they reach the limit.
        assert proxy.stats()["stamps_withheld"] > withheld or policy.startswith("allkeys"), policy


@pytest.mark.parametrize("restricted", [False, True])
def test_the_stamps_of_short_lived_keys_do_not_fill_a_store(redis, proxy, restricted):
    client = proxy.connect(**add_app_user(redis) if restricted else {})
    limit_memory(redis, "noeviction", ROOM)
    set_and_delete(client, 11_000)
    assert proxy.stats()["stamps_withheld"] > 0


def fill_to(redis, share):
    redis.call("CONFIG", "SET", "maxmemory", int(redis.info("memory")["used_memory"] / share))


def test_stamps_are_withheld_only_while_redis_is_nearly_full_and_they_are_over_the_limit(redis, start_proxy):
    redis.call("SETRANGE", "ballast", 10_000_000, "x")
    proxy = start_proxy(redis, stamp_memory_limit="10kb")
    client = proxy.connect()
    burst(client, names(500), "v")
    serial = iter(range(10**6))

    def new_key_is_stamped():
        key = f"new{next(serial)}"
        return client.pipeline([("SET", key, 1), ("LCN", "GET", key)])[1] is not None

    fill_to(redis, 0.95)
    wait_until(lambda: not new_key_is_stamped())
    before = client("LCN", "CURRENT")
    client("MSET", names(1)[0], "w", "other", "w")
    assert client.pipeline([("LCN", "GET", names(1)[0]), ("LCN", "GET", "other")]) == [before + 1, None]
    for limit, is_stamped in ("25%", True), ("0", True), ("0.1%", False):
        client("PROXY", "CONFIG", "SET", "stamp-memory-limit", limit)
        assert new_key_is_stamped() == is_stamped, limit
    fill_to(redis, 0.8)
    assert new_key_is_stamped()


def test_no_live_key_is_swept_while_the_limit_comes_and_goes(redis, start_proxy):
    redis.call("SETRANGE", "ballast", 10_000_000, "x")
    limited, sweeping = start_proxy(redis, stamp_memory_limit="1kb"), start_proxy(redis, stamp_memory_limit=0)
    client, live = limited.connect(), []
    for turn in range(1000):
        fill_to(redis, 0.95 if turn % 2 else 0.5)
        stale = f"stale{turn}"
        sweeping.call("SET", stale, 1)
        mark = client("LCN", "CURRENT")
        live = live[-100:] + names(20, f"app:{turn}:")
        assert burst(client, live, turn) == []
        sweeping.call("LCN", "SWEEP", "BELOW", mark + 1)
        assert client.pipeline([("EXISTS", *live), ("EXISTS", stale)]) == [len(live), 0]
        if turn > 10 and limited.stats()["stamps_withheld"] > 100:
            return
    pytest.fail("the limit never came")


@pytest.mark.parametrize("write", ["LPOP list", "LMPOP 2 list other LEFT"])
def test_with_memory_full_the_stamp_is_renewed_before_the_write(redis, proxy, client, write):
    client("RPUSH", "list", 1, 2)
    monitor = redis.connect()
    redis.call("CONFIG", "SET", "maxmemory", 1)
    monitor("MONITOR")
    client.pipeline(commands(write))
    seen = b""
    while b"POP" not in (line := monitor.read()):
        seen += line
    assert f'"HSET" "{STAMPS}" "list"'.encode() in seen
    assert proxy.stats()["stamp_failures"] == 0


def test_the_statistics_count_the_stamps_of_every_proxy(redis, proxy, start_proxy):
    other = start_proxy(redis)
    burst(proxy.connect(), names(300), "v")
    burst(proxy.connect(db=5), names(700), "v")
    wait_until(lambda: other.stats()["stamps_stored"] == proxy.stats()["stamps_stored"] == 1000)
    assert 430_000 < other.stats()["stamp_memory_bytes"] < 600_000
    redis.call("FLUSHALL")
    wait_until(lambda: proxy.stats()["stamps_stored"] == proxy.stats()["stamp_memory_bytes"] == 0)


def test_the_statistics_cover_every_master(cluster, start_proxy):
    burst(start_proxy(cluster).connect(), names(300), "v")
    proxy = start_proxy(cluster)
    wait_until(lambda: proxy.stats()["stamps_stored"] == len(stamped(cluster)) == 300)
