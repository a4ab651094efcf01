"""Seeing and steering queues: QUEUES and its metrics, PAUSE, RESUME, RUN, failures and redeclaring."""

import itertools
import re
import urllib.request

import pytest

from integration.timeouts.helpers import (
    OWN, ack, answer, calls_of, deadline_of, failures, let_pass, masters, now_ms, pop, queued, queues, scan,
    schedule, schedule_all, take, task, wait_for_length, wait_for_state)
from support import LOOPBACK, free_port, wait_until
from support.acl import add_proxy_user, add_user

STATES = "scheduled", "waiting", "running", "retrying", "dead"
HOUR = 3600000


def counts(client, queue="q"):
    row = queues(client, queue)[queue]
    return [row[state] for state in STATES]


def fill_every_state(client):
    """Five tasks are scheduled, four wait, three run, two retry and one is dead."""
    schedule_all(client, range(10), "PX 0 QUEUE q RETRY 1h")
    schedule_all(client, range(10, 15), "EX 1000 QUEUE q")
    wait_for_length(client, "q", 10)
    copies = [take(client) for _ in range(6)]
    assert [answer(client, verb, copy) for verb, copy in zip(["NACK", "NACK", "FAIL"], copies)] == [1, 1, 1]
    wait_until(lambda: counts(client) == [5, 4, 3, 2, 1])


def test_queues_tells_the_states_apart(start_proxy, upstream):
    client = start_proxy(upstream, **add_proxy_user(upstream)).connect()
    assert client("TIMEOUT", "QUEUES") == []
    fill_every_state(client)
    schedule(client, "elsewhere", "EX 1000 STREAM events")
    rows = queues(client)
    assert list(rows) == ["events", "q"] and list(rows["q"]) == [*STATES, "oldest_waiting_ms", "paused"]
    assert rows["events"] == dict.fromkeys(rows["q"], 0) | {"scheduled": 1}
    pop(client)
    wait_until(lambda: counts(client) == [5, 3, 4, 2, 1])
    assert client("TIMEOUT", "CANCELALL", "MATCH", "*") == 16
    assert (list(queues(client)), counts(client)) == (["q"], [0, 3, 0, 0, 0])
    client("DEL", "q")
    assert client("TIMEOUT", "QUEUES") == []


@pytest.mark.parametrize("options", ["", "RETRY 1h", "RIGHT", "RAW PAYLOAD x"])
def test_a_queue_that_nobody_drains_shows_its_length_and_age(anywhere, options):
    before = now_ms(anywhere)
    schedule_all(anywhere, range(100), f"PX 0 QUEUE q {options}")
    wait_for_length(anywhere, "q", 100)
    let_pass(anywhere, 100)
    schedule(anywhere, "young", f"PXAT 1 QUEUE q {options}")
    wait_until(lambda: counts(anywhere) == [0, 101, 0, 0, 0])
    assert 99 <= queues(anywhere)["q"]["oldest_waiting_ms"] <= now_ms(anywhere) - before + 1


def test_a_streams_entries_wait_until_a_group_reads_them(anywhere):
    anywhere("XGROUP", "CREATE", "s", "g", "$", "MKSTREAM")
    schedule_all(anywhere, range(3), "PX 0 STREAM s RETRY 1h")
    wait_until(lambda: counts(anywhere, "s") == [0, 3, 0, 0, 0])
    anywhere("XREADGROUP", "GROUP", "g", "c", "COUNT", 2, "STREAMS", "s", ">")
    wait_until(lambda: counts(anywhere, "s") == [0, 1, 2, 0, 0])


def test_queues_reads_no_task(redis, client):
    schedule_all(client, range(5000), "EX 1000 QUEUE q")
    monitor = redis.connect()
    monitor("MONITOR")
    assert counts(client) == [5000, 0, 0, 0, 0]
    client("ECHO", "enough")
    seen = list(itertools.takewhile(lambda line: b"enough" not in line, iter(monitor.read, None)))
    assert len(seen) < 100 and not any(re.search(rb'"H(MGET|GET|SCAN)" "[^"]*:tasks"', line) for line in seen)


