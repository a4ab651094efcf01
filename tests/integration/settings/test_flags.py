"""Flags win over the file, but never take away a protection or show a password."""

import re
from pathlib import Path

import pytest

from integration.settings.helpers import in_force, refusal, run


def test_version_and_help_go_to_stdout():
    assert re.fullmatch(r"lcnproxy \d+\.\d+\.\d+\n", run("--version").stdout)
    assert run("--help").stdout.startswith("Usage: lcnproxy [FILE]")


def test_flags_win_over_the_file(redis, start_proxy):
    file = "listen 127.0.0.1:1\nsweep-interval 5s\nmax-clients 7\n"
    proxy = start_proxy(redis, "--sweep-interval=250ms", file=file)
    values = in_force(proxy)
    assert values["listen"] == proxy.address
    assert (values["sweep-interval"], values["max-clients"]) == ("250ms", "7")


def test_sweep_flags_replace_the_rules_that_delete_and_keep_those_that_protect(redis, start_proxy):
    proxy = start_proxy(redis, "--sweep", "a b", "BELOW", "5", "--sweep", "c:* LAG 9",
                        file="sweep old:* LAG 1\nsweep keep:* never\n")
    assert in_force(proxy)["sweep"] == 'keep:* never\n"a b" BELOW 5\nc:* LAG 9'


def test_bad_flags_are_named():
    assert "did you mean 'upstream'?" in refusal("--upsteam", "localhost:1")
    assert "'listen': the value is missing" in refusal("--listen")
    assert "only if 'tls-listen' is set" in refusal("--listen", "none")
    assert "one FILE at most" in refusal("a.conf", "b.conf")


@pytest.mark.parametrize("arguments", [
    ["--upstream", "redis://user:hunter2@host:port"],
    ["--upstream", "redis://user:hunter2"],
    ["--upstream", "redis://:hunter2/x@host:1/7"],
    ["--upstream", "user:hunter2@host:1"],
    ["--upstram=redis://:hunter2@host"],
    ["--upstream-password", "hunter2", "hunter2"],
    ["redis://:hunter2@host"],
])
def test_no_error_repeats_a_password(arguments):
    assert "hunter2" not in refusal(*arguments)


@pytest.mark.parametrize("userinfo, flags", [
    (":p%40ss%2Fw%25rd@", []),
    ("default:p@ss/w%25rd@", []),
    (":wrong@", ["--upstream-password", "p@ss/w%rd"]),
    ("", ["--upstream-password", "wrong", "--upstream-password-file", "../password"]),
])
def test_a_password_signs_in_and_stays_hidden(userinfo, flags, start_redis, start_proxy, tmp_path):
    redis = start_redis(requirepass="p@ss/w%rd")
    (tmp_path / "password").write_bytes(b"p@ss/w%rd\r\n")
    proxy = start_proxy(f"redis://{userinfo}{redis.address}/0", *flags)
    proxy.password = redis.password
    proxy.call("SET", "key", "value")
    assert proxy.call("LCN", "GET", "key") == 1
    shown = str(in_force(proxy)) + proxy.log + Path(f"/proc/{proxy.pid}/cmdline").read_text()
    assert "w%" not in shown
