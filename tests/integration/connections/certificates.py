"""Throw-away certificate authorities, and connections that trust them."""

import socket
import ssl
import subprocess
from collections import namedtuple

from support import LOOPBACK, Connection

Identity = namedtuple("Identity", "cert key")


def _make(directory, name, *options):
    identity = Identity(directory / f"{name}.crt", directory / f"{name}.key")
    subprocess.run(
        ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
         "-subj", f"/CN={name}", "-out", identity.cert, "-keyout", identity.key, *options],
        check=True, capture_output=True)
    return identity


class Authority:
    def __init__(self, directory, name="authority"):
        self.directory = directory
        self.cert, self._key = _make(directory, name, "-addext", "keyUsage=keyCertSign")

    def issue(self, name, hosts="DNS:localhost,IP:127.0.0.1"):
        return _make(self.directory, name, "-CA", self.cert, "-CAkey", self._key,
                     "-addext", f"subjectAltName={hosts}", "-addext", "basicConstraints=CA:FALSE")

    def connect(self, port, identity=None):
        context = ssl.create_default_context(cafile=self.cert)
        if identity:
            context.load_cert_chain(*identity)
        plain = socket.create_connection((LOOPBACK, port))
        return Connection(context.wrap_socket(plain, server_hostname="localhost"))
