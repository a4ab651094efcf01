"""Runs the chaos check on a Sentinel-managed Redis and on a Cluster."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from . import TOPOLOGIES, run

parser = argparse.ArgumentParser(prog="chaos", description=__doc__)
parser.add_argument("--only", choices=TOPOLOGIES)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--rounds", type=int, default=10, help="each has every kind of fault once")
options = parser.parse_args()

for topology in [options.only] if options.only else TOPOLOGIES:
    directory = Path(tempfile.mkdtemp(prefix="lcnproxy-chaos-"))
    print(f"{topology}, seed {options.seed}, {options.rounds} rounds", flush=True)
    violations, counts = run(directory, topology, options.seed, options.rounds)
    for name, count in sorted(counts.items()):
        print(f"{count:10,}  {name}")
    if violations:
        print(*violations[:20], sep="\n")
        sys.exit(f"FAILED: {len(violations)} broken promises. The logs are in {directory}.")
    print("Every promise held.\n")
    shutil.rmtree(directory)
