"""The examples in docs/timeouts.md do what the page says."""

import re
import subprocess
import sys
from types import SimpleNamespace

import rq
from redis import Redis

from integration.timeouts.helpers import (
    deadline_of, let_pass, now_ms, running, schedule, take, task, wait_for_length)
from support import ROOT, wait_until
from support.redis_server import REDIS_CLI

MANUAL = (ROOT / "docs/timeouts.md").read_text()


def without_dates(text):
    return re.sub(r"\d{10}\.\d{3}", "DATE", text)


def test_the_conversations_go_as_shown(proxy):
    conversations = re.findall(r"```\n(> .*?)```", MANUAL, re.DOTALL)
    assert len(conversations) == 3
    for conversation in conversations:
        typed = "".join(re.findall(r"^> (.*\n)", conversation, re.MULTILINE))
        shown = re.sub(r"^> .*\n", "", conversation, flags=re.MULTILINE)
        printed = subprocess.run([REDIS_CLI, "-p", str(proxy.port), "--no-raw"], input=typed, text=True,
                                 capture_output=True, timeout=30).stdout
        without_timing = re.sub(r"\([\d.]+s\)\n", "", printed)
        assert without_dates(without_timing) == without_dates(shown)


def example(containing):
    [source] = [block for block in re.findall(r"```\w+\n(.*?)```", MANUAL, re.DOTALL) if containing in block]
    return source


def recipes(proxy):
    """The page's Python functions, on a client of this proxy."""
    names = {"client": Redis(port=proxy.port)}
    for name in "expire", "edited", "place", "enqueue_in":
        exec(example(f"def {name}("), names)
    return SimpleNamespace(**names)


def test_the_worker_skips_a_cancelled_task_and_acknowledges_the_next(proxy, client):
    for length, order in enumerate(["order:41", "order:42"], 1):
        schedule(client, order, "PX 0 QUEUE orders PAYLOAD unpaid RETRY 30s")
        wait_for_length(client, "orders", length)
    client("TIMEOUT", "CANCEL", "order:41")
    with running([sys.executable, "-c", example("while True")], proxy.port) as output:
        assert output.readline() == "expiring order:42 unpaid\n"
        wait_until(lambda: task(client, "order:42") is None)


def test_an_ack_that_answers_0_does_not_stop_its_transaction(client):
    replies = client.pipeline([("MULTI",), ("TIMEOUT", "ACK", "gone", "1-1"), ("INCR", "n"), ("EXEC",)])
    assert replies[-1] == [0, 1]


def test_a_debounce_fires_once_after_the_last_call(proxy, client):
    page = recipes(proxy)
    page.edited(7)
    let_pass(client, 20)
    last = now_ms(client)
    page.edited(7)
    assert deadline_of(take(client, queue="index")) >= last + 500 and client("TIMEOUT", "QUEUES") == []


def test_in_a_cluster_only_an_unpaid_order_expires_and_only_once(start_proxy, cluster):
    proxy = start_proxy(cluster)
    page, client = recipes(proxy), proxy.connect()
    for order in "order:1", "order:2":
        page.place(order)
    page.pay("order:1")
    assert client("TIMEOUT", "RUN", "order:1", "order:2") == 1
    assert take(client, queue="orders")["id"] == "order:2"
    assert [page.expire(order) for order in ("order:1", "order:2", "order:2", "never:placed")] == [0, 1, 0, 0]


SIDEKIQ = """
$stdout.sync = true
require "sidekiq"
Sidekiq.redis = {port: ENV["REDIS_PORT"]}
class Reminder
  include Sidekiq::Worker
  def perform(order) = puts("reminding about order #{order}")
end
"""


def test_feeding_sidekiq(proxy, tmp_path):
    program = tmp_path / "reminder.rb"
    program.write_text(SIDEKIQ + example("def remind(") + "remind(42, 0.1)")
    with running(["sidekiq", "-r", program, "-c", "1", "-t", "1"], proxy.port) as output:
        assert "reminding about order 42\n" in output


def test_feeding_rq(proxy, client):
    page = recipes(proxy)
    for seconds, word in (0.1, "first"), (0.2, "second"):
        page.enqueue_in(seconds, rq.Queue(connection=page.client), print, word)
    wait_for_length(client, "rq:queue:default", 2)
    worker = ["rq", "worker", "--burst", "--quiet", "--url", f"redis://{proxy.address}"]
    with running(worker, proxy.port) as output:
        assert output.read().split() == ["first", "second"]
