"""Long work ends with LCN STOP on any proxy, and with its client."""

import socket

import pytest

from integration.passes.helpers import OLD, count_keys, make_old, passes, status, wait_for_state
from support import wait_until
from support.acl import add_proxy_user

KEYS = 10_000


@pytest.fixture(params=["redis", "cluster"])
def server(request):
    return request.getfixturevalue(request.param)


def far_from_the_shared_state(server):
    """A master, and a prefix for keys on it."""
    if not hasattr(server, "masters"):
        return server, "k"
    return server.masters[-1], server.tag_on(server.masters[-1])


def test_stop_on_another_proxy_ends_a_sweep(start_proxy, server):
    node, prefix = far_from_the_shared_state(server)
    make_old(node, prefix, KEYS)
    user = add_proxy_user(server)
    runner, other = start_proxy(server, sweep_time_percent=1, **user), start_proxy(server, **user)
    runner.call("LCN", "SWEEP", *OLD, "ASYNC")
    wait_until(lambda: count_keys(node, prefix) < KEYS)
    assert other.call("LCN", "STOP") == b"OK"
    left = count_keys(node, prefix)
    [stopped] = passes(other)
    assert (stopped["state"], stopped["deleted"]) == ("stopped", KEYS - left) and left > 0
    assert passes(runner) == [stopped] and b"STOP" in status(runner)["holds"]
    assert runner.call("LCN", "SWEEP", *OLD, "LIMIT", 50) == 50  # the order is not meant for later commands


def test_stop_with_an_id_spares_other_passes_and_holds_nothing(start_proxy, redis, proxy):
    make_old(redis, "k", KEYS)
    runner = start_proxy(redis, sweep_time_percent=1)
    for pattern in "k1*", "k2*":
        runner.call("LCN", "SWEEP", "MATCH", pattern, *OLD, "ASYNC")
    [second, first] = passes(proxy)
    for _ in range(2):
        assert proxy.call("LCN", "STOP", first["id"]) == b"OK"
    assert [each["state"] for each in passes(proxy)] == ["running", "stopped"] and not status(proxy)["holds"]
    runner.call("PROXY", "CONFIG", "SET", "sweep-time-percent", 100)
    assert wait_for_state(proxy, "done")["id"] == second["id"]
    assert count_keys(redis, "k2") == 0 < count_keys(redis, "k1")


def test_a_stopped_background_pass_stays_away_until_resume(start_proxy, redis, proxy):
    make_old(redis, "k", KEYS)
    settings = {"sweep": ("*", *OLD), "sweep_interval": "100ms", "sweep_max_deletes": "none"}
    runner = start_proxy(redis, sweep_time_percent=1, **settings)
    wait_until(lambda: count_keys(redis, "k") < KEYS)
    proxy.call("LCN", "STOP")
    left = count_keys(redis, "k")
    runner.stop()
    successor = start_proxy(redis, sweep_time_percent=100, **settings)
    assert "RESUME" in successor.connect().error("LCN", "SWEEP", "RULES")
    assert count_keys(redis, "k") == left > 0
    proxy.call("LCN", "RESUME")
    wait_until(lambda: count_keys(redis, "k") == 0)


def test_a_paused_proxy_deletes_nothing_after_stop(start_proxy, server):
    node, prefix = far_from_the_shared_state(server)
    make_old(node, prefix, KEYS)
    runner, other = start_proxy(server, sweep_time_percent=2), start_proxy(server)
    runner.call("LCN", "SWEEP", *OLD, "ASYNC")
    wait_until(lambda: count_keys(node, prefix) < KEYS)
    with runner.paused():
        assert other.call("LCN", "STOP") == b"OK"
        left = count_keys(node, prefix)
    assert wait_for_state(other, "stopped")["deleted"] == KEYS - left and count_keys(node, prefix) == left > 0


def test_a_delete_that_was_already_on_its_way_is_refused(start_proxy, cluster):
    node, prefix = far_from_the_shared_state(cluster)
    make_old(node, prefix, 100)
    runner, other = start_proxy(cluster), start_proxy(cluster)
    node.call("CLIENT", "PAUSE", 20_000, "WRITE")
    try:
        runner.call("LCN", "SWEEP", *OLD, "ASYNC")
        wait_until(lambda: node.info("clients")["blocked_clients"])
        assert other.call("LCN", "STOP") == b"OK"
    finally:
        node.call("CLIENT", "UNPAUSE")
    assert wait_for_state(other, "stopped")["deleted"] == 0 and count_keys(node, prefix) == 100


@pytest.fixture
def distant(start_proxy, start_relay, redis):
    """A proxy whose passes take seconds even when a client waits for them."""
    make_old(redis, "k", 100_000)
    return start_proxy(start_relay(redis, round_trip=0.02))


def test_stop_on_another_proxy_ends_a_report(distant, proxy):
    client = distant.connect()
    client.send("LCN", "REPORT")
    wait_until(lambda: status(distant).get("keys_checked"))
    proxy.call("LCN", "STOP")
    assert "LCN STOP" in client.read()


@pytest.mark.parametrize("command", [("SWEEP", *OLD), ("REPORT",), ("ADOPT",)], ids=lambda words: words[0])
def test_work_ends_when_its_client_closes_the_connection(distant, command):
    client = distant.connect()
    client.send("LCN", *command)
    wait_until(lambda: status(distant).get("keys_checked"))
    client.close()
    ended = wait_for_state(distant, "stopped")
    assert ended["checked"] < 50_000 and ended["summary"].endswith("its client left")


def test_abandoned_reports_do_not_block_the_next(distant):
    for _ in range(20):
        with distant.connect() as client:
            client.send("LCN", "REPORT")
    wait_until(lambda: sum(each["state"] == "stopped" for each in passes(distant)) >= 16)
    assert isinstance(distant.connect(db=1)("LCN", "REPORT"), bytes)


def test_a_client_that_only_shuts_its_sending_side_gets_a_short_answer(redis, client):
    make_old(redis, "k", 500)
    client.send("LCN", "SWEEP", *OLD)
    client.socket.shutdown(socket.SHUT_WR)
    assert client.read() == 500
