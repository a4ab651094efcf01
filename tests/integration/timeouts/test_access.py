"""A client may touch only the tasks of queues that its Redis user may write."""

import json
import re

import pytest

from integration.timeouts.helpers import (
    ack, answer, listed, pop, scan, schedule, schedule_all, set_command, take, task, wait_for_state)
from support import ROOT, Error
from support.acl import add_proxy_user, add_user
from support.versions import needs


@pytest.fixture
def sign_in(redis, proxy):
    def sign_in(name, rules):
        redis.call("ACL", "SETUSER", name, "on", ">pw", *rules.split())
        return proxy.connect(user=name, password="pw")

    return sign_in


@pytest.fixture
def app(sign_in):
    return sign_in("app", "~app:* +@all -@scripting -@admin")


@pytest.fixture
def scripting_app(sign_in):
    """Inside MULTI the script runs as the client's user."""
    return sign_in("scripting", "~app:* ~__lcnproxy:* +@all -@admin")


def test_a_restricted_user_has_every_verb_for_its_own_queues(app):
    schedule(app, "a", "PX 0 QUEUE app:q RETRY 1h")
    assert ack(app, pop(app, "app:q")) == 1
    schedule(app, "b", "EX 100 STREAM app:s")
    assert (task(app, "b")["queue"], listed(app), app("TIMEOUT", "COUNT")) == (b"app:s", ["b"], 1)
    assert (app("TIMEOUT", "CANCEL", "b", "none"), task(app, "b")) == (1, None)


def test_no_scheduling_into_a_forbidden_queue(app, sign_in, client):
    lists_only = sign_in("lists", "~* +@list")
    for user, options in [(app, "EX 9"), (app, "EX 9 QUEUE other"), (app, "EX 9 STREAM other"),
                          (lists_only, "EX 9 STREAM s"), (sign_in("reader", "%R~* +@all"), "EX 9")]:
        assert user.error(*set_command("a", options)).startswith("NOPERM")
    assert client("TIMEOUT", "COUNT") == 0


def test_a_task_of_a_forbidden_queue_is_out_of_reach(app, client):
    schedule(client, "theirs", "PX 0 QUEUE secret RETRY 1ms ATTEMPTS 1")
    token = pop(client, "secret")["token"]
    wait_for_state(client, "theirs", "dead")
    schedule(app, "mine", "EX 100 QUEUE app:q")
    for words in ["GET theirs", "CANCEL mine theirs", f"ACK theirs {token}", "REQUEUE theirs",
                  "SET theirs EX 1 QUEUE app:q", f"EXTEND theirs {token} 1", f"NACK theirs {token}",
                  f"FAIL theirs {token}", "RESCHEDULE theirs EX 1", "RESTORE theirs deadline 1 queue app:q"]:
        error = app.error("TIMEOUT", *words.split())
        assert error.startswith("NOPERM") and "secret" not in error
    assert (listed(app, "DEAD"), listed(client, "DEAD"), listed(client)) == ([], ["theirs"], ["mine"])


def test_list_and_its_limit_skip_what_is_forbidden(app, client):
    for n in range(300):
        schedule(client, n, f"EX {100 + n} QUEUE", "secret" if n % 50 else "app:q")
    assert listed(app, "LIMIT", 1, 4) == ["50", "100", "150", "200"]


def test_a_user_who_may_only_write_cannot_read_payloads(sign_in):
    writer = sign_in("writer", "%W~q +@all")
    schedule(writer, "a", "EX 100 QUEUE q PAYLOAD private")
    assert writer.error("TIMEOUT", "GET", "a").startswith("NOPERM")
    assert listed(writer) == []


def test_a_restricted_user_has_transactions(scripting_app):
    app = scripting_app
    replies = app.pipeline([("MULTI",), set_command("a", "EX 100 QUEUE app:q"), ("TIMEOUT", "CANCEL", "a"),
                            set_command("b", "EX 100 QUEUE app:q"), ("SET", "app:k", 1), ("EXEC",)])
    assert replies[-1] == [b"OK", 1, b"OK", b"OK"]
    replies = app.pipeline([("MULTI",), ("TIMEOUT", "CANCEL", "b"), set_command("c"), ("EXEC",)])
    assert replies[2].startswith("NOPERM") and replies[3].startswith("EXECABORT")
    assert listed(app) == ["b"]


