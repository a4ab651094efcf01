"""Measures lcnproxy beside direct Redis, twemproxy and HAProxy, taking turns, and prints the medians."""

import argparse
import csv
import math
import os
import resource
import socket
import statistics
import subprocess
from collections.abc import Callable
from dataclasses import dataclass

from changes import print_changes
from contenders import Server, Servers
from distance import print_round_trips
from reads import print_reads
from rest import print_rest
from rows import IDLE_CLIENTS, ROWS, Figures, Row
from stamp_size import print_stamp_sizes

LOAD = os.environ.get("LOAD") or "build/load"


def fill(server: Server, row: Row) -> None:
    """Writes every key that redis-benchmark will pick."""
    value = "x" * row.value_size
    report = server.ask("".join(f"*3\r\n$3\r\nSET\r\n$16\r\nkey:{key:012}\r\n${len(value)}\r\n{value}\r\n"
                                for key in range(row.keys)), "--pipe")
    if not report.endswith(f"errors: 0, replies: {row.keys}"):
        raise SystemExit(f"The keys could not be written: {report[-300:]}")


@dataclass
class Contender:
    name: str
    row: Row
    nodes: list[Server]
    proxy: Server | None

    def load_command(self, count: int) -> list[object]:
        row, port = self.row, (self.proxy or self.nodes[0]).port
        if row.command == "MULTI" or "application" in row.contenders:
            kind = "transaction" if row.command == "MULTI" else "set" if self.proxy else "stamping"
            return [LOAD, port, kind, row.clients, count, row.keys, row.value_size]
        return ["redis-benchmark", "--csv", "-p", port, "-t", row.command, "-n", count, "-c", row.clients,
                "-P", row.pipeline, "-r", row.keys, "-d", row.value_size,
                *(["--cluster"] if row.cluster and not self.proxy else [])]

    def cpu_seconds(self) -> tuple[float, float]:
        return sum(node.cpu_seconds() for node in self.nodes), self.proxy.cpu_seconds() if self.proxy else 0

    def run(self, count: int) -> Figures:
        before = self.cpu_seconds()
        load = subprocess.run([str(word) for word in self.load_command(count)], capture_output=True,
                              text=True, timeout=120)
        redis_us, proxy_us = ((now - then) * 1e6 / count for now, then in zip(self.cpu_seconds(), before))
        if load.returncode != 0:
            raise SystemExit(f"The load on {self.name} failed: {load.stderr}")
        report = next(csv.DictReader(load.stdout.splitlines()[-2:]))
        return Figures(float(report["rps"]), float(report["p50_latency_ms"]), float(report["p99_latency_ms"]),
                       redis_us, proxy_us, self.proxy.resident_bytes() / 1e6 if self.proxy else 0)

    def measure(self, count: int) -> Figures:
        if not self.proxy or self.name not in ("lcnproxy", "baseline") or not self.row.stamps:
            return self.run(count)
        before = int(self.proxy.ask("LCN CURRENT"))
        figures = self.run(count)
        check_stamps(self.proxy, self.row, before, count * (3 if self.row.command == "MULTI" else 1))
        return figures

    def count_for(self, seconds: float) -> int:
        """Warms up, and returns how many commands take about that long."""
        batch = self.row.clients * self.row.pipeline
        count = batch * 4
        while count / (rate := min(self.run(count).rate, 5e6)) < 0.05:
            count *= 4
        if self.row.cluster:
            return int(self.run(batch * 400).rate * seconds)
        return batch * max(4, round(rate * seconds / batch))


