"""Starts one Redis and a proxy in front of it, and runs timeouts/measure.js against both.

Then times a backlog of tasks with Redis far away, and tasks whose proxy is killed.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from contenders import Servers

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))

from support import Proxy, Redis  # type: ignore  # noqa: E402
from support.delay import DelayingRelay  # type: ignore  # noqa: E402

ROUND_TRIP = 0.005
BATCH = 1000


def time_distant_backlog(count: int) -> float:
    with ExitStack() as servers:
        folder = Path(servers.enter_context(tempfile.TemporaryDirectory(prefix="lcnproxy-bench-")))
        redis = servers.enter_context(closing(Redis(folder / "redis"))).start()
        relay = servers.enter_context(DelayingRelay(redis, ROUND_TRIP))
        proxy = servers.enter_context(closing(Proxy(folder / "proxy", relay, timeout_dispatch="no"))).start()
        client = proxy.connect()
        for first in range(0, count, BATCH):
            client.pipeline(("TIMEOUT", "SET", f"order-{n}", "PX", 0, "QUEUE", "q", "PAYLOAD", "expire")
                            for n in range(first, min(first + BATCH, count)))
        client("TIMEOUT", "SET", "other", "PX", 5, "QUEUE", "other")
        start = time.monotonic()
        client("PROXY", "CONFIG", "SET", "timeout-dispatch", "yes")
        redis.call("BRPOP", "other", 0)
        seconds = time.monotonic() - start
        assert redis.call("LLEN", "q") == count
    return seconds


def time_orphaned_tasks(kills: int) -> list[float]:
    """The milliseconds by which a second proxy is late with tasks that the killed one had only just set."""
    lateness = []
    with ExitStack() as servers:
        folder = Path(servers.enter_context(tempfile.TemporaryDirectory(prefix="lcnproxy-bench-")))
        redis = servers.enter_context(closing(Redis(folder / "redis"))).start()
        servers.enter_context(closing(Proxy(folder / "survivor", redis))).start()
        victim, worker = servers.enter_context(closing(Proxy(folder / "victim", redis))), redis.connect()
        for kill in range(kills):
            client = victim.start().connect()
            client("TIMEOUT", "SET", "distant", "EX", 1000 + kill)  # the survivor has then just looked
            time.sleep(kill % 10 * 0.01)
            client("TIMEOUT", "SET", "orphan", "PX", 10, "QUEUE", "q")
            victim.kill()
            deadline = json.loads(worker("BRPOP", "q", 10)[1])["ttl"]
            lateness.append((time.time() - deadline) * 1000)
    return lateness


def main() -> int:
    parser = argparse.ArgumentParser(description="Measures TIMEOUT beside BullMQ's delayed jobs.")
    parser.add_argument("--tasks", type=int, default=30000, help="in each measurement of a rate")
    parser.add_argument("--rounds", type=int, default=5, help="of which the median is shown")
    parser.add_argument("--pending", type=int, default=1000000, help="while lateness is measured")
    parser.add_argument("--backlog", type=int, default=100000, help="due tasks, with Redis far away")
    parser.add_argument("--kills", type=int, default=60, help="of the proxy that has just set a task")
    options = parser.parse_args()
    with Servers() as servers:
        redis = servers.redis()
        words = [redis.port, servers.lcnproxy(redis).port, options.tasks, options.rounds, options.pending]
        script = Path(__file__).parent / "timeouts/measure.js"
        status = subprocess.call(["node", str(script), *map(str, words)])
        seconds = time_distant_backlog(options.backlog)
        print(f"\nWith Redis {ROUND_TRIP * 1000:.0f} ms away, {options.backlog:,} due tasks and one behind "
              f"them for another queue are delivered in {seconds:.2f} s.")
        lateness = time_orphaned_tasks(options.kills)
        print(f"A task due 10 ms after its proxy is killed comes {statistics.median(lateness):.1f} ms late, "
              f"and at most {max(lateness):.1f}, over {options.kills} kills.")
        print(servers.steal())
    return status


if __name__ == "__main__":
    sys.exit(main())
