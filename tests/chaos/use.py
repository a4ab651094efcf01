"""Keys are used in every way that counts, through saves, restarts and failovers. The checker knows when each
was last used, and asserts that none goes early and that all go in the end.

It has a run of its own, because a client that goes past the proxies must hold still around some faults:
nobody can know what it does during a save, or between the last pass and the end of a server.
"""

import collections
import contextlib
import random
import threading
import time
from contextlib import ExitStack, closing

from support import Connection, Error, Proxy, ReplyError, wait_until

from .faults import ClusterFaults, SentinelFaults
from .workers import Worker

DURATION = 8
RULES = [("read:*", "UNUSED-FOR", f"{DURATION}s"), ("written:*", "OLDER-THAN", f"{DURATION}s")]
POPULATION = 40
# The key's name is no KEYS argument, so it gets no stamp.
REWRITE = "return redis.call('EXISTS', ARGV[1]) == 1 and redis.call('APPEND', ARGV[1], '!') or 0"


class User(Worker):
    """Makes keys, and uses each in one way at random moments, some too far apart for the key to last."""

    past_proxies = False
    prefix = "read"

    def __init__(self, faults, *arguments):
        super().__init__(*arguments)
        self.faults = faults
        self.used_at, self.due_at = {}, {}

    def step(self):
        if len(self.due_at) < POPULATION:
            key, now = f"{self.prefix}:{{{self.name}{next(self.numbers)}}}", time.time()
            if self.exchange([("SET", key, "value")]) == [b"OK"]:
                self.note_use(key, now)
        key = min(self.due_at, key=self.due_at.get, default=None)
        if key and self.due_at[key] <= time.time():
            with self.faults.direct_use if self.past_proxies else contextlib.nullcontext():
                now = time.time()
                self.judge(key, now, self.use(key))
        self.stopping.wait(0.02)

    def note_use(self, key, when):
        self.used_at[key] = when
        self.due_at[key] = when + DURATION * self.random.choice([0.3, 0.6, 0.9, 0.95, 1.6])

    def judge(self, key, began, found):
        if isinstance(found, Error):
            return
        if found:
            self.counts[f"uses that found their key: {type(self).__name__}"] += 1
            self.note_use(key, began)
            return
        del self.due_at[key]
        used_at = self.used_at.pop(key)
        if (unused := time.time() - used_at) < DURATION:
            self.violations.append(f"live key swept: {key}, at {began:.1f}, after at most {unused:.1f} s")
        self.counts["unused keys seen swept"] += 1
        self.counts["of those, sooner after a restart or failover than the rule lasts"] += (
            self.prefix == "read"
            and any(max(used_at, began - DURATION) < at < began for at in self.faults.breaks))

    def ask(self, nodes, *command):
        """Whichever of the nodes has the key's slot answers."""
        for node in nodes:
            with contextlib.suppress(OSError), Connection(node.port) as connection:
                reply = connection.pipeline([("READONLY",), command])[1]
                if not isinstance(reply, Error):
                    return reply
        return Error("no node answered")


class Reader(User):
    def use(self, key):
        return self.exchange([("GET", key)])[0]


class Tester(User):
    def use(self, key):
        return self.exchange([("EXISTS", key)])[0]


class DirectReader(User):
    past_proxies = True

    def use(self, key):
        return self.ask([master for master, _ in self.faults.pairs], "GET", key)


class ReplicaReader(User):
    past_proxies = True

    def use(self, key):
        return self.ask([replica for _, replica in self.faults.pairs], "GET", key)


class Scripter(User):
    past_proxies = True
    prefix = "written"

    def use(self, key):
        return self.exchange([("EVAL", REWRITE, 1, key.replace("written", "declared"), key)])[0]


CREW = [Reader, Tester, DirectReader, ReplicaReader, Scripter]


