"""The console's HTTP side: who may do what, and within which bounds."""

import contextlib
import http.client
import socket
import ssl
import subprocess

import pytest

from integration.connections.certificates import Authority
from integration.sweeping.helpers import names, write
from support import LCNPROXY, LOOPBACK, as_dict, free_port, wait_until
from support.acl import add_user
from support.waiting import PATIENCE

ANOTHER_ADDRESS = "127.0.0.2"  # which Redis does not take for local


class Console:
    def __init__(self, start_proxy, upstream, host=LOOPBACK, context=None, **settings):
        self.port, self.context = free_port(), context
        self.proxy = start_proxy(upstream, console=f"{host}:{self.port}", **settings)
        self.proxy.wait_for_log("listening on")

    def send(self, method, path, body="", token=None, source=LOOPBACK, **headers):
        options = {"timeout": PATIENCE, "source_address": (source, 0)}
        connection = (http.client.HTTPSConnection(LOOPBACK, self.port, context=self.context, **options)
                      if self.context else http.client.HTTPConnection(LOOPBACK, self.port, **options))
        connection.request(method, path, body, {**headers, "Authorization": f"Bearer {token}"})
        return connection

    def ask(self, *arguments, **options):
        with contextlib.closing(self.send(*arguments, **options)) as connection:
            response = connection.getresponse()
            self.headers = response.headers
            return response.status, response.read()

    def sign_in(self, credentials="", **options):
        status, token = self.ask("POST", "/sign-in", credentials, **options)
        assert status == 200, token
        return token.decode()

    def run(self, token, line, db=0, **options):
        return self.ask("POST", f"/command/{db}", line, token, **options)


@pytest.fixture
def console(start_proxy, redis):
    return Console(start_proxy, redis)


def test_pages_come_with_a_strict_policy_and_get_changes_nothing(console, redis):
    status, page = console.ask("GET", "/")
    policy = console.headers["Content-Security-Policy"]
    assert status == 200 and b"app.js" in page
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    token = console.sign_in()
    for path in ("/command/0", "/sign-out", "/sign-in", "/../../etc/passwd"):
        assert console.ask("GET", path, "TIMEOUT SET t EX 100", token)[0] == 404
    assert console.run(token, "TIMEOUT COUNT") == (200, b":0\r\n")


def test_foreign_hosts_and_origins_are_refused(console):
    token, own = console.sign_in(), f"{LOOPBACK}:{console.port}"
    for host in ("example.test", f"example.test:{console.port}", "127.0.0.1.test", "unix:localhost", ""):
        assert console.ask("GET", "/", Host=host)[0] == console.run(token, "INFO", Host=host)[0] == 403
    for origin in ("http://example.test", "null", f"http://{LOOPBACK}:1", f"https://{own}", f"http://{own}0"):
        assert console.ask("POST", "/sign-in", Origin=origin)[0] == 403
        assert console.run(token, "INFO", Origin=origin)[0] == 403
    for host in (own, "localhost:9000", "localhost", "[::1]:9000"):
        assert console.run(token, "INFO", Host=host, Origin=f"http://{host}")[0] == 200


def test_redis_checks_the_password_and_every_right(start_proxy, start_redis):
    redis = start_redis(requirepass="secret-7")
    add_user(redis, "app", "~app:*", "+@read")
    console = Console(start_proxy, redis, loglevel="debug")
    for credentials in ("", "default wrong", "nobody secret-7"):
        assert console.ask("POST", "/sign-in", credentials)[0] == 401
    assert console.run(None, "INFO")[0] == console.run("0" * 64, "INFO")[0] == 401

    app, admin = console.sign_in("app pw"), console.sign_in("default secret-7")
    for line in ("LCN SWEEP OLDER-THAN 1d", "LCN EXPLAIN other", "PROXY TRAFFIC", "INFO"):
        assert console.run(app, line)[1].startswith(b"-NOPERM")
        assert not console.run(admin, line)[1].startswith(b"-")
    assert "secret-7" not in console.proxy.log and admin not in console.proxy.log

    redis.call("ACL", "DELUSER", "app")
    wait_until(lambda: console.run(app, "SCAN 0")[0] == 401)
    assert console.ask("POST", "/sign-out", "", admin)[0] == 200
    assert console.run(admin, "INFO")[0] == 401


