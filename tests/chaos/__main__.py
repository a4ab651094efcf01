"""Runs the chaos check on a Sentinel-managed Redis and on a Cluster."""

import argparse
import itertools
import shutil
import sys
import tempfile
from pathlib import Path

from . import TOPOLOGIES, run, use

CHECKS = {"promises": run, "use": use.run}

parser = argparse.ArgumentParser(prog="chaos", description=__doc__)
parser.add_argument("--only", choices=TOPOLOGIES)
parser.add_argument("--check", choices=CHECKS, help="use: reads on replicas, saves, restarts and the like")
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--rounds", type=int, default=10, help="each has every kind of fault once")
options = parser.parse_args()

for check, topology in itertools.product([options.check] if options.check else CHECKS,
                                         [options.only] if options.only else TOPOLOGIES):
    directory = Path(tempfile.mkdtemp(prefix="lcnproxy-chaos-"))
    print(f"{check}, {topology}, seed {options.seed}, {options.rounds} rounds", flush=True)
    violations, counts = CHECKS[check](directory, topology, options.seed, options.rounds)
    for name, count in sorted(counts.items()):
        print(f"{count:10,}  {name}")
    if violations:
        print(*violations[:20], sep="\n")
        sys.exit(f"FAILED: {len(violations)} broken promises. The logs are in {directory}.")
    print("Every promise held.\n")
    shutil.rmtree(directory)
