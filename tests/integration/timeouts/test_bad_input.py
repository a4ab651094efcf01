"""What TIMEOUT refuses, and that the error names the cause."""

from integration.timeouts.helpers import pop_bytes, schedule, set_command, task

REFUSED = {
    "EX soon": ["EX", "not an integer"],
    "PX 1.5": ["PX", "not an integer"],
    "EXAT nan": ["EXAT"],
    "PXAT 99999999999999999999": ["PXAT"],
    "EXAT -1": ["EXAT", "invalid expire time"],
    "EX inf": ["EX"],
    "EX 0x10": ["EX"],
    "EX 1e99": ["EX", "invalid expire time"],
    "EX 1 RETRY 1s JITTER 1.5": ["JITTER"],
    "EX 1 RETRY 1s JITTER -0.1": ["JITTER"],
    "EX 1 RETRY 1s MAXDELAY 0": ["MAXDELAY"],
    "EX 1 JITTER 0.5": ["JITTER", "RETRY"],
    "EX 1 MAXDELAY 1s": ["MAXDELAY", "RETRY"],
    "EX 1 EVERY 1s NOOVERLAP": ["NOOVERLAP", "RETRY"],
    "EX 1 RETRY 1s NOOVERLAP": ["NOOVERLAP", "EVERY or CRON"],
    "EX 1 TZ UTC": ["TZ", "CRON"],
    "EX 1 CRON @daily": ["EX and CRON"],
    "CRON @daily EVERY 1s": ["CRON and EVERY"],
    "EX 1 STREAM s RIGHT": ["STREAM and RIGHT"],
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


REFUSED_COMMANDS = {
    "EXTEND a 1-1 soon": "EXTEND", "EXTEND a 1-1 0": "EXTEND", "EXTEND a 1-1": "wrong number",
    "NACK a 1-1 DELAY -1": "DELAY", "NACK a 1-1 REASON": "REASON", "FAIL a 1-1 DELAY 1": "DELAY",
    "FAIL a 1-1 REASON " + "x" * 65537: "REASON is longer",
    "RESCHEDULE a EX 1 GT LT": "GT and LT", "RESCHEDULE a GT GT": "twice", "RESCHEDULE a GT EX": "value",
    "RESCHEDULE a EX never": "EX", "RESCHEDULE a EX 1 QUEUE q": "QUEUE",
    "SCAN x": "cursor", "SCAN -1": "cursor", "SCAN 0 COUNT 0": "COUNT", "SCAN 0 STATE alive": "alive",
    "SCAN 0 MATCH " + "*" * 1025: "MATCH", "COUNT COUNT 1": "COUNT", "COUNT STATE alive": "alive",
    "CANCELALL": "filter", "REQUEUEALL": "filter", "CANCELALL MATCH": "MATCH", "CANCELALL a": "'a'",
    "CANCELALL MATCH a MATCH b": "twice", "TICKS @daily COUNT 101": "COUNT",
    "RESTORE b queue q": "deadline", "RESTORE b queue q deadline 1 state gone": "state",
    "RESTORE b queue q deadline 1 state delivered": "retry", "RESTORE b queue q deadline 1 type set": "type",
    "RESTORE b queue q deadline 1 colour red": "colour", "RESTORE b queue q deadline 1 every 0": "EVERY",
    "RESTORE b queue __lcnproxy:x deadline 1": "reserved",
}


def test_bad_arguments_of_the_other_subcommands(client):
    schedule(client, "a")
    before = task(client, "a")
    for words, name in REFUSED_COMMANDS.items():
        error = client.error("TIMEOUT", *words.split())
        assert error.startswith("ERR ") and name in error, (words[:50], error)
    assert (task(client, "a"), client("TIMEOUT", "COUNT")) == (before, 1)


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


def test_a_duration_that_could_be_minutes_or_months_is_refused(client):
    for words in ["SET a EX 1 EVERY 1M", "SET a EX 1 RETRY 1M", "SET a EX 1 RETRY 1s MAXDELAY 1M",
                  "EXTEND a 1-1 1M", "NACK a 1-1 DELAY 1M", "POP q LEASE 1M"]:
        assert "month" in client.error("TIMEOUT", *words.split()), words
