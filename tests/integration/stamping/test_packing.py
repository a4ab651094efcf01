"""Cold stamps are packed into buckets, where they take little room and answer as they did before."""

import random
import struct

import pytest

from integration.stamping.helpers import (LAYOUT, STAMPS, burst, calls_of, fill_to, loose, masters_of,
                                          pack_all, packed_count,
                                          stamped)
from integration.sweeping.helpers import DAY, names, plant, scan_all
from support import commands, wait_until
from support.acl import add_app_user, add_proxy_user

# With this salt the SHA-1s of these two names agree in their first 52 bits.
SALT, TWINS = b"collides", ["twin:03ab2a61e77a0", "twin:413cb9a1c6fd3"]


@pytest.fixture(params=["standalone", "cluster"])
def servers(request):
    return request.getfixturevalue("redis" if request.param == "standalone" else "cluster")


def infos(client, keys):
    return client.pipeline(("LCN", "INFO", key) for key in keys)


def stamp_bytes(servers):
    return sum(node.call("MEMORY", "USAGE", name, "SAMPLES", 0) for node in masters_of(servers)
               for name in node.call("KEYS", STAMPS + "*"))


def test_a_packed_stamp_takes_under_30_bytes_and_answers_as_before(servers, start_proxy):
    """The keys fill each slot as a million keys would. `make bench ARGS=stamp-size` has the real thing."""
    proxy = start_proxy(servers, **add_proxy_user(servers))
    client, keys = proxy.connect(), [f"{{{n % 100}}}{'long' * (n % 40)}{n}" for n in range(6100)]
    burst(client, keys, "v")
    before, numbers = infos(client, keys[::7]), scan_all(client)
    client("PROXY", "CONFIG", "SET", "stamp-pack-after", "0")
    wait_until(lambda: proxy.stats()["stamps_packed"] == len(keys))
    assert not loose(servers) and stamp_bytes(servers) <= 30 * len(keys)
    assert infos(client, keys[::7]) == before and scan_all(client) == numbers
    wait_until(lambda: (proxy.stats()["stamps_stored"], proxy.stats()["stamps_loose"]) == (len(keys), 0))

    burst(client, keys[:100], "w")
    assert client("LCN", "SWEEP", "BELOW", max(numbers.values()) + 1, "TRUST-STAMPS") == len(keys) - 100
    assert stamped(servers) >= set(keys[:100])


def test_only_stamps_that_are_old_enough_are_packed(redis, direct, start_proxy):
    plant(direct, "cold", 500, age=DAY)
    plant(direct, "warm", 500, age=0)
    direct("HSET", STAMPS, "warm0", "damaged")
    start_proxy(redis)
    wait_until(lambda: packed_count(redis) == 500)
    assert loose(redis) == set(names("warm", 500))


@pytest.mark.parametrize("restricted", [False, True])
def test_no_stamp_removes_the_packed_stamp_with_the_loose_one(servers, start_proxy, restricted):
    client = start_proxy(servers).connect()
    client.pipeline(commands("SET app:both 1; SET app:packed 1; SET app:other 1"))
    pack_all(start_proxy, servers)
    client("SET", "app:both", 2)
    exempting = start_proxy(servers, no_stamp=[("app:both",), ("app:packed",)])
    exempting.connect(**add_app_user(servers) if restricted
                      else {}).pipeline(commands("SET app:both 3; SET app:packed 3"))
    assert stamped(servers) == {"app:other"} and packed_count(servers) == 1


def test_packing_works_with_memory_full_and_makes_room(redis, direct, start_proxy):
    prefix = "k" * 100  # so that packing frees more than the proxy takes
    plant(direct, prefix, 20_000, age=60)
    client = start_proxy(redis).connect()
    fill_to(redis, 1.1)
    wait_until(lambda: direct.reply("SET", "new", 1) == b"OK")
    direct("CONFIG", "SET", "maxmemory", 0)
    assert client.pipeline(("LCN", "GET", key)
                           for key in names(prefix, 20_000)[::50]) == list(range(1, 20_001, 50))


