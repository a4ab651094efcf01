#!/usr/bin/env python3
"""Carries tasks and the times of stamps from one Redis to another, through a proxy in front of each.

Copy the keys first, with any tool. This is safe to repeat. The manual's undo.md has the procedure."""

import argparse
import itertools
import json
import sys
import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import redis  # type: ignore

PAGE = 1000  # as many keys as LCN SETTIME takes
TASK_PAGE = 100
SAME_TASK = (b"deadline", b"queue", b"payload", b"state")


class Proxy:
    """A connection to one database behind a proxy."""

    def __init__(self, address: str):
        url = address if "://" in address else f"redis://{address}"
        self.connection = redis.ConnectionPool.from_url(url).make_connection()

    def pipeline(self, commands: Sequence[Sequence[Any]]) -> list[Any]:
        self.connection.send_packed_command(self.connection.pack_commands(commands))
        return [self.connection.read_response() for _ in commands]

    def __call__(self, *words: Any) -> Any:
        return self.pipeline([words])[0]

    def select(self, db: int) -> bool:
        """False if this Redis has no such database."""
        try:
            self("SELECT", db)
        except redis.ResponseError as error:
            if "out of range" in str(error) or "cluster mode" in str(error):
                return False
            raise
        return True

    def pages(self, *command: str, count: int) -> Iterator[list[Any]]:
        cursor = None
        while cursor != b"0":
            cursor, page = self(*command, cursor or 0, "COUNT", count)
            if page:
                yield page

    def has_any(self, *scan: str) -> bool:
        return any(self.pages(*scan, count=TASK_PAGE))

    def now_ms(self) -> int:
        seconds, microseconds = self("TIME")
        return int(seconds) * 1000 + int(microseconds) // 1000


def as_map(reply: Any) -> dict[bytes, Any]:
    return reply if isinstance(reply, dict) else dict(zip(reply[::2], reply[1::2]))


def flat(pairs: Iterable[tuple[Any, Any]]) -> list[Any]:
    """Leaves out the pairs that have no value."""
    return [word for pair in pairs if pair[1] is not None for word in pair]


def restore_command(task: dict[bytes, Any]) -> list[Any]:
    failures = [
        {"time": one[b"time"], "attempt": one[b"attempt"], "reason": one[b"reason"].decode(errors="replace")}
        for one in map(as_map, task[b"failures"])]
    return ["TIMEOUT", "RESTORE", task[b"id"], *flat({**task, b"failures": json.dumps(failures)}.items())]


def check_for_tasks(old: Proxy, new: Proxy) -> None:
    for name, proxy in ("old", old), ("new", new):
        if as_map(proxy("PROXY", "CONFIG", "GET", "timeout-dispatch")).get(b"timeout-dispatch") != b"no":
            sys.exit(f"The {name} proxy delivers tasks, so one could fire on both sides. "
                     "Run PROXY CONFIG SET timeout-dispatch no on every proxy first.")
    probe = f"move:{uuid.uuid4()}"
    new("TIMEOUT", "SET", probe, "EX", 100 * 365 * 86400)
    is_shared = old("TIMEOUT", "GET", probe) is not None
    new("TIMEOUT", "CANCEL", probe)
    if is_shared:
        sys.exit("Both proxies lead to the same database.")


