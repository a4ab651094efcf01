"""Unix sockets, IPv6, host names and shared ports."""

import re
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import Connection, Proxy, wait_until


@pytest.fixture
def path():
    """Short enough for a Unix socket, unlike tmp_path."""
    with tempfile.TemporaryDirectory() as directory:
        yield Path(directory) / "socket"


@pytest.fixture
def ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("loopback has no IPv6 address")


def stamps_a_write(target):
    with Connection(target) as client:
        return client("SET", "k", 1) == b"OK" and client("LCN", "GET", "k") > 0


def test_unix_sockets_on_both_sides(start_redis, start_proxy, path):
    start_redis(unixsocket=f"{path}.redis")
    proxy = start_proxy(f"unix:{path}.redis", "--listen", f"unix:{path}")
    proxy.wait_for_log(f"listening on unix:{path}")
    assert stamps_a_write(path)
    proxy.stop()
    assert not path.exists()


def test_a_stale_socket_file_is_replaced_but_a_live_one_is_not(start_proxy, redis, path):
    proxy = start_proxy(redis, "--listen", f"unix:{path}")
    proxy.wait_for_log("listening on unix:")
    proxy.restart()
    assert wait_until(lambda: stamps_a_write(path), ignoring=OSError)
    rival = start_proxy(redis, "--listen", f"unix:{path}", start=False).spawn()
    assert rival.wait() == 1
    assert "in use" in rival.log
    assert stamps_a_write(path)


def test_another_kind_of_file_is_left_alone(start_proxy, redis, path):
    path.write_text("precious")
    assert start_proxy(redis, "--listen", f"unix:{path}", start=False).spawn().wait() == 1
    assert path.read_text() == "precious"


def test_a_successor_takes_over_with_reuse_port(start_proxy, redis, path):
    first = start_proxy(redis, "--listen", f"unix:{path}", reuse_port="yes")
    first.wait_for_log("listening on unix:")
    second = start_proxy(redis, "--listen", f"unix:{path}", reuse_port="yes", port=first.port)
    second.wait_for_log("listening on unix:")
    first.stop()
    assert stamps_a_write(path) and stamps_a_write(first.port)


def test_ipv6_on_both_sides(ipv6, start_redis, start_proxy):
    redis = start_redis(bind=("127.0.0.1", "::1"))
    proxy = start_proxy(f"redis://[::1]:{redis.port}", "--listen", "[::1]:0")
    port = wait_until(lambda: re.search(r"listening on \[::1\]:(\d+)", proxy.log))[1]
    assert stamps_a_write(socket.create_connection(("::1", int(port))))
    assert all(client["addr"].startswith("[::1]:") for client in redis.clients())


class ProxyWithHosts(Proxy):
    """Sees `self.hosts` as /etc/hosts, in a mount namespace of its own."""

    def command(self):
        script = 'mount --bind "$0" /etc/hosts && exec "$@"'
        return ["unshare", "-rm", "sh", "-c", script, str(self.hosts), *super().command()]


def test_a_name_is_looked_up_at_every_connect_and_each_address_tried(launch, start_redis, tmp_path):
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode != 0:
        pytest.skip("mount namespaces are not allowed")
    old, new = start_redis(), start_redis()
    new.call("SET", "who", "new")
    proxy = launch(ProxyWithHosts, f"redis.test:{old.port}", start=False)
    proxy.hosts = tmp_path / "hosts"
    proxy.hosts.write_text("127.0.0.1 redis.test\n")
    assert proxy.start().call("GET", "who") is None

    old.kill()
    mover = new.connect()
    mover("CONFIG", "SET", "bind", "127.0.0.3")
    mover("CONFIG", "SET", "port", old.port)
    proxy.hosts.write_text("127.0.0.2 redis.test\n127.0.0.3 redis.test\n")
    wait_until(lambda: proxy.connect().reply("GET", "who") == b"new", ignoring=ConnectionError)
