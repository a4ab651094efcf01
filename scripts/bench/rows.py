"""What `make bench` measures, and the targets it holds the results to."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

PROXIES = ("direct", "twemproxy", "haproxy", "lcnproxy")
PAIR = ("direct", "lcnproxy")
IDLE_CLIENTS = 10_000


@dataclass(frozen=True)
class Row:
    command: str  # GET, SET, or MULTI for a transaction of three SETs
    contenders: tuple[str, ...] = PROXIES
    clients: int = 50
    pipeline: int = 1
    keys: int = 100_000
    value_size: int = 64
    cluster: bool = False


# "application" goes to Redis directly and stamps by hand, which only load.c can do, so that makes the load
# for both contenders of its row. "lcnproxy-idle" also holds IDLE_CLIENTS.
ROWS = {
    "get": Row("GET"),
    "get-16": Row("GET", pipeline=16),
    "set": Row("SET"),
    "set-by-hand": Row("SET", ("application", "lcnproxy")),
    "set-16": Row("SET", pipeline=16),
    "get-one": Row("GET", clients=1),
    "set-one": Row("SET", clients=1),
    "multi": Row("MULTI", ("direct", "haproxy", "lcnproxy")),
    "get-1mb": Row("GET", keys=100, value_size=1 << 20),
    "set-1mb": Row("SET", keys=100, value_size=1 << 20),
    "idle": Row("GET", ("lcnproxy", "lcnproxy-idle")),
    "10x-keys": Row("SET", PAIR, pipeline=16, keys=1_000_000),
    "10x-clients": Row("SET", PAIR, clients=500),
    "10x-pipeline": Row("SET", PAIR, pipeline=160),
    "10x-value": Row("SET", PAIR, pipeline=16, value_size=640),
    "cluster-get": Row("GET", PAIR, pipeline=16, cluster=True),
    "cluster-set": Row("SET", PAIR, pipeline=16, cluster=True),
}


class Figures(NamedTuple):
    rate: float
    p50_ms: float
    p99_ms: float
    redis_us: float  # CPU per command
    proxy_us: float
    proxy_mb: float  # resident


Results = dict[tuple[str, str], Figures]  # by row and contender


class Target(NamedTuple):
    text: str
    value: Callable[[Results], float]
    least: float = 0
    most: float = float("inf")


def speed(row: str, rivals: tuple[str, ...], least: float, contender: str = "lcnproxy") -> Target:
    return Target(f"{row}: rate against {' and '.join(rivals)}",
                  lambda r: r[row, contender].rate / max(r[row, rival].rate for rival in rivals), least)


def latency(row: str, most: float) -> Target:
    """From one client's rate, because redis-benchmark's percentiles move in steps of 8 microseconds."""
    return Target(f"{row}: mean latency against twemproxy",
                  lambda r: r[row, "twemproxy"].rate / r[row, "lcnproxy"].rate, most=most)


def scaling(row: str, base: str) -> Target:
    def growth(results: Results, contender: str) -> float:
        large, small = results[row, contender], results[base, contender]
        return (large.redis_us + large.proxy_us) / (small.redis_us + small.proxy_us)

    return Target(f"{row}: growth of all CPU per command against Redis's own",
                  lambda r: growth(r, "lcnproxy") / growth(r, "direct"), most=1)


TARGETS = [
    speed("get", ("twemproxy", "haproxy"), 1.1),
    speed("get-16", ("twemproxy", "haproxy"), 1.1),
    speed("set", ("twemproxy",), 1),
    speed("set-16", ("twemproxy",), 1),
    speed("set-by-hand", ("application",), 2),
    Target("set: Redis CPU against direct",
           lambda r: r["set", "lcnproxy"].redis_us / r["set", "direct"].redis_us, most=0.7),
    latency("get-one", 1),
    latency("set-one", 1.25),
    speed("multi", ("haproxy",), 0.7),
    speed("get-1mb", ("haproxy",), 0.9),
    speed("set-1mb", ("haproxy",), 0.9),
    Target("idle: resident megabytes", lambda r: r["idle", "lcnproxy-idle"].proxy_mb, most=30),
    speed("idle", ("lcnproxy",), 1, "lcnproxy-idle"),
    scaling("10x-keys", "set-16"),
    scaling("10x-clients", "set"),
    scaling("10x-pipeline", "set-16"),
    scaling("10x-value", "set-16"),
]