def test_adopt_and_import_store_packed_stamps(servers, start_proxy):
    client = start_proxy(servers, no_stamp="*").connect()
    burst(client, names("{a}", 2000), "v")
    client("SET", "lcn:{a}0", 7)
    client("PROXY", "CONFIG", "SET", "no-stamp", "lcn:*")
    assert [client("LCN", "IMPORT"), client("LCN", "ADOPT"), client("LCN", "GET", "{a}0")] == [1, 1999, 7]
    assert not loose(servers) and packed_count(servers) == 2000 and stamp_bytes(servers) <= 30 * 2000


def adopt_long_ago(client, keys):
    for first in range(0, len(keys), 1000):
        client("LCN", "SETTIME",
               *(word for key in keys[first:first + 1000] for word in (key, 1_700_000_000_000)))


def forget_backdating(servers):
    """As if SETTIME had run more than ten seconds ago."""
    for node in masters_of(servers):
        for name in node.call("KEYS", STAMPS + "*"):
            if layout := node.call("HGET", name, LAYOUT):
                node.call("HSET", name, LAYOUT, layout[:20] + bytes(6))


def test_the_packed_stamps_of_keys_that_are_gone_are_cleared(servers, start_proxy):
    proxy = start_proxy(servers, no_stamp="*", **add_proxy_user(servers))
    unstamping, client = proxy.connect(), start_proxy(servers).connect()
    keys = [f"{{{n % 30}}}{n}" for n in range(3000)]
    burst(unstamping, keys, "v")
    adopt_long_ago(client, keys)
    forget_backdating(servers)
    before = stamp_bytes(servers)
    for node in masters_of(servers):
        node.connect().pipeline([*(("DEL", key) for key in keys[300:]), ("RENAME", keys[0], "{0}renamed")])
    wait_until(lambda: packed_count(servers) == 299)
    assert stamped(servers) == set(keys[1:300]) and stamp_bytes(servers) < before / 3


def test_a_key_that_is_dated_while_orphans_are_sought_keeps_its_stamp(redis, direct, start_proxy):
    plant(direct, "k", 3000)
    pack_all(start_proxy, redis)
    proxy = start_proxy(redis, sweep_time_percent=1)
    client, copied = proxy.connect(), []
    direct("DEL", *names("k", 2000))
    # Until the search has begun, and has long been through the keys.
    scans = [calls_of(redis, "scan")] * 300
    while scans[-1] == scans[0] or scans[-1] != scans[-300]:
        copied.append(f"copied{len(copied)}")
        direct("SET", copied[-1], 1)
        adopt_long_ago(client, copied[-1:])
        scans.append(calls_of(redis, "scan"))
    assert stamped(redis) >= set(copied)


def test_keys_that_expire_keep_their_names_for_the_change_feed(redis, direct, start_proxy):
    plant(direct, "early", 50)
    direct.pipeline(("EXPIRE", key, 1000) for key in names("early", 20))
    pack_all(start_proxy, redis)
    plant(direct, "late", 50)
    direct.pipeline(("EXPIRE", key, 1000) for key in names("late", 20))
    client = start_proxy(redis, changes_retention="1h", stamp_pack_after=0).connect()
    expiring = {*names("early", 20), *names("late", 20)}
    wait_until(lambda: loose(redis) == expiring and packed_count(redis) == 60)
    cursor, gone = client("LCN", "CHANGES", "$")[0], set()
    direct.pipeline(("PEXPIRE", key, 1) for key in expiring)
    while gone != expiring:
        cursor, changes = client("LCN", "CHANGES", cursor, "BLOCK", 15_000)
        assert changes
        gone |= {key.decode() for key, _, state in changes if state == b"gone"}


