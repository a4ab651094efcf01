"""The proxy does all its work as the user that docs/security.md gives it, which has no right to spare."""

import json
import re

import pytest

from support import ROOT, ReplyError, as_dict, wait_until
from support.acl import PROXY_RIGHTS, SET_PROXY_USER

GRANTED = {word[1:] for word in PROXY_RIGHTS if word.startswith("+")}


@pytest.fixture(params=["standalone", "cluster"])
def nodes(request, start_redis, start_cluster):
    nodes = start_cluster(masters=2).nodes if request.param == "cluster" else [start_redis()]
    for node in nodes:
        node.call("ACL", "SETUSER", "app", "on", ">pw", "~app:*", "+@all")
    return nodes


def denials(nodes):
    return [as_dict(denial) for node in nodes for denial in node.call("ACL", "LOG")]


def stamp_and_hide(app, admin):
    app("SET", "app:a", 1)
    assert app("WAIT", 0, 0) == 0
    assert app("LCN", "GET", "app:a") <= app("LCN", "CURRENT")
    assert app("LCN", "TOUCH", "app:a") == 1
    assert app("DBSIZE") == 1 and admin("RANDOMKEY") == b"app:a"
    assert b"keys=1," in admin("INFO", "keyspace")


def sweep(admin):
    admin("LCN", "ADOPT", "BACKDATE")
    admin("LCN", "SCAN", 0, "UNUSED-FOR", "1s")
    assert b"app" in admin("LCN", "REPORT")
    admin("LCN", "SWEEP", "UNUSED-FOR", "1h")
    wait_until(lambda: admin("LCN", "SWEEP", "MATCH", "app:a", "OLDER-THAN", 0, "TRUST-STAMPS") == 1)
    admin("SET", "stale", "value")
    wait_until(lambda: not admin("EXISTS", "stale"))


def schedule(app, admin):
    app("XGROUP", "CREATE", "app:stream", "workers", 0, "MKSTREAM")
    for task, kind in ("listed", "QUEUE"), ("streamed", "STREAM"):
        app("TIMEOUT", "SET", task, "PX", 1, kind, f"app:{kind.lower()}", "RETRY", "10ms", "ATTEMPTS", 1)
    assert json.loads(app("BRPOP", "app:queue", 0)[1])["id"] == "listed"
    app("XREADGROUP", "GROUP", "workers", "one", "BLOCK", 0, "STREAMS", "app:stream", ">")
    wait_until(lambda: len(app("TIMEOUT", "LIST", "DEAD")) == 2)
    assert app("TIMEOUT", "REQUEUE", "listed") == 1
    assert app("TIMEOUT", "ACK", "listed", json.loads(app("BRPOP", "app:queue", 0)[1])["token"]) == 1
    assert app("TIMEOUT", "CANCEL", "streamed") == 1
    app("LPUSH", "app:captured", '{"id": 7, "ttl": 4000000000}')
    assert admin("TIMEOUT", "COUNT") == 1
    assert b"timeouts_pending:1" in admin("PROXY", "STATS")


def test_stamps_sweeps_and_tasks_work_with_exactly_those_rights(nodes, start_proxy, tmp_path):
    for node in nodes:
        node.call(*SET_PROXY_USER)
    proxy = start_proxy(nodes[0], upstream_user="lcnproxy", upstream_password="PASSWORD",
                        sweep=("stale", "OLDER-THAN", 0, "TRUST-STAMPS"), sweep_interval="50ms",
                        sweep_archive=tmp_path / "archive", timeout_capture="app:captured")
    app, admin = proxy.connect(user="app", password="pw"), proxy.connect()
    stamp_and_hide(app, admin)
    sweep(admin)
    schedule(app, admin)
    if len(nodes) == 1:
        other = proxy.connect(db=1)
        other("MSET", "k", 1, "lcn:k", 70, "lcn:counter", 70)
        assert other("LCN", "IMPORT") == 1
    assert denials(nodes) == []


def test_the_feed_undo_and_stopping_work_with_exactly_those_rights(nodes, start_proxy, tmp_path):
    for node in nodes:
        node.call(*SET_PROXY_USER)
    proxy = start_proxy(nodes[0], upstream_user="lcnproxy", upstream_password="PASSWORD",
                        sweep=("app:*", "UNUSED-FOR", "1h"), sweep_archive=tmp_path / "archive",
                        changes_retention="1h", observe="app:*")
    app, admin = proxy.connect(user="app", password="pw"), proxy.connect()
    cursor = wait_until(lambda: admin("LCN", "CHANGES", "$"), ignoring=ReplyError)[0]
    admin.send("LCN", "CHANGES", cursor, "BLOCK", 0)
    app("SET", "app:a", 1)
    assert admin.read()[1][0][0] == b"app:a"
    assert app("EXISTS", "app:a") == 1 and app("WAIT", 0, 0) == 0
    wait_until(lambda: admin("LCN", "SWEEP", "MATCH", "app:a", "OLDER-THAN", 0, "TRUST-STAMPS") == 1)
    assert admin("LCN", "RESTORE") == 1
    app("TIMEOUT", "SET", "right", "PX", 1, "QUEUE", "app:queue", "RIGHT")
    assert json.loads(app("BLPOP", "app:queue", 0)[1])["id"] == "right"
    app.send("BLPOP", "app:queue", 0)
    wait_until(lambda: any(client["cmd"] == "blpop" and "b" in client["flags"]
                           for node in nodes for client in node.clients()))
    proxy.stop()
    assert denials(nodes) == []


def source_text(suffix):
    return "".join(path.read_text() for path in (ROOT / "proxy").rglob(f"*.{suffix}")).lower()


def test_the_rights_cover_every_command_that_a_script_calls():
    """Also those that only a rare event reaches."""
    for name, next_word in re.findall(r"call\('(\w+)'(?:, ?'(\w+)')?", source_text("lua")):
        assert {name, f"{name}|{next_word}"} & GRANTED, name


def test_every_right_is_one_that_the_code_names():
    code = source_text("lua") + source_text("c")
    for right in GRANTED:
        assert re.search("['\"n]" + "['\"], ?['\"]".join(right.split("|")) + r"['\"\\]", code), right
