"""scripts/worker.py and scripts/worker.js."""

import contextlib
import json
import os
import subprocess
import sys

import pytest

from integration.timeouts.helpers import failures, queues, schedule, task, wait_for_state
from support import ROOT, wait_until
from support.acl import add_user
from support.node import CLIENTS

# Notes the task, waits while the file `hold` exists, and ends with the status in the task's payload.
PROGRAM = """
task=$(cat); echo "$task" >> started
trap 'touch ended; exit 1' TERM
while [ -e hold ]; do sleep 0.02; done
exit "$(echo "$task" | sed 's/.*"payload": *"\\([0-9]*\\)".*/\\1/')"
"""


@pytest.fixture(params=[[sys.executable, ROOT / "scripts/worker.py"], ["node", ROOT / "scripts/worker.js"]],
                ids=["python", "node"])
def start_worker(request, redis, proxy, tmp_path):
    """Its Redis user may only pop the queue q."""
    add_user(redis, "worker", "~q", "+rpop")
    with contextlib.ExitStack() as workers:
        def start_worker(lease_ms=60000, queue="q", password="pw"):
            url = f"redis://worker:{password}@{proxy.address}"
            worker = workers.enter_context(subprocess.Popen(
                [*request.param, "--lease-ms", str(lease_ms), url, queue, "sh", "-c", PROGRAM], cwd=tmp_path,
                env={**os.environ, "NODE_PATH": str(CLIENTS / "node_modules")},
                stderr=subprocess.PIPE, text=True))
            workers.callback(worker.kill)
            return worker

        yield start_worker
        (tmp_path / "hold").unlink(missing_ok=True)


def started(folder):
    lines = (folder / "started").read_text().splitlines() if (folder / "started").exists() else []
    return [(copy["id"], copy.get("attempt")) for copy in map(json.loads, lines)]


def start_slow_task(client, folder):
    (folder / "hold").touch()
    schedule(client, "slow", "PX 0 QUEUE q RETRY 1ms PAYLOAD 0")
    wait_until(lambda: started(folder))


def test_it_answers_by_the_programs_status(start_worker, client, tmp_path):
    client("LPUSH", "q", "no task", 5)
    schedule(client, "once", "PX 0 QUEUE q PAYLOAD 1")
    for task_id, status in ("good", 0), ("hopeless", 65), ("flaky", 1):
        schedule(client, task_id, f"PX 0 QUEUE q RETRY 1ms ATTEMPTS 2 PAYLOAD {status}")
    start_worker()
    wait_until(lambda: queues(client)["q"]["dead"] == 2)
    assert sorted(started(tmp_path)) == [
        ("flaky", 1), ("flaky", 2), ("good", 1), ("hopeless", 1), ("once", None)]
    assert (task(client, "good"), failures(client, "hopeless")) == (None, [(1, "sh ended with status 65")])


def test_its_heartbeat_keeps_a_slow_task_until_that_is_cancelled(start_worker, proxy, client, tmp_path):
    start_worker(lease_ms=900)
    start_slow_task(client, tmp_path)
    wait_until(lambda: proxy.stats()["timeouts_extended"] > 3)
    assert (task(client, "slow")["attempt"], failures(client, "slow")) == (1, [])
    client("TIMEOUT", "CANCEL", "slow")
    wait_until((tmp_path / "ended").exists, "the program to be ended")


def test_it_finishes_its_task_before_it_stops(start_worker, client, tmp_path):
    worker = start_worker()
    start_slow_task(client, tmp_path)
    schedule(client, "next", "PX 0 QUEUE q RETRY 1h PAYLOAD 0")
    wait_for_state(client, "next", "delivered")
    worker.terminate()
    (tmp_path / "hold").unlink()
    assert (worker.wait(15), task(client, "slow"), client("LLEN", "q")) == (0, None, 1)


def test_it_outlasts_the_proxy_and_redis(start_worker, redis, proxy, tmp_path):
    worker = start_worker()
    start_slow_task(proxy.connect(), tmp_path)
    proxy.kill()
    (tmp_path / "hold").unlink()
    assert "TIMEOUT ACK failed" in worker.stderr.readline()
    client = proxy.start().connect()
    wait_until(lambda: task(client, "slow") is None)
    redis.call("CLIENT", "KILL", "TYPE", "normal")
    wait_until(lambda: schedule(proxy.connect(), "next", "PX 0 QUEUE q PAYLOAD 0 NX"), ignoring=Exception)
    wait_until(lambda: started(tmp_path) == [("slow", 1), ("next", None)])


@pytest.mark.parametrize("mistake, cause", [
    ({"queue": "other"}, "permissions"), ({"password": "no"}, "password")])
def test_it_ends_with_an_error_that_will_not_pass(start_worker, mistake, cause):
    worker = start_worker(**mistake)
    assert worker.wait(15) == 1 and cause in worker.stderr.read()