def test_a_transaction_of_a_user_without_scripts_is_refused_and_told_why(app, client):
    replies = app.pipeline([("MULTI",), ("SET", "app:k", 1), set_command("a", "EX 9 QUEUE app:q"), ("EXEC",)])
    assert replies[2].startswith("NOPERM") and "+eval" in replies[2] and replies[3].startswith("EXECABORT")
    assert (client("GET", "app:k"), task(client, "a")) == (None, None)


def test_a_task_that_moves_after_the_check_is_not_touched(scripting_app, client):
    app = scripting_app
    schedule(app, "a", "EX 100 QUEUE app:q")
    app.pipeline([("MULTI",), ("TIMEOUT", "CANCEL", "a"), set_command("b", "EX 1 QUEUE app:q")])
    schedule(client, "a", "EX 100 QUEUE secret")
    schedule(client, "b", "EX 100 QUEUE secret")
    assert [reply.split()[0] for reply in app("EXEC")] == ["NOPERM", "NOPERM"]
    assert task(client, "a")["queue"] == task(client, "b")["queue"] == b"secret"


def test_a_revoked_right_takes_effect_at_once(app, direct):
    schedule(app, "a", "EX 100 QUEUE app:q")
    direct("ACL", "SETUSER", "app", "resetkeys")
    assert app.error("TIMEOUT", "CANCEL", "a").startswith("NOPERM")


def test_capture_obeys_the_same_rules(app, sign_in, client):
    client("PROXY", "CONFIG", "SET", "timeout-capture", "app:q")
    schedule(client, "theirs", "EX 100 QUEUE secret")
    mine, theirs = (json.dumps({"id": name, "ttl": 4102444800}) for name in ("mine", "theirs"))
    assert sign_in("other", "~other:* +@all").error("LPUSH", "app:q", mine).startswith("NOPERM")
    assert app.error("LPUSH", "app:q", "plain", theirs).startswith("NOPERM")
    assert app("LPUSH", "app:q", "plain", mine) == 2


def test_verbs_need_sign_in(start_redis, start_proxy):
    stranger = start_proxy(start_redis(requirepass="pw")).connect()
    assert stranger.error(*set_command("a")).startswith("NOAUTH")


def test_a_restricted_pipeline_keeps_its_order(app, client):
    client("PROXY", "CONFIG", "SET", "timeout-capture", "app:q")
    steps = [set_command("a", "EX 100 QUEUE app:q NX"), set_command("a", "EX 100 QUEUE secret"),
             set_command("a", "EX 100 QUEUE app:other XX"), ("TIMEOUT", "CANCEL", "a"),
             ("TIMEOUT", "CANCEL", "a"), ("LPUSH", "app:q", json.dumps({"id": "a", "ttl": 4102444800})),
             ("TIMEOUT", "CANCEL", "a")]
    replies = [reply.split()[0] if isinstance(reply, Error) else reply for reply in app.pipeline(steps * 100)]
    assert replies == [b"OK", "NOPERM", b"OK", 1, 0, 1, 1] * 100


def test_searches_stay_within_the_rights_of_the_user(app, sign_in, client):
    client("MSET", "app:bad", "text", "bad", "text")
    for queue in ("app:bad", "bad"):
        schedule(client, queue, "PX 0 QUEUE", queue)
        wait_for_state(client, queue, "dead")
    schedule_all(client, range(500), "EX 100 QUEUE secret")
    schedule_all(client, range(500, 510), "EX 100 QUEUE app:q")
    assert set(scan(app)) == {"app:bad", *map(str, range(500, 510))}
    counts = [app("TIMEOUT", "COUNT", *words.split()) for words in ("MATCH *", "QUEUE secret", "STATE dead")]
    assert counts == [10, 0, 1]
    writer = sign_in("writer", "%W~app:q +@all")
    assert (scan(writer), writer("TIMEOUT", "CANCELALL", "MATCH", "50?")) == ({}, 10)
    assert (app("TIMEOUT", "REQUEUEALL", "MATCH", "*"), app("TIMEOUT", "CANCELALL", "MATCH", "*")) == (1, 1)
    assert (client("TIMEOUT", "COUNT"), listed(client, "DEAD")) == (500, ["bad"])


