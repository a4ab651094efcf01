"""Starts one Redis and a proxy in front of it, and runs timeouts/measure.js against both."""

import argparse
import subprocess
import sys
from pathlib import Path

from contenders import Servers


def main() -> int:
    parser = argparse.ArgumentParser(description="Measures TIMEOUT beside BullMQ's delayed jobs.")
    parser.add_argument("--tasks", type=int, default=30000, help="in each measurement of a rate")
    parser.add_argument("--rounds", type=int, default=5, help="of which the median is shown")
    parser.add_argument("--pending", type=int, default=1000000, help="while lateness is measured")
    options = parser.parse_args()
    with Servers() as servers:
        redis = servers.redis()
        words = [redis.port, servers.lcnproxy(redis).port, options.tasks, options.rounds, options.pending]
        script = Path(__file__).parent / "timeouts/measure.js"
        status = subprocess.call(["node", str(script), *map(str, words)])
        print(servers.steal())
    return status


if __name__ == "__main__":
    sys.exit(main())
