"""Times unthrottled sweeps, and what they do to another client's latency and to the proxy's memory."""

import argparse
import select
import socket
import statistics
import time
from collections.abc import Callable
from pathlib import Path

from contenders import Server, Servers

FILL_STEP = 100_000
PROBE_GAP_SECONDS = 0.002

# Ten million writes through the proxy would take longer than the sweeps, so Redis makes them itself.
FILL = (Path(__file__).parents[2] / "proxy/stamp/format.lua").read_text() + """
local count = tonumber(ARGV[1])
local first, written_ms = take_numbers(KEYS[1], count), read_clock() - 86400000
for lcn = first, first + count - 1 do
    local key = string.format('key:%012d', lcn)
    redis.call('SET', key, string.rep('v', 64))
    redis.call('HSET', KEYS[1], key, pack_stamp(lcn, written_ms))
end
"""


def fill(redis: Server, keys: int) -> None:
    for done in range(0, keys, FILL_STEP):
        redis.ask("", "EVAL", FILL, "1", "__lcnproxy:v1:stamps", str(min(FILL_STEP, keys - done)))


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


def timed_sweep(proxy: Server, options: str, expected: int) -> tuple[float, float]:
    """Returns the seconds that the sweep took, and the other client's p99 meanwhile."""
    with socket.create_connection(("127.0.0.1", proxy.port)) as operator:
        started = time.perf_counter()
        operator.sendall(f"LCN SWEEP {options}\r\n".encode())
        latency = p99_ms(proxy, lambda: bool(select.select([operator], [], [], 0)[0]))
        seconds, reply = time.perf_counter() - started, operator.recv(1024)
    if reply != b":%d\r\n" % expected:
        raise SystemExit(f"LCN SWEEP {options} answered {reply!r}, not {expected}.")
    return seconds, latency


def measure(keys: int) -> None:
    with Servers() as servers:
        redis = servers.redis()
        fill(redis, keys)
        proxy = servers.lcnproxy(redis)
        time.sleep(1)
        proxy.ask("PROXY CONFIG SET sweep-interval 1d\nLCN STOP")
        calm_until = time.monotonic() + 2
        calm = p99_ms(proxy, lambda: time.monotonic() > calm_until)
        for name, options, expected in [
            ("nothing is stale", "BELOW 1", 0),
            ("dry run, half stale", f"BELOW {keys // 2 + 1} DRYRUN", keys // 2),
            ("deletes half", f"BELOW {keys // 2 + 1}", keys // 2),
        ]:
            seconds, latency = timed_sweep(proxy, options, expected)
            print(f"| {keys:,} | {name} | {seconds:.1f} | {keys / seconds:,.0f} | {calm:.2f} | {latency:.2f} "
                  f"| {proxy.resident_bytes() / 2**20:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[1_000_000, 10_000_000], help="numbers of keys")
    sizes = parser.parse_args().sizes
    print("| keys | pass | seconds | stamps a second | p99 before, ms | p99 during, ms | proxy, MB |")
    print("|---" * 7 + "|")
    for keys in sizes:
        measure(keys)


if __name__ == "__main__":
    main()
