"""PROXY RELOAD and SIGHUP apply a whole file or none of it."""

import signal

import pytest

from integration.settings.helpers import in_force
from support import wait_until


def test_a_reload_applies_the_file_under_the_flags_and_drops_changes_by_command(redis, start_proxy):
    proxy = start_proxy(redis, file="timeout-queue old\nsweep a:* never\n", max_clients=50)
    client = proxy.connect()
    client("PROXY", "CONFIG", "SET", "sweep-interval", "5s")
    proxy.file.write_text("timeout-queue new\nmax-clients 7\n")
    assert client("PROXY", "RELOAD") == b"OK"
    values = in_force(proxy)
    assert [values[name] for name in ("max-clients", "sweep-interval", "sweep")] == ["50", "60s", ""]
    client("TIMEOUT", "SET", "task", "PX", 1)
    wait_until(lambda: client("LLEN", "new") == 1)


def test_sighup_reloads_and_keeps_clients_connected(redis, start_proxy):
    proxy = start_proxy(redis, file="")
    blocked = proxy.connect()
    blocked.send("BLPOP", "list", 0)
    redis.wait_for_blocked()
    proxy.file.write_text("sweep-interval 7s\n")
    proxy.signal(signal.SIGHUP)
    wait_until(lambda: in_force(proxy)["sweep-interval"] == "7s")
    proxy.call("LPUSH", "list", "element")
    assert blocked.read() == [b"list", b"element"]


@pytest.mark.parametrize("line, expected", [
    ("sweep a:* LAG many", "line 2: bad value for 'sweep'"),
    ("reuse-port yes", "'reuse-port' cannot change without a restart"),
    ("upstream-password-file missing", "cannot read upstream-password-file missing"),
])
def test_a_bad_file_changes_nothing_and_says_why(line, expected, redis, start_proxy):
    proxy = start_proxy(redis, file="sweep-interval 5s\n")
    before = in_force(proxy)
    proxy.file.write_text(f"sweep-interval 7s\n{line}\n")
    proxy.signal(signal.SIGHUP)
    proxy.wait_for_log(expected)
    assert expected in proxy.connect().error("PROXY", "RELOAD")
    assert in_force(proxy) == before


def test_the_proxys_password_is_rotated_by_a_reload(redis, direct, start_proxy, tmp_path):
    direct("ACL", "SETUSER", "proxy", "on", ">first", "+@all", "~*", "&*")
    password = tmp_path / "password"
    password.write_text("first\n")
    proxy = start_proxy(redis, upstream_user="proxy", upstream_password_file=password)
    proxy.call("SET", "key", 1)
    direct("ACL", "SETUSER", "proxy", "resetpass", ">second")
    password.write_text("second\n")
    proxy.call("PROXY", "RELOAD")
    assert direct("CLIENT", "KILL", "USER", "proxy") > 0
    wait_until(lambda: proxy.connect().reply("LCN", "GET", "key") == 1)
