#!/usr/bin/env python3
"""Prints a sweep archive for `redis-cli --pipe` with the latest deletions first, and without a torn end.

Of a key that was swept more than once, the last value is then the one that comes back."""

import argparse
import os
import sys
from collections.abc import Iterator
from typing import BinaryIO


def read_number(archive: BinaryIO, kind: bytes) -> int:
    line = archive.readline(32)
    if not (line.startswith(kind) and line.endswith(b"\r\n") and line[1:-2].isdigit()):
        raise EOFError
    return int(line[1:-2])


def read_word(archive: BinaryIO) -> bytes:
    word = archive.read(read_number(archive, b"$"))
    if archive.read(2) != b"\r\n":
        raise EOFError
    return word


def read_commands(archive: BinaryIO, start: int) -> Iterator[tuple[int, list[bytes]]]:
    """Yields the offset and the words of each whole command."""
    archive.seek(start)
    try:
        while True:
            yield archive.tell(), [read_word(archive) for _ in range(read_number(archive, b"*"))]
    except EOFError:
        return


def encode(words: list[bytes]) -> bytes:
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(word), word) for word in words)


def print_latest_first(archive: BinaryIO, prefix: bytes) -> None:
    """The proxy appends a SELECT and then the RESTOREs of the keys that it is about to delete together."""
    starts = [offset for offset, words in read_commands(archive, 0) if words[:1] == [b"SELECT"]]
    if not starts:
        sys.exit(f"{archive.name} is empty, or no sweep archive.")
    for start in reversed(starts):
        for offset, words in read_commands(archive, start):
            if words[0] == b"SELECT" and offset > start:
                break
            if words[0] == b"SELECT" or words[1].startswith(prefix):
                sys.stdout.buffer.write(encode(words))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=argparse.FileType("rb"))
    parser.add_argument("--prefix", type=os.fsencode, default=b"", help="only the keys that start with this")
    arguments = parser.parse_args()
    print_latest_first(arguments.archive, arguments.prefix)


if __name__ == "__main__":
    main()