def check_stamps(proxy: Server, row: Row, before: int, writes: int) -> None:
    """Every write took a number, and about as many keys have new stamps as random writes would reach."""
    numbers = int(proxy.ask("LCN CURRENT")) - before
    sample = range(0, row.keys, max(1, row.keys // 500))
    stamps = proxy.ask("".join(f"LCN GET key:{key:012}\n" for key in sample)).split()
    fresh = sum(int(stamp) > before for stamp in stamps)
    expected = len(sample) * (1 - math.exp(-writes / row.keys))
    least = expected - 5 * math.sqrt(expected)  # five standard deviations
    if numbers < writes or fresh < least or proxy.number("PROXY STATS", "stamp_failures"):
        raise SystemExit(f"Writes went unstamped: {numbers} numbers for {writes} writes, "
                         f"and {fresh} new stamps in a sample that should have {expected:.0f}.")


def hold_idle_clients(servers: Servers, proxy: Server) -> None:
    for _ in range(IDLE_CLIENTS):
        client = servers.enter_context(socket.create_connection(("127.0.0.1", proxy.port), 30))
        client.sendall(b"PING\r\n")
        if client.recv(64) != b"+PONG\r\n":
            raise SystemExit("The proxy turned an idle client away.")


def start_contenders(servers: Servers, row: Row, names: list[str], baseline: str) -> list[Contender]:
    flags = ["--no-stamp", "*"] if row.no_stamp else []
    starters: dict[str, Callable[[Server], Server]] = {
        "twemproxy": servers.twemproxy,
        "haproxy": servers.haproxy,
        "lcnproxy": lambda redis: servers.lcnproxy(redis, *flags),
        "lcnproxy-idle": servers.lcnproxy,
        "baseline": lambda redis: servers.lcnproxy(redis, *flags, program=os.path.abspath(baseline)),
    }
    nodes = servers.cluster() if row.cluster else [servers.redis()]
    # Builds differ in what they store and in their background work, so the baseline has servers of its own.
    others = (servers.cluster() if row.cluster else [servers.redis()]) if "baseline" in names else nodes
    homes = {name: others if name == "baseline" else nodes for name in names}
    if row.is_full:
        fill(nodes[0], row)
        nodes[0].ask(f"CONFIG SET maxmemory {nodes[0].number('INFO', 'used_memory') * 100 // 93}")
    proxies = {name: starters[name](homes[name][0]) for name in names if name in starters}
    if "lcnproxy" in proxies or not row.cluster:
        fill(proxies.get("lcnproxy", nodes[0]), row)
    if "baseline" in proxies:
        fill(proxies["baseline"], row)
    if "lcnproxy-idle" in proxies:
        hold_idle_clients(servers, proxies["lcnproxy-idle"])
    return [Contender(name, row, homes[name], proxies.get(name)) for name in names]


def measure_row(title: str, row: Row, names: list[str], options: argparse.Namespace) -> None:
    with Servers() as servers:
        contenders = start_contenders(servers, row, names, options.baseline)
        turns = [(each, each.count_for(options.seconds or row.seconds)) for each in contenders]
        runs: dict[str, list[Figures]] = {name: [] for name in names}
        for _ in range(options.rounds or row.rounds):
            for contender, count in turns:
                runs[contender.name].append(contender.measure(count))
            turns.append(turns.pop(0))
        medians = {name: Figures._make(map(statistics.median, zip(*runs[name]))) for name in names}
        print_row(title, row, medians)
        print(f"  {servers.steal()}", flush=True)


def print_row(name: str, row: Row, medians: dict[str, Figures]) -> None:
    print(f"\n{name}: {row.command}, {row.clients} clients, pipeline {row.pipeline}, {row.keys:,} keys of "
          f"{row.value_size:,} bytes. In brackets: lcnproxy's figure over this one.")
    titles = ["per second", "p50 ms", "p99 ms", "Redis CPU µs", "proxy CPU µs", "proxy MB"]
    print(f"  {'':14}" + "".join(f"{title:>12}{'':8}" for title in titles).rstrip())
    ours = medians.get("lcnproxy")
    for contender, figures in medians.items():
        line = f"  {contender:14}"
        for index, digits in enumerate((0, 3, 3, 2, 2, 1)):
            ratio = f"({ours[index] / figures[index]:.2f})" if ours and figures[index] else ""
            line += f"{figures[index]:12,.{digits}f} {'' if figures is ours else ratio:7}"
        print(line.rstrip(), flush=True)


# Measurements that are no row of the table, and print themselves.
EXTRAS: dict[str, Callable[[argparse.Namespace], None]] = {
    "stamp-size": lambda options: print_stamp_sizes(options.keys),
    "reads": lambda options: print_reads(options.baseline),
    "distance": lambda _: print_round_trips(),
    "changes": lambda _: print_changes(),
    "rest": lambda _: print_rest(),
}


def parse_options() -> argparse.Namespace:
    known = [*ROWS, *EXTRAS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=known, help=f"by default all of: {' '.join(known)}")
    parser.add_argument("--contenders", type=lambda text: text.split(","), help="such as twemproxy,lcnproxy")
    parser.add_argument("--baseline", metavar="PROGRAM",
                        help="another build, which then takes its turn in each row; make gives 0.2")
    parser.add_argument("--keys", type=int, default=1_000_000, help="for stamp-size")
    parser.add_argument("--rounds", type=int, help="in place of each row's own number")
    parser.add_argument("--seconds", type=float, help="the length of one run, in place of each row's own")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(known):
        parser.error(f"no such row: {', '.join(unknown)}")
    return options


def main() -> None:
    options = parse_options()
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    for name, row in ROWS.items():
        names = [each for each in row.contenders if each in (options.contenders or row.contenders)]
        if options.baseline and "baseline" in (options.contenders or ["baseline"]) and not row.is_full:
            names.append("baseline")
        if name in options.rows and names:
            measure_row(name, row, names, options)
    for name, print_extra in EXTRAS.items():
        if name in options.rows:
            print_extra(options)


if __name__ == "__main__":
    main()
