"""Looking at the stored stamps, past the proxy."""

import hashlib
import struct

import pytest

from support import encode, wait_until

STAMPS = "__lcnproxy:v1:stamps"
RESERVED = b"__lcnproxy:"
LAYOUT = RESERVED + b"layout"


def masters_of(servers):
    return getattr(servers, "masters", [servers])


def _callers(place):
    """A place is a Cluster, a server, or a connection to one of a server's databases."""
    return [getattr(node, "call", node) for node in masters_of(place)]


def _hashes(call):
    for name in call("KEYS", STAMPS + "*"):
        words = call("HGETALL", name)
        yield dict(zip(words[::2], words[1::2]))


def _fingerprints(fields):
    """Of the packed entries that have a stamp."""
    for field, bucket in fields.items():
        if field.startswith(RESERVED) and len(field) == len(RESERVED) + 3:
            entries = (bucket[at:at + bucket[0]] for at in range(1, len(bucket), bucket[0]))
            yield from (int.from_bytes(entry[:7], "big") for entry in entries if any(entry[7:20]))


def loose(place):
    """The names that have a loose stamp."""
    return {field.decode() for call in _callers(place) for fields in _hashes(call) for field in fields
            if not field.startswith(RESERVED)}


def packed_count(place):
    """Also checks each layout's count, which needs a hash at rest only for the one HGETALL."""
    counts = [(len(list(_fingerprints(fields))), struct.unpack(">8sIII6s", fields.get(LAYOUT, bytes(26)))[3])
              for call in _callers(place) for fields in _hashes(call)]
    assert all(found == stated for found, stated in counts), counts
    return sum(found for found, _ in counts)


def stamped(place):
    """The names that have a loose stamp, and the keys that exist and have a packed one."""
    names = set()
    for call in _callers(place):
        keys = None
        for fields in _hashes(call):
            names |= {field for field in fields if not field.startswith(RESERVED)}
            if LAYOUT in fields:
                keys, found, salt = keys or call("KEYS", "*"), set(_fingerprints(fields)), fields[LAYOUT][:8]
                names |= {key for key in keys if int(hashlib.sha1(salt + key).hexdigest()[:13], 16) in found}
    return {name.decode() for name in names}


def pack_all(start_proxy, servers, **settings):
    """Has a proxy of its own pack every stamp. All must have their keys."""
    packer = start_proxy(servers, stamp_pack_after=0, **settings)
    wait_until(lambda: not loose(servers))
    packer.stop()
    packer.process = None


def fill_to(redis, share):
    """Sets maxmemory so that Redis is that full."""
    redis.call("CONFIG", "SET", "maxmemory", int(redis.live_memory() / share))


def calls_of(redis, command):
    line = redis.info("commandstats").get(f"cmdstat_{command}", "calls=0,")
    return int(line.split(",")[0].removeprefix("calls="))


def burst(client, keys, *words):
    """Sets the keys as fast as one client can, and returns the errors."""
    start, end = encode("SET", "", *words).split(b"$0\r\n\r\n", 1)
    errors = []
    for first in range(0, len(keys), 100):
        some = [key.encode() for key in keys[first:first + 100]]
        client.send_bytes(b"".join(b"%s$%d\r\n%s\r\n%s" % (start, len(key), key, end) for key in some))
        replies = b""
        while replies.count(b"\n") < len(some):
            replies += client.socket.recv(1 << 16) or pytest.fail("the connection was closed")
        errors += [reply for reply in replies.splitlines() if reply != b"+OK"]
    return errors
