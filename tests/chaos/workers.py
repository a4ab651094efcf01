"""The load of a chaos run. Each worker remembers what it was told, and at the end holds the data to that."""

import collections
import itertools
import json
import random
import threading
import time

from support import Connection, Error, as_dict

STALE_AFTER_MS = 400
# Stamps and deadlines are whole milliseconds.
ROUNDING_MS = 2


def now_ms():
    return time.time() * 1000


class Worker(threading.Thread):
    """Sends each command once, through either proxy. Subclasses give `step` and `audit`."""

    def __init__(self, name, ports, seed):
        super().__init__(name=name, daemon=True)
        self.ports = ports
        self.random = random.Random(f"{seed} {name}")
        self.numbers = itertools.count()
        self.connection = None
        self.stopping = threading.Event()
        self.violations = []
        self.counts = collections.Counter()

    def run(self):
        try:
            while not self.stopping.wait(0.004):
                self.step()
        except Exception as error:
            self.violations.append(f"{self.name} met a reply that it could not have been owed: {error!r}")

    def exchange(self, commands):
        """A reply for each command, which is an Error if it failed or its outcome is unknown."""
        token = f"{self.name} {next(self.numbers)}".encode()
        try:
            self.connection = self.connection or Connection(self.random.choice(self.ports))
            *replies, echo = self.connection.pipeline([*commands, ("ECHO", token)])
            if echo != token and not isinstance(echo, Error):
                self.violations.append(f"wrong reply: {echo!r} to ECHO {token!r}")
        except OSError as error:
            if isinstance(error, TimeoutError):
                self.violations.append(f"hang: no reply to {commands}")
            if self.connection:
                self.connection.close()
            self.connection = None
            replies = [Error("lost")] * len(commands)
        self.counts["commands failed or in doubt"] += sum(isinstance(reply, Error) for reply in replies)
        return replies


class Appender(Worker):
    """Appends numbers to its own list, so that the list shows every write and each reply names its place."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.places = {}
        self.keys = []

    def step(self):
        numbers = [next(self.numbers) for _ in range(self.random.randint(1, 8))]
        pushes = [("RPUSH", self.name, number) for number in numbers]
        if self.random.random() < 0.2:
            *_, replies = self.exchange([("MULTI",), *pushes, ("EXEC",)])
            replies = [] if isinstance(replies, Error) else replies
        else:
            key = f"kept:{self.name}:{numbers[0]}"
            *replies, stored = self.exchange([*pushes, ("SET", key, 1)])
            self.keys += [key] if stored == b"OK" else []
        self.places |= {number: at for number, at in zip(numbers, replies) if not isinstance(at, Error)}

    def audit(self, client):
        journal = [int(number) for number in client("LRANGE", self.name, 0, -1)]
        self.counts["writes acknowledged"] = len(self.places) + len(self.keys)
        yield from (f"write applied {times} times: {self.name} {number}"
                    for number, times in collections.Counter(journal).items() if times > 1)
        yield from (f"write lost or reply wrong: {self.name} {number} is not at place {place}"
                    for number, place in self.places.items() if journal[place - 1:place] != [number])
        for start in range(0, len(self.keys), 1000):
            keys = self.keys[start:start + 1000]
            stamps = client.pipeline(("LCN", "GET", key) for key in keys)
            yield from (f"key gone or unstamped: {key}" for key, lcn in zip(keys, stamps) if type(lcn) != int)


class Cacher(Worker):
    """Rewrites keys as they go stale, and soon looks again: a key may be gone only if it was old enough."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.written_ms = {}
        self.recent = collections.deque([0], maxlen=40)

    def step(self):
        fresh = self.random.sample(range(400), 3)
        keys = [f"cache:{self.name}:{number}" for number in {*fresh, self.random.choice(self.recent)}]
        self.recent.extend(fresh)
        sent_ms = now_ms()
        for key, old in zip(keys, self.exchange([("SET", key, key, "GET") for key in keys])):
            if not isinstance(old, Error):
                self.judge(key, old)
                self.written_ms[key] = sent_ms

    def judge(self, key, old):
        if old is None and key in self.written_ms:
            self.counts["stale keys seen swept"] += 1
            if (age := now_ms() - self.written_ms[key]) < STALE_AFTER_MS - ROUNDING_MS:
                self.violations.append(f"live key swept: {key}, at most {age:.0f} ms old")
        elif old not in (None, key.encode()):
            self.violations.append(f"wrong reply: {old!r} for {key}")

    def audit(self, client):
        return []


class Sweeper(Worker):
    """Asks for passes, beside those of the background sweepers."""

    def step(self):
        [swept] = self.exchange([("LCN", "SWEEP", "MATCH", "cache:*", "OLDER-THAN", f"{STALE_AFTER_MS}ms")])
        self.counts["sweeps asked for and finished"] += not isinstance(swept, Error)
        self.stopping.wait(0.2)

    def audit(self, client):
        return [] if client("EXISTS", "cache:unstamped") else ["live key swept: cache:unstamped"]


class Scheduler(Worker):
    """Sets and cancels tasks. Nobody takes them off their list or stream, so those show every delivery."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.list, self.stream = f"{self.name}:list", f"{self.name}:stream"
        self.deadlines_ms, self.owed, self.cancelled = {}, set(), set()

    def step(self):
        task = f"{self.name}:{next(self.numbers)}"
        self.deadlines_ms[task] = int(now_ms()) + self.random.randrange(1000)
        target = self.random.choice([("QUEUE", self.list), ("STREAM", self.stream)])
        accepted, newest = self.exchange([("TIMEOUT", "SET", task, "PXAT", self.deadlines_ms[task], *target),
                                          ("LINDEX", self.list, 0)])
        if isinstance(newest, bytes):
            self.violations += self.earliness(json.loads(newest)["id"], now_ms())
        [removed] = self.exchange([("TIMEOUT", "CANCEL", task)]) if self.random.random() < 0.1 else [0]
        if removed == 1:
            self.cancelled.add(task)
        elif removed == 0 and accepted == b"OK":
            self.owed.add(task)

    def earliness(self, task, seen_ms):
        early_ms = self.deadlines_ms[task] - seen_ms
        return [f"task early: {task}, by {early_ms:.0f} ms or more"] if early_ms >= ROUNDING_MS else []

    def arrivals(self, client):
        """Each delivery's task and time, which only a stream records."""
        listed = [(json.loads(task)["id"], now_ms()) for task in client("LRANGE", self.list, 0, -1)]
        return listed + [(as_dict(fields)["id"].decode(), int(entry.split(b"-")[0]))
                         for entry, fields in client("XRANGE", self.stream, "-", "+")]

    def audit(self, client):
        give_up = time.monotonic() + 20
        while self.owed - dict(self.arrivals(client)).keys() and time.monotonic() < give_up:
            time.sleep(0.1)
        arrivals = self.arrivals(client)
        fired = collections.Counter(task for task, _ in arrivals)
        self.counts["tasks fired"] = len(fired)
        yield from (f"task lost: {task}" for task in self.owed - fired.keys())
        yield from (f"task fired {times} times: {task}" for task, times in fired.items() if times > 1)
        yield from (f"cancelled task fired: {task}" for task in self.cancelled & fired.keys())
        for task, arrived_ms in arrivals:
            yield from self.earliness(task, arrived_ms)
