"""The workers of a chaos run that use TIMEOUT."""

import collections
import json
import time

from support import as_dict

from .workers import ROUNDING_MS, Worker, now_ms


class Scheduler(Worker):
    """Sets and cancels tasks. Nobody takes them off their list or stream, so those show every delivery."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.list, self.stream = f"{self.name}:list", f"{self.name}:stream"
        self.deadlines_ms, self.owed, self.cancelled = {}, set(), set()
        self.delivered_before_loss, self.in_doubt = None, set()

    def before_partial_loss(self, client):
        self.delivered_before_loss = dict(self.arrivals(client)).keys()

    def after_partial_loss(self):
        """One server forgets a delivery and its record together. Of two, one may forget and the other not."""
        due = {task for task, deadline_ms in self.deadlines_ms.copy().items() if deadline_ms <= now_ms()}
        self.in_doubt |= due - self.delivered_before_loss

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
        self.owed -= self.in_doubt
        give_up = time.monotonic() + 20
        while self.owed - dict(self.arrivals(client)).keys() and time.monotonic() < give_up:
            time.sleep(0.1)
        arrivals = self.arrivals(client)
        fired = collections.Counter(task for task, _ in arrivals)
        self.counts["tasks fired"] = len(fired)
        yield from (f"task lost: {task}" for task in self.owed - fired.keys())
        yield from (f"task fired {times} times: {task}" for task, times in fired.items()
                    if times > 1 + (task in self.in_doubt))
        yield from (f"cancelled task fired: {task}" for task in self.cancelled & fired.keys())
        for task, arrived_ms in arrivals:
            yield from self.earliness(task, arrived_ms)


class Retrier(Worker):
    """Pops its own tasks and answers each in a random way. What a reply of 1 promises must then hold."""

    DELAY_MS = 400

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.queue = f"{self.name}:queue"
        self.must_exist = set()
        self.not_before = {}  # by task: an attempt, and the earliest time for those after it
        self.settled = {}  # by task: ACK or FAIL, and the attempt that it answered

    def step(self):
        if self.random.random() < 0.2:
            self.schedule(f"{self.name}:{next(self.numbers)}")
        if self.random.random() < 0.02:
            self.exchange([("TIMEOUT", self.random.choice(["PAUSE", "RESUME", "RESUME"]), self.queue)])
        [copy] = self.exchange([self.random.choice([
            ("RPOP", self.queue), ("TIMEOUT", "POP", self.queue),
            ("TIMEOUT", "POP", self.queue, "BLOCK", 5, "LEASE", "200ms")])])
        copy = copy[1] if isinstance(copy, list) else copy
        if isinstance(copy, bytes):
            copy = json.loads(copy)
            self.judge(copy["id"], copy["attempt"])
            if copy["id"] not in self.settled:
                self.answer(copy["id"], copy["attempt"], copy["token"])

    def schedule(self, task):
        later_ms = int(now_ms()) + self.DELAY_MS
        accepted, moved = self.exchange([
            ("TIMEOUT", "SET", task, "PX", 100, "QUEUE", self.queue, "RETRY", "100ms", "ATTEMPTS", 3),
            ("TIMEOUT", "RESCHEDULE", task, "PXAT", later_ms, self.random.choice(["GT", "LT"]))])
        if accepted == b"OK":
            self.must_exist.add(task)
        if moved == 1:
            self.not_before[task] = 0, later_ms

    def judge(self, task, attempt):
        free_attempt, time_ms = self.not_before.get(task, (0, 0))
        if attempt > free_attempt and time_ms - now_ms() >= ROUNDING_MS:
            self.violations.append(f"task early: attempt {attempt} of {task}, which was put off")
        # ACK takes an earlier attempt's token too, so a later copy may have been in the queue already.
        if task in self.settled and self.settled[task][0] == "FAIL" and attempt > self.settled[task][1]:
            self.violations.append(f"task delivered after FAIL: {task}")

    def answer(self, task, attempt, token):
        verb, *options = self.random.choice([
            ("ACK",), ("FAIL", "REASON", task), ("EXTEND", f"{self.DELAY_MS}ms"),
            ("NACK", "DELAY", f"{self.DELAY_MS}ms")])
        if verb == "ACK":
            self.must_exist.discard(task)
        sent_ms = now_ms()
        if self.exchange([("TIMEOUT", verb, task, token, *options)]) != [1]:
            return
        self.counts["tasks answered"] += 1
        if verb in ("ACK", "FAIL"):
            self.settled[task] = verb, attempt
        else:
            self.not_before[task] = attempt, sent_ms + self.DELAY_MS

    def audit(self, client):
        cursor, tasks = 0, {}
        while cursor != b"0":
            cursor, page = client("TIMEOUT", "SCAN", cursor, "QUEUE", self.queue, "COUNT", 1000)
            tasks |= {task["id"].decode(): task for task in map(as_dict, page)}
        yield from (f"task lost: {task}" for task in self.must_exist - tasks.keys())
        for task, (verb, _) in self.settled.items():
            found = tasks.get(task) and (tasks[task]["state"], tasks[task]["reason"])
            if found != (None if verb == "ACK" else (b"dead", task.encode())):
                yield f"{task} is {found} after {verb}"
        if (removed := client("TIMEOUT", "CANCELALL", "QUEUE", self.queue)) != len(tasks):
            yield f"CANCELALL removed {removed} of {len(tasks)} tasks"
