"""TIMEOUT SET, GET, CANCEL, COUNT and LIST."""

import random

import pytest

from integration.timeouts.helpers import (
    DEFAULT_QUEUE, OWN, let_pass, listed, now_ms, pop, schedule, schedule_all, set_command, task)
from support import as_dict

FAR = 4102444800


def test_get_describes_a_task(anywhere):
    assert schedule(anywhere, "a", f"EXAT {FAR} QUEUE q PAYLOAD hello") == b"OK"
    assert task(anywhere, "a") == {
        "deadline": FAR * 1000, "queue": b"q", "payload": b"hello", "state": b"pending", "attempt": 0,
        "type": b"list", "raw": 0, "next_at": FAR * 1000, "reason": None, "failures": []}
    assert task(anywhere, "b") is None


def test_replies_follow_the_protocol(proxy):
    resp2, resp3 = proxy.connect(), proxy.connect(protocol=3)
    schedule(resp2, "a", "EX 100 EVERY 1m RETRY 2s BACKOFF 1.5")
    assert resp2.frame("timeout", "get", "a").startswith(b"*30\r\n")
    assert resp3.frame("timeout", "get", "a").startswith(b"%15\r\n")
    assert resp2.frame("TIMEOUT", "GET", "b") == resp2.frame(*set_command("a", "ex 1 nx")) == b"$-1\r\n"
    assert resp3.frame("TIMEOUT", "GET", "b") == resp3.frame(*set_command("a", "ex 1 nx")) == b"_\r\n"
    shown = task(resp3, "a")
    assert [shown[name] for name in ("queue", "payload", "every", "retry", "backoff", "attempts")] == [
        DEFAULT_QUEUE.encode(), None, 60000, 2000, b"1.5", 10]


def test_relative_deadlines_count_from_now(client):
    before = now_ms(client)
    schedule(client, "s", "EX 100")
    schedule(client, "ms", "PX 100000")
    after = now_ms(client)
    for task_id in ("s", "ms"):
        assert before <= task(client, task_id)["deadline"] - 100000 <= after + 1


def test_deadlines_take_fractions_and_round_up(client):
    for text, deadline in [("4102444800.25", 4102444800250), ("4102444800.0001", 4102444800001),
                           ("4102444800.1000001", 4102444800100), ("4.1024448e9", 4102444800000),
                           ("253402300798.999", 253402300798999)]:
        schedule(client, "a", f"EXAT {text}")
        assert task(client, "a")["deadline"] == deadline
    before = now_ms(client)
    schedule(client, "a", "EX 100.30000000000000004")
    assert before <= task(client, "a")["deadline"] - 100300 <= now_ms(client) + 1


@pytest.mark.parametrize("delay", ["EX -1", "EX -0.25", "PX -5", "EX -99999999999999", "EX 1e-05"])
def test_a_delay_that_is_negative_or_tiny_fires_at_once(client, delay):
    before = now_ms(client)
    schedule(client, "a", f"{delay} QUEUE q")
    assert before <= round(pop(client)["ttl"] * 1000) <= now_ms(client)


def test_reschedule_moves_the_deadline_and_nothing_else(anywhere):
    def reschedule(words, task_id="a"):
        return anywhere("TIMEOUT", "RESCHEDULE", task_id, *words.split())

    schedule(anywhere, "a", f"EXAT {FAR} QUEUE q PAYLOAD p RETRY 1h BACKOFF 2 ATTEMPTS 3")
    before = task(anywhere, "a")
    unmoved = [f"EXAT {FAR}", f"EXAT {FAR - 1} GT", f"EXAT {FAR} GT", f"EXAT {FAR + 1} LT"]
    assert [*map(reschedule, unmoved), reschedule("EX 1", "nobody")] == [0] * 5
    assert (reschedule(f"EXAT {FAR + 1.5} GT"), reschedule(f"lt PXAT {FAR * 1000 + 7}")) == (1, 1)
    assert task(anywhere, "a") == {**before, "deadline": FAR * 1000 + 7, "next_at": FAR * 1000 + 7}
    assert (reschedule("EX -1"), pop(anywhere)["payload"], reschedule("EX 100")) == (1, "p", 0)


def test_the_last_deadline_stays_exact(anywhere):
    schedule(anywhere, "a", "PXAT 253402300799999")
    assert task(anywhere, "a")["deadline"] == 253402300799999
    assert listed(anywhere) == ["a"]