class UseFaults:
    """To be mixed into the faults of a topology."""

    NAMES = ["kill_proxy", "save", "restart_master", "restart_replica", "fail_over"]

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.direct_use = threading.Lock()
        self.breaks = []

    def wait_for_pass(self):
        """Until the clocks as they are now have been copied, and the replicas have the copy."""
        def began_ms():
            with self.proxies[0].connect() as client:
                shared = "__lcnproxy:v1:shared" + (":{" + self.slot_zero_tag() + "}" if len(self.pairs) > 1
                                                   else "")
                return int((client("HGET", shared, "copies:0") or b"0 0").split()[1])

        now_ms = time.time() * 1000
        wait_until(lambda: began_ms() > now_ms, ignoring=(ReplyError, OSError))

    def slot_zero_tag(self):
        names = [name for master, _ in self.pairs for name in master.call("KEYS", "__lcnproxy:v1:shared*")]
        return names[0].decode().partition("{")[2][:-1]

    @contextlib.contextmanager
    def breaking_a_clock(self):
        with self.direct_use:
            self.wait_for_pass()
            yield
            self.breaks.append(time.time())
            for _, replica in self.pairs:
                replica.wait_for_sync()
            self.wait_for_recovery()
            time.sleep(1.2)  # a use in the second in which a server loads its keys looks like the load

    def save(self):
        master, _ = self.random.choice(self.pairs)
        with self.direct_use:
            master.call("CONFIG", "SET", "rdb-key-save-delay", 1_500_000 // master.call("DBSIZE"))
            wait_until(lambda: master.call("BGSAVE"), ignoring=ReplyError)
            master.call("CONFIG", "SET", "rdb-key-save-delay", 0)
            wait_until(lambda: not master.info("persistence")["rdb_bgsave_in_progress"])

    def restart_master(self):
        master, _ = self.random.choice(self.pairs)
        with self.breaking_a_clock():
            master.config.pop("replicaof", None)
            master.restart(save=True)

    def restart_replica(self):
        master, replica = self.random.choice(self.pairs)
        with self.breaking_a_clock():
            if len(self.pairs) == 1:
                replica.config["replicaof"] = ("127.0.0.1", master.port)
            replica.restart()

    def fail_over(self):
        with self.breaking_a_clock():
            self.kill_master()


TOPOLOGIES = {name: type(name, (UseFaults, faults), {})
              for name, faults in (("sentinel", SentinelFaults), ("cluster", ClusterFaults))}
SIGNS_OF_WORK = ["unused keys seen swept", "of those, sooner after a restart or failover than the rule lasts",
                 *(f"uses that found their key: {kind.__name__}" for kind in CREW)]


def keys_left(proxy):
    return [key for prefix in ("read", "written") for key in proxy.call("KEYS", f"{prefix}:*")]


def run(directory, topology, seed, rounds):
    """Each round has every kind of fault once. Returns the broken promises, and counts of what happened."""
    counts = collections.Counter()
    faults = TOPOLOGIES[topology](random.Random(seed), directory / "redis")
    with ExitStack() as servers:
        servers.enter_context(closing(faults.redis)).start()
        proxies = [Proxy(directory / "one", faults.redis, sweep=RULES, sweep_interval="100ms"),
                   Proxy(directory / "two", faults.redis, upstream_user="lcnproxy", upstream_password="pw")]
        faults.proxies = [servers.enter_context(closing(proxy)).start() for proxy in proxies]
        crew = [kind(faults, kind.__name__.lower(), [proxy.port for proxy in proxies], seed) for kind in CREW]
        for user in crew:
            servers.callback(user.stopping.set)
            user.start()
        for _ in range(rounds):
            for name in faults.random.sample(faults.NAMES, len(faults.NAMES)):
                time.sleep(faults.random.uniform(1, 3))
                getattr(faults, name)()
                counts[f"faults: {name.replace('_', ' ')}"] += 1
        for user in crew:
            user.stopping.set()
        for user in crew:
            user.join()
            counts.update(user.counts)
        violations = [violation for user in crew for violation in user.violations]
        violations += [f"the run proves nothing: no {sign}" for sign in SIGNS_OF_WORK if not counts[sign]]
        try:
            wait_until(lambda: not any(key.startswith(b"read:") for key in keys_left(proxies[0])),
                       timeout=3 * DURATION)
        except AssertionError:
            violations.append(f"stale keys stay: {keys_left(proxies[0])[:5]}")
        return violations, counts