def test_counts_that_were_lost_are_made_anew_while_tasks_change(anywhere, upstream):
    fill_every_state(anywhere)
    schedule_all(anywhere, range(100, 2100), "EX 1000 QUEUE many")
    for node in masters(upstream):
        node.connect().pipeline(("DEL", key) for key in node.call("KEYS", OWN + "queues*"))
    for first in range(100, 1100, 20):
        anywhere("TIMEOUT", "CANCEL", *range(first, first + 20))
    wait_until(lambda: [counts(anywhere), counts(anywhere, "many")] == [[5, 4, 3, 2, 1], [1000, 0, 0, 0, 0]])


def test_a_user_sees_and_steers_only_its_own_queues(redis, proxy, client):
    app = proxy.connect(**add_user(redis, "app", "~app:*", "+@list"))
    for queue in "app:q", "secret":
        schedule(client, queue, f"EX 1000 QUEUE {queue}")
    assert list(queues(app)) == ["app:q"]
    for verb in "QUEUES", "PAUSE", "RESUME", "RUN":
        assert app.error("TIMEOUT", verb, "secret").startswith("NOPERM")
        app("TIMEOUT", verb, "app:q")
    assert (pop(app, "app:q")["id"], counts(client, "secret")) == ("app:q", [1, 0, 0, 0, 0])


def test_the_metrics_label_a_bounded_number_of_queues_and_the_stuck_ones_first(start_proxy, upstream):
    address = f"{LOOPBACK}:{free_port()}"
    client = start_proxy(upstream, metrics=address).connect()
    for n in range(150):
        schedule(client, f"idle{n}", f"EX 1000 QUEUE idle{n}")
    fill_every_state(client)
    schedule(client, "odd", "PX 0 QUEUE", b'a"\n\xff' + b"x" * 500)
    let_pass(client, 5)

    def scrape():
        with urllib.request.urlopen(f"http://{address}/metrics") as page:
            return re.findall(r'^lcnproxy_timeouts_queue_(\w+)\{db="0",queue="(.*)"\} (.*)$',
                              page.read().decode(), re.MULTILINE)

    samples = wait_until(scrape)
    ours = {name: float(value) for name, queue, value in samples if queue == "q"}
    assert [ours[state] for state in STATES] == [5, 4, 3, 2, 1] and ours["oldest_waiting_seconds"] > 0
    labels = {queue for _, queue, _ in samples}
    assert len(labels) == 100 and 128 < max(map(len, labels)) < 200


# PAUSE and RESUME


def test_a_paused_queue_gets_nothing_from_any_proxy_until_resume(start_proxy, upstream):
    first = start_proxy(upstream)
    assert first.call("TIMEOUT", "PAUSE", "q") == b"OK"
    first.kill()
    client = start_proxy(upstream).connect()
    for n in range(250):
        schedule(client, n, f"PXAT {1000 - n} QUEUE q")
    let_pass(client, 20)
    assert (counts(client), queues(client)["q"]["paused"]) == ([250, 0, 0, 0, 0], 1)
    assert client("TIMEOUT", "CANCEL", 0) == client("TIMEOUT", "RESCHEDULE", 1, "EX", 1000) == 1
    assert client("TIMEOUT", "RESUME", "q") == b"OK"
    wait_until(lambda: counts(client) == [1, 248, 0, 0, 0])
    arrived = [int(copy["id"]) for copy in queued(client)]
    assert (arrived if len(masters(upstream)) == 1 else sorted(arrived, reverse=True)) == [*range(249, 1, -1)]


def test_a_pause_spends_no_attempt_and_collapses_ticks(anywhere):
    schedule(anywhere, "a", "PX 0 QUEUE q RETRY 10ms ATTEMPTS 2")
    copy = take(anywhere, "LEASE", "1m")
    anywhere("TIMEOUT", "PAUSE", "q")
    answer(anywhere, "NACK", copy)
    schedule(anywhere, "ticking", "PX 0 QUEUE q EVERY 20ms RETRY 1h NOOVERLAP")
    let_pass(anywhere, 150)
    assert (task(anywhere, "a")["attempt"], counts(anywhere)) == (1, [1, 0, 0, 1, 0])
    anywhere("TIMEOUT", "RESUME", "q")
    copies = [take(anywhere, "LEASE", "1m") for _ in range(2)]
    assert {copy["id"]: copy["attempt"] for copy in copies} == {"a": 2, "ticking": 1}
    assert task(anywhere, "ticking")["failed_ticks"] == 0


