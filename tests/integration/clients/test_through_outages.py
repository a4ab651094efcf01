"""Libraries in each of their modes, given only the proxy's port, while Redis restarts or fails over.

The checks are in tests/clients/outage.*. `make clients` adds the libraries that CI does not install.
"""

import contextlib
import os
import subprocess
import sys

from integration.faults.helpers import take_down
from support.node import CLIENTS

PROGRAMS = {"debian": [sys.executable, CLIENTS / "outage.py"], "node": ["node", CLIENTS / "outage.js"]}
if "CURRENT_PYTHON" in os.environ:
    PROGRAMS["current"] = [os.environ["CURRENT_PYTHON"], CLIENTS / "outage.py"]
if "GO_CLIENT" in os.environ:
    PROGRAMS["go"] = [os.environ["GO_CLIENT"]]


@contextlib.contextmanager
def working_without(server, proxy, *modes, save=False):
    """The libraries start their second round while the server is down. The block brings it back."""
    with contextlib.ExitStack() as stack:
        programs = [
            stack.enter_context(subprocess.Popen(
                ["timeout", "60", *command, mode, str(proxy.port), f"{name}-{mode}"], text=True,
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE))
            for name, command in PROGRAMS.items() for mode in modes]
        for program in programs:
            stack.callback(program.terminate)
        for program in programs:
            assert program.stdout.readline() == "connected\n", (program.args, program.stderr.read())
        take_down(server, proxy, save)
        for program in programs:
            print(file=program.stdin, flush=True)
        yield
        for program in programs:
            output, errors = program.communicate()
            assert output == "done\n", (program.args, errors)


def test_a_restart_of_one_second(start_redis, start_proxy):
    redis = start_redis(requirepass="pw")
    proxy = start_proxy(redis)
    with working_without(redis, proxy, "standalone", save=True):
        assert proxy.connect().is_silent(1)
        redis.start()


def test_a_failover_by_sentinel(start_sentinels, start_proxy):
    group = start_sentinels(requirepass="pw", masterauth="pw", sentinel_lines=["sentinel auth-pass main pw"])
    proxy = start_proxy(group.address, upstream_password="pw", upstream_wait="60s")
    with working_without(group.master, proxy, "standalone", "sentinel"):
        pass
    assert group.replicas[0].call("KEYS", "debian-sentinel0:2:*")


def test_a_failover_in_a_cluster(start_cluster, start_proxy):
    cluster = start_cluster(masters=2, replicas=1, requirepass="pw", masterauth="pw")
    proxy = start_proxy(cluster, upstream_wait="60s")
    with working_without(cluster.masters[0], proxy, "standalone", "cluster"):
        assert proxy.connect().is_silent(0.3)
        cluster.replicas[0].call("CLUSTER", "FAILOVER", "TAKEOVER")
    assert cluster.replicas[0].call("KEYS", "debian-cluster0:2:*")
