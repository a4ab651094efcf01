"""Tasks do Redis no harm, and the proxy says when it cannot dispatch them."""

import pytest

from integration.timeouts.helpers import (
    OWN, calls_of, let_pass, masters, pop, schedule, schedule_all, set_command, task)
from support import wait_until
from support.acl import add_proxy_user


def configure(upstream, *words):
    for node in masters(upstream):
        node.call("CONFIG", "SET", *words)


def test_with_memory_full_ticks_wait_and_then_go_on(start_proxy, upstream):
    proxy = start_proxy(upstream)
    client = proxy.connect()
    schedule_all(client, range(5), "PX 0 QUEUE q EVERY 5ms")
    schedule(client, "retried", "PX 0 QUEUE q EVERY 5ms RETRY 1h")
    schedule(client, "once", "EX 1000 QUEUE other")
    try:
        configure(upstream, "maxmemory", 1)
        wait_until(lambda: proxy.stats()["timeouts_postponed_ticks"] >= 6)
        length = client("LLEN", "q")
        client("TIMEOUT", "RESCHEDULE", "once", "PX", 100)
        assert (pop(client, "other")["id"], client("LLEN", "q")) == ("once", length)
    finally:
        configure(upstream, "maxmemory", 0)
    client("DEL", "q")
    waiting = {"retried", *map(str, range(5))}
    wait_until(lambda: waiting.discard(pop(client)["id"]) or not waiting)
    assert "memory is full" in proxy.log


@pytest.mark.parametrize("options", ["QUEUE q", "QUEUE q{n}", "QUEUE q RIGHT EVERY 10ms NOOVERLAP"])
def test_waiting_copies_write_nothing(anywhere, upstream, options):
    def total(measure):
        return sum(map(measure, masters(upstream)))

    def writes():
        return total(lambda node: node.info()["rdb_changes_since_last_save"])

    def queue_polls():
        return total(lambda node: calls_of(node, "llen"))

    for n in range(20):
        schedule(anywhere, n, "PX 0 RETRY 200ms " + options.format(n=n))
    wait_until(lambda: anywhere("TIMEOUT", "COUNT") == 0)
    polls_a_round = 20 if len(masters(upstream)) > 1 or "{n}" in options else 1

    def writes_in_eight_rounds():
        before, polls = writes(), queue_polls()
        wait_until(lambda: queue_polls() > polls + 8 * polls_a_round)
        return writes() - before

    # A proxy that has just started also takes the sweep lock and stores its holds, once.
    assert any(writes_in_eight_rounds() == 0 for _ in range(4))
    queue = options.format(n=19).split()[1]
    anywhere("DEL", queue)
    assert pop(anywhere, queue)["attempt"] == 2


def test_every_queue_is_polled_when_there_are_many(client):
    for n in range(60):
        schedule(client, n, f"PX 0 QUEUE q{n} RETRY {10 if n % 2 else 450}ms")
    for attempt in (1, 2):
        assert {pop(client, f"q{n}")["attempt"] for n in range(60)} == {attempt}


def give_every_key_a_ttl(upstream, seconds):
    for node in masters(upstream):
        connection = node.connect()
        connection.pipeline(("EXPIRE", key, seconds, "NX") for key in connection("KEYS", "*"))


def test_tasks_survive_a_script_that_gives_every_key_a_ttl(start_proxy, upstream):
    proxy = start_proxy(upstream)
    client = proxy.connect()
    client("SET", "bad", "text")
    schedule_all(client, range(20), "EX 1000")
    schedule(client, "dead", "PX 0 QUEUE bad")
    schedule(client, "out", "PX 0 QUEUE q RETRY 1h")
    wait_until(lambda: client("TIMEOUT", "COUNT") == 20)
    give_every_key_a_ttl(upstream, 100)
    wait_until(lambda: all(node.call("TTL", key) == -1 for node in masters(upstream)
                           for key in node.call("KEYS", OWN + "[tpdw]*")))
    wait_until(lambda: "TTL" in proxy.log and proxy.stats()["timeouts_ttls_removed"] > 0)
    assert client("TTL", "bad") > 0


def dispatch_problem(proxy):
    stats = proxy.stats()
    return not stats["dispatch_works"] and stats["health_problem"]


def test_a_ttl_that_cannot_be_removed_is_reported(start_proxy, redis):
    proxy = start_proxy(redis, **add_proxy_user(redis, "-persist"))
    schedule(proxy.connect(), "a")
    give_every_key_a_ttl(redis, 100)
    assert "+persist" in wait_until(lambda: dispatch_problem(proxy))


@pytest.mark.parametrize("command, doing", [("zrange", "polling"), ("zcard", "dispatching")])
def test_a_failing_poll_or_dispatch_is_reported_until_it_works(start_proxy, redis, command, doing):
    proxy = start_proxy(redis, **add_proxy_user(redis, "-" + command))
    client = proxy.connect()
    schedule(client, "a", "EX 1000 QUEUE q" if doing == "polling" else "PX 0 QUEUE q")
    wait_until(lambda: proxy.stats()["dispatch_failures"] > 1 and dispatch_problem(proxy))
    assert doing in proxy.log
    redis.call("ACL", "SETUSER", "lcnproxy", "+" + command)
    wait_until(lambda: not dispatch_problem(proxy))
    let_pass(client, 0)