def move_tasks(old: Proxy, new: Proxy) -> tuple[int, int]:
    """A task leaves the old Redis only once the new one has it. Returns how many moved and how many stay."""
    if not old.has_any("TIMEOUT", "SCAN"):
        return 0, 0
    check_for_tasks(old, new)
    for queue in map(as_map, old("TIMEOUT", "QUEUES")):
        if queue[b"paused"]:
            new("TIMEOUT", "PAUSE", queue[b"queue"])
    moved, clashes = 0, set()
    for page in old.pages("TIMEOUT", "SCAN", count=TASK_PAGE):
        tasks = [as_map(task) for task in page]
        new.pipeline([restore_command(task) for task in tasks])
        copies = new.pipeline([["TIMEOUT", "GET", task[b"id"]] for task in tasks])
        arrived = [task[b"id"] for task, copy in zip(tasks, copies)
                   if copy and all(as_map(copy).get(field) == task.get(field) for field in SAME_TASK)]
        clashes |= {task[b"id"] for task in tasks} - set(arrived)
        moved += old("TIMEOUT", "CANCEL", *arrived) if arrived else 0
    for task_id in sorted(clashes):
        print(f"The task {task_id!r} stays: the new Redis has another of that id.", file=sys.stderr)
    return moved, len(clashes)


def carry_times(old: Proxy, new: Proxy) -> int:
    """Returns how many stamps were made or moved forward."""
    if any(line.startswith(b"stamps_withheld:") and line != b"stamps_withheld:0"
           for line in new("PROXY", "STATS").splitlines()):
        sys.exit("The new Redis was too full to stamp every write, so a key in use could get an old time.")
    old_now_ms = old.now_ms()
    ahead_ms = new.now_ms() - old_now_ms
    shift_ms = ahead_ms if ahead_ms > 1000 else 0  # a clock that is ahead would make every key older

    dated = 0
    for keys in old.pages("SCAN", count=PAGE):
        stamps = old.pipeline([["LCN", "INFO", key] for key in keys])
        # LCN INFO tells the second, and the write may have come at its very end.
        times = [(key, as_map(stamp)[b"written_at"] * 1000 + 999 + shift_ms)
                 for key, stamp in zip(keys, stamps) if stamp]
        # Nobody knows when these were last written, so a time from an earlier run must not stand.
        unstamped = [key for key, stamp in zip(keys, stamps) if not stamp]
        numbers, now_ms = new.pipeline([["LCN", "GET", key] for key in unstamped]), new.now_ms()
        times += [(key, now_ms) for key, number in zip(unstamped, numbers) if number is not None]
        for first in range(0, len(times), PAGE):
            dated += new("LCN", "SETTIME", *flat(times[first:first + PAGE]))
    return dated


def databases_in_use(old: Proxy) -> list[tuple[int, int]]:
    return [(db, db) for db in itertools.takewhile(old.select, itertools.count())
            if old.has_any("SCAN") or old.has_any("TIMEOUT", "SCAN")]


def database_pair(text: str) -> tuple[int, int]:
    old, _, new = text.partition(":")
    return int(old), int(new or old)


def move(arguments: argparse.Namespace) -> bool:
    old, new = Proxy(arguments.old), Proxy(arguments.new)
    pairs = arguments.db or databases_in_use(old)
    for old_db, new_db in pairs:
        if not old.select(old_db):
            sys.exit(f"The old Redis has no database {old_db}.")
        if not new.select(new_db):
            sys.exit(f"The new Redis has no database {new_db}. Say where it goes, as with --db {old_db}:0.")
    complete = True
    for old_db, new_db in pairs:
        old.select(old_db)
        new.select(new_db)
        moved, staying = move_tasks(old, new) if arguments.only != "stamps" else (0, 0)
        dated = carry_times(old, new) if arguments.only != "tasks" else 0
        print(f"db {old_db} to db {new_db}: {moved} tasks moved, {dated} stamps dated", flush=True)
        complete &= staying == 0
    return complete


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old", help="the proxy of the old Redis, as HOST:PORT or a URL")
    parser.add_argument("new", help="the proxy of the new Redis")
    parser.add_argument("--only", choices=["tasks", "stamps"])
    parser.add_argument("--db", type=database_pair, action="append", metavar="OLD[:NEW]",
                        help="only this database; may repeat")
    try:
        sys.exit(0 if move(parser.parse_args()) else 1)
    except redis.RedisError as error:
        sys.exit(f"{error}\nNothing is lost. Run this again once that is put right.")


if __name__ == "__main__":
    main()
