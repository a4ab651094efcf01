"""RETRY, BACKOFF, ATTEMPTS, ACK and REQUEUE."""

import json

import pytest

from integration.timeouts.helpers import (
    OWN, ack, calls_of, let_pass, listed, now_ms, pop, queued, schedule, schedule_all, task,
    wait_for_length, wait_for_state)
from support import as_dict, wait_until


def test_a_prompt_ack_means_one_delivery_even_if_the_delay_exceeds_the_retry(anywhere):
    schedule(anywhere, "a", "PX 150 QUEUE q RETRY 60ms")
    wait_for_length(anywhere, "q", 1)
    [delivery] = queued(anywhere)
    assert (delivery["attempt"], ack(anywhere, delivery), ack(anywhere, delivery)) == (1, 1, 0)
    pop(anywhere)
    let_pass(anywhere, 150)
    assert (anywhere("LLEN", "q"), task(anywhere, "a")) == (0, None)


def test_a_task_backs_off_dies_and_is_requeued(anywhere):
    schedule(anywhere, "a", "PX 0 QUEUE q PAYLOAD p RETRY 30ms BACKOFF 2.5 ATTEMPTS 3")
    left_at = None
    for attempt, delay in [(1, None), (2, 30), (3, 75)]:
        wait_for_length(anywhere, "q", 1)
        assert delay is None or now_ms(anywhere) >= left_at + delay
        left_at = now_ms(anywhere)
        delivery = pop(anywhere)
        assert (delivery["attempt"], delivery["payload"]) == (attempt, "p")
    wait_for_state(anywhere, "a", "dead")
    assert now_ms(anywhere) >= left_at + 187
    assert task(anywhere, "a")["reason"] == b"not acknowledged after 3 deliveries"
    assert (listed(anywhere, "DEAD"), listed(anywhere), anywhere("LLEN", "q")) == (["a"], [], 0)

    assert anywhere("TIMEOUT", "REQUEUE", "a", "a") == 1
    assert pop(anywhere)["attempt"] == 1
    assert ack(anywhere, delivery) == 0


def test_ten_attempts_by_default_and_a_late_ack_still_counts(client):
    schedule(client, "a", "PX 0 QUEUE q RETRY 1ms")
    deliveries = [pop(client) for _ in range(10)]
    wait_for_state(client, "a", "dead")
    assert [delivery["attempt"] for delivery in deliveries] == list(range(1, 11))
    assert (ack(client, deliveries[0]), task(client, "a")) == (1, None)


def test_an_ack_needs_a_token_of_this_firing(anywhere):
    schedule_all(anywhere, "ab", "PX 0 QUEUE q RETRY 1h")
    old, other = sorted((pop(anywhere), pop(anywhere)), key=lambda delivery: delivery["id"])
    wait_for_state(anywhere, "a", "delivered")
    for token in ["", "x", other["token"], old["token"] + "0", "0" + old["token"]]:
        assert anywhere("TIMEOUT", "ACK", "a", token) == 0
    schedule(anywhere, "a", "EX 100 QUEUE q RETRY 1h")
    assert (ack(anywhere, old), task(anywhere, "a")["state"]) == (0, b"pending")
    schedule(anywhere, "a", "PX 0 QUEUE q RETRY 1h")
    new = pop(anywhere)
    assert (ack(anywhere, old), ack(anywhere, new)) == (0, 1)


def test_cancel_ends_the_retries_and_leaves_nothing(client, direct):
    schedule(client, "a", "PX 0 QUEUE q RETRY 20ms")
    wait_for_state(client, "a", "delivered")
    assert (listed(client, "DELIVERED"), client("TIMEOUT", "COUNT")) == (["a"], 0)
    assert client("TIMEOUT", "CANCEL", "a") == 1
    pop(client)
    let_pass(client, 80)
    assert client("LLEN", "q") == 0
    assert set(direct("KEYS", OWN + "*")) <= {(OWN + key).encode() for key in ("stamps", "queues", "shared")}


