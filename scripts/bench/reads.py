"""Measures what knowing of every read costs GET: without a rule, under one, and during a save."""

import csv
import os
import statistics
import subprocess
from pathlib import Path
from typing import NamedTuple

from contenders import Server, Servers

RULE = "key:* UNUSED-FOR 30d UNSTAMPED"
FILL = "for i = ARGV[1], ARGV[2] - 1 do redis.call('SET', string.format('key:%012d', i), ARGV[3]) end"


class Run(NamedTuple):
    rate: float
    redis_us: float
    proxy_us: float


def start_redis(servers: Servers, keys: int, value_size: int) -> Server:
    redis = servers.redis()
    for first in range(0, keys, 100_000):
        redis.ask(f'EVAL "{FILL}" 0 {first} {first + 100_000} {"x" * value_size}')
    return redis


def read(redis: Server, proxy: Server, keys: int, pipeline: int, count: int) -> Run:
    before = redis.cpu_seconds(), proxy.cpu_seconds()
    words = ["redis-benchmark", "--csv", "-p", proxy.port, "-t", "GET", "-n", count, "-c", 50, "-P", pipeline,
             "-r", keys]
    report = subprocess.run(list(map(str, words)), capture_output=True, text=True, check=True).stdout
    return Run(float(next(csv.DictReader(report.splitlines()[-2:]))["rps"]),
               (redis.cpu_seconds() - before[0]) * 1e6 / count,
               (proxy.cpu_seconds() - before[1]) * 1e6 / count)


def print_runs(title: str, runs: dict[str, list[Run]]) -> None:
    """Each rate is compared with the first contender's in the same round."""
    print(f"  {title:44}{'per second':>12}{'ratio':>8}{'Redis CPU µs':>14}{'proxy CPU µs':>14}")
    first = next(iter(runs.values()))
    for name, own in runs.items():
        median = Run._make(map(statistics.median, zip(*own)))
        ratio = statistics.median(run.rate / other.rate for run, other in zip(own, first))
        print(f"    {name:42}{median.rate:12,.0f}{ratio:8.2f}{median.redis_us:14.2f}{median.proxy_us:14.2f}",
              flush=True)


def print_few_keys(servers: Servers, baseline: str | None) -> None:
    """A rule binds every proxy of its Redis, so each contender has a Redis of its own."""
    keys, pairs = 100_000, {}
    for name, flags in ("baseline", ()), ("no rule", ()), ("under a rule", ("--sweep", RULE)):
        if name != "baseline" or baseline:
            redis = start_redis(servers, keys, 64)
            program = {"program": os.path.abspath(baseline)} if baseline and name == "baseline" else {}
            pairs[name] = redis, servers.lcnproxy(redis, *flags, **program)
    while pairs["under a rule"][1].number("PROXY STATS", "last_uses_stored") < keys:
        read(*pairs["under a rule"], keys, 16, 400_000)
    for pipeline, count in (16, 240_000), (1, 30_000):
        runs: dict[str, list[Run]] = {name: [] for name in pairs}
        for turn in range(12):
            for name in list(pairs)[::1 if turn % 2 else -1]:
                runs[name].append(read(*pairs[name], keys, pipeline, count))
        print_runs(f"100,000 keys, pipeline {pipeline}", runs)


def peak_mb(proxy: Server) -> float:
    status = Path(f"/proc/{proxy.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def print_many_keys(servers: Servers) -> None:
    keys, count = 10_000_000, 400_000
    redis = start_redis(servers, keys, 8)
    proxy = servers.lcnproxy(redis)
    read(redis, proxy, 1, 16, 16_000)
    before_mb = peak_mb(proxy)
    runs: dict[str, list[Run]] = {"no rule": [], "under a rule": []}
    for _ in range(4):
        for name, rule in zip(runs, ("", RULE)):
            proxy.ask(f'PROXY CONFIG SET sweep "{rule}"')
            runs[name].append(read(redis, proxy, keys, 16, count))
    redis.ask("CONFIG SET rdb-key-save-delay 1000\nBGSAVE")
    runs["under a rule, during a save"] = [read(redis, proxy, keys, 16, count) for _ in range(3)]
    redis.ask("SHUTDOWN NOSAVE")
    print_runs("10,000,000 keys at random, pipeline 16", runs)
    print(f"  The proxy's peak memory grew by {peak_mb(proxy) - before_mb:.0f} MB.")


def print_reads(baseline: str | None) -> None:
    print("\nreads: GET from 50 clients, and what it costs to know of every one. Figures are medians.")
    with Servers() as servers:
        print_few_keys(servers, baseline)
        print(f"  {servers.steal()}", flush=True)
    with Servers() as servers:
        print_many_keys(servers)
        print(f"  {servers.steal()}", flush=True)
