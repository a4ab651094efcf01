"""Seeded random writes, sweeps, flushes and kills through two proxies, against a model of what may go.

Each key is a counter, so that a write's reply shows whether the key had been deleted before it. Sweeps run
ASYNC and by rule, so they overlap the writes."""

import random
from dataclasses import dataclass, field

import pytest

from integration.sweeping.helpers import keys_of, names, status
from support import wait_until

LAG = 400
KEYS = names("lag:", 200) + names("keep:", 50) + names("plain:", 350)
SETTINGS = {"sweep": [("lag:*", "LAG", LAG, "TRUST-STAMPS"), ("keep:*", "never")], "sweep_interval": "5ms",
            "sweep_time_percent": 50}


@dataclass
class Database:
    current: int = 0
    values: dict = field(default_factory=dict)
    numbers: dict = field(default_factory=dict)
    condemned: set = field(default_factory=set)  # met an LCN SWEEP's condition, and not written since
    losses: int = 0

    def note_loss(self, key):
        lags = key.startswith("lag:") and self.numbers[key] < self.current - LAG
        assert lags or key in self.condemned, f"{key} was deleted at {self.numbers[key]} of {self.current}"
        del self.values[key], self.numbers[key]
        self.losses += 1

    def write(self, client, keys):
        first = self.current + 1
        self.current += len(keys)
        replies = client.pipeline([("INCR", key) for key in keys])
        for number, (key, value) in enumerate(zip(keys, replies), first):
            if value == 1 and key in self.values:
                self.note_loss(key)
            assert value == self.values.get(key, 0) + 1
            self.values[key], self.numbers[key] = value, number
            self.condemned.discard(key)
        assert client("LCN", "CURRENT") == self.current

    def sweep(self, client, below):
        client("LCN", "SWEEP", "BELOW", below, "TRUST-STAMPS", "ASYNC")
        self.condemned |= {key for key, lcn in self.numbers.items() if lcn < below and key[:5] != "keep:"}

    def compare(self, direct):
        present = keys_of(direct)
        assert present <= set(self.values)
        for key in set(self.values) - present:
            self.note_loss(key)


@pytest.mark.parametrize("seed", [1, 2])
def test_no_key_that_fails_its_rule_is_ever_deleted(start_proxy, redis, seed):
    chance = random.Random(seed)
    proxies = [start_proxy(redis, **SETTINGS) for _ in range(2)]
    models, losses = {0: Database(), 4: Database()}, 0
    for _ in range(160):
        proxy, db, roll = chance.choice(proxies), chance.choice(list(models)), chance.random()
        model = models[db]
        with proxy.connect(db=db) as client, redis.connect(db=db) as direct:
            if roll < 0.8:
                model.write(client, chance.sample(KEYS, chance.randint(1, 120)))
            elif roll < 0.94:
                wait_until(lambda: status(client).get("pass") != b"sweep")
                model.sweep(client, chance.randint(0, model.current + 1))
            elif roll < 0.97:
                client("FLUSHDB")
                losses, models[db] = losses + model.losses, Database()
            else:
                proxy.restart()
            models[db].compare(direct)
    assert losses + sum(model.losses for model in models.values()) > 200
