"""Shortcuts for the tests of archives."""

import contextlib
import fcntl
import subprocess

from integration.sweeping.helpers import status, wait_until_held_by_a_lock
from support import LCNPROXY, as_dict

EVERYTHING = ("LCN", "SWEEP", "OLDER-THAN", 0, "TRUST-STAMPS")
UNUSED = ("LCN", "SWEEP", "UNUSED-FOR", "1h", "UNSTAMPED")
RESTORE = ("LCN", "RESTORE")


def files_of(proxy):
    return sorted(proxy.state_dir.rglob("*.resp"))


def last_line(client):
    return status(client)["last_command"].decode()


def last_sweep(client):
    return next(each for each in map(as_dict, client("LCN", "PASSES")) if each["kind"] == b"sweep")


def sweep_value(client, key, value):
    """Returns the id of the pass that took it."""
    client("SET", key, value)
    assert client(*EVERYTHING, "MATCH", key) == 1
    return last_sweep(client)["id"]


def restore_file(server, *words):
    return subprocess.run([LCNPROXY, "--upstream", server.address, "--restore", *map(str, words)],
                          capture_output=True, text=True, timeout=20)


@contextlib.contextmanager
def disk_stalled(path, proxy, client, sweep=EVERYTHING):
    """Holds a sweep after its DUMP, by the lock that proxies share an archive or a log with."""
    with path.open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        client.send(*sweep)
        wait_until_held_by_a_lock(proxy)
        yield
