"""PROXY CONFIG GET and SET."""

import pytest

from integration.settings.helpers import in_force
from support import wait_until


def test_get_takes_patterns_and_answers_in_the_clients_protocol(proxy, client):
    words = ("PROXY", "CONFIG", "GET", "SWEEP-INT*", "*-interval", "loglevel")
    assert client(*words) == [b"loglevel", b"info", b"sweep-interval", b"60s"]
    assert proxy.connect(protocol=3)(*words) == {b"loglevel": b"info", b"sweep-interval": b"60s"}
    assert client("PROXY", "CONFIG", "GET", "nothing") == []


def test_a_new_rule_and_interval_take_effect_without_waiting_out_the_old_interval(redis, start_proxy):
    proxy = start_proxy(redis, sweep_interval="1h", sweep="old:kept never")
    client = proxy.connect()
    client("MSET", "old:1", 1, "old:kept", 1, "other", 1)
    client("SET", "newer", 1)
    assert client("PROXY", "CONFIG", "SET", "sweep", "old:* BELOW 2", "sweep-interval", "10ms") == b"OK"
    wait_until(lambda: proxy.stats("sweeper")["keys_swept"] == 1)
    assert sorted(client("KEYS", "*")) == [b"newer", b"old:kept", b"other"]
    assert "user default set sweep-interval to '10ms'" in proxy.log


def test_rules_read_back_as_they_can_be_set(proxy, client):
    rules = 'keep:* never\n"#odd \\"\\xff\\x0a" BELOW 5 UNUSED-FOR 30d'
    client("PROXY", "CONFIG", "SET", "sweep", rules)
    assert in_force(proxy)["sweep"] == rules
    client("PROXY", "CONFIG", "SET", "sweep", "")
    assert in_force(proxy)["sweep"] == "keep:* never"


@pytest.mark.parametrize("words, expected", [
    (["sweep-interval", "soon"], "'sweep-interval': it accepts a duration"),
    (["sweep", "a:* LAG 1\nb:*"], "a pattern and a condition"),
    (["sweep-intervl", "1s"], "did you mean 'sweep-interval'?"),
    (["sweep-archive", "archive"], "can't set immutable config 'sweep-archive'"),
    (["listen", "127.0.0.1:1"], "can't set immutable config 'listen'"),
    (["loglevel"], "wrong number of arguments for 'proxy|config|set' command"),
])
def test_one_bad_pair_leaves_every_setting_as_it_was(words, expected, proxy, client):
    before = in_force(proxy)
    assert expected in client.error("PROXY", "CONFIG", "SET", "max-clients", 9, "timeout-queue", "q", *words)
    assert in_force(proxy) == before


def test_the_log_level_changes_live(proxy, client):
    client("PROXY", "CONFIG", "SET", "loglevel", "error", "max-clients", 111)
    client("PROXY", "CONFIG", "SET", "loglevel", "info", "max-clients", 222)
    assert "'222'" in proxy.log and "'111'" not in proxy.log


def test_each_subcommand_needs_the_right_that_redis_would_ask_for(proxy, direct):
    needs = [("+info", "STATS"), ("+client|list", "CLIENTS"), ("+config|get", "CONFIG GET *"),
             ("+config|set", "CONFIG SET max-clients 50"), ("+unlink ~*", "CONFIG SET SWEEP-interval 5s")]
    direct("ACL", "SETUSER", "oncall", "on", ">secret", "-@all", "+@transaction")
    user = proxy.connect(user="oncall", password="secret")
    assert user.error("PROXY", "RELOAD").startswith("NOPERM")
    for right, command in needs:
        assert user.error("PROXY", *command.split()).startswith("NOPERM"), command
        direct("ACL", "SETUSER", "oncall", *right.split())
        user("PROXY", *command.split())
    assert user("PROXY", "RELOAD") == b"OK"
