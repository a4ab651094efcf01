"""A real Redis or Valkey, whichever REDIS_SERVER names."""

import contextlib
import os
import shutil
from pathlib import Path

from .process import LOOPBACK, Server, flags
from .waiting import wait_until
from .wire import Connection, parse_info

REDIS_SERVER = shutil.which(os.environ.get("REDIS_SERVER") or "redis-server")
assert REDIS_SERVER, "REDIS_SERVER names no program"
REDIS_SERVER = os.path.abspath(REDIS_SERVER)
REDIS_CLI = str(Path(REDIS_SERVER).with_name(Path(REDIS_SERVER).name.replace("server", "cli")))

DEFAULTS = {"bind": LOOPBACK, "save": "", "enable_debug_command": "yes", "repl_diskless_sync_delay": 0}


class Redis(Server):
    """`config` holds redis.conf settings, with _ for -: Redis(directory, maxmemory="10mb")."""

    def __init__(self, directory, port=None, **config):
        super().__init__(directory, port, config.get("requirepass"))
        self.config = {**DEFAULTS, "port": self.port, **config}

    def command(self):
        return [REDIS_SERVER, *flags(self.config)]

    def is_ready(self):
        with Connection(self.port) as connection:
            return not connection.frame("PING").startswith(b"-LOADING")

    def stop(self, save=False):
        """Shuts down in good order. With `save` the next start finds the data."""
        with contextlib.suppress(ConnectionError):
            self.call("SHUTDOWN", "SAVE" if save else "NOSAVE", "NOW")
        self.wait()

    def restart(self, save=False):
        self.stop(save)
        self.start()

    def info(self, section="everything"):
        return parse_info(self.call("INFO", section))

    @property
    def version(self):
        """Such as (7, 0, 15). Valkey gives its own number."""
        info = self.info("server")
        return tuple(int(part) for part in info.get("valkey_version", info["redis_version"]).split("."))

    def clients(self):
        """CLIENT LIST as dicts, without the connection that asks."""
        lines = self.call("CLIENT", "LIST").decode().splitlines()
        clients = [dict(field.split("=", 1) for field in line.split()) for line in lines]
        return [client for client in clients if client["cmd"] != "client|list"]

    def wait_for_blocked(self, count=1):
        wait_until(lambda: self.info("clients")["blocked_clients"] == count)

    def live_memory(self):
        """Its used memory without the garbage of scripts, which newer servers count."""
        self.call("EVAL", "collectgarbage()", 0)
        return self.info("memory")["used_memory"]

    def wait_for_rehashing(self):
        """Until then its memory includes the old half of a table that has grown."""
        wait_until(lambda: b"rehashing target" not in self.call("DEBUG", "HTSTATS", 0))

    def wait_for_sync(self):
        wait_until(lambda: self.info("replication").get("master_link_status") == "up")

    def close(self):
        self.close_connections()
        if self.process:
            self.kill()
