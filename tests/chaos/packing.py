"""Stamps are packed as fast as they are written, while their slots move. None may go back in time."""

from integration.stamping.helpers import packed_count
from support import Error

from .workers import Worker

TAGS = ["{appender0}", "{app:restrictedappender2}", "{a}", "{b}"]


class Packer(Worker):
    """Rewrites a few of many keys, so that most stamps are packed between two writes, and reads stamps back.

    Half of the keys are in the slots that the faults move.
    """

    settings = ({"stamp_pack_after": "50ms"}, {"stamp_pack_after": "50ms"})
    signs_of_work = ("stamps compared",)

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.keys = [f"packed:{tag}{number}" for tag in TAGS for number in range(150)]
        self.known = {}  # for each key, LCN INFO's reply after its last write, if that is certain
        self.highest = {}
        self.phase = self.loss_phase

    def prepare(self, faults):
        self.pairs = faults.pairs

    def step(self):
        if self.phase != self.loss_phase:
            self.phase, self.known, self.highest = self.loss_phase, {}, {}
        written, read = self.random.sample(self.keys, 2)
        self.known.pop(written, None)
        stored, stamp, other = self.exchange([("SET", written, 1), ("LCN", "INFO", written),
                                              ("LCN", "INFO", read)])
        self.compare(read, other)
        if stored == b"OK" and not isinstance(stamp, Error) and stamp:
            if stamp[1] <= self.highest.get(written, 0):
                self.violations.append(f"number fell: {written} has {stamp[1]} after {self.highest[written]}")
            self.known[written], self.highest[written] = stamp, stamp[1]

    def compare(self, key, stamp):
        """A write whose reply was lost may land late, and so a stamp may only have risen."""
        if key in self.known and not isinstance(stamp, Error) and self.phase == self.loss_phase:
            self.counts["stamps compared"] += 1
            if stamp and (stamp[1] < self.known[key][1] or stamp[3] < self.known[key][3]):
                self.violations.append(f"stamp older than its write: {key} is {stamp}, not {self.known[key]}")

    def audit(self, client):
        stamps = dict(zip(self.known, client.pipeline(("LCN", "INFO", key) for key in self.known)))
        self.counts["stamps packed"] = sum(packed_count(master) for master, _ in self.pairs)
        earlier = len(self.violations)
        for key, stamp in stamps.items():
            self.compare(key, stamp)
        yield from self.violations[earlier:]
        yield from (f"stamp lost: {key}"
                    for key, stamp in stamps.items() if not stamp and self.phase == self.loss_phase)
