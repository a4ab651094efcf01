"""What Redis and the proxy have in common as child processes that listen on a port."""

import contextlib
import signal
import socket
import subprocess
from pathlib import Path

import redis

from .ports import free_port
from .waiting import PATIENCE, wait_until
from .wire import Connection

ROOT = Path(__file__).resolve().parents[2]
LOOPBACK = "127.0.0.1"

# Setting this from Python would need a fork of the whole test process for every server.
_DYING_WITH_PARENT = ["setpriv", "--pdeathsig", "KILL", "--"]


def flags(settings):
    """{"max_clients": 5, "sweep": [a, b]} as --max-clients 5 --sweep a --sweep b. Tuples give words."""
    words = []
    for name, values in settings.items():
        for value in values if isinstance(values, list) else [values]:
            words += ["--" + name.replace("_", "-"), *(value if isinstance(value, tuple) else [value])]
    return [str(word) for word in words]


class Server:
    """Subclasses give `command()`. A server dies with the thread that started it, so use the main one."""

    def __init__(self, directory, port=None, password=None):
        self.directory = Path(directory)
        self.directory.mkdir(parents=True, exist_ok=True)
        self.port = port or free_port()
        self.address = f"{LOOPBACK}:{self.port}"
        self.password = password
        self.environment = None
        self.process = None
        self._log_path = self.directory / "log"
        self._log_path.touch()
        self._connections = []

    def spawn(self):
        """Starts the process without waiting for it."""
        with open(self._log_path, "ab") as log:
            self.process = subprocess.Popen(
                [*_DYING_WITH_PARENT, *self.command()], cwd=self.directory, env=self.environment,
                stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        return self

    def start(self):
        self.spawn()
        wait_until(self._is_up, f"{self.command()} to start", ignoring=OSError)
        return self

    def _is_up(self):
        assert self.running, f"{self.command()} exited with {self.process.returncode}:\n{self.log}"
        return self.is_ready()

    def is_ready(self):
        socket.create_connection((LOOPBACK, self.port)).close()
        return True

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    @property
    def pid(self):
        return self.process.pid

    @property
    def log(self):
        """All that it has printed, across restarts."""
        return self._log_path.read_text(errors="replace")

    def wait_for_log(self, text):
        wait_until(lambda: text in self.log, f"{text!r} in the log")

    def signal(self, number):
        self.process.send_signal(number)

    def wait(self, timeout=PATIENCE):
        """Waits for an exit that the test expects, and returns its status."""
        status = self.process.wait(timeout)
        self.process = None
        return status

    def kill(self):
        """kill -9."""
        self.process.kill()
        self.wait()

    def pause(self):
        self.signal(signal.SIGSTOP)
        wait_until(lambda: self.process_status("State") == "T")

    def resume(self):
        self.signal(signal.SIGCONT)

    @contextlib.contextmanager
    def paused(self):
        self.pause()
        try:
            yield
        finally:
            self.resume()

    def process_status(self, field):
        """The first word of a field of /proc/PID/status, such as VmRSS (in kB)."""
        lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        return next(line.split()[1] for line in lines if line.startswith(field + ":"))

    def cpu_seconds(self):
        """What its main thread has used, which other processes' load hardly changes."""
        return int(Path(f"/proc/{self.pid}/schedstat").read_text().split()[0]) / 1e9

    def connect(self, protocol=2, db=0, user=None, password=None, timeout=PATIENCE):
        """A raw connection, closed at teardown. With the defaults nothing has been sent on it."""
        connection = Connection(self.port, timeout)
        self._connections.append(connection)
        if password is not None:
            connection("AUTH", user or "default", password)
        if protocol != 2:
            connection("HELLO", protocol)
        if db:
            connection("SELECT", db)
        return connection

    def client(self, **options):
        """A redis-py client, closed at teardown."""
        client = redis.Redis(LOOPBACK, self.port, **{"socket_timeout": PATIENCE, **options})
        self._connections.append(client)
        return client

    def call(self, *words):
        """Runs one command on a connection of its own, signed in with `self.password` if there is one."""
        with Connection(self.port) as connection:
            if self.password is not None:
                connection("AUTH", self.password)
            return connection(*words)

    def close_connections(self):
        for connection in self._connections:
            if isinstance(connection, redis.Redis):
                connection.connection_pool.disconnect()
            connection.close()
        self._connections.clear()