def test_without_workers_no_attempt_is_spent(anywhere):
    schedule_all(anywhere, range(120), "PX 0 QUEUE q RETRY 10ms ATTEMPTS 2")
    wait_for_length(anywhere, "q", 120)
    let_pass(anywhere, 200)
    assert (anywhere("LLEN", "q"), listed(anywhere, "DEAD")) == (120, [])

    taken = {json.loads(element)["id"] for element in anywhere("RPOP", "q", 70)}
    wait_for_length(anywhere, "q", 120)
    let_pass(anywhere, 100)
    assert anywhere("LLEN", "q") == 120
    assert {delivery["id"] for delivery in queued(anywhere) if delivery["attempt"] == 2} == taken


def test_the_delay_counts_from_leaving_the_queue(client):
    schedule(client, "a", "PX 0 QUEUE q RETRY 100ms")
    let_pass(client, 170)
    left_at = now_ms(client)
    assert [pop(client)["attempt"], pop(client)["attempt"]] == [1, 2]
    assert now_ms(client) >= left_at + 100


@pytest.mark.parametrize("ahead, behind", [(0, 5000), (5000, 0), (5000, 5000), (3, 3)])
def test_a_copy_is_followed_among_other_elements(anywhere, ahead, behind):
    def push_others(count):
        if count:
            anywhere("LPUSH", "q", *["other"] * count)

    push_others(ahead)
    schedule(anywhere, "a", "PX 0 QUEUE q RETRY 10ms")
    wait_for_state(anywhere, "a", "delivered")
    push_others(behind)
    for count in (ahead // 2, ahead - ahead // 2):
        anywhere("RPOP", "q", count)
        let_pass(anywhere, 70)
        assert task(anywhere, "a")["attempt"] == 1
    assert pop(anywhere)["id"] == "a"
    wait_for_length(anywhere, "q", behind + 1)
    assert json.loads(anywhere("LINDEX", "q", 0))["attempt"] == 2


def test_a_copy_among_large_elements_is_not_searched_for_without_pause(redis, client):
    large = ["x" * 100000] * 20
    client("LPUSH", "q", *large)
    schedule(client, "a", "PX 0 QUEUE q RETRY 10ms")
    wait_for_state(client, "a", "delivered")
    client("LPUSH", "q", *large)
    client("RPOP", "q")
    start, before = now_ms(client), calls_of(redis, "evalsha")
    let_pass(client, 200)
    assert calls_of(redis, "evalsha") - before <= (now_ms(client) - start) / 20 + 10
    assert task(client, "a")["attempt"] == 1


def test_sparse_copies_in_a_long_list_are_retried_one_by_one(client):
    for n in range(4):
        client("LPUSH", "q", *["{}"] * (300 if n % 2 else 3000))
        schedule(client, n, "PX 0 QUEUE q RETRY 10ms ATTEMPTS 1")
        wait_for_state(client, n, "delivered")
    for n in range(4):
        assert json.loads(client("RPOP", "q", 301 if n % 2 else 3001)[-1])["id"] == str(n)
        wait_for_state(client, n, "dead")
        let_pass(client, 50)
        assert len(listed(client, "DEAD")) == n + 1


def test_a_deleted_queue_loses_nothing(client):
    schedule(client, "a", "PX 0 QUEUE q RETRY 10ms")
    wait_for_state(client, "a", "delivered")
    client("DEL", "q")
    assert pop(client)["attempt"] == 2


def test_a_stream_entry_waits_until_its_group_reads_it(anywhere):
    anywhere("XGROUP", "CREATE", "s", "workers", "$", "MKSTREAM")
    schedule(anywhere, "a", "PX 0 STREAM s RETRY 10ms")
    wait_for_state(anywhere, "a", "delivered")
    let_pass(anywhere, 100)
    assert anywhere("XLEN", "s") == 1
    anywhere("XREADGROUP", "GROUP", "workers", "w", "STREAMS", "s", ">")
    wait_until(lambda: anywhere("XLEN", "s") == 2)


def test_a_stream_without_groups_is_retried_from_delivery(client):
    schedule(client, "a", "PX 0 STREAM s RETRY 10ms ATTEMPTS 2")
    wait_for_state(client, "a", "dead")
    assert [as_dict(fields)["attempt"] for _, fields in client("XRANGE", "s", "-", "+")] == [b"1", b"2"]
