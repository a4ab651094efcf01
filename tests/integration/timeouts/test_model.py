"""Random commands of every kind, with stale tokens among them, against a model of a task's life.

Every delay is either an hour or more, which never passes, or so short that the model waits for it at once.
SEED in the environment gives other commands.
"""

import dataclasses
import fnmatch
import json
import os
import random

from integration.timeouts.helpers import let_pass, queues, scan, task
from support import wait_until

IDS = ["a:1", "a:2", "b:1", "b:2"]
QUEUES = ["left", "right"]
FAR = 4102444800000


@dataclasses.dataclass
class Task:
    queue: str
    payload: str
    attempts: int  # 0 without RETRY
    repeats: bool
    deadline: int | None  # None where the clock decides it
    state: str = "pending"
    tokens: list = dataclasses.field(default_factory=list)  # of the current firing
    reason: str | None = None
    explained: bool = False
    failed_ticks: int = 0
    tick: int | None = None  # of a task that was set anew during a firing

    def shown(self):
        return {"state": self.state.encode(), "attempt": len(self.tokens), "queue": self.queue.encode(),
                "payload": self.payload.encode(), "reason": self.reason and self.reason.encode(),
                **({"failed_ticks": self.failed_ticks} if self.repeats else {}),
                **({"deadline": self.deadline} if self.deadline else {})}


