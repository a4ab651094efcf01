"""Each managed service of docs/clients.md, imitated by removing what its documents say that it lacks."""

import contextlib
import json
import re
import socketserver
import threading

import pytest

from integration.admin.helpers import Watched
from support import LOOPBACK, Connection, wait_until

BACKUP_AND_REPLICATION = "BGREWRITEAOF BGSAVE SAVE DEBUG MIGRATE REPLICAOF SLAVEOF SYNC PSYNC "
AMAZON = BACKUP_AND_REPLICATION + "CONFIG ACL|SETUSER ACL|DELUSER ACL|LOAD ACL|SAVE "
LACKS = {
    "ElastiCache": AMAZON + "CLUSTER|SETSLOT CLUSTER|MEET CLUSTER|FAILOVER CLUSTER|LINKS",
    "MemoryDB": AMAZON + "MODULE CLUSTER|SETSLOT",
    "ElastiCache Serverless": AMAZON + "KEYS MEMORY MONITOR MOVE OBJECT SLOWLOG SWAPDB WAIT CLIENT|TRACKING",
    "Memorystore for Redis": BACKUP_AND_REPLICATION + "ACL CLIENT CLUSTER COMMAND CONFIG MONITOR OBJECT",
    "Memorystore for Valkey": BACKUP_AND_REPLICATION + "ACL CONFIG CLIENT|UNBLOCK CLIENT|PAUSE",
    "Redis Cloud": BACKUP_AND_REPLICATION + "SELECT SWAPDB MOVE RESET ASKING CLUSTER ROLE ACL|SETUSER "
                                            "ACL|LOG CLIENT|PAUSE CLIENT|REPLY CLIENT|NO-EVICT",
}


def imitation(service):
    """Settings for a Redis that has no such commands, and whose users may not run such subcommands."""
    lacks = LACKS[service].split()
    forbidden = ["-" + name for name in lacks if "|" in name]
    return {"rename_command": [(name, "") for name in lacks if "|" not in name],
            "user": [("default", "on", "nopass", "~*", "&*", "+@all", *forbidden),
                     ("app", "on", ">pw", "~app:*", "+@all", *forbidden)]}


def use_every_job(watched):
    client = watched.proxy.connect()
    client.pipeline([("SET", "kept", 1), ("SET", "stale", 1), ("MSET", "{m}1", 1, "{m}2", 2)])
    assert client("LCN", "GET", "kept") > 0 and client("LCN", "GET", "{m}2") > 0
    wait_until(lambda: client("DBSIZE") == 3)  # asking for the key itself would be a use of it
    assert client("EXISTS", "stale") == 0
    assert client("LCN", "SWEEP", "UNUSED-FOR", "1h") == 0
    assert b"kept" in client("LCN", "REPORT")
    client("TIMEOUT", "SET", "task", "PX", 1, "QUEUE", "queue")
    assert json.loads(client("BRPOP", "queue", 0)[1])["id"] == "task"
    assert watched.get("/healthz")[0] == 200


@pytest.fixture
def watch(start_proxy):
    return lambda upstream: Watched(start_proxy, upstream, sweep=("stale", "OLDER-THAN", 0, "TRUST-STAMPS"),
                                    sweep_interval="50ms")


@pytest.mark.parametrize("service", ["ElastiCache", "MemoryDB", "Memorystore for Valkey", "Redis Cloud"])
def test_stamps_sweeps_and_tasks_work(watch, start_redis, service):
    watched = watch(start_redis(**imitation(service)))
    use_every_job(watched)
    app = watched.proxy.connect(user="app", password="pw")
    assert app("SET", "app:k", 1) == b"OK" and watched.proxy.call("LCN", "GET", "app:k") > 0
    if " ACL " in LACKS[service]:
        assert re.search("ACL|rights", app.error("LCN", "GET", "app:k"))
    else:
        assert app("LCN", "GET", "app:k") > 0


def test_they_work_in_a_cluster_without_config(watch, start_cluster):
    use_every_job(watch(start_cluster(masters=2, rename_command=imitation("MemoryDB")["rename_command"])))


@contextlib.contextmanager
def front_of(redis, handler):
    with socketserver.ThreadingTCPServer((LOOPBACK, 0), handler) as front:
        front.daemon_threads, front.block_on_close, front.redis_port = True, False, redis.port
        threading.Thread(target=front.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"{LOOPBACK}:{front.server_address[1]}"
        finally:
            front.shutdown()


class InfoOutsideScripts(socketserver.StreamRequestHandler):
    """Gives INFO the name that it has on this Redis, which scripts do not know."""

    def handle(self):
        with contextlib.suppress(OSError), Connection(self.request) as proxy, \
                Connection(self.server.redis_port) as redis:
            threading.Thread(target=self.pass_replies, args=(redis.socket,), daemon=True).start()
            while words := proxy.read():
                redis.send("RENAMED" if words[0].upper() == b"INFO" else words[0], *words[1:])

    def pass_replies(self, source):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                self.request.sendall(data)


def test_they_work_where_scripts_may_not_call_info(watch, start_redis):
    """Redis Cloud forbids that, which no ACL can imitate."""
    redis = start_redis(rename_command=("INFO", "RENAMED"))
    with front_of(redis, InfoOutsideScripts) as address:
        use_every_job(watch(address))


class KeysOnly(socketserver.StreamRequestHandler):
    """Passes commands on one at a time, but refuses scripts that declare no key."""

    def handle(self):
        with contextlib.suppress(OSError), Connection(self.request) as proxy, \
                Connection(self.server.redis_port) as redis:
            while words := proxy.read():
                if words[0].upper().startswith(b"EVAL") and words[2] == b"0":
                    proxy.send_bytes(b"-ERR Lua scripts without any input keys are not supported.\r\n")
                else:
                    proxy.send_bytes(redis.frame(*words))


def test_elasticache_serverless_is_reported_as_unusable(watch, start_redis):
    with front_of(start_redis(**imitation("ElastiCache Serverless")), KeysOnly) as address:
        watched = watch(address)
        wait_until(lambda: "without any input keys" in watched.get("/healthz")[1])
        assert watched.get("/healthz")[0] == 503


def test_memorystore_for_redis_is_refused_for_want_of_command(watch, start_redis):
    watched = watch(start_redis(**imitation("Memorystore for Redis")))
    assert "without COMMAND" in watched.proxy.connect().error("SET", "k", 1)
    assert watched.get("/healthz")[0] == 503
