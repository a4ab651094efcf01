"""Keys that match no-stamp take no number and no memory, and lose any stamp that they had."""

import pytest

from integration.stamping.helpers import STAMPS, stamped
from support import commands
from support.acl import add_app_user

WRITES = """SET app:tmp:a v; SET app:a v; MSET app:tmp:b v app:b v app:tmp:c v; INCR app:n.lock;
    MULTI; SET app:tmp:{x}d v; SET app:{x}c v; EXEC;
    RPUSH app:tmp:{x}l 1; BLMOVE app:tmp:{x}l app:tmp:{x}m LEFT LEFT 0"""
PATTERNS = [("app:tmp:*",), ("*.lock",)]


@pytest.fixture(params=["standalone", "cluster"])
def servers(request):
    return request.getfixturevalue("redis" if request.param == "standalone" else "cluster")


@pytest.mark.parametrize("restricted", [False, True])
def test_a_write_removes_the_stamp_that_another_proxy_gave(servers, start_proxy, restricted):
    start_proxy(servers).connect().pipeline(commands(WRITES))
    assert len(stamped(servers)) == 10
    proxy = start_proxy(servers, no_stamp=PATTERNS)
    client = proxy.connect(**add_app_user(servers) if restricted else {})
    assert client.pipeline(commands(WRITES))[-1] == b"1"
    assert stamped(servers) == {"app:a", "app:b", "app:{x}c"}
    assert proxy.stats()["stamp_failures"] == 0


def test_exempt_writes_take_no_number_and_store_nothing(redis, direct, start_proxy):
    proxy = start_proxy(redis, no_stamp=PATTERNS)
    client = proxy.connect()
    client.pipeline(commands("SET app:tmp:a v; MSET app:tmp:b v x.lock v; DEL app:tmp:a"))
    assert direct("EXISTS", STAMPS) == proxy.stats()["writes_stamped"] == 0
    client.pipeline(commands("SET a v; SET x.lock v; MSET b v x.lock v c v; SET x.lock v; SET d v"))
    assert client.pipeline(["LCN", "GET", key] for key in [*"abcd", "x.lock"]) == [1, 2, 2, 3, None]


def test_a_key_that_lost_its_stamp_is_not_swept(redis, proxy, client, start_proxy):
    client.pipeline(commands("SET live.lock v; SET stale.lock v"))
    start_proxy(redis, no_stamp=PATTERNS).call("SET", "live.lock", "new")
    assert client("LCN", "SWEEP", "BELOW", 3) == 1
    assert client("KEYS", "*") == [b"live.lock"]


def test_the_stamp_goes_with_memory_full_too(redis, client):
    client("RPUSH", "list", 1, 2)
    client("PROXY", "CONFIG", "SET", "no-stamp", "*")
    redis.call("CONFIG", "SET", "maxmemory", 1)
    assert client("LPOP", "list") == b"1"
    assert stamped(redis) == set()


def test_monitor_does_not_show_the_removal(redis, start_proxy):
    proxy = start_proxy(redis, no_stamp="*")
    client, monitor = proxy.connect(), proxy.connect()
    client("PING")
    monitor("MONITOR")
    client("SET", "k", "v")
    assert monitor.read().endswith(b'"SET" "k" "v"')
