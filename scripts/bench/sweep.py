"""Times sweeps, and what they do to another client's latency and to the proxy's memory."""

import argparse
import select
import socket
import statistics
import time
from collections.abc import Callable
from pathlib import Path

from contenders import LCNPROXY, Server, Servers, free_port, wait_until

FILL_STEP = 100_000
PROBE_GAP_SECONDS = 0.002
SAMPLE_SECONDS = 3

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


def sampled_p99_ms(proxy: Server) -> float:
    end = time.monotonic() + SAMPLE_SECONDS
    return p99_ms(proxy, lambda: time.monotonic() > end)


def start_idle_proxy(servers: Servers, redis: Server, *settings: str) -> Server:
    """A proxy that has given up the background pass that it starts with."""
    port = free_port()
    config = [f"listen 127.0.0.1:{port}", f"upstream 127.0.0.1:{redis.port}", "loglevel warning",
              "sweep-interval 1d", *settings]
    proxy = servers.start(port, [LCNPROXY, "config"], "\n".join(config))
    wait_until(lambda: stamps_checked(proxy) > 0, "the background pass")
    proxy.ask("LCN STOP")
    return proxy


def stamps_checked(proxy: Server) -> int:
    return proxy.number("PROXY STATS", "stamps_checked")


def peak_megabytes(proxy: Server) -> float:
    status = Path(f"/proc/{proxy.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def print_sweep(proxy: Server, name: str, options: str, expected: int) -> None:
    checked_before = stamps_checked(proxy)
    with socket.create_connection(("127.0.0.1", proxy.port)) as operator:
        started = time.perf_counter()
        operator.sendall(f"LCN SWEEP {options}\r\n".encode())
        latency = p99_ms(proxy, lambda: bool(select.select([operator], [], [], 0)[0]))
        seconds, reply = time.perf_counter() - started, operator.recv(1024)
    if reply != b":%d\r\n" % expected:
        raise SystemExit(f"LCN SWEEP {options} answered {reply!r}, not {expected}.")
    checked = stamps_checked(proxy) - checked_before
    print(f"| {name} | {checked:,} | {seconds:.1f} | {checked / seconds:,.0f} | {latency:.2f} "
          f"| {peak_megabytes(proxy):.1f} |", flush=True)


def print_paced_sample(proxy: Server, redis: Server) -> None:
    checked, cpu_seconds = stamps_checked(proxy), redis.cpu_seconds()
    proxy.ask("LCN SWEEP BELOW 1 ASYNC")
    time.sleep(SAMPLE_SECONDS)
    proxy.ask("LCN STOP")
    print(f"A paced pass checks {(stamps_checked(proxy) - checked) / SAMPLE_SECONDS:,.0f} stamps a second "
          f"in {(redis.cpu_seconds() - cpu_seconds) / SAMPLE_SECONDS:.1%} of Redis's time.")


def measure(keys: int) -> None:
    half, last_few = keys // 2, keys // 100
    with Servers() as servers:
        redis = servers.redis()
        fill(redis, keys)
        proxy = start_idle_proxy(servers, redis)
        print(f"\n{keys:,} keys. With no pass, p99 is {sampled_p99_ms(proxy):.2f} ms.")
        print_paced_sample(proxy, redis)
        print("\n| pass | stamps | seconds | stamps a second | p99, ms | proxy's peak, MB |")
        print("|---" * 6 + "|")
        print_sweep(proxy, "finds nothing stale", "BELOW 1", 0)
        print_sweep(proxy, "finds all old but in use", "UNUSED-FOR 1h", 0)
        print_sweep(proxy, "dry run, half stale", f"BELOW {half + 1} DRYRUN", half)
        print_sweep(proxy, "deletes half", f"BELOW {half + 1}", half)
        print_sweep(proxy, "deletes nearly all", f"BELOW {keys - last_few + 1}", keys - last_few - half)
        archiver = start_idle_proxy(servers, redis, "sweep-archive archive.resp")
        print_sweep(archiver, "archives and deletes all", "OLDER-THAN 1h", last_few)
        print(servers.steal())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[1_000_000, 10_000_000], help="numbers of keys")
    for keys in parser.parse_args().sizes:
        measure(keys)


if __name__ == "__main__":
    main()
