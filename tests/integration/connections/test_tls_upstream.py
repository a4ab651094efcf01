"""TLS between the proxy and Redis."""

import pytest

from support import free_port, wait_until
from support.sentinel import Sentinel


@pytest.fixture
def tls_redis(start_redis, authority):
    """Starts a Redis whose certificate is for `hosts`, and returns its TLS port."""
    def start(hosts, auth_clients="no"):
        port, identity = free_port(), authority.issue("redis", hosts)
        start_redis(tls_port=port, tls_cert_file=identity.cert, tls_key_file=identity.key,
                    tls_ca_cert_file=authority.cert, tls_auth_clients=auth_clients)
        return port

    return start


@pytest.mark.parametrize("host, hosts", [("localhost", "DNS:localhost"), ("127.0.0.1", "IP:127.0.0.1")])
def test_a_matching_certificate_is_accepted(start_proxy, tls_redis, authority, host, hosts):
    proxy = start_proxy(f"rediss://{host}:{tls_redis(hosts)}", upstream_tls_ca_cert_file=authority.cert)
    client, value = proxy.connect(), b"v" * 3_000_000
    assert client.pipeline([("SET", "k", value), ("GET", "k"), ("LCN", "GET", "k")]) == [b"OK", value, 1]


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
def test_a_certificate_for_another_host_is_refused(start_proxy, tls_redis, authority, host):
    port = tls_redis("DNS:other.invalid,IP:127.0.0.9")
    proxy = start_proxy(f"rediss://{host}:{port}", upstream_tls_ca_cert_file=authority.cert, upstream_wait=0)
    error = proxy.connect().error("GET", "k")
    assert "mismatch" in error and "may have run" not in error


@pytest.mark.parametrize("scheme", ["valkeys", "tls"])
def test_other_schemes_for_tls(start_proxy, tls_redis, authority, scheme):
    url = f"{scheme}://localhost:{tls_redis('DNS:localhost')}"
    assert start_proxy(url, upstream_tls_ca_cert_file=authority.cert).call("SET", "k", 1) == b"OK"


def test_an_unknown_authority_is_refused_unless_checking_is_off(start_proxy, tls_redis):
    url = f"rediss://localhost:{tls_redis('DNS:localhost')}"
    assert "certificate" in start_proxy(url, upstream_wait=0).connect().error("GET", "k")
    assert start_proxy(url, upstream_tls_verify="no").call("PING") == b"PONG"


def test_the_proxy_shows_its_own_certificate(start_proxy, tls_redis, authority):
    url = f"rediss://localhost:{tls_redis('DNS:localhost', auth_clients='yes')}"
    trust, identity = {"upstream_tls_ca_cert_file": authority.cert}, authority.issue("proxy")
    assert "lcnproxy" in start_proxy(url, **trust, upstream_wait=0).connect().error("GET", "k")
    shown = {"upstream_tls_cert_file": identity.cert, "upstream_tls_key_file": identity.key}
    assert start_proxy(url, **shown, **trust).call("SET", "k", 1) == b"OK"


def test_the_sentinels_and_their_master_over_tls(launch, start_proxy, tls_redis, authority):
    port, identity = free_port(), authority.issue("sentinel")
    launch(Sentinel, [
        f"tls-port {port}", f"tls-cert-file {identity.cert}", f"tls-key-file {identity.key}",
        f"tls-ca-cert-file {authority.cert}", "tls-auth-clients no", "tls-replication yes",
        f"sentinel monitor main 127.0.0.1 {tls_redis('IP:127.0.0.1')} 1"])
    proxy = start_proxy(f"rediss+sentinel://127.0.0.1:{port}/main", upstream_tls_ca_cert_file=authority.cert)
    assert proxy.connect().pipeline([("SET", "k", 1), ("LCN", "GET", "k")]) == [b"OK", 1]


def test_a_cluster_that_announces_ip_addresses_shows_its_hosts_name(start_redis, start_proxy, authority):
    port, identity = free_port(), authority.issue("redis", "DNS:localhost")
    node = start_redis(tls_port=port, tls_cert_file=identity.cert, tls_key_file=identity.key,
                       tls_ca_cert_file=authority.cert, tls_auth_clients="no", tls_cluster="yes",
                       cluster_enabled="yes", cluster_port=free_port(), cluster_announce_ip="127.0.0.1")
    node.call("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
    wait_until(lambda: b"cluster_state:ok" in node.call("CLUSTER", "INFO"))

    def write(host, **settings):
        proxy = start_proxy(f"rediss://{host}:{port}", upstream_tls_ca_cert_file=authority.cert, **settings)
        return proxy.connect().reply("SET", "k", 1)

    assert write("localhost") == write("127.0.0.1", upstream_tls_server_name="localhost") == b"OK"
    assert "mismatch" in write("localhost", upstream_tls_server_name="other.invalid", upstream_wait=0)
    assert "mismatch" in write("127.0.0.1", upstream_wait=0)


def test_the_server_name_excuses_nothing_but_the_address(start_proxy, tls_redis):
    proxy = start_proxy(f"rediss://127.0.0.1:{tls_redis('DNS:localhost')}", upstream_wait=0,
                        upstream_tls_server_name="localhost")
    assert "certificate" in proxy.connect().error("GET", "k")