class Model:
    """What each key's stamp must be. No stamp may ever be older than its key's last write."""

    def __init__(self, redis, proxy, exempting, seed):
        self.direct, self.proxy, self.exempting = redis.connect(), proxy, exempting.connect()
        self.client, self.random = proxy.connect(), random.Random(seed)
        self.stamps = {}  # for each key, what LCN INFO said just after its last write
        self.flush()

    def some_keys(self, most):
        return [f"k{self.random.randrange(3000)}" for _ in range(self.random.randint(1, most))]

    def existing(self, most):
        keys = sorted(set(self.stamps) - set(TWINS))
        return self.random.sample(keys, min(len(keys), self.random.randint(1, most)))

    def run(self, client, writes, keys):
        current = self.client("LCN", "CURRENT")
        client.pipeline(writes)
        self.stamps |= zip(keys, infos(self.client, keys))
        self.of_twins += [self.stamps[key] for key in keys if key in TWINS]
        assert all(self.stamps[key] is None if client is self.exempting else self.stamps[key][1] > current
                   for key in keys)

    def write(self):
        keys = [*self.some_keys(400), self.random.choice(TWINS)]
        self.run(self.client, [("SET", key, 1) for key in keys], keys)

    def write_many_at_once(self):
        keys = self.some_keys(200)
        self.run(self.client, [("MSET", *(word for key in keys for word in (key, 1)))], keys)

    def write_without_stamp(self):
        keys = self.some_keys(100)
        self.run(self.exempting, [("SET", key, 1) for key in keys], keys)

    def touch(self):
        if keys := self.existing(20):
            self.run(self.client, [("LCN", "TOUCH", *keys)], keys)

    def rename(self):
        for old, new in zip(self.existing(5), self.some_keys(5)):
            if old != new:
                del self.stamps[old]
                self.run(self.random.choice([self.client, self.exempting]), [("RENAME", old, new)], [new])

    def remove(self):
        for key in self.existing(150):
            del self.stamps[key]
            self.random.choice([self.client,
                                self.direct])(*self.random.choice([("DEL", key), ("PEXPIREAT", key, 1)]))

    def sweep(self):
        below = self.random.randint(1, self.client("LCN", "CURRENT") // 2 + 1)
        stale = [key for key, info in self.stamps.items() if key not in TWINS and info and info[1] < below]
        assert self.client("LCN", "SWEEP", "MATCH", "k*", "BELOW", below, "TRUST-STAMPS") == len(stale)
        for key in stale:
            del self.stamps[key]

    def kill_while_packing(self):
        """A proxy packs as soon as it starts."""
        self.proxy.restart()
        if self.random.random() < 0.7:
            wait_until(lambda: not loose(self.direct) & set(self.stamps))
        self.client = self.proxy.connect()

    def flush(self):
        self.direct.pipeline([("MULTI",), ("FLUSHDB",),
                              ("HSET", STAMPS, LAYOUT, struct.pack(">8sIII6x", SALT, 1, 0, 0)), ("EXEC",)])
        self.stamps.clear()
        self.of_twins = []  # each of these may have been packed into the entry that the twins share

    def check(self):
        keys = list(self.stamps)
        for key, info in zip(keys, infos(self.client, keys)):
            allowed = [self.stamps[key]]
            if key in TWINS:
                allowed += [later for later in self.of_twins if later[1] > allowed[0][1]]
            assert info in allowed, key
        packed_count(self.direct)


@pytest.mark.parametrize("seed", [1, 2])
def test_stamps_follow_a_model(redis, start_proxy, seed):
    model = Model(redis, start_proxy(redis, stamp_pack_after=0), start_proxy(redis, no_stamp="*"), seed)
    actions = [*[model.write, model.kill_while_packing] * 3, model.write_many_at_once,
               model.write_without_stamp,
               model.touch, model.rename, model.remove, model.sweep]
    for round_number in range(3):
        for action in model.random.sample(actions, len(actions)):
            action()
            model.check()
        if round_number == 0:
            model.flush()


def test_keys_with_one_fingerprint_share_the_later_stamp(redis, direct, start_proxy):
    direct("HSET", STAMPS, LAYOUT, struct.pack(">8sIII6x", SALT, 1, 0, 0))
    client = start_proxy(redis).connect()
    client.pipeline(("SET", twin, 1) for twin in TWINS)
    older = direct("HGET", STAMPS, TWINS[0])
    pack_all(start_proxy, redis)
    direct("HSET", STAMPS, TWINS[0], older)
    pack_all(start_proxy, redis)
    assert packed_count(redis) == 1 and [client("LCN", "GET", twin) for twin in TWINS] == [2, 2]
