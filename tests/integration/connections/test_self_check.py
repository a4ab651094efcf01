"""A server on which the proxy cannot work is reported, with the cause, and no other is."""

import re

import pytest

from integration.admin.helpers import Watched
from support import LOOPBACK, ROOT, wait_until
from support.acl import PROXY_RIGHTS, add_proxy_user

STAMPS = "__lcnproxy:v1:stamps"


def wait_for_complaint(watched, *words):
    def is_named():
        status, text = watched.get("/healthz")
        return status == 503 and all(word.lower() in text.lower() for word in words)

    wait_until(is_named, f"/healthz to name {words}")
    assert all(word.lower() in watched.proxy.log.lower() for word in words)


def refuses_a_write_before_it_runs(watched, redis):
    watched.proxy.connect().error("SET", "k", 1)
    return redis.call("EXISTS", "k") == 0


@pytest.mark.parametrize("command", ["TIME", "HELLO", "SCRIPT", "EVAL", "EVALSHA", "HINCRBY"])
def test_a_missing_command_is_named(start_proxy, start_redis, command):
    redis = start_redis(rename_command=(command, "ELSEWHERE"))
    watched = Watched(start_proxy, redis)
    wait_for_complaint(watched, "stamping", command)
    assert refuses_a_write_before_it_runs(watched, redis)


@pytest.mark.parametrize("change, named", [
    (["-@scripting"], "script"), (["-hset"], "HSET"), (["resetkeys", "~app:*"], "key")])
def test_a_right_that_goes_and_comes_back_is_noticed(start_proxy, redis, change, named):
    watched = Watched(start_proxy, redis, **add_proxy_user(redis))
    watched.wait_for_health(200)
    redis.call("ACL", "SETUSER", "lcnproxy", *change)
    wait_for_complaint(watched, "stamping", named)
    assert refuses_a_write_before_it_runs(watched, redis)
    add_proxy_user(redis)
    watched.wait_for_health(200)
    assert watched.proxy.call("SET", "k", 1) == b"OK"


def test_what_only_other_jobs_need_does_not_stop_writes(start_proxy, redis):
    rights = add_proxy_user(redis, "-unlink")
    Watched(start_proxy, redis, **rights).wait_for_health(200)
    sweeping = Watched(start_proxy, redis, sweep=("*", "OLDER-THAN", "1h"), **rights)
    wait_for_complaint(sweeping, "sweeping", "UNLINK")
    redis.call("ACL", "SETUSER", "lcnproxy", "-zadd")
    wait_for_complaint(sweeping, "dispatch", "ZADD")
    assert sweeping.proxy.call("SET", "k", 1) == b"OK"


def missing_rights(proxy):
    """CONFIG SET is answered only after a fresh check."""
    proxy.call("CONFIG", "SET", "slowlog-max-len", 128)
    return proxy.stats().get("upstream_missing_rights", "")


def test_each_right_of_the_manuals_user_is_named_when_it_is_missing(start_proxy, cluster):
    """Without +info or +evalsha there is no self-check, which the tests around this one cover."""
    newer = ["+waitaof", "+client|no-touch"] if cluster.masters[0].version >= (7, 2) else []
    proxy = start_proxy(cluster, **add_proxy_user(cluster, *newer))
    assert missing_rights(proxy) == "" and proxy.stats()["upstream_lacks_rights"] == 0
    for right in [*PROXY_RIGHTS, *newer]:
        if right not in ("~*", "+info", "+evalsha"):
            cluster.masters[-1].call("ACL", "SETUSER", "lcnproxy", "-" + right[1:])
            named = "+command|info" if right == "+command" else right
            assert missing_rights(proxy) == named
            cluster.masters[-1].call("ACL", "SETUSER", "lcnproxy", right)
    assert missing_rights(proxy) == ""


def test_rights_that_no_job_needs_are_a_warning_and_absent_commands_not_even_that(start_proxy, start_redis):
    redis = start_redis(rename_command=("WAIT", ""),
                        user=("lcnproxy", "on", ">pw", "~*", "+@all", "-xread", "-client|unblock", "-asking"))
    watched = Watched(start_proxy, redis, upstream_user="lcnproxy", upstream_password="pw")
    assert missing_rights(watched.proxy) == missing_rights(watched.proxy) == "+xread +client|unblock"
    assert watched.proxy.log.count("grant it +xread +client|unblock\n") == 1
    assert watched.get("/healthz")[0] == 200 and watched.metrics()["lcnproxy_upstream_lacks_rights"] == 1


@pytest.mark.parametrize("command", ["INFO", "COMMAND"])
def test_without_what_describes_the_server_clients_are_told_so(start_proxy, redis, command):
    watched = Watched(start_proxy, redis, **add_proxy_user(redis, "-" + command))
    wait_for_complaint(watched, f"cannot work without {command}")
    assert f"cannot work without {command}" in watched.proxy.connect().error("GET", "k")


@pytest.mark.parametrize("state", ["full", "replica", "paused"])
def test_a_server_that_takes_no_writes_just_now_is_judged_by_its_rights(start_proxy, start_redis, state):
    redis = start_redis(maxmemory=1 if state == "full" else 0)
    rights = add_proxy_user(redis, "-time")
    if state == "replica":
        redis.call("REPLICAOF", LOOPBACK, start_redis(repl_diskless_sync_delay=600).port)
    if state == "paused":
        redis.call("CLIENT", "PAUSE", 60000, "WRITE")
    proxy = start_proxy(redis, **rights)
    proxy.wait_for_log("stamping cannot work")
    redis.call("ACL", "SETUSER", "lcnproxy", "+time")
    proxy.wait_for_log("stamping works again")


def test_an_outage_is_not_a_finding(proxy, redis):
    assert proxy.call("SET", "k", 1) == b"OK"
    redis.kill()
    proxy.wait_for_log("cannot use Redis")
    redis.start()
    wait_until(lambda: proxy.connect().reply("SET", "k", 1) == b"OK", ignoring=ConnectionError)
    assert "stamping cannot work" not in proxy.log


def test_an_error_in_a_script_names_its_source_line(client, direct):
    direct("MSET", "k", 1, STAMPS, "not a hash")
    name, line = re.search(r"([\w/]+\.lua):(\d+)", client.error("LCN", "TOUCH", "k")).groups()
    assert re.search(r"call\('H", (ROOT / "proxy" / name).read_text().splitlines()[int(line) - 1])
