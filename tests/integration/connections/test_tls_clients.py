"""TLS between clients and the proxy."""

import shutil
import socket

import pytest

from integration.connections.certificates import Authority
from support import Connection, encode, free_port, wait_until


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def identity(authority):
    return authority.issue("first")


@pytest.fixture
def serve(start_proxy, redis, port, identity):
    files = {"tls_cert_file": identity.cert, "tls_key_file": identity.key}
    return lambda **more: start_proxy(redis, tls_listen=f"127.0.0.1:{port}", **{**files, **more})


def shown_name(connection):
    return connection.socket.getpeercert()["subject"][0][0][1]


def test_carries_large_values_and_pipelines(serve, authority, port):
    serve()
    value = bytes(range(256)) * 20000
    with authority.connect(port) as client:
        assert client("SET", "k", value) == b"OK"
        assert client("GET", "k") == value
        assert client.pipeline([("INCR", "n")] * 2000) == list(range(1, 2001))
        assert client("LCN", "GET", "k") == 1
        assert client("QUIT") == b"OK"


def test_plain_text_and_an_unfinished_handshake_cost_only_their_connections(serve, authority, port):
    proxy = serve()
    proxy.call("PING")
    Connection(port).close()
    wait_until(lambda: proxy.stats()["connected_clients"] == 1)
    with Connection(port), Connection(port) as plain, authority.connect(port) as client:
        plain.send("PING")
        assert b"PONG" not in plain.read_to_end()
        assert client("PING") == b"PONG"


def ask_for_much(redis, proxy, connection):
    """Returns once unread replies count against total-buffer-limit."""
    redis.call("SET", "large", b"x" * (1 << 20))
    connection.send_bytes(encode("GET", "large") * 20)
    wait_until(lambda: proxy.stats()["buffer_memory_bytes"] > 7 << 20)


def test_a_client_that_leaves_with_replies_unread_is_let_go(serve, authority, port, redis):
    proxy = serve()
    with authority.connect(port) as client:
        ask_for_much(redis, proxy, client)
    wait_until(lambda: proxy.stats()["connected_clients"] == 1)


def test_a_client_that_half_closes_gets_all_its_replies(serve, authority, port, redis):
    proxy = serve()
    with authority.connect(port) as client:
        ask_for_much(redis, proxy, client)
        socket.socket.shutdown(client.socket, socket.SHUT_WR)  # SSLSocket's own would drop the session
        assert len(client.read_to_end()) > 20 << 20


def test_client_certificates(serve, authority, port, tmp_path):
    serve(tls_ca_cert_file=authority.cert)
    for refused in None, Authority(tmp_path, "other").issue("stranger"):
        with pytest.raises(OSError), authority.connect(port, refused) as client:
            client("PING")
    with authority.connect(port, authority.issue("friend")) as client:
        assert client("PING") == b"PONG"


def test_reload_takes_a_new_certificate_and_refuses_a_bad_one(serve, authority, port, identity):
    admin = serve().connect()
    with authority.connect(port) as earlier:
        renewed = authority.issue("second")
        shutil.copy(renewed.cert, identity.cert)
        assert "tls-key-file" in admin.error("PROXY", "RELOAD")
        with authority.connect(port) as client:
            assert shown_name(client) == "first"
        shutil.copy(renewed.key, identity.key)
        admin("PROXY", "RELOAD")
        with authority.connect(port) as client:
            assert shown_name(client) == "second"
        assert earlier("PING") == b"PONG"


@pytest.mark.parametrize("setting", ["tls_cert_file", "tls_key_file", "tls_ca_cert_file"])
def test_an_unusable_file_stops_the_start(serve, tmp_path, setting):
    (tmp_path / "junk").write_text("junk")
    proxy = serve(start=False, **{setting: tmp_path / "junk"}).spawn()
    assert proxy.wait() == 1
    assert setting.replace("_", "-") in proxy.log
