"""Redis is out of memory, or may evict."""

import json

import pytest

from support import wait_until

WARNING = "may evict"


def fill_memory(redis):
    redis.call("CONFIG", "SET", "maxmemory", 1)


def test_reads_and_refusals_are_redis_own(redis, client, direct):
    client("SET", "k", "v")
    fill_memory(redis)
    assert client("GET", "k") == b"v"
    assert client.frame("SET", "new", 1) == direct.frame("SET", "new", 1)
    assert client("LCN", "GET", "k") == 1


def test_a_write_that_redis_still_allows_is_stamped(redis, client):
    client("RPUSH", "list", 1, 2, 3)
    fill_memory(redis)
    assert client("LPOP", "list") == b"1"
    assert client("LCN", "GET", "list") > 1


def test_refused_writes_leave_no_stamps_behind(redis, client, direct):
    client("SET", "k", "v")
    [stamps] = [key for key in direct("KEYS", "__lcnproxy:*") if b"stamps" in key]
    before = direct("HLEN", stamps)
    fill_memory(redis)
    assert all(reply.startswith("OOM") for reply in client.pipeline(("SET", n, 1) for n in range(200)))
    assert direct("HLEN", stamps) == before


def test_scheduling_fails_cleanly_while_sweeping_and_dispatch_go_on(redis, client):
    client("SET", "stale", 1)
    with redis.connect() as direct:
        client("TIMEOUT", "SET", "accepted", "PX", 300)
        direct("CONFIG", "SET", "maxmemory", 1)
    assert client.error("TIMEOUT", "SET", "refused", "PX", 1).startswith("OOM")
    assert client("TIMEOUT", "GET", "refused") is None
    assert client("LCN", "SWEEP", "BELOW", 2, "TRUST-STAMPS") == 1
    assert json.loads(client("BRPOP", "timeout-task-list", 0)[1])["id"] == "accepted"


@pytest.mark.parametrize("policy, warns", [("allkeys-lru", 1), ("volatile-lru", 0), ("noeviction", 0)])
def test_a_policy_that_can_evict_tasks_is_warned_of_at_the_start(start_redis, start_proxy, policy, warns):
    proxy = start_proxy(start_redis(maxmemory_policy=policy))
    proxy.call("SET", "k", 1)
    assert (WARNING in proxy.log) == warns
    assert proxy.stats()["eviction_risk"] == warns


def test_a_later_change_of_policy_is_noticed(redis, proxy, client):
    client("PING")
    redis.call("CONFIG", "SET", "maxmemory", "1gb", "maxmemory-policy", "allkeys-random")
    wait_until(lambda: proxy.stats()["eviction_risk"] == 1)
    assert proxy.log.count(WARNING) == 1