class Model:
    def __init__(self, clients, seed):
        self.clients = clients
        self.random = random.Random(seed)
        self.tasks = {}
        self.all_tokens = ["1-1"]
        self.history = []

    def expect(self, reply, *words):
        self.history.append(words)
        assert self.random.choice(self.clients)("TIMEOUT", *words) == reply, self.history[-12:]
        return reply

    # What follows from a command

    def deliver(self, *task_ids):
        """Pops the copies that are now due."""
        client, due = self.clients[0], list(task_ids)
        while due:
            queue = self.tasks[due[0]].queue
            pop = self.random.choice([("BLPOP" if queue == "right" else "BRPOP", queue, 15),
                                      ("TIMEOUT", "POP", queue, "BLOCK", 15000)])
            copy = json.loads(client(*pop)[1])
            due.remove(copy["id"])
            model = self.tasks[copy["id"]]
            assert (model.queue, model.payload) == (queue, copy["payload"])
            if not model.attempts:
                self.finish(copy["id"])
                continue
            assert copy["attempt"] == len(model.tokens) + 1 and copy["token"] not in self.all_tokens
            model.state = "delivered"
            model.tokens.append(copy["token"])
            self.all_tokens.append(copy["token"])

    def finish(self, task_id):
        model = self.tasks.pop(task_id)
        if model.repeats:
            self.tasks[task_id] = dataclasses.replace(model, state="pending", tokens=[], deadline=model.tick,
                                                      tick=None, explained=False)
        self.await_agreement(task_id)

    def fail(self, task_id, reason):
        model = self.tasks[task_id]
        model.reason = model.reason if model.explained else reason
        model.state = "dead"
        if model.repeats:
            model.failed_ticks += 1
            self.finish(task_id)
        self.await_agreement(task_id)

    def agrees(self, task_id, shown):
        model = self.tasks.get(task_id)
        return model.shown().items() <= shown.items() if model and shown else model is shown

    def await_agreement(self, task_id):
        """In a Cluster a copy can be popped before its push is recorded."""
        wait_until(lambda: self.agrees(task_id, task(self.clients[0], task_id)),
                   what=f"{self.tasks.get(task_id)} after {self.history[-12:]}")

    # The commands

    def set(self, task_id):
        choose = self.random.choice
        queue, payload, attempts = choose(QUEUES), f"p{len(self.history)}", choose([0, 1, 2, 3, 3])
        repeat = choose([[], [], ["EVERY", "1d"], ["CRON", "0 0 29 2 *"]])
        condition = choose([[], [], ["NX"], ["XX"]])
        old = self.tasks.get(task_id)
        keeps_firing = old and old.repeats and old.state == "delivered" and repeat and attempts
        deadline = None if "CRON" in repeat else FAR if keeps_firing else choose([0, 0, FAR])
        attempts = old.attempts if keeps_firing else attempts
        words = ["QUEUE", queue, "PAYLOAD", payload, *repeat, *condition]
        words += [] if deadline is None else ["PXAT", deadline] if deadline else ["EX", -1]
        words += ["RIGHT"] if queue == "right" else []
        if attempts:
            words += ["RETRY", "1h", "ATTEMPTS", attempts, *choose([[], ["BACKOFF", 2, "JITTER", 0.5]])]
            words += choose([[], ["NOOVERLAP"]]) if repeat else []
        forbidden = condition == (["NX"] if task_id in self.tasks else ["XX"])
        if self.expect(None if forbidden else b"OK", "SET", task_id, *words):
            new = self.tasks[task_id] = Task(queue, payload, attempts, bool(repeat), deadline)
            if keeps_firing:
                new.state, new.tokens, new.explained = "delivered", old.tokens, old.explained
                new.deadline, new.tick = None, deadline
                new.reason = old.reason if old.explained else None
            elif deadline == 0:
                self.deliver(task_id)

    def reschedule(self, task_id):
        model = self.tasks.get(task_id)
        pending = bool(model) and model.state == "pending"
        if self.random.random() < 0.6:
            if self.expect(pending, "RESCHEDULE", task_id, "PX", 0, *self.random.choice([[], ["LT"]])):
                model.deadline = None
                self.deliver(task_id)
            return
        old, new = pending and model.deadline or 0, FAR + self.random.randrange(3)
        condition, moves = self.random.choice([([], new != old), (["GT"], new > old), (["LT"], new < old)])
        if self.expect(pending and moves, "RESCHEDULE", task_id, "PXAT", new, *condition):
            model.deadline = new

    def pick_token(self, task_id):
        """A token, whether it is of the current firing, and whether it is the latest of an open one."""
        model = self.tasks.get(task_id)
        tokens = model.tokens if model else []
        token = self.random.choice([*tokens, *tokens[-1:] * 3, self.random.choice(self.all_tokens[-6:])])
        return token, token in tokens, [token] == tokens[-1:] and model.state == "delivered"

    def ack(self, task_id):
        token, current, _ = self.pick_token(task_id)
        if self.expect(current, "ACK", task_id, token):
            self.finish(task_id)

    def extend(self, task_id):
        token, _, latest = self.pick_token(task_id)
        duration = self.random.choice(["1ms", "2h"])
        if self.expect(latest, "EXTEND", task_id, token, duration) and duration == "1ms":
            made = len(self.tasks[task_id].tokens)
            if made < self.tasks[task_id].attempts:
                self.deliver(task_id)
            else:
                self.fail(task_id, f"not acknowledged after {made} deliver{'y' if made == 1 else 'ies'}")

    def report_failure(self, verb, task_id, *words):
        token, _, latest = self.pick_token(task_id)
        reason = self.random.choice([[], ["REASON", f"r{len(self.history)}"]])
        if self.expect(latest, verb, task_id, token, *words, *reason) and reason:
            self.tasks[task_id].reason, self.tasks[task_id].explained = reason[1], True
        return latest

    def nack(self, task_id):
        delay = self.random.choice([[], ["DELAY", 0], ["DELAY", 0], ["DELAY", "3h"]])
        if not self.report_failure("NACK", task_id, *delay):
            return
        if len(self.tasks[task_id].tokens) == self.tasks[task_id].attempts:
            self.fail(task_id, "a worker sent NACK, and no attempt was left")
        elif 0 in delay:
            self.deliver(task_id)

    def give_up(self, task_id):
        if self.report_failure("FAIL", task_id):
            self.fail(task_id, "a worker sent FAIL")

    def cancel(self, task_id):
        self.expect(bool(self.tasks.pop(task_id, None)), "CANCEL", task_id)

    def revive(self, task_ids):
        for task_id in task_ids:
            model = self.tasks[task_id]
            model.tokens, model.reason, model.explained = [], None, False
        self.deliver(*task_ids)

    def requeue(self, task_id):
        if self.expect(task_id in self.tasks and self.tasks[task_id].state == "dead", "REQUEUE", task_id):
            self.revive([task_id])

    def search(self, _):
        for task_id in IDS:
            self.await_agreement(task_id)
        for name, row in queues(self.clients[0], *QUEUES).items():
            states = [model.state for model in self.tasks.values() if model.queue == name]
            assert [row["scheduled"], row["running"] + row["retrying"], row["dead"]] == [
                states.count(state) for state in ("pending", "delivered", "dead")]
        choose = self.random.choice
        pattern, queue = choose(["*", "a:*", "*:2"]), choose([None, *QUEUES])
        state = choose([None, None, "pending", "delivered", "dead"])
        words = ["MATCH", pattern, *(["QUEUE", queue] if queue else []), *(["STATE", state] if state else [])]
        found = {task_id: model.state for task_id, model in self.tasks.items()
                 if fnmatch.fnmatch(task_id, pattern) and queue in (None, model.queue)
                 and state in (None, model.state)}
        verb = choose(["SCAN", "COUNT", "CANCELALL", "REQUEUEALL"])
        if verb == "SCAN":
            shown = scan(self.clients[0], *words)
            assert shown.keys() == found.keys() and all(self.agrees(*pair) for pair in shown.items())
        elif verb == "COUNT":
            self.expect(list(found.values()).count(state or "pending"), verb, *words)
        elif verb == "CANCELALL":
            self.expect(len([self.tasks.pop(task_id) for task_id in found]), verb, *words)
        else:
            dead = [task_id for task_id in found if found[task_id] == "dead"]
            self.expect(len(dead), verb, *words)
            self.revive(dead)

    def step(self):
        commands = {self.set: 5, self.reschedule: 4, self.ack: 2, self.extend: 4, self.nack: 5,
                    self.give_up: 2, self.cancel: 0.5, self.requeue: 2, self.search: 1}
        [command] = self.random.choices(list(commands), commands.values())
        command(self.random.choice(IDS))


def test_tasks_live_as_the_model_says(start_proxy, upstream):
    clients = [start_proxy(upstream).connect(protocol=protocol) for protocol in (2, 3)]
    model = Model(clients, int(os.environ.get("SEED", 1)))
    for _ in range(700):
        model.step()
    let_pass(clients[0], 100)
    assert [clients[0]("LLEN", queue) for queue in QUEUES] == [0, 0]
    assert all(model.agrees(task_id, task(clients[0], task_id)) for task_id in IDS)
    assert len(model.all_tokens) > 50
