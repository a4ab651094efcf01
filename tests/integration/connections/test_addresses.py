"""Unix sockets, IPv6 and shared ports."""

import re
import socket
import tempfile
from pathlib import Path

import pytest

from support import Connection, free_port, wait_until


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
    settings = {"reuse_port": "yes", "metrics": f"127.0.0.1:{free_port()}"}
    first = start_proxy(redis, "--listen", f"unix:{path}", **settings)
    first.wait_for_log("listening on unix:")
    second = start_proxy(redis, "--listen", f"unix:{path}", port=first.port, **settings)
    second.wait_for_log("listening on unix:")
    first.stop()
    assert stamps_a_write(path) and stamps_a_write(first.port)


def test_ipv6_on_both_sides(ipv6, start_redis, start_proxy):
    redis = start_redis(bind=("127.0.0.1", "::1"))
    proxy = start_proxy(f"redis://[::1]:{redis.port}", "--listen", "[::1]:0")
    port = wait_until(lambda: re.search(r"listening on \[::1\]:(\d+)", proxy.log))[1]
    assert stamps_a_write(socket.create_connection(("::1", int(port))))
    assert all(client["addr"].startswith("[::1]:") for client in redis.clients())


def test_metrics_on_a_unix_socket(start_proxy, redis, path):
    start_proxy(redis, metrics=f"unix:{path}").call("PING")
    with Connection(path) as scraper:
        scraper.send_bytes(b"GET /healthz HTTP/1.0\r\n\r\n")
        assert scraper.read_to_end().startswith(b"HTTP/1.0 200")
