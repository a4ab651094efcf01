"""Shortcuts for the tests of sweeping. Keys are planted past the proxy, as tests cannot wait for days."""

import json
import re
import subprocess
from pathlib import Path

from integration.stamping.helpers import stamped  # noqa: F401
from support import REDIS_CLI, ROOT, as_dict, wait_until

STAMPS = "__lcnproxy:v1:stamps"
SHARED = "__lcnproxy:v1:shared"
DAY = 86400

_PLANT = (ROOT / "proxy/stamp/encoding.lua").read_text() + """
local prefix, count, age_ms = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local first, now_ms = take_numbers(KEYS[1], count), read_clock()
redis.call('SET', prefix .. 0, 'value')
local dump, idle = redis.call('DUMP', prefix .. 0), age_ms > 0 and math.floor(age_ms / 1000) + 1 or 0
for i = 0, count - 1 do
    redis.call('RESTORE', prefix .. i, 0, dump, 'REPLACE', 'IDLETIME', idle)
    redis.call('HSET', KEYS[1], prefix .. i, pack_stamp(first + i, now_ms - age_ms))
end
"""


def plant(direct, prefix, count=1, age=DAY):
    """Makes the keys PREFIX0, PREFIX1... as if each had been written, and last used, `age` seconds ago."""
    direct("EVAL", _PLANT, 1, STAMPS, prefix, count, int(age * 1000))


def write(client, keys):
    assert set(client.pipeline([("SET", key, "value") for key in keys])) == {b"OK"}


def names(prefix, count):
    return [f"{prefix}{i}" for i in range(count)]


def keys_of(connection, pattern="*"):
    return {key.decode() for key in connection("KEYS", pattern) if not key.startswith(b"__lcnproxy:")}


def set_idle(direct, key, seconds):
    direct("RESTORE", key, 0, direct("DUMP", key), "REPLACE", "IDLETIME", seconds)


def scan_all(client, *options):
    found, cursor = {}, 0
    while True:
        cursor, page = client("LCN", "SCAN", cursor, *options)
        found.update(as_dict(page))
        if cursor == b"0":
            return found


def restore(archive, server):
    """Returns the exit status of redis-cli, which is 1 if any command failed."""
    with archive.open("rb") as commands:
        return subprocess.run([REDIS_CLI, "-p", str(server.port), "--pipe"], stdin=commands,
                              capture_output=True, timeout=20).returncode


def status(client):
    return as_dict(client("LCN", "STATUS"))


def wait_for_passes(proxy, count=2):
    """Of two passes that end from now on, the second also began from now on."""
    target = proxy.stats()["sweep_passes"] + count
    wait_until(lambda: proxy.stats()["sweep_passes"] >= target, f"{count} passes")


def wait_until_held_by_a_lock(proxy):
    wait_until(lambda: re.search(rf"->.* {proxy.pid} ", Path("/proc/locks").read_text()))


def settled(proxy):
    """A connection, once the pass that a proxy starts with is over."""
    wait_until(lambda: proxy.stats()["sweep_passes"] > 0, "the first pass")
    return proxy.connect()


def create_idle(server, keys, seconds=DAY, value="value"):
    """Makes keys past the proxy, without stamps, as if nobody had used them for that long."""
    masters = getattr(server, "masters", [server])
    sample = f"{server.tag_on(masters[0]) if len(masters) > 1 else ''}sample"
    with masters[0].connect() as direct:
        _, dump, _ = direct.pipeline([("SET", sample, value), ("DUMP", sample), ("DEL", sample)])
    for master in masters:  # each takes the keys of its own slots, and redirects the others
        with master.connect() as direct:
            direct.pipeline([("RESTORE", key, 0, dump, "REPLACE", "IDLETIME", seconds) for key in keys])


def keys_on(server):
    return set().union(*(keys_of(master.call) for master in getattr(server, "masters", [server])))


def explain(client, key):
    return as_dict(client("LCN", "EXPLAIN", key))


def set_rules(client, *rules):
    client("PROXY", "CONFIG", "SET", "sweep", "\n".join(rules))


def read_log(path):
    return [json.loads(line) for line in path.read_text().splitlines()]
