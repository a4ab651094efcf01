"""Setting, reading and awaiting tasks over a raw connection."""

import contextlib
import json
import os
import re
import subprocess

from support import as_dict, wait_until
from support.node import CLIENTS

DEFAULT_QUEUE = "timeout-task-list"
OWN = "__lcnproxy:v1:"

CLOCK_AHEAD = """
#include <sys/time.h>
#include <time.h>
int gettimeofday(struct timeval *value, void *zone) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    *value = (struct timeval){now.tv_sec + 300, now.tv_nsec / 1000};
    return 0;
}
"""


def clock_ahead(directory):
    """An environment in which a Redis server's clock is five minutes ahead."""
    library = directory / "ahead.so"
    command = ["cc", "-shared", "-fPIC", "-xc", "-o", library, "-"]
    subprocess.run(command, input=CLOCK_AHEAD.encode(), check=True)
    return {"LD_PRELOAD": str(library)}


def now_ms(client):
    """Redis's clock."""
    seconds, microseconds = client("TIME")
    return int(seconds) * 1000 + int(microseconds) / 1000


def calls_of(server, command):
    return int(re.match(r"calls=(\d+)", server.info().get("cmdstat_" + command, "calls=0"))[1])


def set_command(task_id, options="EX 1000", *more):
    return ("TIMEOUT", "SET", task_id, *options.split(), *more)


def schedule(client, *words):
    return client(*set_command(*words))


def schedule_all(client, ids, options):
    commands = [set_command(task_id, options) for task_id in ids]
    for start in range(0, len(commands), 1000):
        assert set(client.pipeline(commands[start:start + 1000])) == {b"OK"}


def task(client, task_id):
    reply = client("TIMEOUT", "GET", task_id)
    return reply and as_dict(reply)


def listed(client, *options):
    return [as_dict(entry)["id"].decode() for entry in client("TIMEOUT", "LIST", *options)]


def wait_for_state(client, task_id, state):
    wait_until(lambda: task(client, task_id)["state"] == state.encode())


def wait_for_length(client, queue, length):
    wait_until(lambda: client("LLEN", queue) >= length)


def pop_bytes(client, queue="q"):
    popped = client("BRPOP", queue, 15)
    assert popped, f"nothing reached {queue}"
    return popped[1]


def pop(client, queue="q"):
    return json.loads(pop_bytes(client, queue))


def take(client, *words, queue="q"):
    """The next copy by TIMEOUT POP."""
    popped = client("TIMEOUT", "POP", queue, "BLOCK", 15000, *words)
    assert popped, f"nothing reached {queue}"
    return json.loads(popped[1])


def queues(client, *names):
    rows = map(as_dict, client("TIMEOUT", "QUEUES", *names))
    return {row.pop("queue").decode(): row for row in rows}


def failures(client, task_id):
    """The attempt and the reason of each."""
    return [(failure["attempt"], failure["reason"].decode())
            for failure in map(as_dict, task(client, task_id)["failures"])]


def masters(upstream):
    return getattr(upstream, "masters", [upstream])


def queued(client, queue="q"):
    """The tasks in a list, in the order that RPOP would give them."""
    return [json.loads(element) for element in reversed(client("LRANGE", queue, 0, -1))]


def ack(client, delivery):
    return client("TIMEOUT", "ACK", delivery["id"], delivery["token"])


def answer(client, verb, delivery, *words):
    """A worker's EXTEND, NACK or FAIL."""
    return client("TIMEOUT", verb, delivery["id"], delivery["token"], *words)


def deadline_of(delivery):
    return round(delivery["ttl"] * 1000)


def scan(client, *options):
    """The maps of a whole TIMEOUT SCAN, by id."""
    tasks, cursor = {}, 0
    while cursor != b"0":
        cursor, page = client("TIMEOUT", "SCAN", cursor, *options)
        tasks.update((shown["id"].decode(), shown) for shown in map(as_dict, page))
    return tasks


def let_pass(client, milliseconds):
    """Returns once the dispatcher has got that far, so that what has not happened by then can be asserted."""
    schedule(client, "marker", f"PX {milliseconds} QUEUE markers")
    pop(client, "markers")


@contextlib.contextmanager
def running(command, port):
    """A program that connects to the port in REDIS_PORT. Yields its output."""
    environment = {**os.environ, "REDIS_PORT": str(port), "NODE_PATH": str(CLIENTS / "node_modules"),
                   "PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(["timeout", "30", *command], env=environment, stdout=subprocess.PIPE,
                          text=True) as process:
        try:
            yield process.stdout
        finally:
            process.terminate()
