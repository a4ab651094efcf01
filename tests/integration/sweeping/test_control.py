"""Watching, slowing and stopping passes, and sharing the background pass among proxies."""

import socket
import struct

import pytest

from integration.sweeping.helpers import SHARED, keys_of, plant, read_log, settled, stamped, status
from support import wait_until

KEYS = 20000
RULE = ("*", "OLDER-THAN", "1h")


@pytest.fixture
def slow(start_proxy, redis, direct):
    """A client whose ASYNC sweep has begun, and would take many seconds."""
    client = settled(start_proxy(redis, sweep_time_percent=1))
    plant(direct, "k", KEYS)
    assert client("LCN", "SWEEP", "OLDER-THAN", "1h", "ASYNC") == b"OK"
    wait_until(lambda: status(client)["percent_done"] > 0)
    return client


def test_status_shows_progress_and_stop_ends_the_pass(slow, direct):
    running = status(slow)
    assert (running["state"], running["pass"]) == (b"running", b"sweep")
    assert running["percent_done"] < 100 and running["seconds_left"] > 0 and running["keys_affected"] > 0
    assert slow("LCN", "STOP") == b"OK"
    deleted, ended = KEYS - len(keys_of(direct)), status(slow)
    assert deleted < KEYS and ended["state"] == b"idle"
    assert b" %d deleted" % deleted in ended["last_command"] and ended["last_command"].endswith(b"stopped")
    assert slow("LCN", "STOP") == b"OK"


def test_a_shutdown_during_the_background_pass_is_no_fault(start_proxy, redis, direct):
    plant(direct, "k", KEYS)
    proxy = start_proxy(redis, sweep=RULE, sweep_time_percent=1)
    client = proxy.connect()
    wait_until(lambda: status(client)["state"] == b"running")
    proxy.stop()
    assert "failed: ERR the proxy is shutting down" in proxy.log and "cannot work" not in proxy.log


def test_a_shutdown_waits_for_a_step_at_a_distant_redis(start_proxy, start_relay, redis, direct, tmp_path):
    plant(direct, "k", KEYS)
    distant = start_relay(redis, round_trip=0.05)
    proxy = start_proxy(distant, sweep=RULE, sweep_time_percent=100, sweep_log=tmp_path / "log")
    wait_until(lambda: proxy.stats()["keys_swept"] > 0)
    proxy.stop()
    deleted = KEYS - len(keys_of(direct))
    assert f" {deleted} deleted" in proxy.log and len(read_log(tmp_path / "log")) == deleted


def test_a_new_never_rule_binds_the_running_pass(slow, direct):
    slow("PROXY", "CONFIG", "SET", "sweep", "k1* never")
    slow("LCN", "GET", "k1")  # follows any deletion that was already on its way
    protected = keys_of(direct, "k1*")
    slow("PROXY", "CONFIG", "SET", "sweep-time-percent", 100)
    wait_until(lambda: status(slow)["state"] == b"idle")
    assert protected and keys_of(direct) == protected


def test_a_pass_spares_keys_written_since_it_began(slow, direct):
    slow("LCN", "STOP")
    slow("LCN", "SWEEP", "BELOW", 10 * KEYS, "ASYNC")
    late = {f"late{i}" for i in range(100)}
    slow.pipeline([("SET", key, 1) for key in late])
    slow("PROXY", "CONFIG", "SET", "sweep-time-percent", 100)
    wait_until(lambda: status(slow)["state"] == b"idle")
    assert keys_of(direct) == late


def test_an_async_dry_run_leaves_its_count_in_the_status_and_one_log_line(proxy, client, direct):
    plant(direct, "k", 500)
    client("LCN", "SWEEP", "BELOW", 101, "DRYRUN", "ASYNC")
    wait_until(lambda: b"500 checked, 100 to delete" in status(client)["last_command"])
    assert proxy.log.count("dry run") == 1 and len(keys_of(direct)) == 500


def test_there_is_a_limit_to_async_passes(slow):
    replies = slow.pipeline([("LCN", "SWEEP", "BELOW", 1, "ASYNC")] * 16)
    assert replies[:15] == [b"OK"] * 15 and "LCN STATUS" in replies[15]


def test_a_sweep_ends_when_its_client_leaves(redis, proxy, client, direct):
    plant(direct, "k", 2000)
    direct("CLIENT", "PAUSE", 20000, "WRITE")
    client.send("LCN", "SWEEP", "OLDER-THAN", "1h")
    redis.wait_for_blocked()
    client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    client.close()
    wait_until(lambda: proxy.stats()["connected_clients"] == 1)
    direct("CLIENT", "UNPAUSE")
    proxy.wait_for_log("stopped")
    assert len(keys_of(direct)) > 1000


def test_one_proxy_sweeps_at_a_time_and_a_killed_one_is_succeeded(start_proxy, redis, direct):
    plant(direct, "k", KEYS)
    first = start_proxy(redis, sweep=RULE, sweep_time_percent=1)
    wait_until(lambda: first.stats()["keys_swept"] > 0)
    second = start_proxy(redis, sweep=RULE, sweep_time_percent=100)
    lease = direct("HGET", SHARED, "leases:sweep")
    wait_until(lambda: direct("HGET", SHARED, "leases:sweep") != lease, "a renewal")
    assert second.stats()["stamps_checked"] == 0
    first.kill()
    wait_until(lambda: not stamped(direct) and not direct("HEXISTS", SHARED, "leases:sweep"))
    assert not keys_of(direct)
