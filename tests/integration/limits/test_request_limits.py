"""A request past a limit is refused from its header, and costs only its sender the connection."""

import pytest

from support import encode


def refusal(server, data):
    connection = server.connect()
    connection.send_bytes(data)
    return connection.read_to_end()


@pytest.mark.parametrize("name, limit, largest, header", [
    ("max-request-size", "1mb", ("ECHO", "x" * 1_000_000), b"*2\r\n$4\r\nECHO\r\n$1048577\r\n"),
    ("max-arguments", 100, ("DEL", *range(99)), b"*101\r\n"),
], ids=["size", "arguments"])
def test_a_limit_admits_what_is_within_it_and_names_itself(redis, start_proxy, name, limit, largest, header):
    proxy = start_proxy(redis, f"--{name}", limit)
    neighbour = proxy.connect()
    neighbour(*largest)
    earlier, refused = refusal(proxy, encode("PING") + header).split(b"\r\n", 1)
    assert earlier == b"+PONG"
    assert refused.startswith(b"-ERR Protocol error") and name.encode() in refused
    assert neighbour("PING") == b"PONG"


def test_the_size_limit_is_on_the_sum_of_the_arguments(redis, start_proxy):
    proxy = start_proxy(redis, max_request_size="1kb")
    assert b"max-request-size" in refusal(proxy, encode("RPUSH", "list", *["x" * 100] * 20))
    assert redis.call("EXISTS", "list") == 0


def test_the_bulk_limit_of_redis_applies_before_a_shared_link_can_suffer(start_redis, start_proxy):
    redis = start_redis(proto_max_bulk_len="1mb")
    proxy = start_proxy(redis)
    proxy.call("SET", "k", 1)
    header = b"*2\r\n$4\r\nECHO\r\n$1048577\r\n"
    assert refusal(proxy, header) == refusal(redis, header)
    assert proxy.stats()["upstream_failures"] == 0


@pytest.mark.parametrize("data", [b"*11\r\n", b"*1\r\n$16385\r\n", b"x" * 65537])
def test_limits_are_as_tight_as_those_of_redis_before_sign_in(start_redis, start_proxy, data):
    redis = start_redis(requirepass="secret")
    proxy = start_proxy(redis)
    proxy.call("PING")
    assert refusal(proxy, data) == refusal(redis, data) != b""


@pytest.mark.parametrize("data", [b"*8\r\n", b"*1\r\n$65\r\n"])
def test_the_limits_before_sign_in_can_be_lowered(start_redis, start_proxy, data):
    proxy = start_proxy(start_redis(requirepass="secret"), pre_auth_max_arguments=7,
                        pre_auth_max_argument_size=64)
    client = proxy.connect()
    client("HELLO", 2, "AUTH", "default", "secret", "SETNAME", "n" * 64)
    assert client("RPUSH", "list", *["x" * 65] * 8) == 8
    assert refusal(proxy, data).startswith(b"-ERR Protocol error: unauthenticated")


def test_the_tight_limits_lift_with_a_pipelined_sign_in(start_redis, start_proxy):
    client = start_proxy(start_redis(requirepass="secret")).connect()
    assert client.pipeline([("AUTH", "secret"), ("RPUSH", "list", *["x" * 20_000] * 20)]) == [b"OK", 20]


def test_announcing_huge_requests_claims_little_memory(proxy):
    proxy.call("PING")
    before_kb = int(proxy.process_status("VmRSS"))
    for _ in range(50):
        proxy.connect().send_bytes(b"*1000000\r\n$500000000\r\nx")
    assert proxy.call("PING") == b"PONG"
    assert int(proxy.process_status("VmRSS")) - before_kb < 100_000


def test_a_deeply_nested_reply_is_relayed_whole(client, direct):
    script = "local t = {} for i = 1, 2000 do t = {t} end return t"
    expected = b"*1\r\n" * 2000 + b"*0\r\n+OK\r\n"
    for connection in direct, client:
        connection.send_bytes(encode("EVAL", script, 0) + encode("QUIT"))
        assert connection.read_to_end() == expected
