"""What people paste as `upstream`."""

import subprocess
import tempfile

import pytest

from support import LCNPROXY, LOOPBACK, free_port, wait_until


def check(upstream):
    return subprocess.run([LCNPROXY, "--check", "--upstream", upstream], capture_output=True, text=True)


def stamps_a_write(proxy, key="k", **credentials):
    client = proxy.connect(**credentials)
    return client("SET", key, 1) == b"OK" and client("LCN", "GET", key) > 0


@pytest.mark.parametrize("form", ["valkey://{}", "tcp://{}", "VALKEY://{}/0", "redis://{}/?db=0"])
def test_other_schemes_for_tcp(start_proxy, redis, form):
    assert stamps_a_write(start_proxy(form.format(redis.address)))


@pytest.mark.parametrize("form", ["unix://:p%2Fw@{}", "unix://default:p/w@{}?db=0", "redis+unix://:p/w@{}"])
def test_a_socket_as_a_url(start_proxy, start_redis, form):
    with tempfile.TemporaryDirectory() as directory:
        start_redis(unixsocket=f"{directory}/socket", requirepass="p/w")
        assert stamps_a_write(start_proxy(form.format(f"{directory}/socket")), password="p/w")


def test_a_password_may_hold_the_marks_that_part_a_url(start_proxy, start_redis):
    redis = start_redis(requirepass="a,b;c?d@e")
    proxy = start_proxy(f"valkey://:a,b;c?d@e@{redis.address}")
    shown = proxy.connect(password="a,b;c?d@e")("PROXY", "CONFIG", "GET", "upstream")
    assert shown == [b"upstream", f"redis://:***@{redis.address}".encode()]


@pytest.mark.parametrize("upstream, cause", [
    ("sentinel://:hunter2@h1/6;sentinel://:hunter2@h2/6", "several URLs"),
    ("sentinel://h1/main,sentinel://h2/main", "several URLs"),
    ("rediss://h:1?ssl_cert_reqs=x", "options"),
    ("rediss://:hunter2@h/0?ssl_cert_reqs=x", "upstream-tls"),
    ("sentinel://h/main?db=1", "options"),
    ("unix:///run/redis.sock?password=hunter2", "upstream-password"),
    ("sentinel://:hunter2@h/main/3", "database"),
    ("redis-sentinel://h/3#main", "database"),
    ("redis+sentinel://h1,h2", "name is missing"),
    ("unix://run/redis.sock", "absolute"),
    ("redis://h1,rediss://h2", "schemes differ"),
    ("redis://:hunter2@h1,redis://:other@h2", "passwords differ"),
    ("redis://h1,,h2", "host is missing"),
    ("h1:1,h2", "a host and a port"),
])
def test_a_refusal_names_the_cause_and_not_the_password(upstream, cause):
    result = check(upstream)
    assert result.returncode == 1 and cause in result.stderr and "hunter2" not in result.stderr


@pytest.mark.parametrize("form", ["{},{},{}", "redis://{},redis://{},redis://{}"])
def test_any_one_of_several_cluster_nodes_suffices(start_proxy, cluster, redis, form):
    with redis.paused():
        seeds = form.format(f"{LOOPBACK}:{free_port()}", redis.address, cluster.masters[2].address)
        proxy = start_proxy(seeds, connect_timeout="60s", upstream_timeout="60s")
        assert all(stamps_a_write(proxy, cluster.tag_on(master)) for master in cluster.masters)


def test_several_servers_that_are_no_cluster_are_refused(start_proxy, redis, start_redis):
    proxy = start_proxy(f"{redis.address},{start_redis().address}")
    assert wait_until(lambda: "only a Cluster" in proxy.connect().error("SET", "k", 1))
    assert redis.call("DBSIZE") == 0


def test_sentinel_urls_as_libraries_write_them(start_sentinels, start_proxy):
    sentinel = start_sentinels(replicas=0).sentinels[0].address
    for form in ["redis+sentinel://{0},{0}/main/0", "sentinel://{}/main/0", "sentinel://{}/main/",
                 "redis-sentinel://{}/0#main", "redis-sentinel://{}#main", "valkey+sentinel://{}/main?db=0"]:
        assert stamps_a_write(start_proxy(form.format(sentinel))), form
