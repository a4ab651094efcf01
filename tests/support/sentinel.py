"""A real master, its replicas and their sentinels on loopback."""

from pathlib import Path

from .process import LOOPBACK, Server
from .redis_server import REDIS_SERVER, Redis
from .waiting import wait_until
from .wire import ReplyError, as_dict


class Sentinel(Redis):
    def __init__(self, directory, lines):
        super().__init__(directory)
        self.file = self.directory / "sentinel.conf"
        self.file.write_text("\n".join([f"bind {LOOPBACK}", f"port {self.port}", *lines, ""]))

    def command(self):
        return [REDIS_SERVER, str(self.file), "--sentinel"]

    stop = Server.kill


class SentinelSet:
    """`config` is for the data nodes, `sentinel_lines` for each sentinel.conf. `address` suits `upstream`."""

    NAME = "main"

    def __init__(self, directory, replicas=1, sentinels=1, sentinel_lines=(), **config):
        directory = Path(directory)
        first = Redis(directory / "master", **config)
        self.replicas = [
            Redis(directory / f"replica{index}", replicaof=(LOOPBACK, first.port), **config)
            for index in range(replicas)]
        self.nodes = [first, *self.replicas]
        lines = [
            f"sentinel monitor {self.NAME} {LOOPBACK} {first.port} {sentinels // 2 + 1}",
            f"sentinel down-after-milliseconds {self.NAME} 1000",
            f"sentinel failover-timeout {self.NAME} 3000",
            *sentinel_lines]
        self.sentinels = [Sentinel(directory / f"sentinel{index}", lines) for index in range(sentinels)]
        self.address = f"sentinel://{','.join(sentinel.address for sentinel in self.sentinels)}/{self.NAME}"

    def start(self):
        for node in self.nodes:
            node.start()
        for replica in self.replicas:
            replica.wait_for_sync()
        for sentinel in self.sentinels:
            # With a shorter publish period the other sentinels would undo a promotion before hearing of it.
            # With a shorter ping period a replica's INFO, read once a second, would be too old to promote it.
            sentinel.start().call(
                "SENTINEL", "DEBUG", "INFO-PERIOD", 100, "PING-PERIOD", 300, "PUBLISH-PERIOD", 600)
        for sentinel in self.sentinels:
            wait_until(lambda: self._knows_all(sentinel))
        return self

    def _knows_all(self, sentinel):
        replicas = [as_dict(replica) for replica in sentinel.call("SENTINEL", "REPLICAS", self.NAME)]
        return (sum(replica["master-link-status"] == b"ok" for replica in replicas) == len(self.replicas)
                and len(sentinel.call("SENTINEL", "SENTINELS", self.NAME)) == len(self.sentinels) - 1)

    def _ask(self, *words):
        return next(sentinel for sentinel in self.sentinels if sentinel.running).call("SENTINEL", *words)

    @property
    def master(self):
        """The node that the sentinels name now."""
        port = int(self._ask("GET-MASTER-ADDR-BY-NAME", self.NAME)[1])
        return next(node for node in self.nodes if node.port == port)

    def failover(self):
        """Has a replica promoted, and returns it."""
        old = self.master
        wait_until(lambda: self._ask("FAILOVER", self.NAME), ignoring=ReplyError)
        wait_until(lambda: self.master is not old)
        return self.master

    def close(self):
        for server in self.sentinels + self.nodes:
            server.close()
