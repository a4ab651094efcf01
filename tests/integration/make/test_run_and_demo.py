"""The scripts behind `make run` and `make demo`."""

import itertools
import os
import re
import signal
import subprocess
import urllib.request
from pathlib import Path

import pytest

from support import LCNPROXY, REDIS_SERVER, ROOT, Connection, free_port, parse_info, wait_until

ENVIRONMENT = dict(os.environ, LCNPROXY=LCNPROXY, REDIS_SERVER=REDIS_SERVER, UPSTREAM="", CLUSTER="0")


def group_is_gone(group):
    try:
        os.killpg(group, 0)
    except ProcessLookupError:
        return True


@pytest.fixture
def run(tmp_path):
    """Starts the script, runs one command through its proxy, presses Ctrl-C and returns the reply."""
    def run(*words, **variables):
        port = free_port()
        environment = {**ENVIRONMENT, "PORT": str(port), "CONSOLE_PORT": str(free_port()),
                       "RUN_DIR": str(tmp_path), **variables}
        with subprocess.Popen(["scripts/run.sh"], cwd=ROOT, env=environment, stdout=subprocess.PIPE,
                              start_new_session=True) as script:
            try:
                assert any(b"redis-cli -p %d" % port in line for line in script.stdout)
                with Connection(port) as client:
                    reply = client(*words)
            finally:
                os.killpg(script.pid, signal.SIGINT)
            assert script.wait(30) == 0
        wait_until(lambda: group_is_gone(script.pid))
        return reply

    return run


@pytest.mark.parametrize("cluster", ["0", "1"])
def test_private_servers_stop_with_the_proxy_and_keep_their_data(run, cluster):
    assert run("MSET", "a", 1, "b", 2, "c", 3, CLUSTER=cluster) == b"OK"
    assert run("MGET", "a", "b", "c", CLUSTER=cluster) == [b"1", b"2", b"3"]


def test_a_given_upstream_is_used_and_left_running(run, redis):
    assert run("SET", "k", "v", UPSTREAM=redis.address) == b"OK"
    assert redis.call("GET", "k") == b"v"


def test_make_run_prints_its_console_and_hides_the_password(start_redis):
    redis = start_redis(requirepass="hunter-7")
    environment = {**ENVIRONMENT, "PORT": str(free_port()), "UPSTREAM": f"redis://:hunter-7@{redis.address}"}
    with subprocess.Popen(["scripts/run.sh"], cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True,
                          start_new_session=True) as script:
        try:
            said = "".join(itertools.takewhile(lambda line: "Try these" not in line, script.stdout))
            assert "hunter" not in said
            with urllib.request.urlopen(re.search(r"console is at (\S+)", said)[1]) as page:
                assert b"<title>lcnproxy" in page.read()
            with Connection(int(environment["PORT"])) as client:
                client("AUTH", redis.password)
                proxy = parse_info(client("PROXY", "STATS", "server"))["process_id"]
            assert b"hunter" not in Path(f"/proc/{proxy}/cmdline").read_bytes()
        finally:
            os.killpg(script.pid, signal.SIGINT)


@pytest.mark.parametrize("upstream", ["", "redis://:hunter-7@127.0.0.1:1"])
def test_make_run_installs_a_server_only_if_it_needs_one(upstream):
    environment = {name: value for name, value in ENVIRONMENT.items() if not name.startswith("MAKE")}
    commands = subprocess.check_output(["make", "--dry-run", "run", "MAKE=true", f"UPSTREAM={upstream}"],
                                       cwd=ROOT, env=environment, text=True)
    assert ("redis-server" in commands) == (not upstream) and "hunter" not in commands


def test_a_port_in_use_is_named(redis):
    environment = {**ENVIRONMENT, "PORT": str(redis.port)}
    result = subprocess.run(["scripts/run.sh"], cwd=ROOT, env=environment, capture_output=True, timeout=30)
    assert result.returncode == 1 and b"Port %d is in use" % redis.port in result.stderr


def test_the_demo_sweeps_two_keys_and_delivers_only_the_unpaid_order():
    output = subprocess.check_output(["scripts/demo.sh"], cwd=ROOT, env=ENVIRONMENT, text=True, timeout=60)
    delivered = output[output.index("BRPOP"):]
    assert "order:1" in delivered and "order:2" not in delivered
    assert "keys_swept:2" in output and "timeouts_dispatched:1" in output