def test_a_worker_can_answer_during_a_pause(anywhere):
    schedule(anywhere, "a", "PX 0 QUEUE q RETRY 1h")
    copy = take(anywhere, "LEASE", "1m")
    anywhere("TIMEOUT", "PAUSE", "q")
    answer(anywhere, "EXTEND", copy, "1ms")
    let_pass(anywhere, 20)
    assert ack(anywhere, copy) == 1
    anywhere("TIMEOUT", "RESUME", "q")
    let_pass(anywhere, 20)
    assert anywhere("TIMEOUT", "QUEUES") == []


def test_the_backlog_of_a_paused_queue_costs_other_queues_nothing(redis, client):
    client("TIMEOUT", "PAUSE", "q")
    schedule_all(client, range(5000), "PX 0 QUEUE q")
    let_pass(client, 0)
    reads = calls_of(redis, "hmget")
    for _ in range(5):
        let_pass(client, 0)
    assert calls_of(redis, "hmget") - reads < 100 and client("LLEN", "q") == 0


def test_steering_works_with_memory_full(client, direct):
    schedule(client, "a", "EX 1000 QUEUE q")
    direct("CONFIG", "SET", "maxmemory", 1)
    assert (client("TIMEOUT", "PAUSE", "q"), client("TIMEOUT", "RUN", "a")) == (b"OK", 1)
    assert (counts(client), client("TIMEOUT", "RESUME", "q")) == ([1, 0, 0, 0, 0], b"OK")
    assert take(client)["id"] == "a"


# RUN


def test_run_makes_pending_backing_off_and_dead_tasks_due(anywhere):
    for task_id, verb in [("retrying", "NACK"), ("dead", "FAIL"), ("running", None)]:
        schedule(anywhere, task_id, "PX 0 QUEUE q RETRY 1h")
        copy = take(anywhere)
        assert not verb or answer(anywhere, verb, copy) == 1
    schedule(anywhere, "waiting", "PX 0 QUEUE undrained RETRY 1h")
    schedule(anywhere, "pending", "EX 1000 QUEUE q")
    wait_for_state(anywhere, "waiting", "delivered")
    assert anywhere("TIMEOUT", "RUN", "pending", "retrying", "dead", "running", "waiting", "none") == 3
    copies = [take(anywhere) for _ in range(3)]
    assert {copy["id"]: copy.get("attempt") for copy in copies} == {"pending": None, "retrying": 2, "dead": 1}


@pytest.mark.parametrize("options", [
    "EX 1000 EVERY 1h", "CRON @yearly", "EX 1000 EVERY 1h RETRY 1m NOOVERLAP", "CRON @yearly RETRY 1m"])
def test_run_leaves_a_schedule_as_it_is(anywhere, options):
    schedule(anywhere, "a", f"{options} QUEUE q")
    planned = task(anywhere, "a")
    assert anywhere("TIMEOUT", "RUN", "a") == 1
    copy = take(anywhere)
    assert "token" not in copy or ack(anywhere, copy) == 1
    wait_until(lambda: task(anywhere, "a") == planned)


def test_a_failed_run_of_a_repeating_task_is_found_and_run_again(anywhere):
    schedule_all(anywhere, ["good", "bad"], "PX 0 QUEUE q EVERY 1h RETRY 1m")
    for copy in take(anywhere), take(anywhere):
        answer(anywhere, *(("FAIL", copy, "REASON", "no disk") if copy["id"] == "bad" else ("ACK", copy)))
    [failed] = scan(anywhere, "STATE", "failed").values()
    assert (failed["id"], failures(anywhere, "bad")) == (b"bad", [(1, "no disk")])
    anywhere("TIMEOUT", "RUN", "bad")
    assert ack(anywhere, take(anywhere)) == 1
    assert (scan(anywhere, "STATE", "failed"), task(anywhere, "bad")["next_at"]) == ({}, failed["next_at"])


