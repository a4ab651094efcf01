"""Throw-away servers on loopback. REDIS_SERVER and LCNPROXY in the environment name the binaries."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

REDIS_SERVER = os.environ.get("REDIS_SERVER") or "redis-server"
LCNPROXY = os.path.abspath(os.environ.get("LCNPROXY") or "build/lcnproxy")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def wait_until(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + 30
    while not condition():
        if time.monotonic() > deadline:
            raise SystemExit(f"Gave up waiting for {what}.")
        time.sleep(0.02)


@dataclass
class Server:
    port: int
    pid: int

    def ask(self, commands: str, *options: str) -> str:
        """What redis-cli prints for these commands, one a line."""
        command = ["redis-cli", "-p", str(self.port), *options]
        return subprocess.run(command, input=commands, text=True, capture_output=True).stdout.strip()

    def number(self, command: str, field: str) -> int:
        """A field of INFO, or of a reply like it."""
        return int(dict(line.split(":", 1) for line in self.ask(command).splitlines() if ":" in line)[field])

    def cpu_seconds(self) -> float:
        threads = Path(f"/proc/{self.pid}/task").iterdir()
        return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9

    def resident_bytes(self) -> int:
        return int(Path(f"/proc/{self.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


def cpu_ticks() -> tuple[int, int]:
    """All that have passed, and those that a virtual machine's host gave to others."""
    ticks = [int(field) for field in Path("/proc/stat").read_text().split()[1:9]]
    return sum(ticks), ticks[-1]


class Servers(ExitStack):
    """Owns servers and their folders, until its `with` block ends."""

    def __init__(self) -> None:
        super().__init__()
        self.first_ticks = cpu_ticks()

    def steal(self) -> str:
        """For printing beside figures: steal time lowers rates, and lands whole in the high percentiles."""
        passed, stolen = (now - then for now, then in zip(cpu_ticks(), self.first_ticks))
        return f"Steal time was {stolen / passed:.1%} of the CPUs' time."

    def start(self, port: int, command: list[str], config: str) -> Server:
        """Runs the command in a folder of its own, where the file `config` holds the given text."""
        program = shutil.which(command[0], path=os.environ["PATH"] + ":/usr/sbin")
        if not program:
            raise SystemExit(f"{command[0]} is not installed.")
        folder = self.enter_context(tempfile.TemporaryDirectory(prefix="lcnproxy-bench-"))
        Path(folder, "config").write_text(config + "\n")
        process = self.enter_context(subprocess.Popen([program, *command[1:]], cwd=folder,
                                                      env={**os.environ, "STATE_DIRECTORY": folder},
                                                      stdout=subprocess.DEVNULL))
        self.callback(process.kill)
        server = Server(port, process.pid)
        wait_until(lambda: server.ask("PING") == "PONG", command[0])
        return server

    def redis(self, config: str = "") -> Server:
        port = free_port()
        return self.start(port, [REDIS_SERVER, "./config"], f'bind 127.0.0.1\nport {port}\nsave ""\n{config}')

    def cluster(self) -> list[Server]:
        nodes = [self.redis(f"cluster-enabled yes\ncluster-port {free_port()}") for _ in range(3)]
        subprocess.run(["redis-cli", "--cluster-yes", "--cluster", "create",
                        *(f"127.0.0.1:{node.port}" for node in nodes)], check=True, stdout=subprocess.DEVNULL)
        wait_until(lambda: all("cluster_state:ok" in node.ask("CLUSTER INFO") for node in nodes), "slots")
        return nodes

    def lcnproxy(self, redis: Server, *flags: str, program: str = LCNPROXY) -> Server:
        port = free_port()
        config = f"listen 127.0.0.1:{port}\nupstream 127.0.0.1:{redis.port}"
        return self.start(port, [program, "config", "--loglevel", "warning", *flags], config)

    def twemproxy(self, redis: Server) -> Server:
        port = free_port()
        command = ["nutcracker", "-c", "config", "-o", "log", "-p", "pid", "-a", "127.0.0.1",
                   "-s", str(free_port())]
        return self.start(port, command, f"bench:\n  listen: 127.0.0.1:{port}\n  redis: true\n"
                                         f"  servers:\n   - 127.0.0.1:{redis.port}:1")

    def haproxy(self, redis: Server) -> Server:
        port = free_port()
        return self.start(port, ["haproxy", "-q", "-f", "config"],
                          f"global\n nbthread 1\n maxconn 2000\nlisten bench\n mode tcp\n"
                          f" bind 127.0.0.1:{port}\n server redis 127.0.0.1:{redis.port}")