def test_right_takes_the_right_to_rpush(sign_in):
    assert sign_in("left", "~* +lpush").error(*set_command("a", "EX 9 RIGHT")).startswith("NOPERM")
    assert schedule(sign_in("right", "~* +rpush"), "a", "EX 9 RIGHT") == b"OK"


def rights_in_the_manual():
    manual = (ROOT / "docs/timeouts.md").read_text()
    return re.search(r"ACL SETUSER shop (.*)", manual)[1].replace("'", "").split()


def test_a_transaction_needs_just_the_rights_in_the_manual(sign_in, client):
    client("PROXY", "CONFIG", "SET", "timeout-capture", "q")
    rights = rights_in_the_manual()
    commands = [("SET", "order", 1), set_command("a", "EX 100 QUEUE q RETRY 1h"), ("TIMEOUT", "CANCEL", "a"),
                ("LPUSH", "q", "plain", json.dumps({"id": "b", "ttl": 4102444800}))]
    usual = "~order ~q +multi +exec +set +lpush "
    for lacking in rights:
        user = sign_in("shop", "reset on >pw " + usual + " ".join(set(rights) - {lacking}))
        replies = user.pipeline([("MULTI",), *commands, ("EXEC",)])
        assert replies[4].startswith("NOPERM") and lacking in replies[4], replies
        assert replies[5].startswith("EXECABORT")
    assert client("DBSIZE") == client("TIMEOUT", "COUNT") == 0
    user = sign_in("shop", usual + " ".join(rights))
    assert user.pipeline([("MULTI",), *commands, ("EXEC",)])[-1] == [b"OK", b"OK", 1, 2]


def test_a_refused_transaction_names_all_that_is_lacking(sign_in, client):
    user = sign_in("shop", "~* +@all -zadd -time")
    replies = user.pipeline([("MULTI",), ("SET", "order", 1), set_command("a"), ("EXEC",)])
    assert "lacks +time +zadd on" in replies[2]
    assert (client("GET", "order"), task(client, "a")) == (None, None)


def test_the_documented_rights_of_the_proxy_are_enough(start_proxy, redis):
    client = start_proxy(redis, **add_proxy_user(redis)).connect()
    schedule(client, "a", "QUEUE q RETRY 10ms JITTER 1 CRON @daily TZ Asia/Tokyo")
    client("TIMEOUT", "RESCHEDULE", "a", "PX", 0)
    assert [pop(client)["attempt"], pop(client)["attempt"]] == [1, 2]
    assert (list(scan(client)), client("TIMEOUT", "CANCELALL", "QUEUE", "q")) == (["a"], 1)
    for side in ("", "RIGHT"):
        schedule(client, "a", f"PX 0 QUEUE q RETRY 1h {side}")
        assert ack(client, take(client)) == 1


@needs(valkey=(9, 1))
def test_rights_are_those_of_the_clients_database(redis, proxy):
    user = proxy.connect(**add_user(redis, "split", "~*", "+@all", "db=1", "(~* +@read +select db=0)"))
    schedule(proxy.connect(), "theirs", "EX 100 QUEUE q")
    for words in ("SET a EX 1 QUEUE q", "CANCEL theirs", "RESCHEDULE theirs EX 1"):
        assert user.error("TIMEOUT", *words.split()).startswith("NOPERM")
    assert user("TIMEOUT", "CANCELALL", "MATCH", "*") == 0
    user("SELECT", 1)
    schedule(user, "a", "PX 0 QUEUE q RETRY 1h")
    assert (answer(user, "FAIL", pop(user)), list(scan(user))) == (1, ["a"])
