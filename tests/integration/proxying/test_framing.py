"""However a request is spelt, cut or broken, the client sees what Redis would have done with it."""

import hashlib
import random
import socket

from support import encode, wait_until

MALFORMED = [
    b"*x\r\n", b"*2147483648\r\n", b"*1\r\n:1\r\n", b"*1\r\n$-1\r\n", b"*1\r\n$x\r\n", b"*1\r\n$01\r\na\r\n",
    b"*2\r\n$3\r\nGET\r\n$9999999999\r\n", b"*1\r\n*1\r\n", b'SET k "a\r\n',
    b"a" * 65537, b"*" + b"1" * 65537,
]


def test_inline_commands_and_blank_lines(twins):
    twin = twins.connect()
    twin.send_bytes(b"SET k \"a\\x00 b\"\r\nGET k\r\nPING\n\r\n \t\n*0\r\n*-1\r\necho 'it\\'s'\nQUIT\r\n")
    assert twin.read_to_end() == b"+OK\r\n$4\r\na\0 b\r\n+PONG\r\n$4\r\nit's\r\n+OK\r\n"
    assert twins.proxy.call("LCN", "GET", "k") == 1


def test_a_request_may_trickle_in(proxy, client):
    other = proxy.connect()
    for byte in encode("SET", "k", "\r\n$1\r\n") + b"GET k\r\n":
        client.send_bytes(bytes([byte]))
        other("PING")
    assert [client.read(), client.read()] == [b"OK", b"\r\n$1\r\n"]


def test_keys_and_values_may_hold_any_byte(twins):
    twin = twins.connect()
    keys = [b"", b"\0", b"a\0b", b"a\0c", b"\r\n", bytes(range(256)), b"k" * 100_000]
    for number, key in enumerate(keys, 1):
        assert twin.pipeline([["SET", key, key], ["GET", key]]) == [b"OK", key]
        assert twin.proxied("LCN", "GET", key) == number


def test_a_malformed_frame_closes_only_its_client_after_the_earlier_replies(twins):
    bystander = twins.connect()
    for number, data in enumerate(MALFORMED, 1):
        twin = twins.connect()
        twin.send_bytes(encode("INCR", "n") + data)
        assert twin.read_to_end().startswith(b":%d\r\n-ERR Protocol error: " % number)
        assert bystander("PING") == b"PONG"


def test_nothing_runs_after_a_malformed_frame_or_quit(twins):
    for ending in (b"*1\r\n:1\r\n", b"QUIT\r\n", b"MULTI\r\nQUIT extra\r\n"):
        twin = twins.connect()
        twin.send_bytes(ending + b"SET k v\r\n")
        twin.read_to_end()
    assert twins.connect()("EXISTS", "k") == 0
    assert twins.proxy.call("LCN", "CURRENT") == 0


def test_a_half_closed_client_gets_all_its_replies(client):
    client.send_bytes(encode("INCR", "n") * 5000 + b"MULTI\r\nINCR n\r\nEXEC\r\nLCN GET n\r\n*2\r\n$3\r\nGET")
    client.socket.shutdown(socket.SHUT_WR)
    counts = b"".join(b":%d\r\n" % n for n in range(1, 5001))
    assert client.read_to_end() == counts + b"+OK\r\n+QUEUED\r\n*1\r\n:5001\r\n:5001\r\n"


def test_a_write_lands_although_its_client_leaves_at_once(proxy, client):
    with proxy.connect() as hasty:
        hasty.send("SET", "k", "v")
    assert wait_until(lambda: client("LCN", "GET", "k")) == 1


def test_a_large_value_passes_whole(client):
    value = random.Random(1).randbytes(1 << 20) * 48
    assert client("SET", "k", value) == b"OK"
    assert hashlib.sha1(client("GET", "k")).digest() == hashlib.sha1(value).digest()


def test_a_command_may_have_very_many_keys(client):
    keys = [f"k{n}" for n in range(30_000)]
    client("MSET", *(word for key in keys for word in (key, "v")))
    assert client("MGET", *keys) == [b"v"] * len(keys)
    assert client.pipeline(["LCN", "GET", key] for key in keys[::-997]) == [1] * 31
