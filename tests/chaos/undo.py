"""Sweeps, stops and restores through either proxy, each of which has archives of its own."""

from support import Error, as_dict

from .workers import Worker

KEYS = 300


class Archivist(Worker):
    """Only it writes, sweeps and restores its keys, so each is either missing or has its latest value."""

    signs_of_work = ("keys archived", "keys restored", "stops checked")

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.keys = [f"{self.name}:{number}" for number in range(KEYS)]
        self.match = ("MATCH", f"{self.name}:*")
        self.sweep_all = ("LCN", "SWEEP", *self.match, "OLDER-THAN", 0, "TRUST-STAMPS")
        self.acknowledged = {}
        self.in_doubt = {key: set() for key in self.keys}

    def step(self):
        self.write()
        self.random.choice([self.sweep, self.sweep, self.restore, self.stop, self.change_proxy])()
        self.violations += self.wrong_values(self.read() or {}, may_be_missing=True)
        self.stopping.wait(0.03)

    def write(self):
        values = {key: b"%d" % next(self.numbers) + b"v" for key in self.random.sample(self.keys, 40)}
        for (key, value), reply in zip(values.items(),
                                       self.exchange([("SET", *pair) for pair in values.items()])):
            if reply == b"OK":
                self.acknowledged[key] = value
            else:
                self.in_doubt[key].add(value)

    def read(self):
        """None if any reply is in doubt."""
        values = self.exchange([("GET", key) for key in self.keys])
        return None if any(isinstance(value, Error) for value in values) else dict(zip(self.keys, values))

    def count(self, what, command):
        [reply] = self.exchange([command])
        self.counts[what] += 0 if isinstance(reply, Error) else reply

    def sweep(self):
        self.count("keys archived", (*self.sweep_all, "LIMIT", self.random.randint(1, KEYS)))

    def restore(self):
        self.count("keys restored", ("LCN", "RESTORE", *self.match))

    def change_proxy(self):
        self.connection = self.connection and self.connection.close()

    def stop(self):
        """Starts a sweep, and has either proxy stop it."""
        started, passes = self.exchange([(*self.sweep_all, "ASYNC"), ("LCN", "PASSES")])
        if isinstance(started, Error) or isinstance(passes, Error):
            return
        self.change_proxy()
        stops = self.exchange([("LCN", "STOP", each["id"]) for each in map(as_dict, passes)
                               if each["state"] in (b"running", b"lost")
                               and self.name.encode() in each["why"]])
        before = self.read()
        self.stopping.wait(0.05)
        after = self.read()
        if stops and set(stops) == {b"OK"} and before and after:
            self.counts["stops checked"] += 1
            self.violations += [f"deleted after LCN STOP: {key}"
                                for key in self.keys if before[key] and not after[key]]

    def wrong_values(self, values, may_be_missing):
        return [f"not the latest value: {key} is {value!r}, not {self.acknowledged.get(key)!r}"
                for key, value in values.items()
                if value != self.acknowledged.get(key) and value not in self.in_doubt[key]
                and not (may_be_missing and value is None)]

    def audit(self, client):
        client("LCN", "STOP")
        client("LCN", "RESUME", "stop")
        client("LCN", "RESTORE", *self.match)
        values = client.pipeline([("GET", key) for key in self.keys])
        return self.wrong_values(dict(zip(self.keys, values)), may_be_missing=False)
