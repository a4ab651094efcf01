"""SCAN, COUNT with filters, CANCELALL and REQUEUEALL; and RESTORE, which sets a task from its map."""

import itertools
import json

import pytest

from integration.passes.helpers import status, wait_for_state as wait_for_pass
from integration.timeouts.helpers import (
    ack, answer, calls_of, listed, pop, scan, schedule, schedule_all, task, wait_for_state)
from support import as_dict, wait_until


def count(client, words=""):
    return client("TIMEOUT", "COUNT", *words.split())


@pytest.fixture
def stocked(anywhere):
    anywhere("SET", "bad", "text")
    schedule_all(anywhere, [f"acme:{n}" for n in range(500)], "EX 1000 QUEUE q")
    schedule_all(anywhere, [f"zeta:{n}" for n in range(700)], "EX 1000 STREAM s")
    schedule_all(anywhere, ["acme:out", "zeta:out"], "PX 0 QUEUE q RETRY 1h")
    schedule_all(anywhere, ["acme:dead", "zeta:dead", "zeta:dead too"], "PX 0 QUEUE bad")
    wait_until(lambda: count(anywhere) == 1200)
    return anywhere


def test_filters_combine(stocked):
    assert len(scan(stocked)) == 1205
    for words, every_state, pending in [("MATCH acme:*", 502, 500), ("QUEUE s", 700, 700),
                                        ("QUEUE bad", 3, 0), ("match *:1? queue q", 10, 10),
                                        ("MATCH nobody", 0, 0)]:
        assert (len(scan(stocked, *words.split())), count(stocked, words)) == (every_state, pending)
    for words, expected in [("STATE dead", 3), ("STATE Delivered", 2), ("STATE dead MATCH zeta:*", 2)]:
        assert len(scan(stocked, *words.split())) == count(stocked, words) == expected
    assert scan(stocked, "MATCH", "zeta:7") == {"zeta:7": {"id": b"zeta:7", **task(stocked, "zeta:7")}}


def test_acting_in_bulk(stocked):
    stocked("DEL", "bad")
    assert stocked("TIMEOUT", "REQUEUEALL", "STATE", "pending") == 0
    assert stocked("TIMEOUT", "REQUEUEALL", "MATCH", "zeta:*") == 2
    assert {pop(stocked, "bad")["id"] for _ in range(2)} == {"zeta:dead", "zeta:dead too"}
    assert stocked("TIMEOUT", "CANCELALL", "QUEUE", "q", "STATE", "delivered") == 2
    assert stocked("TIMEOUT", "CANCELALL", "MATCH", "acme:*") == 501
    wait_until(lambda: count(stocked) == 700)
    assert (listed(stocked, "DEAD"), count(stocked, "QUEUE s")) == ([], 700)


def test_scan_misses_no_task_that_stays_while_others_come_and_go(anywhere):
    schedule_all(anywhere, [f"stays:{n}" for n in range(600)], "EX 1000")
    seen, cursor = set(), 0
    for step in itertools.count():
        cursor, page = anywhere("TIMEOUT", "SCAN", cursor, "MATCH", "stays:*", "COUNT", 40)
        seen.update(as_dict(shown)["id"] for shown in page)
        if step == 2:
            schedule_all(anywhere, range(6000), "EX 1000")
        elif step == 6:
            assert anywhere("TIMEOUT", "CANCELALL", "MATCH", "[0-9]*") == 6000
        if cursor == b"0":
            break
    assert step > 6 and len(seen) == 600


def test_steps_are_bounded_by_tasks_and_by_bytes(redis, client):
    for tasks, payload, least_steps in [(4000, "x", 9), (150, "x" * 100000, 7)]:
        schedule_all(client, range(tasks), f"EX 1000 PAYLOAD {payload}")
        before = calls_of(redis, "evalsha_ro")
        assert client("TIMEOUT", "CANCELALL", "MATCH", "*") == tasks
        assert calls_of(redis, "evalsha_ro") - before >= least_steps


