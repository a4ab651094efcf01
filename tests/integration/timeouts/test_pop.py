"""TIMEOUT POP."""

import collections
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from integration.timeouts.helpers import (
    ack, answer, calls_of, failures, let_pass, now_ms, queues, schedule, schedule_all, take, task,
    wait_for_length, wait_for_state)
from support import ReplyError, wait_until
from support.acl import add_proxy_user, add_user


def pop_now(client, *words):
    popped = client("TIMEOUT", "POP", *words)
    return popped and json.loads(popped[1])["id"]


def start_waiting(proxy, *words, **options):
    """A client whose POP has found its queues empty."""
    waiting = proxy.connect(**options)
    waiting.send("TIMEOUT", "POP", *words, "BLOCK", 0)
    let_pass(proxy.connect(), 10)
    assert waiting.is_silent()
    return waiting


@pytest.mark.parametrize("protocol", [2, 3])
def test_it_answers_with_the_bytes_of_brpop(start_proxy, upstream, protocol):
    client = start_proxy(upstream).connect(protocol=protocol)
    client("LPUSH", "q", *[b"not a task \xff"] * 2)
    assert client.frame("TIMEOUT", "POP", "q") == client.frame("BRPOP", "q", 1)
    nothing = client.frame("BRPOP", "q", 0.001)
    assert client.frame("TIMEOUT", "POP", "q") == client.frame("TIMEOUT", "POP", "q", "BLOCK", 5) == nothing


@pytest.mark.parametrize("options", ["", "RIGHT", "RETRY 1h", "RETRY 1h RIGHT"])
def test_copies_come_oldest_first_from_the_first_queue_that_has_any(anywhere, options):
    ids = ["plain", 'quo"te\\', "é/\0\n", ""]
    for length, task_id in enumerate(ids, 1):
        schedule(anywhere, task_id, f"PX 0 QUEUE low {options} PAYLOAD", '","token":"1-1","attempt":1}')
        wait_for_length(anywhere, "low", length)
    schedule(anywhere, "urgent", f"PX 0 QUEUE high {options}")
    wait_for_length(anywhere, "high", 1)
    assert [pop_now(anywhere, "high", "low") for _ in range(6)] == ["urgent", *ids, None]


def test_it_drops_the_copies_that_no_task_wants(start_proxy, upstream):
    proxy = start_proxy(upstream)
    client = proxy.connect()
    schedule_all(client, range(350), "PX 0 QUEUE q RETRY 1h")
    schedule_all(client, ["replaced", "acknowledged", 'esc"aped'], "PX 0 QUEUE q RETRY 1h")
    wait_for_length(client, "q", 353)
    schedule(client, "wanted", "PX 0 QUEUE q RETRY 1h")
    wait_for_length(client, "q", 354)
    assert client("TIMEOUT", "CANCEL", *range(350), 'esc"aped') == 351
    schedule(client, "replaced", "EX 1000 QUEUE q RETRY 1h")
    wait_for_state(client, "acknowledged", "delivered")
    assert client("TIMEOUT", "ACK", "acknowledged", task(client, "acknowledged")["token"]) == 1
    assert [pop_now(client, "q"), pop_now(client, "q")] == ["wanted", None]
    assert (proxy.stats()["timeouts_dropped"], proxy.stats()["timeouts_popped"]) == (353, 1)


def test_a_blocked_pop_goes_on_waiting_after_a_stale_copy(start_proxy, upstream):
    proxy = start_proxy(upstream)
    client = proxy.connect()
    schedule(client, "cancelled", "PX 0 QUEUE q RETRY 1h")
    wait_for_length(client, "q", 1)
    client("TIMEOUT", "CANCEL", "cancelled")
    waiting = start_waiting(proxy, "q")
    schedule(client, "wanted", "PX 0 QUEUE q RETRY 1h")
    assert json.loads(waiting.read()[1])["id"] == "wanted"


def test_a_lease_is_the_workers_time_and_retry_only_the_pause(anywhere):
    schedule(anywhere, "a", "PX 0 QUEUE q RETRY 100ms")
    first = take(anywhere, "LEASE", "1h")
    let_pass(anywhere, 200)
    assert (anywhere("LLEN", "q"), queues(anywhere)["q"]["running"]) == (0, 1)
    before = now_ms(anywhere)
    assert answer(anywhere, "NACK", first) == 1
    assert take(anywhere, "LEASE", "150ms")["attempt"] == 2
    assert take(anywhere)["attempt"] == 3 and now_ms(anywhere) >= before + 100 + 150 + 100
    assert failures(anywhere, "a") == [
        (1, "a worker sent NACK"), (2, "the worker fell silent, and its lease ran out")]


