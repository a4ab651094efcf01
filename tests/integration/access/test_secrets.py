"""Passwords appear in no log, statistic or reply."""

import subprocess
import urllib.request

import pytest

from integration.faults.helpers import outcome, wait_for_service
from support import LCNPROXY, LOOPBACK, free_port

SECRET = "hunter2"


def everything_shown(proxy, metrics):
    commands = [("PROXY", "STATS"), ("PROXY", "CLIENTS"), ("PROXY", "CONFIG", "GET", "*"), ("LCN", "STATUS"),
                ("CLIENT", "LIST"), ("CLIENT", "INFO"), ("SLOWLOG", "GET", -1), ("PROXY", "RELOAD")]
    client = proxy.connect(password=proxy.password)
    replies = [str(client(*command)) for command in commands]
    page = urllib.request.urlopen(f"http://{metrics}/metrics").read().decode()
    return "\n".join([*replies, page, proxy.log])


@pytest.mark.parametrize("way", ["url", "setting", "file"])
def test_no_password_shows_anywhere(start_redis, start_proxy, tmp_path, way):
    redis = start_redis(requirepass=f"{SECRET}-own", slowlog_log_slower_than=0)
    redis.call("ACL", "SETUSER", "app", "on", f">{SECRET}-app", "~*", "+@all")
    (tmp_path / "password").write_text(f"{redis.password}\n")
    text = {"url": f"upstream redis://default:{redis.password}@{redis.address}",
            "setting": f"upstream {redis.address}\nupstream-password {redis.password}",
            "file": f"upstream {redis.address}\nupstream-password-file {tmp_path}/password"}[way]
    metrics = f"{LOOPBACK}:{free_port()}"
    proxy = start_proxy(None, file=text, loglevel="debug", metrics=metrics, sentinel_password=f"{SECRET}-s")
    proxy.password = redis.password
    for command in [("AUTH", f"{SECRET}-wrong"), ("AUTH", "app", f"{SECRET}-app"),
                    ("HELLO", 3, "AUTH", "app", f"{SECRET}-app")]:
        client = proxy.connect()
        assert SECRET not in str([client.reply(*command), client.reply("SET", "k", 1)])
    malformed = proxy.connect()
    malformed.send_bytes(f'AUTH "{SECRET}\r\n'.encode())
    assert SECRET.encode() not in malformed.read_to_end()
    assert SECRET not in everything_shown(proxy, metrics)


def test_a_refused_password_does_not_show_either(start_redis, start_proxy):
    redis = start_redis(requirepass="right")
    proxy = start_proxy(f"redis://default:{SECRET}@{redis.address}", loglevel="debug")
    assert SECRET not in str(outcome(proxy.connect(), "PING"))
    redis.call("ACL", "SETUSER", "default", "nopass")
    wait_for_service(proxy)
    assert SECRET not in proxy.log


@pytest.mark.parametrize("line", [
    f"upstream redis://user:{SECRET}@host:port", f"upstream redys://user:{SECRET}@host:1",
    f"upstream user:{SECRET}@host:1", f"upstream=redis://user:{SECRET}@host:1", f"upstream-pasword {SECRET}",
    f'upstream-password "{SECRET}', f"upstream-password two {SECRET}",
    f"upstream redis://u:{SECRET}/x@host:1/y"])
def test_the_error_for_a_bad_setting_leaves_the_password_out(tmp_path, line):
    (tmp_path / "conf").write_text(line)
    result = subprocess.run([LCNPROXY, tmp_path / "conf", "--check"], capture_output=True, text=True)
    assert result.returncode == 1 and "line 1" in result.stderr
    assert SECRET not in result.stdout + result.stderr