def test_no_script_of_the_tasks_calls_info(redis, proxy, client):
    monitor = redis.connect()
    monitor("MONITOR")
    schedule(proxy.connect(db=7), "a", "PX 500 QUEUE q")
    assert proxy.stats()["timeouts_pending"] <= 1
    while b'lua] "LPUSH"' not in (line := monitor.read()):
        assert b'lua] "INFO" "keyspace"' not in line


def test_a_partition_is_reported_long_before_it_is_too_large_to_migrate(start_proxy, cluster):
    configure(cluster, "proto-max-bulk-len", "1mb")
    try:
        proxy = start_proxy(cluster)
        client = proxy.connect()
        schedule_all(client, range(500), "EX 1000")
        assert wait_until(lambda: proxy.stats()["timeouts_partition_fill_ratio"]) < 0.01
        assert "MIGRATE" not in proxy.log
        schedule(client, "large", "EX 1000 PAYLOAD", "x" * 400000)
        wait_until(lambda: "MIGRATE" in proxy.log)
        assert 0.35 < proxy.stats()["timeouts_partition_fill_ratio"] < 0.6
    finally:
        configure(cluster, "proto-max-bulk-len", "512mb")


def test_tasks_are_refused_where_redis_may_evict_them(start_redis, start_proxy):
    redis = start_redis(maxmemory="8mb", maxmemory_policy="allkeys-lru")
    client = start_proxy(redis, timeout_capture="held").connect()
    for command in [set_command("a"), ("LPUSH", "held", '{"id": "a", "ttl": 4102444800}'),
                    ("TIMEOUT", "RESTORE", "a", "deadline", 1, "queue", "q")]:
        assert "timeout-allow-eviction" in client.error(*command)
    assert client.pipeline([("MULTI",), set_command("a"), ("EXEC",)])[2].startswith("EXECABORT")
    assert client("DBSIZE") == client("TIMEOUT", "COUNT") == 0
    client("PROXY", "CONFIG", "SET", "timeout-allow-eviction", "yes")
    schedule(client, "a", "EX 1000 QUEUE q")
    client("PROXY", "CONFIG", "SET", "timeout-allow-eviction", "no")
    assert (client("TIMEOUT", "RUN", "a"), pop(client)["id"]) == (1, "a")


@pytest.mark.parametrize("limit, policy", [(0, "allkeys-lru"), ("1gb", "volatile-lru")])
def test_tasks_are_taken_where_it_cannot(start_redis, start_proxy, limit, policy):
    redis = start_redis(maxmemory=limit, maxmemory_policy=policy)
    assert schedule(start_proxy(redis).connect(), "a") == b"OK"


@pytest.mark.parametrize("command", ["FLUSHDB", "FLUSHALL"])
def test_a_flush_says_how_many_tasks_it_removed(start_proxy, upstream, command):
    proxy = start_proxy(upstream)
    client = proxy.connect()
    client(command)
    schedule_all(client, range(37), "EX 1000")
    client(command)
    assert (proxy.stats()["timeouts_flushed"], task(client, 1)) == (37, None)
    wait_until(lambda: f"{command} removed 37 tasks" in proxy.log)
    assert proxy.log.count("will never fire") == 1


def test_a_flush_counts_the_tasks_of_other_proxies_and_only_its_own_database(start_proxy, redis, proxy):
    schedule_all(proxy.connect(db=2), range(5), "EX 1000")
    other = start_proxy(redis)
    let_pass(other.connect(), 100)
    other.connect(db=1)("FLUSHDB")
    assert other.stats()["timeouts_flushed"] == 0
    other.connect(db=2)("FLUSHDB")
    assert other.stats()["timeouts_flushed"] == 5


def test_swapdb_says_how_many_tasks_it_moved_and_they_fire_there(proxy, client):
    schedule_all(client, range(3), "PX 300 QUEUE q")
    client("SWAPDB", 0, 4)
    assert proxy.stats()["timeouts_swapped"] == 3
    wait_until(lambda: "SWAPDB 0 4 moved 3 tasks" in proxy.log)
    assert pop(proxy.connect(db=4))["id"] == "0"


def test_a_swapdb_past_the_proxy_loses_no_task(proxy, client, direct):
    schedule(client, "a", "PX 200 QUEUE q")
    let_pass(client, 100)
    direct("SWAPDB", 0, 4)
    assert pop(proxy.connect(db=4))["id"] == "a"


def test_distant_tasks_are_not_polled(start_proxy, upstream):
    client = start_proxy(upstream).connect()
    schedule_all(client, range(300), "EX 86400")
    node = masters(upstream)[0]

    def reads_between_checks():
        checks, before = calls_of(node, "config|get"), calls_of(node, "zrange")
        wait_until(lambda: calls_of(node, "config|get") > checks)
        return calls_of(node, "zrange") - before

    reads_between_checks()
    assert any(reads_between_checks() == 0 for _ in range(4))
