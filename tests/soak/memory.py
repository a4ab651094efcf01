"""The same seeded workload runs on two equally full servers, directly on one and through the proxy on the
other.

The proxy must cause no error and no eviction that Redis would not have had alone.
"""

import itertools
import random
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from support import Cluster, Error, Proxy, Redis
from support.acl import add_app_user, add_proxy_user

POLICIES = """noeviction volatile-lru volatile-lfu volatile-random volatile-ttl
    allkeys-lru allkeys-lfu allkeys-random""".split()
FILLS = [50, 70, 80, 89, 93, 97, 99]
GROWS_TO = 0.99
# Whatever else it does, a proxy costs Redis its connections, its scripts, and statistics for its commands.
FIXED_BYTES = 1_200_000
# Growth past the proxy cannot be held up. Freeing stamps takes longer where each slot has its own.
DIRECT_SHARE_A_SECOND = {"standalone": 0.05, "cluster": 0.01}


class Scenario(NamedTuple):
    workload: str
    fill: int
    policy: str
    restricted: bool = False
    cluster: bool = False

    def __str__(self):
        return ", ".join([self.workload, f"{self.fill}% full", self.policy,
                          *["restricted user"] * self.restricted,
                          *["Cluster"] * self.cluster])


class Outcome(NamedTuple):
    errors: int
    evictions: int
    stamps_withheld: int = 0
    stamps_given_back: int = 0
    stamps_packed: int = 0


def used(redis):
    return redis.info("memory")["used_memory"]


def store(key, size):
    return "SET", f"app:{key}", "x" * size, "EX", 86400


def in_pipelines(chance, commands):
    commands = iter(commands)
    while pipeline := list(itertools.islice(commands, chance.choice([2, 20, 100, 200]))):
        yield pipeline


def rewrite(chance, keys):
    return in_pipelines(chance, (store(key, 100) for key in chance.sample(range(keys), keys)))


def churn(chance, keys):
    pairs = ((store(f"brief:{key}", 100), ("DEL", f"app:brief:{key}")) for key in range(2 * keys))
    return in_pipelines(chance, itertools.chain.from_iterable(pairs))


def grow(chance, size, room):
    """Adds keys until `room()` says that the server without a proxy is nearly full."""
    for serial in itertools.count():
        count = min(chance.choice([1, 20, 100]), int(room() // (1.3 * size + 200)))
        if count <= 0:
            return
        yield [store(f"new:{serial}:{number}", size) for number in range(count)]


def send(connection, pipeline):
    return sum(isinstance(reply, Error) for reply in connection.pipeline(pipeline))


def fill(servers, scenario, keys):
    """Returns maxmemory. Ballast makes the servers so large that the proxy's fixed cost fits in what is
    free."""
    for redis in servers:
        connection = redis.connect()
        for pipeline in rewrite(random.Random(0), keys):
            send(connection, pipeline)
    least_free = 1 - scenario.fill / 100
    ballast = max(0, int(FIXED_BYTES / least_free * scenario.fill / 100) - used(servers[0]))
    for redis in servers:
        redis.connect().pipeline(("SETRANGE", f"ballast:{n}", 200_000, "x")
                                 for n in range(ballast // 200_000))
        redis.wait_for_rehashing()
    most = used(servers[0]) * 100 // scenario.fill
    for redis in servers:
        redis.call("CONFIG", "SET", "maxmemory", most, "maxmemory-policy", scenario.policy)
    return most


def start_server(stack, folder, scenario):
    """A Cluster has one master, so that the same connection can carry the workload directly."""
    server = stack.enter_context(closing(Cluster(folder, masters=1) if scenario.cluster
                                         else Redis(folder))).start()
    return server.masters[0] if scenario.cluster else server


def compare(folder, scenario, seed, keys):
    """Returns the Outcome without the proxy, and the one with it."""
    with ExitStack() as stack:
        alone, behind = servers = [start_server(stack, Path(folder, name), scenario)
                                   for name in ("alone", "behind")]
        most, chance = fill(servers, scenario, keys), random.Random(seed)
        proxy = stack.enter_context(closing(Proxy(Path(folder, "proxy"), behind,
                                                  **add_proxy_user(behind)))).start()
        clients = [alone.connect(), proxy.connect(**add_app_user(behind) if scenario.restricted else {})]
        errors = [0, 0]

        def run(pipelines, pause=0.0):
            for pipeline in pipelines:
                errors[:] = (count + send(client, pipeline) for count, client in zip(errors, clients))
                time.sleep(pause * len(pipeline))

        def room():
            return min(GROWS_TO * most, most - FIXED_BYTES) - used(alone)

        run((churn if scenario.workload == "churn" else rewrite)(chance, keys))
        if scenario.workload == "direct growth":
            clients[1] = behind.connect()
            share = DIRECT_SHARE_A_SECOND["cluster" if scenario.cluster else "standalone"]
            run(grow(chance, 1000, room), pause=1100 / (most * share))
        elif scenario.workload in ("growth", "large values"):
            run(grow(chance, 100 if scenario.workload == "growth" else 50_000, room))
        stats, evictions = proxy.stats(), [redis.info("stats")["evicted_keys"] for redis in servers]
    return (Outcome(errors[0], evictions[0]),
            Outcome(errors[1], evictions[1], *(stats[name] for name in Outcome._fields[2:])))


def scenarios(chance):
    """Each workload at each fill, and under each policy."""
    for workload in "rewrite", "churn", "growth", "large values", "direct growth":
        policies = chance.sample(POLICIES, len(POLICIES))
        for fill_percent, policy in zip([*FILLS, chance.randint(50, 99)], policies):
            yield Scenario(workload, fill_percent, policy, chance.random() < 0.25, chance.random() < 0.25)


def stamps_do_no_harm(folder, seed):
    is_harmless = True
    for number, scenario in enumerate(scenarios(random.Random(seed))):
        directly, proxied = compare(f"{folder}/{number}", scenario, seed, keys=100_000)
        is_equal = proxied.errors <= directly.errors and proxied.evictions <= directly.evictions
        is_harmless &= is_equal
        print(f"{'ok  ' if is_equal else 'HARM'} {scenario}: {directly.errors} errors and "
              f"{directly.evictions} evictions directly, "
              f"{proxied.errors} and {proxied.evictions} through the proxy; "
              f"{proxied.stamps_withheld:,} stamps withheld, {proxied.stamps_given_back:,} given back",
              flush=True)
    return is_harmless
