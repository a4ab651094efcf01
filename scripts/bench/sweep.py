"""Times sweeps, reports and restores, and what they do to another client's latency and the proxy's memory."""

import argparse
import json
import os
import select
import socket
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace

from contenders import LCNPROXY, Server, Servers, free_port, wait_until

ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT / "tests"))
from support.delay import DelayingRelay  # type: ignore  # noqa: E402

FILL_STEP = 100_000
PROBE_GAP_SECONDS = 0.002
SAMPLE_SECONDS = 3
DISTANT_SECONDS = 0.005
UNUSED = "UNUSED-FOR 1h UNSTAMPED"
BASELINE = os.path.abspath(os.environ.get("BASELINE") or "build/0.2.0/build/lcnproxy")

# Ten million writes through the proxy would take longer than the sweeps, so Redis makes them itself.
FILL_STAMPED = (ROOT / "proxy/stamp/encoding.lua").read_text() + """
local count = tonumber(ARGV[2])
local first, written_ms = take_numbers(KEYS[1], count), read_clock() - 86400000
redis.call('SET', 'model', string.rep('v', 64))
local dump = redis.call('DUMP', 'model')
redis.call('DEL', 'model')
for lcn = first, first + count - 1 do
    local key = string.format('key:%012d', lcn)
    redis.call('RESTORE', key, '0', dump, 'IDLETIME', '86400')
    redis.call('HSET', KEYS[1], key, pack_stamp(lcn, written_ms))
end
"""

# Keys of four families, as on a Redis that has never seen the proxy. Every other one has been idle for a day.
FILL_UNSTAMPED = """
local names = {'sess_%032x', 'user:%d:cart', 'user:%d:profile', 'views/products/%d'}
local value = string.rep('v', 64)
redis.call('SET', 'model', value)
local dump = redis.call('DUMP', 'model')
redis.call('DEL', 'model')
for i = tonumber(ARGV[1]), ARGV[1] + ARGV[2] - 1 do
    local key = string.format(names[i % 4 + 1], i)
    if i % 2 == 0 then redis.call('SET', key, value)
    else redis.call('RESTORE', key, '0', dump, 'IDLETIME', '86400') end
end
"""


def filled_redis(servers: Servers, script: str, keys: int) -> Server:
    redis = servers.redis("slowlog-max-len 10000")
    for done in range(0, keys, FILL_STEP):
        count = min(FILL_STEP, keys - done)
        redis.ask("", "EVAL", script, "1", "__lcnproxy:v1:stamps", str(done), str(count))
    return redis


def p99_ms(proxy: Server, until: Callable[[], bool]) -> float:
    """The 99th percentile of a client that sends a GET every few milliseconds."""
    latencies: list[float] = []
    with socket.create_connection(("127.0.0.1", proxy.port)) as probe:
        while len(latencies) < 2 or not until():
            started = time.perf_counter()
            probe.sendall(b"GET probe\r\n")
            probe.recv(64)
            latencies.append(1000 * (time.perf_counter() - started))
            time.sleep(PROBE_GAP_SECONDS)
    return statistics.quantiles(latencies, n=100)[-1]


def sampled_p99_ms(proxy: Server) -> float:
    end = time.monotonic() + SAMPLE_SECONDS
    return p99_ms(proxy, lambda: time.monotonic() > end)


def start_idle_proxy(servers: Servers, upstream_port: int, *settings: str, program: str = LCNPROXY) -> Server:
    """A proxy that leaves the stamps as they are, and runs no pass."""
    port = free_port()
    config = [f"listen 127.0.0.1:{port}", f"upstream 127.0.0.1:{upstream_port}", "loglevel warning",
              "sweep-interval 1d", *settings]
    if program == LCNPROXY:
        config.append("stamp-pack-after 30d")
    proxy = servers.start(port, [program, "config"], "\n".join(config))
    if program != LCNPROXY:  # an earlier version starts with a pass, even without rules
        wait_until(lambda: any(proxy.number("PROXY STATS", name)
                               for name in ("sweep_running", "sweep_passes")),
                   "the background pass")
        proxy.ask("LCN STOP")
    return proxy


