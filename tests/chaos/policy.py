"""The two proxies have different rules. What either protects must never be missing, whichever of them
sweeps."""

from support import Error, wait_until

from .workers import Worker

SOON = ("OLDER-THAN", "100ms", "TRUST-STAMPS")
# A never and a stricter rule of the first proxy, LCN PROTECT, and a job queue.
PROTECTED = ["policy:never:", "policy:slow:", "policy:protected:", "policy:bull:mail:"]


class Guard(Worker):
    """Writes keys of each kind beside some that may go, looks for them again, and asks for broad sweeps."""

    settings = ({"sweep": [("policy:never:*", "never"), ("policy:slow:*", "OLDER-THAN", "1d")]},
                {"sweep": [("policy:*", *SOON)]})
    signs_of_work = ("protected keys found", "unprotected keys seen swept")

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.written = []

    def prepare(self, faults):
        first, second = faults.proxies
        second.call("LCN", "PROTECT", "policy:protected:*")
        wait_until(lambda: b"policy:never:* never" in sum(second.call("LCN", "RULES"), []))

    def step(self):
        number = next(self.numbers)
        keys = [f"{prefix}{number}" for prefix in (*PROTECTED, "policy:plain:")]
        replies = self.exchange([("SET", key, 1) for key in keys])
        self.written += [key for key, reply in zip(keys, replies) if reply == b"OK"]
        if self.random.random() < 0.1:
            self.exchange([("LCN", "SWEEP", "MATCH", "policy:*", *SOON)])
        sample = self.random.sample(self.written, min(len(self.written), 10))
        self.violations += self.judge(sample, self.exchange([("EXISTS", key) for key in sample]))
        self.stopping.wait(0.05)

    def judge(self, keys, replies):
        for key, exists in zip(keys, replies):
            if isinstance(exists, Error):
                continue
            if key.startswith("policy:plain:"):
                self.counts["unprotected keys seen swept"] += not exists
            elif exists:
                self.counts["protected keys found"] += 1
            else:
                yield f"protected key missing: {key}"

    def audit(self, client):
        return list(self.judge(self.written, client.pipeline([("EXISTS", key) for key in self.written])))
