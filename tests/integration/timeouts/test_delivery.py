"""What reaches a queue, and when."""

import json
import random

from integration.timeouts.helpers import (
    DEFAULT_QUEUE, OWN, ack, calls_of, let_pass, listed, now_ms, pop, pop_bytes, queued, schedule,
    schedule_all, set_command, task, wait_for_length, wait_for_state)
from support import as_dict, wait_until


def test_the_element_is_exactly_this(anywhere):
    schedule(anywhere, "order:42", "PXAT 1500000004250 PAYLOAD ...")
    assert pop_bytes(anywhere, DEFAULT_QUEUE) == b'{"id":"order:42","ttl":1500000004.250,"payload":"..."}'
    schedule(anywhere, 7, "PXAT 1001")
    assert pop_bytes(anywhere, DEFAULT_QUEUE) == b'{"id":"7","ttl":1.001}'


def test_payloads_are_not_reinterpreted(anywhere):
    fragile_json = '{"n":18446744073709551615,"empty":[],"f":1.10}'
    for payload in [fragile_json, "", "\0\x7f\u2028</>😀", "x" * 1000000]:
        schedule(anywhere, "a", "PX 0 QUEUE q PAYLOAD", payload)
        assert pop(anywhere)["payload"] == payload


def test_nothing_fires_before_its_full_delay(anywhere):
    for delay in [1, 2, 3, 5, 8, 13, 21, 34, 55]:
        before = now_ms(anywhere)
        schedule(anywhere, "a", f"PX {delay} QUEUE q")
        deadline = round(pop(anywhere)["ttl"] * 1000)
        assert before + delay <= deadline <= now_ms(anywhere)


def test_an_earlier_task_wakes_the_dispatcher(client):
    schedule(client, "late", "EX 1000 QUEUE q")
    schedule(client, "soon", "PX 10 QUEUE q")
    assert pop(client)["id"] == "soon"


def test_a_large_backlog_arrives_once_in_deadline_order(client):
    order = random.Random(2).sample(range(9000), 9000)
    client.pipeline([("MULTI",), *(set_command(n, f"PXAT {1000 + n} QUEUE q") for n in order), ("EXEC",)])
    wait_for_length(client, "q", 9000)
    assert [int(delivery["id"]) for delivery in queued(client)] == list(range(9000))
    assert client("TIMEOUT", "COUNT") == 0


def test_a_stream_entry_has_the_same_names(anywhere):
    anywhere("XGROUP", "CREATE", "s", "team", "$", "MKSTREAM")
    schedule(anywhere, "a", "PXAT 1500 STREAM s PAYLOAD hello RETRY 1m")
    [[_, [[_, fields]]]] = anywhere("XREADGROUP", "GROUP", "team", "w", "BLOCK", 15000, "STREAMS", "s", ">")
    entry = as_dict(fields)
    assert entry == {
        "id": b"a", "ttl": b"1.500", "payload": b"hello", "token": entry["token"], "attempt": b"1"}
    assert ack(anywhere, entry) == 1


def test_a_raw_stream_entry_holds_any_bytes(client):
    schedule(client, "a", "PX 0 STREAM s RAW PAYLOAD", b"\xff\0")
    [[_, fields]] = wait_until(lambda: client("XRANGE", "s", "-", "+"))
    assert as_dict(fields)["payload"] == b"\xff\0"


def test_a_queue_of_the_wrong_type_kills_only_its_tasks(anywhere):
    anywhere("SET", "bad", "text")
    schedule_all(anywhere, range(150), "PXAT 1 QUEUE bad")
    schedule(anywhere, "stream", "PXAT 1 STREAM bad")
    schedule(anywhere, "good", "PXAT 2 QUEUE q")
    assert pop(anywhere)["id"] == "good"
    wait_until(lambda: len(listed(anywhere, "DEAD")) == 151)
    assert task(anywhere, 0)["reason"].startswith(b"WRONGTYPE")
    assert (anywhere("GET", "bad"), anywhere("TIMEOUT", "COUNT")) == (b"text", 0)

    anywhere("DEL", "bad")
    assert anywhere("TIMEOUT", "REQUEUE", 0, "good", "nobody") == 1
    assert pop(anywhere, "bad") == {"id": "0", "ttl": 0.001}


