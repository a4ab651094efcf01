#!/usr/bin/env python3
"""A worker for TIMEOUT tasks, with a heartbeat, a clean stop and reconnection. Copy `work` into your program.

As a command it runs a program for each task:  worker.py redis://127.0.0.1:6380 orders ./expire-order
The program gets the task's JSON as its input. Status 0 acknowledges the task, 65 fails it for good, and any
other has it retried."""

import argparse
import json
import logging
import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from typing import Any

import redis  # type: ignore

Task = dict[str, Any]
# The event is set if the task is no longer this worker's: it was cancelled, or the lease ran out.
Handler = Callable[[Task, threading.Event], None]

PAUSE_SECONDS = 0.2
LASTING_ERROR = re.compile(r"permissions|password|authentication|WRONGTYPE|unknown command", re.IGNORECASE)

log = logging.getLogger("worker")


class Hopeless(Exception):
    """For a handler to raise if another attempt would not help."""


def send(client: redis.Redis, *words: Any, patience: float = 0) -> Any:
    """Returns None if Redis stays out of reach. A worker's answers are safe to repeat."""
    give_up = time.monotonic() + patience
    while True:
        try:
            return client.execute_command("TIMEOUT", *words)
        except redis.RedisError as error:
            if LASTING_ERROR.search(str(error)):
                raise
            log.warning("TIMEOUT %s failed: %s", words[0], error)
            time.sleep(PAUSE_SECONDS)
            if time.monotonic() > give_up:
                return None


def attempt(client: redis.Redis, task: Task, handle: Handler, lease_ms: int) -> None:
    done, lost = threading.Event(), threading.Event()

    def say(verb: str, *words: Any, patience: float = 0) -> Any:
        if "token" in task:  # one without RETRY takes no answer
            return send(client, verb, task["id"], task["token"], *words, patience=patience)

    def beat() -> None:
        while not lost.is_set() and not done.wait(lease_ms / 3000):
            if say("EXTEND", f"{lease_ms}ms") == 0:
                lost.set()

    heart = threading.Thread(target=beat)
    heart.start()
    try:
        handle(task, lost)
        answer = ["ACK"]
    except Exception as error:
        log.warning("task %s failed: %s", task["id"], error)
        answer = ["FAIL" if isinstance(error, Hopeless) else "NACK", "REASON", str(error)[:1000]]
    finally:
        done.set()
        heart.join()  # an EXTEND after a NACK would take the task back
    say(*answer, patience=lease_ms / 1000)


def work(client: redis.Redis, queue: str, handle: Handler, stop: threading.Event, lease_ms: int) -> None:
    """Handles one task at a time. Once `stop` is set, it finishes the one in hand and returns."""
    while not stop.is_set():
        popped = send(client, "POP", queue, "BLOCK", 500, "LEASE", f"{lease_ms}ms")
        if not popped:
            continue
        try:
            task = json.loads(popped[1])
        except ValueError:
            task = None
        if isinstance(task, dict) and "id" in task:
            attempt(client, task, handle, lease_ms)
        else:
            log.error("dropped an element that is no task: %r", popped[1])


def run_program(program: list[str], task: Task, lost: threading.Event) -> None:
    # In a session of its own, it is spared by the Ctrl-C that asks the worker to stop.
    with subprocess.Popen(program, stdin=subprocess.PIPE, start_new_session=True) as process:
        unsent: bytes | None = json.dumps(task).encode()
        while process.returncode is None:
            try:
                process.communicate(unsent, timeout=PAUSE_SECONDS)
            except subprocess.TimeoutExpired:
                unsent = None
                if lost.is_set():
                    os.killpg(process.pid, signal.SIGTERM)
    if process.returncode != 0:
        kind = Hopeless if process.returncode == os.EX_DATAERR else RuntimeError
        raise kind(f"{program[0]} ended with status {process.returncode}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lease-ms", type=int, default=30000, help="how soon a dead worker is noticed")
    parser.add_argument("url", help="of the proxy")
    parser.add_argument("queue")
    parser.add_argument("program", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    if not arguments.program or arguments.lease_ms < 1:
        parser.error("a program is needed, and a lease of at least 1 ms")
    logging.basicConfig(format="worker: %(message)s")
    stop = threading.Event()
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: stop.set())
    try:
        work(redis.Redis.from_url(arguments.url, socket_timeout=10), arguments.queue,
             lambda task, lost: run_program(arguments.program, task, lost), stop, arguments.lease_ms)
    except (redis.RedisError, ValueError) as error:
        parser.exit(1, f"worker: {error}\n")


if __name__ == "__main__":
    main()
