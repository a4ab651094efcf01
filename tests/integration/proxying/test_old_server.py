"""A server older than Redis 7.0 is refused, with the reason."""

import contextlib
import socket
import threading

import pytest

from support import LOOPBACK, wait_until


def relay(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            for major in b"789":
                data = data.replace(b"_version:%c" % major, b"_version:6")
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


@pytest.fixture
def old_server(redis):
    """The address of a relay that makes Redis report version 6."""
    def accept():
        with contextlib.suppress(OSError):
            while True:
                ends = listener.accept()[0], socket.create_connection((LOOPBACK, redis.port))
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=relay, args=pair, daemon=True).start()

    with socket.create_server((LOOPBACK, 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield f"{LOOPBACK}:{listener.getsockname()[1]}"
        listener.shutdown(socket.SHUT_RDWR)


def test_the_proxy_names_both_versions_and_exits(old_server, start_proxy):
    proxy = start_proxy(old_server, start=False).spawn()
    wait_until(lambda: not proxy.running)
    assert proxy.wait() == 1
    assert "6." in proxy.log and "7.0" in proxy.log
