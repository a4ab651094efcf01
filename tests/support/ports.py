"""Free loopback ports that stay ours while a server is down or not yet started."""

import random
import socket

# Below the kernel's range for outgoing connections, so that none of those takes a port meanwhile.
PORTS = range(10000, 32000)

_claims = []


def free_port():
    """Claims a port until this process ends. The claim is an abstract socket, which other test runs see."""
    while True:
        port = random.SystemRandom().choice(PORTS)
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0lcnproxy-test-port-{port}")
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            claim.close()
            continue
        _claims.append(claim)
        return port