def test_nx_and_xx(anywhere):
    assert schedule(anywhere, "a", "EX 100 XX") is None
    assert schedule(anywhere, "a", "EX 100 NX PAYLOAD 1") == b"OK"
    assert schedule(anywhere, "a", "EX 100 NX PAYLOAD 2") is None
    assert task(anywhere, "a")["payload"] == b"1"
    assert schedule(anywhere, "a", "EX 100 XX PAYLOAD 3") == b"OK"
    assert task(anywhere, "a")["payload"] == b"3"


def test_setting_again_replaces_everything(anywhere):
    schedule(anywhere, "a", "EX 100 QUEUE old PAYLOAD old RETRY 1s EVERY 1s")
    schedule(anywhere, "a", "PX 1 QUEUE q")
    assert set(pop(anywhere)) == {"id", "ttl"}
    let_pass(anywhere, 20)
    assert task(anywhere, "a") is None


def test_cancel_counts_what_it_removed(anywhere):
    schedule_all(anywhere, range(500), "EX 100")
    assert anywhere("TIMEOUT", "COUNT") == 500
    assert anywhere("TIMEOUT", "CANCEL", *range(100, 600), 100) == 400
    assert sorted(map(int, listed(anywhere))) == list(range(100))


def test_a_pipeline_keeps_its_order(anywhere):
    steps = [set_command("a", "PX 100 QUEUE q"), ("TIMEOUT", "CANCEL", "a"), ("TIMEOUT", "GET", "a"),
             set_command("a", "EX 100 XX"), ("PING",)]
    assert anywhere.pipeline(steps * 30) == [b"OK", 1, None, None, b"PONG"] * 30
    let_pass(anywhere, 120)
    assert anywhere("LLEN", "q") == 0


def test_order_survives_script_flush(client, direct):
    schedule(client, "warm")
    direct("SCRIPT", "FLUSH")
    assert client.pipeline([set_command("a"), ("TIMEOUT", "CANCEL", "a")]) == [b"OK", 1]


def test_list_is_soonest_first_across_pages(anywhere):
    order = random.Random(1).sample(range(350), 350)
    anywhere.pipeline(set_command(n, f"EXAT {FAR + n}") for n in order)
    assert listed(anywhere) == [str(n) for n in range(350)]
    assert listed(anywhere, "LIMIT", 90, 120) == [str(n) for n in range(90, 210)]
    assert listed(anywhere, "limit", 348, -1) == ["348", "349"]
    assert listed(anywhere, "LIMIT", 0, 0) == listed(anywhere, "LIMIT", 350, 5) == []
    assert as_dict(anywhere("TIMEOUT", "LIST", "LIMIT", 0, 1)[0]) == {"id": b"0", **task(anywhere, 0)}


def test_list_pages_through_equal_deadlines(client):
    schedule_all(client, range(250), f"EXAT {FAR}")
    assert sorted(map(int, listed(client))) == list(range(250))


def test_a_list_over_the_buffer_limit_asks_for_limit(start_proxy, redis):
    client = start_proxy(redis, client_buffer_limit="1mb").connect()
    for n in range(20):
        schedule(client, n, f"EX {100 + n} PAYLOAD", "x" * 100000)
    assert "use LIMIT" in client.error("TIMEOUT", "LIST")
    assert listed(client, "LIMIT", 18, 5) == ["18", "19"]


def test_each_database_has_its_own_tasks(proxy):
    first, other = proxy.connect(), proxy.connect(db=5)
    schedule(first, "a", "EX 100")
    assert other("TIMEOUT", "COUNT") == other("TIMEOUT", "CANCEL", "a") == 0
    schedule(other, "a", "PX 1 QUEUE q")
    assert pop(other)["id"] == "a"
    assert (first("TIMEOUT", "COUNT"), first("EXISTS", "q")) == (1, 0)


def test_cancelled_tasks_leave_nothing_behind(client, direct):
    client.pipeline(set_command(n, f"EX 100 QUEUE q{n}") for n in range(50))
    assert client("DBSIZE") == 0
    assert client("TIMEOUT", "CANCEL", *range(50)) == 50
    assert direct("KEYS", OWN + "*") == []


@pytest.mark.parametrize("task_id", ["", "{a}b", "a}b", "__lcnproxy:", 'quote"\\\n\0é😀'])
def test_any_text_is_an_id(anywhere, task_id):
    schedule(anywhere, task_id, "PX 30 QUEUE q")
    let_pass(anywhere, 0)
    assert pop(anywhere)["id"] == task_id
