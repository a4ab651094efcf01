"""The setting `observe`: stamps for changes that the proxy cannot see in a command."""

import pytest

from integration.changes.helpers import ON, Reader
from support import wait_until
from support.acl import add_proxy_user
from support.versions import needs


def observing(proxy):
    wait_until(lambda: proxy.stats()["observed_masters"] == 1)
    return proxy


def observers(redis):
    """The ids of the connections that track in broadcast mode."""
    return [each["id"] for each in redis.clients() if "B" in each["flags"]]


def test_undeclared_direct_and_expired_keys_are_stamped_and_reported(start_proxy, redis, direct):
    overlapping = ["job:*", "job:a*", "old:*", "job:*"]
    proxy = observing(start_proxy(redis, observe=overlapping, no_stamp="old:bare", **ON))
    reader, client = Reader(proxy.connect()), proxy.connect()
    direct("SET", "unobserved", 1)
    client("EVAL", "redis.call('SET', 'job:1', 1)", 0)
    reader.wait_for("job:1", "set")
    first = client("LCN", "GET", "job:1")
    direct("APPEND", "job:1", "x")
    wait_until(lambda: client("LCN", "GET", "job:1") > first)
    direct("SET", "old:bare", 1)
    reader.wait_for("old:bare", "set")
    direct("SET", "old:1", 1, "PX", 50)
    reader.wait_for("old:1", "gone")
    assert [client("LCN", "GET", key) for key in ("unobserved", "old:bare")] == [None, None]


def test_a_key_is_stamped_in_its_own_database_only(start_proxy, redis):
    proxy = observing(start_proxy(redis, observe="*"))
    redis.connect(db=5)("SET", "k", 1)
    wait_until(lambda: proxy.connect(db=5)("LCN", "GET", "k"))
    assert not redis.call("HEXISTS", "__lcnproxy:v1:stamps", "k")
    assert proxy.stats()["observed_keys"] == 1


def test_a_burst_is_stamped_whole(start_proxy, redis, direct):
    proxy = observing(start_proxy(redis, observe="*"))
    direct("EVAL", "for i = 1, 10000 do redis.call('SET', i, 1) end", 0)
    wait_until(lambda: proxy.call("LCN", "CURRENT") == 10000)


def test_a_sweep_spares_a_key_that_was_just_changed_past_the_proxy(start_proxy, redis, direct):
    client = observing(start_proxy(redis, observe="*")).connect()
    for round_number in range(20):
        direct("SET", "k", round_number)
        direct("HSET", "__lcnproxy:v1:stamps", "k", (1).to_bytes(7, "big") + (1000).to_bytes(6, "big"))
        direct("APPEND", "k", "x")
        assert client("LCN", "SWEEP", "OLDER-THAN", "1h") == 0


def test_a_key_that_is_gone_is_reported_and_gets_no_stamp(start_proxy, redis, direct):
    proxy = start_proxy(redis, observe="*", **ON)
    direct("SET", "k", 1)
    reader = Reader(observing(proxy).connect())
    direct("DEL", "k")
    reader.wait_for("k", "gone")
    direct("EVAL", "redis.call('SET', 'brief', 1) redis.call('DEL', 'brief')", 0)
    reader.wait_for("brief", "gone")
    assert not direct("HEXISTS", "__lcnproxy:v1:stamps", "brief")


@pytest.mark.parametrize("ending", ["kill", "stop"])
def test_one_proxy_observes_and_another_takes_over(start_proxy, redis, direct, ending):
    first = observing(start_proxy(redis, observe="*"))
    second = start_proxy(redis, observe="*")
    assert second.call("LCN", "SWEEP", "BELOW", 1) == 0
    assert len(observers(redis)) == 1 and first.stats()["observe_gaps"] == 0
    getattr(first, ending)()
    assert observing(second).stats()["observe_gaps"] == 1 and "a gap in observing" in second.log
    direct("SET", "k", 1)
    wait_until(lambda: second.call("LCN", "GET", "k"))


def test_a_lost_connection_is_a_gap_and_a_flush_is_not(start_proxy, redis, direct):
    proxy = observing(start_proxy(redis, observe="*"))
    direct("FLUSHALL")
    [tracking] = observers(redis)
    direct("CLIENT", "KILL", "ID", tracking)
    proxy.wait_for_log("a gap in observing")
    assert observing(proxy).stats()["observe_gaps"] == 1
    direct("SET", "k", 1)
    wait_until(lambda: proxy.call("LCN", "GET", "k"))


def test_observing_can_be_set_while_the_proxy_runs(proxy, redis, client):
    client("PROXY", "CONFIG", "SET", "observe", "a:*")
    observing(proxy)
    client("PROXY", "CONFIG", "SET", "observe", "")
    wait_until(lambda: not observers(redis))


def test_without_the_right_to_track_nothing_is_swept(start_proxy, redis):
    proxy = start_proxy(redis, observe="*", **add_proxy_user(redis, "-client|tracking"))
    client = proxy.connect()
    client("SET", "k", 1)
    proxy.wait_for_log("+client|tracking")
    assert "+client|tracking" in client.error("LCN", "SWEEP", "BELOW", 99)
    assert client("EXISTS", "k")


@needs(redis=(8,), valkey=(9,))
def test_an_expiring_field_is_reported(start_proxy, redis, direct):
    direct("HSET", "h", "brief", 1, "lasting", 1)
    reader = Reader(observing(start_proxy(redis, observe="*", **ON)).connect())
    direct("HPEXPIRE", "h", 300, "FIELDS", 1, "brief")
    wait_until(lambda: reader.connection("PROXY", "STATS").count(b"observed_keys:2"))
    reader.wait_for("h", "set")
