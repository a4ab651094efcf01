"""What `make bench` measures."""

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
    no_stamp: bool = False  # lcnproxy has `no-stamp *`
    is_full: bool = False  # Redis is at 93% of maxmemory, which leaves stamps no room
    rounds: int = 7
    seconds: float = 0.35  # the length of one run

    @property
    def stamps(self) -> bool:
        return self.command != "GET" and not self.no_stamp and not self.is_full


# redis-benchmark notices its end only every quarter second in cluster mode, so those runs are longer.
# "application" goes to Redis directly and stamps by hand, which only load.c can do, so that makes the load
# for both contenders of its row. "lcnproxy-idle" also holds IDLE_CLIENTS.
ROWS = {
    "get": Row("GET"),
    "get-16": Row("GET", pipeline=16),
    "set": Row("SET", rounds=11, seconds=0.5),
    "set-by-hand": Row("SET", ("application", "lcnproxy")),
    "set-16": Row("SET", pipeline=16, rounds=11),
    "set-16-no-stamp": Row("SET", PAIR, pipeline=16, no_stamp=True, rounds=11),
    "set-16-full": Row("SET", PAIR, pipeline=16, keys=1_000_000, is_full=True),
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
    "cluster-get": Row("GET", PAIR, pipeline=16, cluster=True, rounds=5, seconds=1),
    "cluster-set": Row("SET", PAIR, pipeline=16, cluster=True, seconds=1),
}


class Figures(NamedTuple):
    rate: float
    p50_ms: float
    p99_ms: float
    redis_us: float  # CPU per command
    proxy_us: float
    proxy_mb: float  # resident
