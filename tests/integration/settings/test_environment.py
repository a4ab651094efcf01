"""Settings from LCNPROXY_ variables, which stand between the file and the flags."""

import pytest

from integration.settings.helpers import in_force, refusal, run


def test_flags_win_over_the_environment_and_that_over_the_file(redis, start_proxy):
    file = "sweep-interval 1s\nmax-clients 11\nmax-arguments 111\nsweep old:* LAG 1\nsweep keep:* never\n"
    env = {"LCNPROXY_SWEEP_INTERVAL": "2s", "LCNPROXY_MAX_CLIENTS": " 22\n", "LCNPROXY_MAX_ARGUMENTS": "",
           "LCNPROXY_SWEEP": "a:* LAG 5\r\n\n# a comment\n'b c:*' never\n"}
    proxy = start_proxy(redis, file=file, env=env, sweep_interval="3s")
    expected = {"sweep-interval": "3s", "max-clients": "22", "max-arguments": "111",
                "sweep": 'keep:* never\na:* LAG 5\n"b c:*" never'}
    assert in_force(proxy).items() >= expected.items()
    proxy.call("PROXY", "RELOAD")
    assert in_force(proxy).items() >= expected.items()


def test_an_empty_variable_takes_away_the_rules_that_delete(redis, start_proxy):
    proxy = start_proxy(redis, file="sweep old:* LAG 1\nsweep keep:* never\n", env={"LCNPROXY_SWEEP": ""})
    assert in_force(proxy)["sweep"] == "keep:* never"


def test_a_password_needs_no_quotes(start_redis, start_proxy):
    password = "# it's \"odd\" "
    redis = start_redis()
    redis.call("ACL", "SETUSER", "proxy", "on", f">{password}", "~*", "&*", "+@all")
    proxy = start_proxy(None, env={"LCNPROXY_UPSTREAM": redis.address, "LCNPROXY_UPSTREAM_USER": "proxy",
                                   "LCNPROXY_UPSTREAM_PASSWORD": password + "\n"})
    proxy.call("SET", "key", "value")
    assert proxy.call("LCN", "GET", "key") == 1
    assert "odd" not in str(in_force(proxy)) + proxy.log


def test_what_orchestrators_set_is_ignored():
    made = {"LCNPROXY_PORT": "tcp://10.0.0.1:6380", "LCNPROXY_SERVICE_HOST": "10.0.0.1",
            "LCNPROXY_METRICS_PORT": "tcp://10.0.0.1:9380", "LCNPROXY_PORT_6380_TCP_PROTO": "tcp"}
    result = run("--check", **made)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("name, meant", [
    ("LCNPROXY_SWEEP_DRY_RUN", "sweep-dryrun"), ("LCNPROXY_SWEEP_MAX_DELETE", "sweep-max-deletes"),
    ("lcnproxy_sweep_dryrun", "sweep-dryrun"), ("LCNPROXY_SWEEP-DRYRUN", "sweep-dryrun"),
    ("LCNPROXY_UPSTRAEM", "upstream"), ("LCNPROXY_SWEEP_DRY", "sweep-dryrun"),
    ("LCNPROXY_DRYRUN", "sweep-dryrun"), ("LCNPROXY_DRY_RUN", "sweep-dryrun"),
    ("LCNPROXY_MAX_DELETES", "sweep-max-deletes"), ("LCNPROXY_SWEEP_PROTECT", "sweep"),
])
def test_a_misspelt_variable_stops_the_proxy(name, meant):
    result = run("--check", **{name: "yes"})
    assert result.returncode == 1 and name in result.stderr and meant in result.stderr
    assert "LCNPROXY_" + meant.upper().replace("-", "_") in result.stderr


@pytest.mark.parametrize("name, value, expected", [
    ("LCNPROXY_SWEEP_INTERVAL", "soon", "it accepts a duration"),
    ("LCNPROXY_SWEEP_HOLD_AFTER", "1M", "ambiguous"),
    ("LCNPROXY_CHANGES_RETENTION", "1.5M", "ambiguous"),
    pytest.param("LCNPROXY_NO_STAMP", "a" * 1025, "limit of 1024 bytes", id="long-pattern"),
    pytest.param("LCNPROXY_NO_STAMP", " ".join(map(str, range(1001))), "limit of 1000", id="many-patterns"),
    ("LCNPROXY_SWEEP", "a:* never\n'b:* never", "unbalanced quotes"),
    ("LCNPROXY_UPSTREAM", "redis://user:hunter2@host:port", "the port"),
])
def test_a_mistake_is_named_with_its_variable(name, value, expected):
    message = refusal(**{name: value})
    assert f"variable {name}: " in message and expected in message and "hunter2" not in message
