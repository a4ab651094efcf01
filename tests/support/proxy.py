"""The real proxy, whichever build LCNPROXY names."""

import os
import re
import signal
import socket
import subprocess

from .process import LOOPBACK, ROOT, Server, flags
from .wire import Connection, parse_info

LCNPROXY = os.path.abspath(os.environ.get("LCNPROXY") or ROOT / "build/lcnproxy")

SANITIZER_REPORT = re.compile(r"Sanitizer|runtime error:")


class Proxy(Server):
    """Runs `lcnproxy [FILE] --listen ADDRESS --upstream UPSTREAM ARGUMENTS... SETTINGS...`.

    `upstream` is an address, anything that has one, or None to leave it to the file. `file` is the text of a
    settings file, kept at `self.file`. `settings` are flags with _ for -, as in sweep=[("a:*", "LAG", 5)].
    """

    def __init__(self, directory, upstream, *arguments, file=None, port=None, env=None, program=LCNPROXY,
                 **settings):
        super().__init__(directory, port, getattr(upstream, "password", None))
        self.program = program
        self.state_dir = self.directory / "state"  # its own, as if each proxy had a host to itself
        self.environment = {"UBSAN_OPTIONS": "print_stacktrace=1", **os.environ,
                            "STATE_DIRECTORY": str(self.state_dir), **(env or {})}
        self.file = self.directory / "lcnproxy.conf"
        if file is not None:
            self.file.write_text(file)
        addresses = {"listen": self.address}
        if upstream is not None:
            addresses["upstream"] = self._url(getattr(upstream, "address", upstream))
        self.arguments = [*flags({**addresses, **settings}), *map(str, arguments)]

    def _url(self, address):
        return address if self.password is None else f"redis://default:{self.password}@{address}"

    def command(self):
        return [self.program, *([str(self.file)] if self.file.exists() else []), *self.arguments]

    def is_ready(self):
        """The listeners open one after another, so the first says nothing of the others."""
        for flag, address in zip(self.arguments, self.arguments[1:]):
            host, _, port = address.rpartition(":")
            if flag in ("--tls-listen", "--metrics", "--console") and host == LOOPBACK:
                socket.create_connection((host, port)).close()
            elif flag in ("--listen", "--metrics") and host == "unix":
                Connection(port).close()
        return super().is_ready()

    def stats(self, *section):
        return parse_info(self.call("PROXY", "STATS", *section))

    def stop(self):
        """Sends SIGTERM, and requires a clean exit."""
        self.signal(signal.SIGCONT)
        self.signal(signal.SIGTERM)
        try:
            status = self.wait()
        except subprocess.TimeoutExpired:
            self.kill()
            raise AssertionError(f"the proxy ignored SIGTERM:\n{self.log}") from None
        assert status == 0, f"the proxy exited with {status}:\n{self.log}"

    def kill(self):
        assert self.running, f"the proxy had already exited with {self.wait()}:\n{self.log}"
        super().kill()

    def restart(self):
        """kill -9, then a start on the same port."""
        self.kill()
        self.start()

    def close(self):
        self.close_connections()
        if self.process:
            self.stop()
        assert not SANITIZER_REPORT.search(self.log), f"a sanitizer reported:\n{self.log}"
