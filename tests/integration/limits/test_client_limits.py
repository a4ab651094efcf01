"""Too many clients, and too few descriptors."""

import os
import resource
import time
from pathlib import Path

from integration.admin.helpers import Watched
from integration.faults.helpers import assert_stamps_writes, outcome
from support import Connection, wait_until


def cpu_seconds(server):
    fields = Path(f"/proc/{server.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def admitted(proxy):
    client = proxy.connect()
    return client if outcome(client, "PING") == b"PONG" else None


def test_a_client_past_max_clients_is_turned_away_as_redis_would(redis, start_proxy):
    proxy = start_proxy(redis, max_clients=3)
    clients = [wait_until(lambda: admitted(proxy)) for _ in range(3)]
    assert proxy.connect().read_to_end() == b"-ERR max number of clients reached\r\n"
    assert clients[0]("PING") == b"PONG"
    clients.pop().close()
    wait_until(lambda: admitted(proxy))


def test_redis_running_out_of_clients_fails_only_those_who_need_another(start_redis, start_proxy):
    proxy = start_proxy(start_redis(maxclients=12))
    sharing = proxy.connect()
    sharing("SET", "k", "v")
    watchers = [proxy.connect() for _ in range(15)]
    replies = [outcome(watcher, "WATCH", "k") for watcher in watchers]
    assert b"OK" in replies and replies[-1] != b"OK"
    assert sharing("GET", "k") == b"v"
    for watcher in watchers:
        watcher.close()
    assert_stamps_writes(proxy)


def limit_descriptors(proxy, count):
    most = resource.prlimit(proxy.pid, resource.RLIMIT_NOFILE)[1]
    resource.prlimit(proxy.pid, resource.RLIMIT_NOFILE, (count, most))


def test_a_crowd_leaves_the_proxy_enough_descriptors_to_reconnect(redis, proxy, client):
    client("SET", "k", "v")
    limit_descriptors(proxy, 64)
    crowd = [proxy.connect() for _ in range(80)]
    assert crowd[-1].read_to_end() == b"-ERR max number of clients reached\r\n"
    redis.restart()
    wait_until(lambda: client.reply("SET", "k", "again") == b"OK")
    assert client("LCN", "GET", "k") > 0


def test_running_out_of_descriptors_neither_spins_nor_crashes(redis, start_proxy):
    watched = Watched(start_proxy, redis)
    proxy = watched.proxy
    client = proxy.connect()
    client("SET", "k", "v")
    limit_descriptors(proxy, 3)
    with proxy.connect() as waiting, Connection(watched.port):
        proxy.wait_for_log("left waiting")
        started, used = time.monotonic(), cpu_seconds(proxy)
        assert client.is_silent(0.7)
        assert cpu_seconds(proxy) - used < 0.3 * (time.monotonic() - started)
        assert client("GET", "k") == b"v"
        client("PROXY", "CONFIG", "SET", "upstream-wait", "100ms")
        assert "Too many open files" in client.error("BLPOP", "list", 0)
        assert len(proxy.log.splitlines()) < 40
        limit_descriptors(proxy, 1024)
        wait_until(lambda: admitted(proxy))
        assert outcome(waiting, "ECHO", "served") != "closed"
    watched.wait_for_health(200)
    assert_stamps_writes(proxy)
