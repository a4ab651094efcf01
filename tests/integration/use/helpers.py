"""Shortcuts for the tests of what counts as use."""

import contextlib
import os
import signal
import time

from integration.sweeping.helpers import DAY
from support import LOOPBACK, as_dict, wait_until

OLD = 40 * DAY
UNUSED = ("UNUSED-FOR", "30d", "UNSTAMPED")
SHARED = "__lcnproxy:v1:shared"


def sweep(client, *words):
    return client("LCN", "SWEEP", *(words or UNUSED))


def plan(client, *rule):
    """The plan of one rule in one database, with `kept` as a dict and `notes` as one text."""
    [found] = map(as_dict, client("LCN", "PLAN", "RULE", " ".join(map(str, rule))))
    return {**found, "kept": as_dict(found["kept"]), "notes": b" ".join(found["notes"]).decode()}


def next_second():
    """Redis's idle clock counts whole seconds, and is set a tenth of one late."""
    time.sleep(1.2 - time.time() % 1)


def start_replica(start_redis, master, **config):
    replica = start_redis(replicaof=(LOOPBACK, master.port), **config)
    replica.wait_for_sync()
    wait_until(lambda: len({one.info("replication")["master_replid"] for one in (replica, master)}) == 1)
    wait_until(lambda: not has_child(master))  # until then its idle clocks stand still
    return replica


def caught_up(master, *replicas):
    offset = master.info("replication")["master_repl_offset"]
    for replica in replicas:
        wait_until(lambda: replica.info("replication")["master_repl_offset"] >= offset)


def copied(master):
    """Waits until a pass that began from now on has stored the last uses."""
    now_ms = time.time() * 1000
    shared = wait_until(lambda: master.call("KEYS", f"{SHARED}*"))[0]
    wait_until(lambda: int((master.call("HGET", shared, "copies:0") or b"0 0").split()[1]) > now_ms)


@contextlib.contextmanager
def saving(redis, command="BGSAVE"):
    """Redis has a child for as long as this lasts. Turning the AOF off is what ends a rewrite."""
    redis.call("CONFIG", "SET", "rdb-key-save-delay", 60_000_000)
    redis.call(*(["BGSAVE"] if command == "BGSAVE" else ["CONFIG", "SET", "appendonly", "yes"]))
    wait_until(lambda: has_child(redis))
    yield
    redis.call("CONFIG", "SET", "rdb-key-save-delay", 0, "appendonly", "no")
    if command == "BGSAVE":
        with open(f"/proc/{redis.pid}/task/{redis.pid}/children") as children:
            # How Redis itself ends a save that it no longer wants.
            os.kill(int(children.read()), signal.SIGUSR1)
    wait_until(lambda: not has_child(redis))


def has_child(redis):
    info = redis.info("persistence")
    return info["rdb_bgsave_in_progress"] or info["aof_rewrite_in_progress"]
