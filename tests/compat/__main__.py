"""Runs Redis's own test suite directly and through the proxy, and prints every difference.

With --cluster the proxy stands before three masters, and is compared with a Cluster of one.
"""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

from support import Cluster, Proxy, Redis

LEAST_PERCENT = 98.5
LEAST_PERCENT_IN_CLUSTER = 97
UNITS_TO_PASS_IN_FULL = ("unit/type/", "unit/multi", "unit/pubsub", "unit/tracking")
# This has Redis track a single key, chosen at random, which may be the one that the proxy watches.
MAY_FAIL_IN_THOSE = ("Server is able to evacuate enough keys",)
REDIS_CONFIG = {"enable_protected_configs": "yes", "enable_module_command": "yes",
                "notify_keyspace_events": "KEA", "latency_monitor_threshold": 1}
PASSED = "passed"


def mode_of(options):
    return "cluster" if options.cluster else "standalone"


def list_units(suite):
    return subprocess.check_output(["tclsh", "tests/test_helper.tcl", "--list-tests"], cwd=suite,
                                   text=True).split()


def wait_while_it_reports(runner, events, patience):
    """Returns whether the runner ended by itself."""
    while runner.poll() is None and time.time() - events.stat().st_mtime < patience:
        time.sleep(0.05)
    ended = runner.poll() is not None
    if not ended:
        os.killpg(runner.pid, signal.SIGKILL)
        runner.wait()
    return ended


def read_events(events):
    """PASSED or the complaint by test (a repeated name gets a number), and the tests that did not end."""
    outcomes, running = {}, []
    for line in events.read_text().splitlines():
        kind, _, digits = line.partition(" ")
        text = bytes.fromhex(digits).decode(errors="replace")
        if kind == "testing":
            running.append(text)
        elif kind in ("ok", "err") and running:
            name = label = running.pop()
            repeats = 1
            while label in outcomes:
                repeats += 1
                label = f"{name} #{repeats}"
            outcomes[label] = PASSED if kind == "ok" else text.partition("\n")[2][:600]
    return outcomes, running


def start_server(options, folder, proxied, servers):
    """What the suite connects to."""
    if options.cluster:
        upstream = Cluster(f"{folder}/cluster", masters=3 if proxied else 1, cluster_node_timeout=60_000,
                           **REDIS_CONFIG)
    else:
        upstream = Redis(f"{folder}/redis", **REDIS_CONFIG)
    servers.enter_context(closing(upstream)).start()
    if not proxied:
        return upstream.masters[0] if options.cluster else upstream
    proxy = Proxy(f"{folder}/proxy", upstream, file="\n".join(options.setting))
    return servers.enter_context(closing(proxy)).start()


def attempt(options, unit, proxied, skipped):
    """Runs a unit on a fresh Redis. Also returns the test that hung, if one did."""
    with tempfile.TemporaryDirectory(prefix="lcnproxy-compat-") as folder, ExitStack() as servers:
        server = start_server(options, folder, proxied, servers)
        events = Path(folder, "events")
        events.touch()
        command = ["tclsh", Path(__file__).with_name("run_unit.tcl"), str(server.port), mode_of(options),
                   unit, events]
        runner = subprocess.Popen(command + skipped, cwd=options.suite, start_new_session=True,
                                  stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        ended = wait_while_it_reports(runner, events, options.patience)
        outcomes, running = read_events(events)
        return outcomes, running[-1] if running and not ended else None


def run_unit(options, unit, proxied):
    """A test that hangs fails, and the unit runs again without it."""
    hung = []
    while True:
        outcomes, stuck = attempt(options, unit, proxied, hung)
        if stuck is None or stuck in hung:
            return outcomes | {name: "hung" for name in hung}
        hung.append(stuck)


def compare_unit(options, unit):
    """How many tests pass directly, and those of them that fail through the proxy."""
    saved = options.suite / f"direct-{mode_of(options)}-{unit.replace('/', '-')}.json"
    if not (options.reuse_direct and saved.exists()):
        saved.write_text(json.dumps(run_unit(options, unit, proxied=False)))
    expected = [name for name, outcome in json.loads(saved.read_text()).items() if outcome == PASSED]
    if not expected:
        return 0, {}
    outcomes = run_unit(options, unit, proxied=True)
    outcomes = {name: outcomes.get(name, "not reached") for name in expected}
    differences = {name: why for name, why in outcomes.items() if why != PASSED}
    lines = [f"{unit}: {len(expected) - len(differences)} of {len(expected)}"]
    lines += [f"    {name}\n        " + re.sub(r"\s+", " ", why) for name, why in differences.items()]
    print("\n".join(lines), flush=True)
    return len(expected), differences


def parse_options():
    parser = argparse.ArgumentParser(prog="compat", description=__doc__)
    parser.add_argument("suite", type=Path, help="the folder of Redis's source")
    parser.add_argument("units", nargs="*", help="such as unit/type/list; by default all")
    parser.add_argument("--cluster", action="store_true", help="in front of a Cluster of three masters")
    parser.add_argument("--reuse-direct", action="store_true", help="keep the last run's direct results")
    parser.add_argument("--setting", action="append", default=[], help="a line for the proxy's settings")
    parser.add_argument("--jobs", type=int, default=2, help="units to run at once")
    parser.add_argument("--patience", type=float, default=30, help="seconds after which a test has hung")
    return parser.parse_intermixed_args()


def main():
    options = parse_options()
    units = options.units or list_units(options.suite)
    with ThreadPoolExecutor(options.jobs) as pool:
        results = dict(zip(units, pool.map(lambda unit: compare_unit(options, unit), units)))
    total = sum(count for count, _ in results.values())
    if total == 0:
        sys.exit("No test passed directly.")
    passed = total - sum(len(differences) for _, differences in results.values())
    least = LEAST_PERCENT_IN_CLUSTER if options.cluster else LEAST_PERCENT
    partial = [unit for unit in units
               if unit.startswith(UNITS_TO_PASS_IN_FULL) and not options.cluster
               and any(not name.startswith(MAY_FAIL_IN_THOSE) for name in results[unit][1])]
    print(f"\n{passed} of the {total} tests that pass directly pass through the proxy: "
          f"{100 * passed / total:.2f}%. The check fails below {least}%.")
    if partial:
        print("These units must pass in full and did not:", ", ".join(partial))
    return 0 if 100 * passed / total >= least and not partial else 1


if __name__ == "__main__":
    sys.exit(main())
