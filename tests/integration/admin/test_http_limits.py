"""The bounds on the HTTP port, which asks for no password."""

import contextlib
import os
import select
import socket

import pytest

from integration.admin.helpers import Watched
from support import LOOPBACK, wait_until
from support.waiting import PATIENCE
from support.wire import becomes_ready


@pytest.fixture
def watched(start_proxy, redis):
    return Watched(start_proxy, redis)


def connect(watched):
    return socket.create_connection((LOOPBACK, watched.port), timeout=PATIENCE)


@pytest.mark.parametrize("start, filler", [
    (b"", b"GET /livez HTTP/1.1\r\nHost: proxy\r\n\r\n"),
    (b"GET /", b"a"),
    (b"GET /livez HTTP/1.1\r\n", b"Name: value\r\n"),
    (b"GET /livez HTTP/1.1\r\nContent-Length: 999999999\r\n\r\n", b"a"),
    (b"GET /livez HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n", b"0"),
], ids=["requests", "path", "headers", "body", "chunk size"])
def test_a_client_that_sends_without_end_is_held_back_or_closed(watched, start, filler):
    block, sent = filler * (65536 // len(filler)), 0
    with connect(watched) as connection, contextlib.suppress(ConnectionError):
        connection.sendall(start)
        while sent < 100 << 20 and becomes_ready(connection, select.POLLOUT, 0.5):
            sent += connection.send(block)
        cpu_before = watched.proxy.cpu_seconds()
        becomes_ready(connection, select.POLLIN, 0.3)
        assert watched.proxy.cpu_seconds() - cpu_before < 0.1
    assert sent < 30 << 20  # what the kernel's own buffers may take
    assert watched.get("/livez") == (200, "ok\n")


def test_pipelined_requests_are_answered_until_the_connection_has_had_its_share(watched):
    with connect(watched) as connection:
        connection.sendall(b"GET /livez HTTP/1.1\r\nHost: proxy\r\n\r\n" * 101)
        replies = connection.makefile("rb").read()
    assert replies.count(b"200 OK") == 100 and replies.count(b"Connection: close") == 1


def test_a_crowd_of_idle_connections_is_bounded_and_keeps_no_probe_out(watched):
    with contextlib.ExitStack() as stack:
        crowd = [stack.enter_context(connect(watched)) for _ in range(400)]
        assert watched.get("/livez") == (200, "ok\n")
        assert crowd[0].recv(1) == b""
        wait_until(lambda: len(os.listdir(f"/proc/{watched.proxy.pid}/fd")) < 160)
