"""/metrics, /healthz and the alert rules."""

import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from integration.admin.helpers import Watched
from support import LOOPBACK, ROOT, free_port, wait_until

ALERTS = ROOT / "conf/alerts.yml"
PROMTOOL = shutil.which("promtool") or ROOT / "build/promtool/usr/bin/promtool"


@pytest.fixture
def watched(start_proxy, redis):
    watched = Watched(start_proxy, redis)
    watched.wait_for_health(200)
    return watched


def promtool(*arguments, text=None):
    result = subprocess.run([PROMTOOL, *arguments], input=text, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_metrics_are_clean_and_follow_the_work(watched):
    watched.proxy.connect().pipeline([("SET", "a", 1), ("SET", "b", 1), ("TIMEOUT", "SET", "t", "EX", 1000)])
    promtool("check", "metrics", text=watched.get("/metrics")[1])
    metrics = watched.metrics()
    assert metrics["lcnproxy_writes_stamped_total"] == 2 and metrics["lcnproxy_timeouts_pending"] == 1
    buckets = [count for name, count in metrics.items() if '_bucket{command="set",' in name]
    assert buckets == sorted(buckets) and buckets[-1] == 2


def test_clients_cannot_add_labels(watched):
    def invent(numbers):
        commands = [(f'no"such{n}',) for n in numbers]
        commands += [(family, f"made-up{n}") for n in numbers for family in ("CONFIG", "LCN", "PROXY")]
        watched.proxy.connect().pipeline(commands)
        return set(watched.metrics())

    assert invent(range(1)) == invent(range(1, 50))


def test_health_follows_redis(watched, redis):
    redis.kill()
    watched.wait_for_health(503)
    assert watched.metrics()["lcnproxy_upstream_up"] == 0
    redis.start()
    watched.wait_for_health(200)


def test_other_requests_are_refused(watched):
    assert watched.get("/")[0] == 404
    assert watched.get("/metrics", "POST")[0] in (405, 501)
    assert watched.get("/healthz?probe=1", "HEAD") == (200, "")


def test_a_scraper_may_leave_before_its_reply(watched, redis):
    with redis.paused():
        with socket.create_connection((LOOPBACK, watched.port)) as scraper:
            scraper.sendall(b"GET /metrics HTTP/1.1\r\nHost: proxy\r\n\r\n")
        assert "lcnproxy_timeouts_pending" not in watched.metrics()
    wait_until(lambda: "lcnproxy_timeouts_pending" in watched.metrics())


def test_a_metrics_port_that_is_taken_stops_the_start(start_proxy, redis):
    with socket.create_server((LOOPBACK, free_port())) as taken:
        address = "%s:%d" % taken.getsockname()
        proxy = start_proxy(redis, metrics=address, start=False).spawn()
        assert proxy.wait() == 1 and address in proxy.log


def test_the_alerts_fire_on_faults_and_use_metrics_that_exist(watched):
    promtool("check", "rules", ALERTS)
    promtool("test", "rules", Path(__file__).with_name("alerts_test.yml"))
    used = set(re.findall(r"lcnproxy_\w+", ALERTS.read_text()))
    watched.proxy.call("TIMEOUT", "SET", "a", "EX", 1000)  # a queue has metrics only while it has tasks
    exported = {name.partition("{")[0] for name in watched.metrics()}
    assert used - exported == {"lcnproxy_health_problem_info"}  # absent while all is well
