"""scripts/follow_changes.py keeps a copy in step."""

import runpy
import subprocess
import sys

from support import ROOT

SCRIPT = ROOT / "scripts/follow_changes.py"


def test_it_follows_writes_deletions_and_a_flush(proxy, client):
    client.pipeline([("SET", "user:1", "ann"), ("SET", "user:2", "bob"), ("SET", "other", 1)])
    steps = runpy.run_path(SCRIPT)["follow"](proxy.client(), "user:*")
    assert next(steps) == {b"user:1": b"ann", b"user:2": b"bob"}
    client.pipeline([("DEL", "user:1"), ("SET", "user:3", "eve"), ("SADD", "user:set", 2)])
    assert next(steps) == {b"user:2": b"bob", b"user:3": b"eve"}
    client.pipeline([("FLUSHALL",), ("SET", "user:4", "joe")])
    assert next(steps) == {b"user:4": b"joe"}


def test_as_a_command_it_prints_the_differences(proxy, client):
    client("SET", "a", 1)
    with subprocess.Popen([sys.executable, SCRIPT, f"redis://{proxy.address}"], stdout=subprocess.PIPE,
                          text=True) as follower:
        try:
            assert follower.stdout.readline() == "b'a' b'1'\n"
            client("DEL", "a")
            assert follower.stdout.readline() == "b'a' gone\n"
        finally:
            follower.terminate()
