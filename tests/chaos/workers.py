"""The load of a chaos run. Each worker remembers what it was told, and at the end holds the data to that."""

import collections
import itertools
import random
import threading
import time

from support import Connection, Error

STALE_AFTER_MS = 400
# Stamps and deadlines are whole milliseconds.
ROUNDING_MS = 2


def now_ms():
    return time.time() * 1000


class Worker(threading.Thread):
    """Sends each command once, through either proxy. Subclasses give `step` and `audit`."""

    # Sent first on each new connection.
    greeting = ()
    # Settings for the first and the second proxy. `sweep` is a list of rules, which are added to the others.
    settings = ({}, {})
    # The counts that its steps must raise above 0. The run goes on until they have.
    signs_of_work = ()
    # For all workers. It is odd during a failover in which Redis may forget what it acknowledges.
    loss_phase = 0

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

    def prepare(self, faults):
        """The servers and proxies of `faults` are up, and no fault has happened yet."""

    def before_partial_loss(self, client):
        """One master of several is about to forget its last writes."""

    def after_partial_loss(self):
        """Its replica has taken over."""

    def connect(self):
        self.connection = Connection(self.random.choice(self.ports))
        if any(isinstance(reply, Error) for reply in self.connection.pipeline(self.greeting)):
            raise ConnectionError

    def exchange(self, commands):
        """A reply for each command, which is an Error if it failed or its outcome is unknown."""
        token = f"{self.name} {next(self.numbers)}".encode()
        phase = self.loss_phase
        try:
            if not self.connection:
                self.connect()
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
        if phase % 2 or phase != self.loss_phase:
            replies = [Error("Redis may have forgotten it")] * len(commands)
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
            key = f"{self.name}:kept:{numbers[0]}"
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


class RestrictedAppender(Appender):
    """Its user cannot write stamps, so the proxy makes them on another connection."""

    greeting = [("AUTH", "app", "pw")]

    def __init__(self, name, *arguments):
        super().__init__(f"app:{name}", *arguments)


class Tenant(Worker):
    """Keeps changing its connection's state, often in vain, and must stay the restricted user that it is."""

    greeting = RestrictedAppender.greeting
    DETOURS = [
        [("SET", "app:tenant", 1), ("WAIT", 0, 0)],
        [("WATCH", "app:tenant"), ("AUTH", "default", "any"), ("AUTH", "app", "pw"), ("UNWATCH",)],
        [("WATCH", "app:tenant"), ("AUTH", "lcnproxy", "wrong"), ("UNWATCH",)],
        [("HELLO", 2, "AUTH", "app", "pw", "SETNAME", "a b")],
        [("BLPOP", "app:empty", 0.001)],
    ]

    def step(self):
        detour = self.random.choice(self.DETOURS)
        replies = self.exchange(detour)
        if any(words[:2] == ("AUTH", "app") and reply != b"OK" for words, reply in zip(detour, replies)):
            self.connection = self.connection and self.connection.close()
        _, user, write, sweep, _ = self.exchange([
            ("WATCH", "app:tenant"), ("ACL", "WHOAMI"), ("SET", "cache:unstamped", 2),
            ("LCN", "SWEEP", "OLDER-THAN", "1d"), ("UNWATCH",)])
        self.counts["rights checked"] += user == b"app"
        if not all(isinstance(reply, Error) or reply == b"app" for reply in (user, write, sweep)):
            self.violations.append(f"borrowed rights: {[user, write, sweep]} after {detour}")
        self.stopping.wait(0.02)

    def audit(self, client):
        stamp = client("LCN", "GET", "cache:unstamped")
        return [f"a refused write took the number {stamp}"] if stamp else []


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
