"""Redis sees every client as local, so the proxy must apply the rules that Redis has for remote ones.

A remote address needs a network of its own, so this file runs itself there.
"""

import os
import socket
import subprocess
import sys
from contextlib import closing

from integration.faults.namespaces import in_namespace
from support import LOOPBACK, ROOT, Connection, Error, Proxy, Redis, wait_until

REMOTE = "192.0.2.1"


def test_remote_clients_are_treated_as_redis_treats_them(tmp_path):
    setup = f"ip link set lo up && ip address add {REMOTE}/32 dev lo"
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "tests")}
    result = subprocess.run(in_namespace("--net", setup, [sys.executable, __file__, tmp_path]),
                            env=environment, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr


def from_afar(server, *commands):
    """The last reply to a remote client, or the first word of an error."""
    with Connection(socket.create_connection((LOOPBACK, server.port), source_address=(REMOTE, 0))) as client:
        reply = [client.reply(*command) for command in commands][-1]
    return reply.split()[0] if isinstance(reply, Error) else reply


def check_without_password(redis, proxy):
    assert proxy.call("SET", "k", "v") == b"OK"
    assert from_afar(redis, ("GET", "k")) == "DENIED"
    for command in ("GET", "k"), ("LCN", "CURRENT"), ("PROXY", "STATS"), ("AUTH", "default", "x"):
        assert from_afar(proxy, command) == "DENIED", command
    redis.call("CONFIG", "SET", "protected-mode", "no")
    wait_until(lambda: from_afar(proxy, ("GET", "k")) == b"v")
    redis.call("CONFIG", "SET", "protected-mode", "yes")
    wait_until(lambda: from_afar(proxy, ("GET", "k")) == "DENIED")


def check_with_password(redis, proxy):
    redis.call("CONFIG", "SET", "requirepass", "secret")
    wait_until(lambda: from_afar(proxy, ("GET", "k")) == "NOAUTH")
    for command in ("GET", "k"), ("DEBUG", "SLEEP", 0), ("CONFIG", "SET", "dbfilename", "x"):
        commands = ("AUTH", "secret"), command
        assert from_afar(proxy, *commands) == from_afar(redis, *commands), command
    assert proxy.connect(password="secret")("DEBUG", "SLEEP", 0) == b"OK"


def check_all(directory):
    config = {"protected_mode": "yes", "enable_debug_command": "local", "enable_protected_configs": "local"}
    with closing(Redis(f"{directory}/redis", **config)) as redis:
        redis.start().call("ACL", "SETUSER", "own", "on", ">pw", "~*", "&*", "+@all")
        with closing(Proxy(f"{directory}/proxy", f"redis://own:pw@{redis.address}")) as proxy:
            check_without_password(redis, proxy.start())
            check_with_password(redis, proxy)


if __name__ == "__main__":
    check_all(sys.argv[1])