def test_without_a_lease_the_retry_delay_starts_with_the_pop(anywhere):
    schedule(anywhere, "a", "PX 0 QUEUE q RETRY 1h")
    before = now_ms(anywhere)
    take(anywhere)
    assert before <= task(anywhere, "a")["next_at"] - 3600000 <= now_ms(anywhere) + 1


def test_pops_that_are_served_together_keep_their_own_leases(anywhere):
    schedule_all(anywhere, range(6), "PX 0 QUEUE q RETRY 1m")
    wait_for_length(anywhere, "q", 6)
    hours = [1, 1, 2, 3, 3, 1]
    replies = anywhere.pipeline(("TIMEOUT", "POP", "q", "LEASE", f"{n}h") for n in hours)
    ends = [task(anywhere, json.loads(reply[1])["id"])["next_at"] for reply in replies]
    assert [round((end - now_ms(anywhere)) / 3600000) for end in ends] == hours


def test_count_takes_several(anywhere):
    schedule_all(anywhere, range(5), "PX 0 QUEUE q RETRY 1h")
    wait_for_length(anywhere, "q", 5)
    batches = [anywhere("TIMEOUT", "POP", "q", "COUNT", 3)[1] for _ in range(2)]
    assert [[ack(anywhere, json.loads(copy)) for copy in batch] for batch in batches] == [[1] * 3, [1] * 2]


@pytest.mark.parametrize("lease", [[], ["LEASE", "200ms"]], ids=["plain", "leased"])
def test_a_large_batch_has_no_stale_copy_and_what_is_not_acknowledged_comes_again(anywhere, lease):
    schedule_all(anywhere, range(90), "PX 0 QUEUE q RETRY 200ms")
    wait_until(lambda: anywhere("TIMEOUT", "COUNT") == 0)
    anywhere("TIMEOUT", "CANCEL", *range(10))
    schedule_all(anywhere, range(10, 20), "EX 1000 QUEUE q RETRY 200ms")
    misplaced = anywhere("LINDEX", "q", 0)
    anywhere("LPUSH", "other", *[misplaced] * 30)
    assert anywhere("TIMEOUT", "POP", "other", "COUNT", 100, *lease) is None

    copies = [json.loads(copy) for copy in anywhere("TIMEOUT", "POP", "q", "COUNT", 100, *lease)[1]]
    assert sorted(int(copy["id"]) for copy in copies) == list(range(20, 90))
    assert anywhere.pipeline(("TIMEOUT", "ACK", copy["id"], copy["token"]) for copy in copies[1:]) == [1] * 69
    again = take(anywhere)
    assert (again["id"], again["attempt"]) == (copies[0]["id"], 2)


def test_any_push_wakes_it_in_its_own_database(start_proxy, redis):
    proxy = start_proxy(redis)
    waiting = start_waiting(proxy, "a", "b", db=3)
    redis.connect(db=0)("LPUSH", "b", "elsewhere")
    redis.connect(db=3)("LPUSH", "b", "past the proxy")
    assert (waiting.read(), redis.call("LLEN", "b")) == ([b"b", b"past the proxy"], 1)


def test_it_waits_without_polling(redis, proxy):
    start_waiting(proxy, "q")
    lengths, checks = calls_of(redis, "llen"), calls_of(redis, "config|get")
    wait_until(lambda: calls_of(redis, "config|get") > checks)
    assert calls_of(redis, "llen") == lengths


def test_it_polls_where_redis_refuses_tracking(start_proxy, redis):
    proxy = start_proxy(redis, **add_proxy_user(redis, "-client|tracking"))
    waiting = start_waiting(proxy, "q")
    redis.call("LPUSH", "q", "late")
    assert waiting.read() == [b"q", b"late"]


def test_later_commands_wait_behind_it(proxy, direct):
    waiting = start_waiting(proxy, "q")
    waiting.send("SET", "after", 1)
    let_pass(proxy.connect(), 10)
    assert direct("GET", "after") is None
    direct("LPUSH", "q", "x")
    assert [waiting.read(), waiting.read()] == [[b"q", b"x"], b"OK"]


def test_a_client_that_left_takes_nothing(start_proxy, upstream):
    proxy = start_proxy(upstream)
    client = proxy.connect()
    for _ in range(5):
        start_waiting(proxy, "q").close()
    schedule(client, "a", "PX 10 QUEUE q")
    let_pass(client, 30)
    assert take(client)["id"] == "a"


def test_a_proxy_that_stops_answers_nil(start_proxy, redis):
    proxy = start_proxy(redis)
    waiting = start_waiting(proxy, "q")
    proxy.stop()
    assert waiting.read() is None


