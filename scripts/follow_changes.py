#!/usr/bin/env python3
"""Keeps a copy of string keys in step with Redis by the change feed. Copy `follow` into your program.

As a command it prints each difference that it finds:  follow_changes.py redis://127.0.0.1:6380 'user:*'
"""

import argparse
from collections.abc import Iterator

import redis  # type: ignore


def follow(client: redis.Redis, pattern: str) -> Iterator[dict[bytes, bytes]]:
    """Yields a dict of the matching keys and their values, each time it is brought up to date."""
    cursor = None
    copy: dict[bytes, bytes] = {}
    while True:
        if cursor is None:
            cursor, _ = client.execute_command("LCN", "CHANGES", "$")  # before the scan, to miss nothing
            copy, keys = {}, client.scan_iter(match=pattern)
        else:
            try:
                cursor, changes = client.execute_command(
                    "LCN", "CHANGES", cursor, "MATCH", pattern, "BLOCK", 2000)
            except redis.ResponseError as error:
                if not str(error).startswith("STALECURSOR"):
                    raise
                cursor = None
                continue
            keys = {key for key, lcn, state in changes}
        for key in keys:
            [value] = client.mget(key)  # None also for a key that is no string
            if value is None:
                copy.pop(key, None)
            else:
                copy[key] = value
        yield copy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="of the proxy")
    parser.add_argument("pattern", nargs="?", default="*")
    arguments = parser.parse_args()
    shown: dict[bytes, bytes] = {}
    try:
        for copy in follow(redis.Redis.from_url(arguments.url), arguments.pattern):
            for key in sorted(shown.keys() | copy.keys()):
                if shown.get(key) != copy.get(key):
                    print(repr(key), repr(copy[key]) if key in copy else "gone", flush=True)
            shown = dict(copy)
    except redis.RedisError as error:
        parser.exit(1, f"follow_changes: {error}\n")
    except KeyboardInterrupt:
        pass


if __name__ == "__main__":
    main()
