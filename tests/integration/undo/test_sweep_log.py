"""Every delete is accounted for: in sweep-log, in its pass's line and in the statistics."""

import base64
import fcntl
import json
import os
import re
import resource
import signal
import time

import pytest

from integration.sweeping.helpers import (DAY, create_idle, keys_of, names, plant, read_log, set_rules,
                                          settled, status, wait_until_held_by_a_lock)
from support import wait_until
from support.acl import add_user

OLD = ("LCN", "SWEEP", "OLDER-THAN", "1h")


@pytest.fixture
def log(tmp_path):
    return tmp_path / "swept.jsonl"


@pytest.fixture
def proxy(start_proxy, redis, log):
    return start_proxy(redis, sweep_log=log)


def test_a_line_says_what_went_and_why(redis, proxy, client, log):
    direct = redis.connect(db=3)
    plant(direct, "k")
    size = direct("MEMORY", "USAGE", "k0")
    proxy.connect(db=3, **add_user(redis, "ann", "~*", "+@all"))(*OLD)
    [line] = read_log(log)
    assert line == {"time": pytest.approx(time.time(), abs=30), "db": 3, "key": "k0", "type": "string",
                    "bytes": size, "pass": line["pass"], "why": "LCN SWEEP OLDER-THAN 1h", "user": "ann",
                    "lcn": 1, "written_at": pytest.approx(time.time() - DAY, abs=30)}
    assert f"pass {line['pass']}, by the user ann: LCN SWEEP OLDER-THAN 1h; {size} bytes freed" in proxy.log
    assert proxy.stats()["sweep_bytes_freed"] == size and log.stat().st_mode & 0o777 == 0o600


def test_rules_are_named_and_counted_and_kept_keys_are_explained(redis, proxy, client, direct, log):
    plant(direct, "a", 3)
    plant(direct, "kept", 2)
    create_idle(redis, ["b0"])
    set_rules(client, "b* UNUSED-FOR 1h UNSTAMPED", "* OLDER-THAN 1h", "kept* never")
    assert client("LCN", "SWEEP", "RULES") == 4
    lines = {line["key"]: line for line in read_log(log)}
    unstamped = [lines["b0"][name] for name in ("why", "lcn", "written_at")]
    assert unstamped == ["b* UNUSED-FOR 1h UNSTAMPED", 0, None]
    summary = status(client)["last_command"]
    assert b"3 by the rule * OLDER-THAN 1h" in summary and b"skipped 2 under a never rule" in summary
    assert re.search(rb"keys_swept_by_rule.*3.*\* OLDER-THAN 1h", client("PROXY", "STATS"))


def test_names_stay_text(client, log):
    keys = [b'"},\n{"key":"forged', "ключ\0".encode(), b"\xff\xfe", b""]
    client.pipeline([("SET", key, 1) for key in keys])
    assert client("LCN", "SWEEP", "OLDER-THAN", 0) == 4
    logged = [base64.b64decode(line["key_base64"]) if "key_base64" in line else line["key"].encode()
              for line in read_log(log)]
    assert sorted(logged) == sorted(keys)


def test_it_follows_a_rotation(proxy, client, direct, log):
    plant(direct, "before")
    client(*OLD)
    rotated = log.rename(log.with_suffix(".1"))
    proxy.signal(signal.SIGHUP)
    plant(direct, "after")
    client(*OLD)
    assert [[line["key"] for line in read_log(path)] for path in (rotated, log)] == [["before0"], ["after0"]]


def test_keys_stay_if_it_cannot_be_written(start_proxy, redis, direct, log):
    proxy = start_proxy(redis, sweep_log=log, sweep_archive="none")
    client = settled(proxy)
    plant(direct, "k", 2000)
    resource.prlimit(proxy.pid, resource.RLIMIT_FSIZE, (100000, 100000))
    assert "sweep log" in client.error(*OLD)
    left = keys_of(direct)
    assert {line["key"] for line in read_log(log)} == set(names("k", 2000)) - left
    assert 0 < len(left) == proxy.stats()["sweep_log_failures"] < 2000


def sweep_while_rewriting(proxy, client, file, keys):
    """Holds the sweep between judging its keys and logging them, by the file's lock."""
    fcntl.flock(file, fcntl.LOCK_EX)
    client.send(*OLD)
    wait_until_held_by_a_lock(proxy)
    for key in keys:
        proxy.call("SET", key, "new")
    fcntl.flock(file, fcntl.LOCK_UN)
    return client.read()


@pytest.mark.parametrize("rewritten", [["k0"], ["k1"], ["k0", "k1"]])
def test_a_key_that_stays_after_all_leaves_no_line(proxy, client, direct, log, rewritten):
    plant(direct, "k", 2)
    with log.open("ab") as file:
        assert sweep_while_rewriting(proxy, client, file, rewritten) == 2 - len(rewritten)
    assert {line["key"] for line in read_log(log)} == {"k0", "k1"} - set(rewritten)


def test_a_key_that_a_shutdown_spares_leaves_no_line(proxy, client, direct, log):
    plant(direct, "k", 2)
    with log.open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        client(*OLD, "ASYNC")
        wait_until_held_by_a_lock(proxy)
        proxy.signal(signal.SIGTERM)
        client.socket.recv(1)  # returns when the proxy closes its last client
    assert proxy.wait() == 0 and "the proxy is shutting down" in proxy.log
    assert keys_of(direct) == {"k0", "k1"} and read_log(log) == []


def test_a_pipe_is_told_of_such_a_key(proxy, client, direct, log):
    plant(direct, "k")
    os.mkfifo(log)
    with open(log, "r+b", buffering=0) as pipe:
        assert sweep_while_rewriting(proxy, client, pipe, ["k0"]) == 0
        first, second = map(json.loads, pipe.read(4096).splitlines())
    assert second == {**first, "kept": True}


def test_a_killed_proxy_has_logged_all_that_it_deleted(proxy, client, direct, log):
    plant(direct, "k", 5000)
    client.send(*OLD)
    wait_until(lambda: direct("DBSIZE") < 4500)
    proxy.restart()
    settled(proxy)
    assert set(names("k", 5000)) - keys_of(direct) <= set(re.findall(r'"key":"(\w+)"', log.read_text()))