def test_statistics(proxy, client):
    client("SET", "bad", "text")
    schedule(client, "dead", "PX 0 QUEUE bad")
    schedule(client, "unacknowledged", "PXAT 1 QUEUE q RETRY 1h")
    schedule(client, "pending")
    schedule(proxy.connect(db=3), "pending")
    wait_for_state(client, "dead", "dead")
    wait_for_state(client, "unacknowledged", "delivered")
    stats = proxy.stats()
    expected = {"pending": 2, "overdue": 0, "unacknowledged": 1, "dead": 1, "dispatched": 1}
    assert {name: stats["timeouts_" + name] for name in expected} == expected
    lateness = [value for name, value in stats.items() if "lateness" in name]
    assert lateness and max(lateness) < 60e6, "a deadline in the past is late only from when it was set"


def test_an_idle_proxy_writes_nothing(redis, client):
    schedule(client, "later")
    let_pass(client, 0)

    def is_quiet_for_two_checks():
        before, checks = redis.info()["rdb_changes_since_last_save"], calls_of(redis, "config|get")
        wait_until(lambda: calls_of(redis, "config|get") > checks + 1)
        return redis.info()["rdb_changes_since_last_save"] == before

    assert is_quiet_for_two_checks() or is_quiet_for_two_checks(), "only its start may write"


def test_a_sweep_spares_queues(anywhere):
    anywhere("LPUSH", "delivered-to", "old")
    anywhere("XGROUP", "CREATE", "awaiting", "team", "$", "MKSTREAM")
    anywhere("LPUSH", "plain", "old")
    schedule(anywhere, "a", "EX 100 STREAM awaiting")
    schedule(anywhere, "b", "PX 0 QUEUE delivered-to")
    wait_for_length(anywhere, "delivered-to", 2)
    assert anywhere("LCN", "SWEEP", "BELOW", anywhere("LCN", "CURRENT") + 1) == 1
    assert sorted(anywhere("KEYS", "*")) == [b"awaiting", b"delivered-to"]


def test_short_lived_queues_are_forgotten(client, direct):
    for n in range(200):
        schedule(client, "a", f"PXAT 1 QUEUE reply:{n}")
        pop(client, f"reply:{n}")
    assert direct("HLEN", OWN + "queues") < 10


def test_right_serves_workers_that_pop_from_the_left(anywhere):
    anywhere("RPUSH", "q", *["other"] * 100)
    for task_id in "abc":
        schedule(anywhere, task_id, "PX 0 QUEUE q RIGHT RETRY 10ms")
        wait_for_state(anywhere, task_id, "delivered")
    anywhere("RPUSH", "q", *["other"] * 100)
    assert anywhere("LPOP", "q", 100) == [b"other"] * 100
    let_pass(anywhere, 100)
    assert (anywhere("LLEN", "q"), json.loads(anywhere("LPOP", "q"))["id"]) == (103, "a")
    wait_for_length(anywhere, "q", 103)
    let_pass(anywhere, 100)
    copies = [json.loads(element) for element in anywhere("LRANGE", "q", 0, -1) if element != b"other"]
    assert [(copy["id"], copy["attempt"]) for copy in copies] == [("b", 1), ("c", 1), ("a", 2)]


def test_a_distant_redis_gets_larger_claims(redis, start_relay, start_proxy):
    client = start_proxy(start_relay(redis, round_trip=0.01)).connect()
    schedule_all(client, range(5000), "EX 1000 QUEUE q")
    before = calls_of(redis, "lpush")
    redis.call("EVAL", """for _, id in ipairs(redis.call('HKEYS', KEYS[1])) do
                              local state, _, plan = cmsgpack.unpack(redis.call('HGET', KEYS[1], id))
                              redis.call('HSET', KEYS[1], id, cmsgpack.pack(state, 1, plan))
                              redis.call('ZADD', KEYS[2], 1, id)
                          end""", 2, OWN + "tasks", OWN + "pending")
    wait_for_length(client, "q", 5000)
    assert calls_of(redis, "lpush") - before <= 7


def test_a_proxy_can_be_told_to_deliver_nothing(start_proxy, redis):
    client = start_proxy(redis, timeout_dispatch="no").connect()
    schedule(client, "a", "PX 0 QUEUE q")
    assert client("BRPOP", "q", 0.2) is None
    client("PROXY", "CONFIG", "SET", "timeout-dispatch", "yes")
    assert pop(client)["id"] == "a"
