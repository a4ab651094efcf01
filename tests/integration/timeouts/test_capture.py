"""timeout-capture."""

import json
import time

import pytest

from integration.timeouts.helpers import (
    DEFAULT_QUEUE, let_pass, listed, now_ms, pop_bytes, running, task)
from support import ReplyError, wait_until

FAR = 4102444800

POLLING_WORKER = """
const redis = new (require("ioredis"))(process.env.REDIS_PORT);
redis.on("ready", () => console.log("ready"));
setInterval(async () => {
  for (let element; (element = await redis.rpop("timeout-task-list")); )
    console.log(JSON.stringify({ ...JSON.parse(element), ranAt: Date.now() / 1000 }));
}, 1000);
"""


@pytest.fixture
def proxy(start_proxy, redis):
    return start_proxy(redis, timeout_capture="q")


@pytest.fixture
def anywhere(start_proxy, upstream):
    return start_proxy(upstream, timeout_capture="q").connect()


def element(task_id, ttl=FAR):
    return json.dumps({"id": task_id, "ttl": ttl})


def test_plain_elements_beside_a_task_obey_no_stamp_and_reach_the_change_feed(start_proxy, upstream):
    client = start_proxy(upstream, timeout_capture="q", changes_retention="1m").connect()
    elements = ["plain", json.dumps({"id": "a", "ttl": FAR})]
    cursor = wait_until(lambda: client("LCN", "CHANGES", "$")[0], ignoring=ReplyError)
    assert client("LPUSH", "q", *elements) == 2
    assert client("LCN", "CHANGES", cursor)[1] == [[b"q", client("LCN", "GET", "q"), b"set"]]
    client("PROXY", "CONFIG", "SET", "no-stamp", "q")
    assert client.pipeline([("LPUSH", "q", *elements), ("LCN", "GET", "q")]) == [3, None]


def test_several_lists_are_captured(start_proxy, upstream):
    client = start_proxy(upstream, "--timeout-capture", "one", "--timeout-capture", "two").connect()
    for queue in ("one", "two", "three"):
        assert client("LPUSH", queue, json.dumps({"id": queue, "ttl": FAR})) == 1
    assert [client("LLEN", queue) for queue in ("one", "two", "three")] == [0, 0, 1]
    assert [task(client, queue)["queue"] for queue in ("one", "two")] == [b"one", b"two"]


def test_an_unchanged_producer_and_worker_become_correct(start_proxy, redis):
    proxy = start_proxy(redis, timeout_capture=DEFAULT_QUEUE)
    producer = proxy.client()
    with running(["node", "-e", POLLING_WORKER], proxy.port) as output:
        assert output.readline() == "ready\n"
        producer.lpush(DEFAULT_QUEUE, element(1, time.time() + 1.3))
        producer.pipeline().lpush(DEFAULT_QUEUE, element(2, time.time() + 0.2)).execute()
        runs = [json.loads(output.readline()) for _ in range(2)]
    assert sorted(run["id"] for run in runs) == [1, 2]
    assert all(run["ranAt"] >= run["ttl"] for run in runs)


def test_an_element_arrives_byte_for_byte_at_its_ttl(anywhere):
    ttl = now_ms(anywhere) / 1000 + 0.08
    text = f' {{ "big": 123456789012345678901234, "e": [], "ttl" : {ttl:.6f},\n"id":"\\u00e9"}} '.encode()
    assert anywhere("lpush", "q", text) == 1
    assert pop_bytes(anywhere) == text
    assert now_ms(anywhere) / 1000 >= ttl


def test_pushing_an_id_again_replaces_its_timer(anywhere):
    anywhere("LPUSH", "q", element(7))
    anywhere("LPUSH", "q", element("7", FAR + 0.123))
    assert (listed(anywhere), task(anywhere, 7)["deadline"]) == (["7"], FAR * 1000 + 123)
    assert anywhere("TIMEOUT", "CANCEL", 7) == 1


def test_large_ids_stay_exact(client):
    ids = [2**53, 2**53 + 1, 2**63 - 1, -2**63, 2**64 - 1, 2**64 - 2, 1.5]
    for task_id in ids:
        client("LPUSH", "q", json.dumps({"a": {"id": 1}, "b": 'é"id":2', "n": 5, "id": task_id, "ttl": FAR}))
    client("LPUSH", "q", f'{{"id":9007199254740995 ,"ttl":{FAR}}}', f'{{"ttl":{FAR},"id":9007199254740997}}')
    assert sorted(listed(client)) == sorted(map(str, [*ids, 9007199254740995, 9007199254740997]))


def test_other_elements_are_pushed_and_stamped_as_usual(anywhere):
    others = [b"text", b"\xff", b"[1]", b'{"id":1}', b'{"ttl":1}', b'{"id":1,"ttl":"1"}',
              b'{"id":null,"ttl":1}', b'{"id":1,"ttl":1} x']
    assert anywhere("LPUSH", "q", others[0]) == 1
    stamp = anywhere("LCN", "GET", "q")
    assert anywhere("LPUSH", "q", element(1), *others[1:], element(2)) == len(others) + 2
    assert anywhere("LRANGE", "q", 0, -1) == others[::-1]
    assert anywhere("LCN", "GET", "q") > stamp
    assert anywhere("LPUSH", "q", element(3)) == len(others) + 1
    assert anywhere("LPUSH", "other", element(4)) == anywhere("LLEN", "other") == 1
    assert sorted(listed(anywhere)) == ["1", "2", "3"]


def test_in_a_pipeline_and_a_transaction(client):
    commands = [("TIMEOUT", "SET", 1, "EX", 100), ("LPUSH", "q", element(1), "x"), ("LLEN", "q"),
                ("TIMEOUT", "CANCEL", 1), ("LPUSH", "q", element(2)), ("DEL", "q")]
    assert client.pipeline(commands) == [b"OK", 2, 1, 1, 2, 1]
    assert client.pipeline([("MULTI",), *commands, ("EXEC",)])[-1] == [b"OK", 2, 1, 1, 2, 1]
    client.pipeline([("MULTI",), ("LPUSH", "q", element(3)), ("DISCARD",)])
    assert listed(client) == ["2"]


def test_a_past_ttl_fires_at_once(client):
    client("LPUSH", "q", element(1, -5), element(2, 1))
    let_pass(client, 0)
    assert client("LLEN", "q") == 2


def test_a_refused_push_changes_nothing(anywhere):
    assert "ttl" in anywhere.error("LPUSH", "q", "plain", element(1), element(2, FAR * 1000))
    assert anywhere("EXISTS", "q") == 0
    anywhere("SET", "q", "text")
    assert anywhere.error("LPUSH", "q", element(1)).startswith("WRONGTYPE")
    assert anywhere("TIMEOUT", "COUNT") == 0


def test_two_lists_may_each_hold_the_same_id(start_proxy, upstream):
    client = start_proxy(upstream, "--timeout-capture", "a", "--timeout-capture", "b").connect()
    for queue in "abab":
        client("LPUSH", queue, element(7))
    assert client("TIMEOUT", "COUNT") == 2
    for queue in "ba":
        client("LPUSH", queue, element(7, 1))
        assert pop_bytes(client, queue) == element(7, 1).encode()
    wait_until(lambda: client("TIMEOUT", "COUNT") == 0)
