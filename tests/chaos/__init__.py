"""Two proxies carry writers, sweeps and timers through a seeded series of faults, and a checker judges."""

import collections
import random
import time
from contextlib import ExitStack, closing, suppress

from support import Proxy, wait_until

from . import mirror, packing, policy, tasks, undo, workers
from .faults import ClusterFaults, SentinelFaults

TOPOLOGIES = {"sentinel": SentinelFaults, "cluster": ClusterFaults}
CREW = [
    # ClusterFaults names the keys of some of these by their places.
    workers.Appender, workers.Appender, workers.RestrictedAppender, workers.Cacher, workers.Cacher,
    workers.Sweeper, tasks.Scheduler, tasks.Scheduler, tasks.Retrier, workers.Tenant, workers.Tenant,
    policy.Guard,
    mirror.Mirror,
    undo.Archivist,
    packing.Packer,
]
SIGNS_OF_WORK = ["writes acknowledged", "stale keys seen swept", "tasks fired", "tasks answered",
                 "rights checked", "changes mirrored", "mirrored keys compared", "stamps packed"]


def settings_of(index):
    """What the crew asks of one proxy. Rules add up."""
    settings = {"sweep_interval": "50ms"}
    rules = [("cache:*", "OLDER-THAN", f"{workers.STALE_AFTER_MS}ms")]
    for kind in dict.fromkeys(CREW):
        asked = dict(kind.settings[index])
        rules += asked.pop("sweep", [])
        settings |= asked
    return {**settings, "sweep": rules}


def start_proxies(directory, redis, servers):
    """One has every right, and the other only those that the manual lists."""
    proxies = [Proxy(directory / "one", redis, changes_retention="1h", **settings_of(0)),
               Proxy(directory / "two", redis, upstream_user="lcnproxy", upstream_password="pw",
                     **settings_of(1))]
    return [servers.enter_context(closing(proxy)).start() for proxy in proxies]


def inflict(faults, rounds, counts):
    for _ in range(rounds):
        for name in faults.random.sample(faults.NAMES, len(faults.NAMES)):
            time.sleep(faults.random.uniform(0.1, 0.7))
            getattr(faults, name)()
            counts[f"faults: {name.replace('_', ' ')}"] += 1
        faults.wait_for_recovery()


def plant_unstamped_key(faults):
    for master, _ in faults.pairs:
        master.connect().reply("SET", "cache:unstamped", 1)


def wait_for_signs_of_work(crew):
    """In a short run, a fault may spoil every try at a rare step. The audit names what is still missing."""
    with suppress(AssertionError):
        wait_until(lambda: all(worker.counts[sign] for worker in crew for sign in worker.signs_of_work))


def audit(crew, client, counts):
    violations = []
    for worker in crew:
        violations += [*worker.violations, *worker.audit(client)]
        counts.update(worker.counts)
    signs = {*SIGNS_OF_WORK, *(sign for worker in crew for sign in worker.signs_of_work)}
    return violations + [f"the run proves nothing: no {sign}" for sign in signs if not counts[sign]]


def run(directory, topology, seed, rounds):
    """Each round has every kind of fault once. Returns the broken promises, and counts of what happened."""
    counts = collections.Counter()
    faults = TOPOLOGIES[topology](random.Random(seed), directory / "redis")
    with ExitStack() as servers:
        servers.enter_context(closing(faults.redis)).start()
        plant_unstamped_key(faults)
        faults.proxies = start_proxies(directory, faults.redis, servers)
        ports = [proxy.port for proxy in faults.proxies]
        crew = [kind(f"{kind.__name__.lower()}{index}", ports, seed) for index, kind in enumerate(CREW)]
        for worker in crew:
            servers.callback(worker.stopping.set)
            worker.prepare(faults)
            worker.start()
        faults.workers = crew
        inflict(faults, rounds, counts)
        wait_for_signs_of_work(crew)
        for worker in crew:
            worker.stopping.set()
        for worker in crew:
            worker.join()
        return faults.violations + audit(crew, faults.proxies[0].connect(), counts), counts