def peak_megabytes(proxy: Server) -> float:
    status = Path(f"/proc/{proxy.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def print_heading(*columns: str) -> None:
    print("\n| " + " | ".join(columns) + " |\n" + "|---" * len(columns) + "|")


def print_pass_heading() -> None:
    print_heading("pass", "keys", "seconds", "keys a second", "p99, ms", "proxy's peak, MB")


def print_pass(proxy: Server, name: str, command: str, keys: int, affected: int) -> float:
    """Runs a pass that covers `keys` at full speed, and returns its seconds."""
    with socket.create_connection(("127.0.0.1", proxy.port)) as operator:
        started = time.perf_counter()
        operator.sendall(f"LCN {command}\r\n".encode())
        latency = p99_ms(proxy, lambda: bool(select.select([operator], [], [], 0)[0]))
        seconds, reply = time.perf_counter() - started, operator.recv(1024)
    if b":%d\r\n" % affected not in reply and b"\n%d keys" % affected not in reply:
        raise SystemExit(f"LCN {command} answered {reply!r}, not {affected}.")
    print(f"| {name} | {keys:,} | {seconds:.1f} | {keys / seconds:,.0f} | {latency:.2f} "
          f"| {peak_megabytes(proxy):.1f} |", flush=True)
    return seconds


def print_paced_sample(proxy: Server, redis: Server, name: str) -> None:
    def sample() -> tuple[float, int, float]:
        return time.perf_counter(), proxy.number("PROXY STATS", "stamps_checked"), redis.cpu_seconds()

    redis.ask("CONFIG SET slowlog-log-slower-than 200\nSLOWLOG RESET")
    proxy.ask("LCN SWEEP BELOW 1 ASYNC")
    first = sample()
    time.sleep(SAMPLE_SECONDS)
    seconds, checked, cpu_seconds = (now - then for now, then in zip(sample(), first))
    proxy.ask("LCN STOP")
    steps_ms = [entry[2] / 1000 for entry in json.loads(redis.ask("", "--json", "SLOWLOG", "GET", "-1"))
                if entry[3][0].startswith("EVAL")] or [0]
    redis.ask("CONFIG SET slowlog-log-slower-than 10000")
    print(f"| {name} | {checked / seconds:,.0f} | {cpu_seconds / seconds:.1%} "
          f"| {statistics.median(steps_ms):.2f} |", flush=True)


def measure_pace(keys: int) -> None:
    with Servers() as servers:
        redis = filled_redis(servers, FILL_STAMPED, keys)
        proxy = start_idle_proxy(servers, redis.port)
        print(f"\n{keys:,} keys with stamps. With no pass, p99 is {sampled_p99_ms(proxy):.2f} ms.")
        print_heading("paced at 10%", "stamps a second", "Redis's CPU", "median step, ms")
        print_paced_sample(proxy, redis, "on loopback")
        target = SimpleNamespace(port=redis.port, password=None)
        with Servers() as afar, DelayingRelay(target, DISTANT_SECONDS) as relay:
            print_paced_sample(start_idle_proxy(afar, relay.port), redis, "5 ms away")


def pack_stamps(proxy: Server, keys: int) -> None:
    proxy.ask("PROXY CONFIG SET sweep-time-percent 100\nPROXY CONFIG SET stamp-pack-after 0")
    for done in range(FILL_STEP, keys + FILL_STEP, FILL_STEP):
        wait_until(lambda: proxy.number("PROXY STATS", "stamps_packed") >= min(done, keys), "packing")


def measure_stamped(keys: int) -> None:
    half = keys // 2
    for kind, program in ("loose", LCNPROXY), ("packed", LCNPROXY), ("0.2's", BASELINE):
        with Servers() as servers:
            settings = ["sweep-archive none"] if program == LCNPROXY else []
            proxy = start_idle_proxy(servers, filled_redis(servers, FILL_STAMPED, keys).port, *settings,
                                     program=program)
            if kind == "packed":
                pack_stamps(proxy, keys)
            print(f"\n{keys:,} keys with {kind} stamps.")
            print_pass_heading()
            print_pass(proxy, "finds nothing stale", "SWEEP BELOW 1", keys, 0)
            print_pass(proxy, "dry run, 1% stale", f"SWEEP BELOW {keys // 100 + 1} DRYRUN", keys, keys // 100)
            print_pass(proxy, "dry run, half stale", f"SWEEP BELOW {half + 1} DRYRUN", keys, half)
            print_pass(proxy, "deletes half, no archive", f"SWEEP BELOW {half + 1}", keys, half)
            print(servers.steal())


def measure_unstamped(keys: int) -> None:
    half = keys // 2
    with Servers() as servers:
        proxy = start_idle_proxy(servers, filled_redis(servers, FILL_UNSTAMPED, keys).port)
        print(f"\n{keys:,} keys without stamps.")
        print_pass_heading()
        report = print_pass(proxy, "report", "REPORT", keys, keys)
        plan = print_pass(proxy, "plan, half stale", f'PLAN RULE "* {UNUSED}"', keys, half)
        print_pass(proxy, "UNSTAMPED dry run, half stale", f"SWEEP {UNUSED} DRYRUN", keys, half)
        print_pass(proxy, "adopts all", "ADOPT", keys, keys)
        print(f"The plan takes {plan / report:.2f} of the report's time. {servers.steal()}")


def bytes_read(proxy: Server) -> int:
    """From files and sockets alike."""
    return int(Path(f"/proc/{proxy.pid}/io").read_text().split()[1])


def print_restores(proxy: Server, other: Server, swept: int) -> None:
    print_pass(other, "restore through another proxy, dry", "RESTORE DRYRUN", swept, swept)
    print_pass(proxy, "restores all", "RESTORE", swept, swept)
    proxy.ask("LCN SWEEP OLDER-THAN 0 TRUST-STAMPS LIMIT 10")
    newest = json.loads(proxy.ask("", "--json", "LCN", "PASSES", "1"))[0]["id"]
    before = bytes_read(proxy)
    print_pass(proxy, "restores a later pass of ten keys", f"RESTORE PASS {newest}", 10, 10)
    print(f"For those ten it read {bytes_read(proxy) - before:,} bytes.")


def compare_archiving(keys: int, fill: str, conditions: str, stale: int, restores: bool) -> None:
    print(f"\n{keys:,} keys, of which {stale:,} meet {conditions}.")
    print_pass_heading()
    seconds = {}
    for archive in "none", "auto":
        with Servers() as servers:
            port = filled_redis(servers, fill, keys).port
            proxy = start_idle_proxy(servers, port, f"sweep-archive {archive}")
            seconds[archive] = print_pass(proxy, f"sweep-archive {archive}", f"SWEEP {conditions}", keys,
                                          stale)
            if restores and archive == "auto":
                print_restores(proxy, start_idle_proxy(servers, port), stale)
    print(f"The archived sweep runs at {seconds['none'] / seconds['auto']:.2f} of the other's rate.")


PARTS: dict[str, Callable[[int], None]] = {
    "pace": measure_pace,
    "stamped": measure_stamped,
    "unstamped": measure_unstamped,
    "archive": lambda keys: compare_archiving(keys, FILL_STAMPED, "OLDER-THAN 1h", keys, restores=False),
    "undo": lambda keys: compare_archiving(keys, FILL_UNSTAMPED, UNUSED, keys // 2, restores=True),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[1_000_000], help="numbers of keys")
    parser.add_argument("--only", choices=PARTS, action="append", help="may repeat")
    arguments = parser.parse_args()
    for keys in arguments.sizes:
        for part in arguments.only or PARTS:
            PARTS[part](keys)


if __name__ == "__main__":
    main()
