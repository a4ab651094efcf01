"""EVERY."""

from integration.timeouts.helpers import ack, let_pass, now_ms, pop, queued, schedule, task, wait_for_state


def deadline_of(delivery):
    return round(delivery["ttl"] * 1000)


def test_ticks_do_not_drift_and_end_with_cancel(anywhere):
    schedule(anywhere, "a", "PX 0 QUEUE q EVERY 30ms")
    ticks = [deadline_of(pop(anywhere)) for _ in range(6)]
    assert ticks == sorted(set(ticks)) and ticks[-1] <= now_ms(anywhere)
    assert {(tick - ticks[0]) % 30 for tick in ticks} == {0}
    assert anywhere("TIMEOUT", "CANCEL", "a") == 1
    let_pass(anywhere, 30)
    anywhere("DEL", "q")
    let_pass(anywhere, 70)
    assert anywhere("LLEN", "q") == 0


def test_missed_ticks_collapse_into_one(anywhere):
    hour = 3600000
    first = int(now_ms(anywhere)) - 10 * hour - hour // 2
    schedule(anywhere, "a", f"PXAT {first} QUEUE q EVERY 1h")
    pop(anywhere)
    let_pass(anywhere, 30)
    assert (queued(anywhere), task(anywhere, "a")["deadline"]) == ([], first + 11 * hour)


def test_an_ack_leaves_the_next_tick_pending(anywhere):
    schedule(anywhere, "a", "PX 0 QUEUE q EVERY 1h RETRY 1m")
    delivery = pop(anywhere)
    assert (ack(anywhere, delivery), ack(anywhere, delivery)) == (1, 0)
    shown = task(anywhere, "a")
    assert (shown["state"], shown["deadline"]) == (b"pending", deadline_of(delivery) + 3600000)


def test_a_new_tick_ends_the_retries_of_the_last(anywhere):
    schedule(anywhere, "a", "PX 0 QUEUE q EVERY 50ms RETRY 1h")
    first, second = pop(anywhere), pop(anywhere)
    assert (second["attempt"], ack(anywhere, first)) == (1, 0)
    assert second["ttl"] > first["ttl"]


def test_spent_attempts_do_not_end_the_series(client):
    schedule(client, "a", "PX 0 QUEUE q EVERY 1h RETRY 10ms ATTEMPTS 2")
    assert [pop(client)["attempt"], pop(client)["attempt"]] == [1, 2]
    wait_for_state(client, "a", "pending")
