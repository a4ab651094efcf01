"""Redis is demoted, or its name comes to lead elsewhere."""

import socket

import pytest

from integration.faults.helpers import assert_stamps_writes, outcome, wait_for_service
from integration.faults.namespaces import in_namespace
from support import LOOPBACK, Connection, Proxy, wait_until

ELSEWHERE = "127.0.0.2"


class ProxyWithHosts(Proxy):
    """Sees the file `hosts` in its own folder as /etc/hosts."""

    def command(self):
        return in_namespace("--mount", "mount --bind hosts /etc/hosts", super().command())

    def resolve(self, name, *addresses):
        (self.directory / "hosts").write_text("".join(f"{address} {name}\n" for address in addresses))


@pytest.fixture
def named(launch, redis):
    proxy = launch(ProxyWithHosts, f"redis.test:{redis.port}", start=False)
    proxy.resolve("redis.test", LOOPBACK)
    wait_for_service(proxy.start())
    return proxy


@pytest.fixture
def successor(start_redis, redis):
    """A connection to another Redis on the same port."""
    start_redis(port=redis.port, bind=ELSEWHERE, protected_mode="no", start=False).spawn()
    with wait_until(lambda: socket.create_connection((ELSEWHERE, redis.port)), ignoring=OSError) as connected:
        yield Connection(connected)


def test_a_demoted_redis_refuses_writes_until_it_is_promoted_again(redis, start_redis, proxy, client):
    client("SET", "k", "v")
    redis.call("REPLICAOF", LOOPBACK, start_redis(repl_diskless_sync_delay=600).port)
    wait_until(lambda: client.reply("GET", "k") == b"v")
    assert wait_until(lambda: client.error("SET", "k", "new").startswith("READONLY"))
    assert client.error("TIMEOUT", "SET", "t", "EX", 1).startswith("READONLY")
    redis.call("REPLICAOF", "NO", "ONE")
    assert_stamps_writes(proxy)
    assert proxy.call("GET", "k") == b"v"


def test_the_next_connect_looks_the_name_up_again_and_tries_each_address(redis, named, successor):
    named.resolve("redis.test", LOOPBACK, ELSEWHERE)
    redis.kill()
    assert_stamps_writes(named)
    assert successor("EXISTS", "stamped") == 1


def test_the_proxy_leaves_a_demoted_master_whose_name_has_moved(redis, named, successor):
    client = named.connect()
    client("SET", "k", "old")
    named.resolve("redis.test", ELSEWHERE)
    redis.call("REPLICAOF", ELSEWHERE, redis.port)
    wait_until(lambda: outcome(named.connect(), "SET", "k", "new") == b"OK")
    assert successor("GET", "k") == b"new"