# Failures


def test_the_last_five_failures_are_kept(anywhere):
    before = int(now_ms(anywhere))
    schedule(anywhere, "a", "PX 0 QUEUE q RETRY 1ms ATTEMPTS 7")
    for attempt in range(1, 7):
        answer(anywhere, "NACK", take(anywhere, "LEASE", "1m"), "REASON", f"try {attempt}")
    pop(anywhere)
    wait_for_state(anywhere, "a", "dead")
    assert failures(anywhere, "a") == [*((n, f"try {n}") for n in range(3, 7)), (7, "the worker fell silent")]
    times = [failure[1] for failure in task(anywhere, "a")["failures"]]
    assert [before, *times] == sorted([before, *times]) and times[-1] <= now_ms(anywhere)


def test_a_firing_that_a_new_tick_ends_counts_as_failed(proxy, client):
    schedule(client, "a", "QUEUE q RETRY 300ms BACKOFF 2 CRON", "* * * * * *")
    deadlines = set()
    while len(deadlines) < 2:
        copy = take(client)
        deadlines.add(copy["ttl"])
        answer(client, "NACK", copy, "REASON", "down")
    assert task(client, "a")["failed_ticks"] >= 1 and task(client, "a")["reason"] == b"down"
    wait_until(lambda: proxy.stats()["timeouts_failed_ticks"] >= 1)


# Declaring a repeating task again


@pytest.mark.parametrize("popped", [True, False], ids=["running", "waiting"])
@pytest.mark.parametrize("again", ["CRON @yearly", "EX 5000 EVERY 2h"])
def test_redeclaring_changes_the_schedule_and_keeps_the_open_firing(anywhere, again, popped):
    schedule(anywhere, "a", "PX 0 QUEUE q EVERY 1h RETRY 1m PAYLOAD old")
    wait_for_length(anywhere, "q", 1)
    copy = popped and take(anywhere)
    schedule(anywhere, "model", f"{again} QUEUE q RETRY 1m")
    schedule(anywhere, "a", f"{again} QUEUE q RETRY 1m PAYLOAD new")
    assert answer(anywhere, "NACK", copy or take(anywhere), "DELAY", 0) == 1
    second = take(anywhere)
    assert (second["attempt"], second["payload"], ack(anywhere, second)) == (2, "new", 1)
    assert 0 <= task(anywhere, "a")["next_at"] - task(anywhere, "model")["next_at"] < 60000


@pytest.mark.parametrize("start", ["PX 0", "PXAT 0"])
def test_an_open_firing_stands_for_the_first_tick_of_a_schedule_that_has_begun(anywhere, start):
    declaration = f"{start} QUEUE q EVERY 100000h RETRY 1m"
    schedule(anywhere, "a", declaration)
    copy = take(anywhere)
    schedule(anywhere, "a", declaration)
    let_pass(anywhere, 20)
    assert (ack(anywhere, copy), anywhere("LLEN", "q"), task(anywhere, "a")["failed_ticks"]) == (1, 0, 0)
    assert task(anywhere, "a")["next_at"] > max(deadline_of(copy), now_ms(anywhere)) + HOUR


def test_redeclaring_keeps_a_tick_that_is_due_and_not_yet_delivered(start_proxy, redis):
    client = start_proxy(redis, timeout_dispatch="no").connect()
    schedule(client, "a", "PXAT 5 QUEUE q EVERY 1h")
    schedule(client, "a", "QUEUE q CRON @yearly")
    client("PROXY", "CONFIG", "SET", "timeout-dispatch", "yes")
    assert deadline_of(take(client)) == 5
    assert [task(client, "a")["next_at"]] == client("TIMEOUT", "TICKS", "@yearly", "COUNT", 1)


def test_a_task_that_no_longer_repeats_starts_afresh(anywhere):
    schedule(anywhere, "a", "PX 0 QUEUE q EVERY 1h RETRY 1m")
    copy = take(anywhere)
    schedule(anywhere, "a", "EX 1000 QUEUE q RETRY 1m")
    assert (ack(anywhere, copy), task(anywhere, "a")["state"]) == (0, b"pending")