def restore(client, shown):
    failures = [{**each, "reason": each["reason"].decode()} for each in map(as_dict, shown["failures"])]
    pairs = [pair for pair in {**shown, "failures": json.dumps(failures)}.items() if pair[1] is not None]
    return client("TIMEOUT", "RESTORE", shown["id"], *itertools.chain(*pairs))


def test_a_map_holds_the_whole_task(anywhere):
    anywhere("SET", "bad", "text")
    schedule(anywhere, "plain", "EX 1000")
    schedule(anywhere, "raw", "EX 1000 QUEUE l RIGHT RAW PAYLOAD", b"\xff\0")
    schedule(anywhere, "stream", "EX 1000 STREAM s EVERY 90s PAYLOAD", "")
    schedule(anywhere, "full", "CRON @yearly TZ Europe/Oslo NOOVERLAP RETRY 1.5s BACKOFF 1.1 "
                               "ATTEMPTS 7 MAXDELAY 1m JITTER 0.00001")
    schedule(anywhere, "refused", "PX 0 QUEUE bad")
    wait_for_state(anywhere, "refused", "dead")
    deliveries = {}
    for task_id, options, verb in [("out", "", "NACK"), ("dead", "", "FAIL"), ("ticking", "EVERY 1d", "FAIL"),
                                   ("tick out", "EVERY 1d", "NACK")]:
        schedule(anywhere, task_id, f"PX 0 QUEUE q RETRY 1h {options}")
        deliveries[task_id] = pop(anywhere)
        answer(anywhere, verb, deliveries[task_id], "REASON", "why")
    before = scan(anywhere)
    assert (before["raw"]["raw"], before["raw"]["right"], before["stream"]["type"]) == (1, 1, b"stream")
    assert [before["full"][name] for name in ("nooverlap", "maxdelay", "jitter")] == [1, 60000, b"1e-05"]

    assert restore(anywhere, {**before["plain"], "payload": "other"}) is None
    assert anywhere("TIMEOUT", "CANCELALL", "MATCH", "*") == 9
    assert {restore(anywhere, shown) for shown in before.values()} == {b"OK"}
    assert scan(anywhere) == before

    assert (answer(anywhere, "NACK", deliveries["out"], "DELAY", 0), pop(anywhere)["attempt"]) == (1, 2)
    assert ack(anywhere, deliveries["tick out"]) == 1
    assert task(anywhere, "tick out")["deadline"] == before["tick out"]["deadline"] + 86400000


def test_redis_is_never_given_a_glob_that_could_hold_it_up(redis, client):
    schedule_all(client, [f"{n}{'a' * 60000}" for n in range(20)] + ["a" * 1000 + "b"], "EX 1000")
    monitor = redis.connect()
    monitor("MONITOR")
    assert client("TIMEOUT", "COUNT", "MATCH", "*" + "a" * 1000 + "b") == 1
    client("ECHO", "enough")
    seen = itertools.takewhile(lambda line: b"enough" not in line, iter(monitor.read, None))
    assert {line.split(b'"MATCH" ')[1].split()[0] for line in seen if b'"HSCAN"' in line} == {b'"*"'}
    assert "1024" in client.error("TIMEOUT", "COUNT", "MATCH", "*" + "a" * 2000)


@pytest.mark.parametrize("ending", ["its client leaves", "LCN STOP"])
def test_cancelall_is_shown_and_can_be_ended(start_proxy, start_relay, redis, proxy, client, ending):
    schedule_all(client, range(20000), "EX 1000")
    distant = start_proxy(start_relay(redis, round_trip=0.04))
    cancelling = distant.connect()
    cancelling.send("TIMEOUT", "CANCELALL", "MATCH", "*")
    wait_until(lambda: client("TIMEOUT", "COUNT") < 20000)
    assert b"cancelall" in status(distant).values()
    if ending == "LCN STOP":
        client("LCN", "STOP")
        left = client("TIMEOUT", "COUNT")
        assert "LCN STOP" in cancelling.read() and client("TIMEOUT", "COUNT") == left
    cancelling.close()
    assert wait_for_pass(proxy, "stopped")["kind"] == "cancelall" and client("TIMEOUT", "COUNT") > 10000
