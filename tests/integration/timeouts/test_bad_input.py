"""What TIMEOUT refuses, and that the error names the cause."""

from integration.timeouts.helpers import pop_bytes, schedule, set_command, task

REFUSED = {
    "EX soon": ["EX", "not an integer"],
    "PX 1.5": ["PX", "not an integer"],
    "EXAT nan": ["EXAT"],
    "PXAT 99999999999999999999": ["PXAT"],
    "EX -1": ["EX", "invalid expire time"],
    "EX 9223372036854775807": ["EX", "invalid expire time"],
    "EXAT 1798214404250": ["EXAT", "invalid expire time"],
    "PAYLOAD x": ["EX, PX, EXAT or PXAT"],
    "EX 1 PX 1": ["EX and PX"],
    "EX 1 EX 2": ["EX", "twice"],
    "EX 1 NX XX": ["NX and XX"],
    "EX 1 QUEUE a STREAM b": ["QUEUE and STREAM"],
    "EX 1 PAYLOAD x RAW RETRY 1s": ["RAW and RETRY"],
    "EX 1 RAW": ["RAW", "PAYLOAD"],
    "EX 1 BACKOFF 2": ["BACKOFF", "RETRY"],
    "EX 1 ATTEMPTS 2": ["ATTEMPTS", "RETRY"],
    "EX 1 RETRY 0": ["RETRY"],
    "EX 1 RETRY often": ["RETRY"],
    "EX 1 RETRY 1s BACKOFF 0.5": ["BACKOFF"],
    "EX 1 RETRY 1s BACKOFF nan": ["BACKOFF"],
    "EX 1 RETRY 1s ATTEMPTS 0": ["ATTEMPTS"],
    "EX 1 EVERY 0": ["EVERY"],
    "EX 1 EVERY 99999999d": ["EVERY"],
    "EX 1 PAYLOAD": ["PAYLOAD", "value"],
    "EX 1 LATER": ["syntax error", "LATER"],
    "EX 1 QUEUE __lcnproxy:v1:tasks": ["__lcnproxy:"],
    "EX 1 STREAM __lcnproxy:x": ["__lcnproxy:"],
    "EX": ["wrong number of arguments"],
}


def test_bad_options_are_named_and_change_nothing(client):
    schedule(client, "a")
    before = task(client, "a")
    for options, names in REFUSED.items():
        error = client.error(*set_command("a", options))
        assert error.startswith("ERR ") and all(name in error for name in names), (options, error)
    assert task(client, "a") == before


def test_bad_list_options(client):
    for options in (["LIMIT"], ["LIMIT", 0], ["LIMIT", "x", 1], ["LIMIT", -1, 1]):
        assert "LIMIT" in client.error("TIMEOUT", "LIST", *options)
    assert "ALIVE" in client.error("TIMEOUT", "LIST", "ALIVE")
    assert "DEAD and DELIVERED" in client.error("TIMEOUT", "LIST", "DEAD", "DELIVERED")


def test_other_bytes_than_utf8_need_raw(client):
    assert "RAW" in client.error(*set_command(b"\xff"))
    assert "RAW" in client.error(*set_command("a", "EX 1 PAYLOAD", b"\xed\xa0\x80"))
    schedule(client, b"\xff", "PX 0 QUEUE q RAW PAYLOAD", bytes(range(256)))
    assert pop_bytes(client) == bytes(range(256))


def test_limits_are_enforced(start_proxy, redis):
    client = start_proxy(redis, timeout_max_payload="1kb").connect()
    assert schedule(client, "a", "EX 100 PAYLOAD", "x" * 1024) == b"OK"
    assert "timeout-max-payload" in client.error(*set_command("b", "EX 100 PAYLOAD", "x" * 1025))
    assert "id is longer" in client.error(*set_command("x" * 65537))
    assert client("TIMEOUT", "COUNT") == 1