def test_workers_on_two_proxies_get_each_task_once(start_proxy, upstream):
    proxies = [start_proxy(upstream) for _ in range(2)]
    client = proxies[0].connect()

    def work(number):
        worker, done = proxies[number % 2].connect(), []
        while (copy := take(worker, "LEASE", "1m"))["id"] != "stop":
            assert ack(worker, copy) == 1
            done.append(int(copy["id"]))
        return done

    with ThreadPoolExecutor(6) as pool:
        results = pool.map(work, range(6))
        schedule_all(client, range(600), "PX 20 QUEUE q RETRY 1m")
        wait_until(lambda: not queues(client).get("q"))
        client("LPUSH", "q", *['{"id": "stop"}'] * 6)
        assert collections.Counter(sum(results, [])) == collections.Counter(range(600))


@pytest.mark.parametrize("right", ["+rpop", "+brpop"])
def test_a_worker_needs_only_the_right_to_pop(start_proxy, upstream, right):
    proxy = start_proxy(upstream, **add_proxy_user(upstream))
    client, worker = proxy.connect(), proxy.connect(**add_user(upstream, "worker", "~q", right))
    schedule(client, "a", "PX 0 QUEUE q RETRY 1ms")
    schedule(client, "secret", "PX 0 QUEUE other RETRY 1h")
    wait_for_state(client, "secret", "delivered")
    assert answer(worker, "NACK", take(worker, "LEASE", "1m")) == 1
    copy = take(worker, "LEASE", "1m")
    assert answer(worker, "EXTEND", copy, "1m") == answer(worker, "FAIL", copy) == ack(worker, copy) == 1
    schedule(client, "a", "EX 1000 QUEUE q")
    for words in ["POP other", "POP q other", "CANCEL a", "RUN a", "GET a", "PAUSE q", "SET b EX 1 QUEUE q",
                  f"ACK secret {task(client, 'secret')['token'].decode()}"]:
        assert worker.error("TIMEOUT", *words.split()).startswith("NOPERM"), words
    assert client("LLEN", "other") == 1


def test_it_works_with_memory_full(client, direct):
    schedule(client, "a", "PX 0 QUEUE q RETRY 1h")
    wait_for_length(client, "q", 1)
    direct("CONFIG", "SET", "maxmemory", 1)
    assert ack(client, take(client, "LEASE", "1m")) == 1


def test_a_pop_is_a_stamped_write_that_the_feed_reports(start_proxy, upstream):
    client = start_proxy(upstream, changes_retention="1m").connect()
    client("LPUSH", "q", 1, 2)
    stamp, cursor = client("LCN", "GET", "q"), client("LCN", "CHANGES", "$")[0]
    client("TIMEOUT", "POP", "q")
    assert client("LCN", "GET", "q") > stamp
    assert [change[0] for change in client("LCN", "CHANGES", cursor, "BLOCK", 15000)[1]] == [b"q"]


def test_it_follows_its_queue_to_another_master(start_cluster, start_proxy):
    cluster = start_cluster()
    proxy = start_proxy(cluster)
    waiting = start_waiting(proxy, "q")
    with cluster.migrating("q"):
        pass
    schedule(proxy.connect(), "a", "PX 0 QUEUE q RETRY 1h")
    assert json.loads(waiting.read()[1])["id"] == "a"


def test_work_goes_on_after_a_failover(start_sentinels, start_proxy):
    sentinels = start_sentinels()
    proxy = start_proxy(sentinels)
    client = proxy.connect()
    schedule_all(client, "ab", "PX 0 QUEUE q RETRY 1h")
    first = take(client, "LEASE", "1h")
    wait_for_length(client, "q", 1)
    assert client("TIMEOUT", "PAUSE", "q") == b"OK"
    written = sentinels.master.info()["master_repl_offset"]
    wait_until(lambda: sentinels.replicas[0].info()["master_repl_offset"] >= written)
    promoted = sentinels.failover()
    wait_until(lambda: proxy.call("ROLE") and calls_of(promoted, "role"), ignoring=(ReplyError, OSError))
    client = proxy.connect()
    assert ack(client, first) == ack(client, take(client)) == 1
    schedule(client, "c", "PX 0 QUEUE q")
    assert queues(client)["q"]["paused"] == 1
    waiting = start_waiting(proxy, "q")
    client("TIMEOUT", "RESUME", "q")
    assert json.loads(waiting.read()[1])["id"] == "c"


def test_bad_input_is_refused_with_its_cause(client):
    client("SET", "text", 1)
    for words, cause in {"": "wrong number", "q BLOCK -1": "BLOCK", "q BLOCK soon": "BLOCK",
                         "q LEASE 0": "LEASE", "q COUNT 0": "COUNT", "text": "WRONGTYPE",
                         "text BLOCK 0": "WRONGTYPE", "__lcnproxy:v1:tasks": "reserved",
                         "q " * 300: "at most 256"}.items():
        assert cause in client.error("TIMEOUT", "POP", *words.split()), words
    assert "EXECABORT" in client.pipeline([("MULTI",), ("TIMEOUT", "POP", "q"), ("EXEC",)])[2]
