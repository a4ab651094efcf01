"""A write is stamped whichever way it takes, and stamping never shows in its reply."""

import pytest

from support import Error, as_dict, commands

STAMPS = "__lcnproxy:v1:stamps"


def test_a_transaction_is_stamped_when_it_runs(proxy, client):
    client.pipeline(commands("MULTI; SET a v; SELECT 1; SET b v; SELECT 0; MSET c v d v"))
    proxy.call("SET", "meanwhile", "v")
    assert client("EXEC") == [b"OK"] * 5
    assert client.pipeline(["LCN", "GET", key] for key in ["meanwhile", *"abcd"]) == [1, 2, None, 3, 3]
    assert proxy.connect(db=1)("LCN", "GET", "b") == 1


def test_a_select_that_fails_in_a_transaction_does_not_mislead(client):
    client.pipeline(commands("MULTI; SELECT 99; SET k v; EXEC"))
    assert client("LCN", "GET", "k") == 1


def test_a_discarded_transaction_stamps_nothing(client):
    client.pipeline(commands("MULTI; SET k v; DISCARD; MULTI; SET k v; RESET; MULTI; EXEC"))
    assert client("LCN", "CURRENT") == 0


@pytest.mark.parametrize("state", [
    "WATCH other", "CLIENT REPLY SKIP", "CLIENT REPLY OFF", "CLIENT NO-EVICT ON", "HELLO 3; SUBSCRIBE news",
    "HELLO 3; CLIENT TRACKING ON OPTIN; CLIENT CACHING YES", "MULTI; SUBSCRIBE news; DISCARD"])
def test_a_client_with_state_of_its_own_is_stamped(twins, state):
    twins.transcript(f"{state}; SET a v; SET b v; CLIENT REPLY ON")
    assert [twins.proxy.call("LCN", "GET", key) for key in "ab"] == [1, 2]


def test_a_write_that_is_refused_to_a_subscriber_stamps_nothing(twins):
    twins.transcript("SUBSCRIBE news; SET k v")
    assert twins.proxy.call("LCN", "CURRENT") == 0


@pytest.mark.parametrize("rights", [
    "~app:* +@all", "~* +@all -@scripting", "%W~app:* +set +multi +exec +select"])
def test_a_user_who_may_not_stamp_is_stamped(twins, redis, rights):
    twins.connect()("ACL", "SETUSER", "app", "on", ">pw", *rights.split())
    text = "SET app:a v; MULTI; SET app:b v; EXEC; SET app:c v; SELECT 1; SET app:d v"
    assert b"-" not in twins.transcript(text, user="app", password="pw")
    assert [twins.proxy.call("LCN", "GET", f"app:{key}") for key in "abcd"] == [1, 2, 3, None]
    assert twins.proxy.connect(db=1)("LCN", "GET", "app:d") == 1


def test_a_user_cannot_refresh_the_stamp_of_a_key_it_may_not_write(redis, proxy, client):
    client("SET", "other", "v")
    redis.call("ACL", "SETUSER", "app", "on", ">pw", "~app:*", "+@all")
    app = proxy.connect(user="app", password="pw")
    assert app.error("SET", "other", "w").startswith("NOPERM")
    assert app.error("LCN", "TOUCH", "other").startswith("NOPERM")
    assert client("LCN", "GET", "other") == 1


def test_a_user_who_loses_the_right_to_script_is_still_stamped(redis, proxy, client):
    redis.call("ACL", "SETUSER", "app", "on", ">pw", "~*", "+@all")
    app = proxy.connect(user="app", password="pw")
    app("SET", "a", "v")
    redis.call("ACL", "SETUSER", "app", "-@scripting")
    assert app.pipeline(commands("SET b v; SET c v")) == [b"OK", b"OK"]
    assert [client("LCN", "GET", key) for key in "abc"] == [1, 2, 3]


@pytest.mark.parametrize("meanwhile", ["SET other v", "FLUSHALL"])
def test_a_blocked_write_is_stamped_when_it_completes(redis, proxy, client, direct, meanwhile):
    waiter = proxy.connect()
    waiter.send("BLMOVE", "from", "to", "LEFT", "LEFT", 0)
    redis.wait_for_blocked()
    client(*meanwhile.split())
    before = client("LCN", "CURRENT")
    direct("RPUSH", "from", "v")
    assert waiter.read() == b"v"
    assert client("LCN", "GET", "to") > before


def test_a_write_behind_a_blocked_command_is_stamped_when_it_runs(redis, proxy, client, direct):
    waiter = proxy.connect()
    waiter.send_bytes(b"XREAD BLOCK 0 STREAMS x $\r\nSET k v\r\n")
    redis.wait_for_blocked()
    client("SET", "other", "v")
    direct("XADD", "x", "*", "f", "v")
    assert waiter.read() and waiter.read() == b"OK"
    assert client("LCN", "GET", "k") > client("LCN", "GET", "other")


def test_a_write_that_took_over_five_seconds_is_stamped_again(redis, start_proxy):
    client = start_proxy(redis, upstream_timeout=0).connect()
    start = int(client("TIME")[0])
    client.pipeline(commands("SET first v; DEBUG SLEEP 5.1; SET k v"))
    assert as_dict(client("LCN", "INFO", "k"))["written_at"] >= start + 5


def test_stamping_goes_on_after_the_scripts_are_flushed(client, direct):
    client("SET", "a", "v")
    direct("SCRIPT", "FLUSH")
    client.pipeline(commands("SET b v; SCRIPT FLUSH; SET c v; MULTI; SCRIPT FLUSH; SET d v; EXEC"))
    assert client.pipeline(["LCN", "GET", key] for key in "abcd") == [1, 2, 3, 4]


def test_a_write_that_cannot_be_stamped_is_not_acknowledged(proxy, client, direct):
    direct("SET", STAMPS, "of the wrong type")
    assert isinstance(client.reply("SET", "k", "v"), Error)
    assert proxy.stats()["stamp_failures"] > 0
    direct("DEL", STAMPS)
    assert client.pipeline(commands("SET k v; LCN GET k")) == [b"OK", 1]


def test_clearing_away_stamps_without_a_key_spares_those_of_writes_on_their_way(redis, start_proxy):
    redis.call("ACL", "SETUSER", "app", "on", ">pw", "~app:*", "+@all")
    proxy = start_proxy(redis, sweep_interval="1ms")
    keys = [f"app:{n}" for n in range(300)]
    app = proxy.connect(user="app", password="pw")
    for key in keys:
        app("SET", key, "v")
    assert proxy.connect().pipeline(["LCN", "GET", key] for key in keys) == list(range(1, 301))


def test_a_pipeline_is_stamped_by_few_scripts(redis, client):
    def scripts_run():
        info = redis.info("commandstats")
        return sum(int(info[name][6:].split(",")[0]) for name in info if name.startswith("cmdstat_eval"))

    client("SET", "k", "v")
    before = scripts_run()
    client.pipeline(["SET", n, "v"] for n in range(2000))
    assert scripts_run() - before < 200
    assert client("LCN", "CURRENT") == 2001