def test_protected_mode_goes_by_the_browsers_address(console, redis):
    status, reason = console.ask("POST", "/sign-in", source=ANOTHER_ADDRESS)
    assert status == 401 and reason.startswith(b"DENIED")
    token = console.sign_in()
    assert console.run(token, "INFO", source=ANOTHER_ADDRESS)[0] == 401
    redis.call("CONFIG", "SET", "protected-mode", "no")
    token = wait_until(lambda: console.sign_in(source=ANOTHER_ADDRESS), ignoring=AssertionError)
    assert ANOTHER_ADDRESS.encode() in console.run(token, "PROXY CLIENTS", source=ANOTHER_ADDRESS)[1]


def test_off_loopback_it_needs_tls_and_goes_by_the_certificates_names(start_proxy, redis, tmp_path):
    check = subprocess.run([LCNPROXY, "--console", "0.0.0.0:8380", "--check"], capture_output=True)
    assert check.returncode == 1 and b"tls-cert-file" in check.stderr

    authority = Authority(tmp_path)
    identity = authority.issue("proxy", "DNS:console.test,IP:127.0.0.1")
    console = Console(start_proxy, redis, "0.0.0.0", ssl.create_default_context(cafile=authority.cert),
                      tls_cert_file=identity.cert, tls_key_file=identity.key)
    token = console.sign_in(Host="console.test", Origin="https://console.test")
    assert console.run(token, "TIMEOUT COUNT") == (200, b":0\r\n")
    assert console.run(token, "INFO", Host="other.test")[0] == 403
    console.context = None
    with pytest.raises((ConnectionError, http.client.HTTPException)):
        console.ask("GET", "/")


def test_a_command_runs_in_its_database_or_not_at_all(console):
    token = console.sign_in()
    assert console.run(token, r'TIMEOUT SET "a b\xff" EX 100 RAW PAYLOAD x', db=3) == (200, b"+OK\r\n")
    assert console.run(token, "TIMEOUT CANCELALL MATCH *", db=99)[1].startswith(b"-ERR DB index")
    assert console.run(token, "TIMEOUT COUNT") == (200, b":0\r\n")
    assert console.proxy.connect(db=3)("TIMEOUT", "GET", b"a b\xff")
    for line in ("", "SUBSCRIBE news", "MULTI", "SELECT 3", "AUTH app pw", 'LCN "GET'):
        assert console.run(token, line)[0] == 400
    assert console.run(token, "INFO", db="x")[0] == console.run(token, "INFO", db=-1)[0] == 400


def test_sessions_requests_and_replies_are_bounded(console, redis, direct):
    tokens = [console.sign_in() for _ in range(40)]
    assert [console.run(token, "SCAN 0")[0] for token in tokens] == [401] * 8 + [200] * 32
    with socket.create_connection((LOOPBACK, console.port), timeout=PATIENCE) as large:
        large.sendall(b"POST /sign-in HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1000000\r\n\r\n")
        assert b" 413 " in large.recv(100)
    write(direct, names("k" * 1_000_000, 9))
    status, reason = console.run(tokens[-1], "SCAN 0 COUNT 100")
    assert status == 503 and b"over 8 MB" in reason


def test_commands_that_wait_are_bounded_and_end_with_their_browser(start_proxy, redis):
    console = Console(start_proxy, redis, changes_retention="1m")
    token, clients = console.sign_in(), console.proxy.connect()
    cursor = wait_until(lambda: clients("LCN", "CHANGES", "$")[0], ignoring=Exception).decode()
    waiting = [console.send("POST", "/command/0", f"LCN CHANGES {cursor} BLOCK 0", token) for _ in range(8)]
    wait_until(lambda: clients("PROXY", "CLIENTS").count(b"name=console") == 8)
    assert console.run(token, "INFO")[0] == 429
    for connection in waiting:
        connection.close()
    wait_until(lambda: b"name=console" not in clients("PROXY", "CLIENTS"))
    assert console.run(token, "INFO")[0] == 200


def test_traffic_has_each_second_of_commands_and_writes(client):
    write(client, names("k", 500))
    wait_until(lambda: 100 < sum(as_dict(client("PROXY", "TRAFFIC"))["writes"]) < 600)
    traffic = as_dict(client("PROXY", "TRAFFIC"))
    assert len(traffic["redis"]) == len(traffic["commands"])
    assert sum(traffic["commands"]) >= sum(traffic["writes"])
