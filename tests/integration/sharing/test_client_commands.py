"""CLIENT LIST, KILL, UNBLOCK and PAUSE, and MONITOR, deal with the proxy's clients, not its connections."""

import pytest

from support import as_dict, commands


def listed(client, *filters):
    lines = client("CLIENT", "LIST", *filters).decode().splitlines()
    clients = [dict(field.split("=", 1) for field in line.split()) for line in lines]
    return {each["name"]: each for each in clients if each["name"]}


@pytest.fixture(params=["PING", "WATCH k", "SUBSCRIBE news"], ids=["sharing", "watching", "subscribed"])
def ann(request, proxy):
    connection = proxy.connect(db=2)
    connection.pipeline(commands(f"CLIENT SETNAME ann; {request.param}"))
    return connection


def test_the_list_shows_a_client_as_it_knows_itself(client, ann):
    entry = listed(client)["ann"]
    assert (entry["addr"], entry["db"]) == ("%s:%d" % ann.socket.getsockname(), "2")
    assert listed(client, "ID", entry["id"]).keys() == {"ann"}
    assert ("ann" in listed(client, "TYPE", "pubsub")) == (entry["sub"] == "1")


def test_the_list_has_one_line_a_client(proxy, client, direct):
    for other in [direct, *(proxy.connect() for _ in range(5))]:
        other("SET", "k", "v")
    assert len(client("CLIENT", "LIST").splitlines()) == 7


@pytest.mark.parametrize("words, reply", [("ID {id}", 1), ("ADDR {addr}", 1), ("{addr}", b"OK")])
def test_kill_closes_only_the_client_that_it_names(proxy, client, ann, words, reply):
    bystander = proxy.connect(db=2)
    assert client("CLIENT", "KILL", *words.format(**listed(client)["ann"]).split()) == reply
    assert ann.read_to_end() == b""
    assert bystander("PING") == client("PING") == b"PONG"


def test_kill_needs_the_right_to_it(redis, proxy, client, ann):
    redis.call("ACL", "SETUSER", "app", "on", ">pw", "+@all", "-@admin")
    app = proxy.connect(user="app", password="pw")
    assert app.error("CLIENT", "KILL", "ID", listed(client)["ann"]["id"]).startswith("NOPERM")
    assert app.error("CLIENT", "LIST").startswith("NOPERM")
    assert "ann" in listed(client)


def test_the_id_from_hello_serves_to_unblock_and_to_kill(redis, proxy, client):
    waiter = proxy.connect()
    number = as_dict(waiter("HELLO", 2))["id"]
    waiter.send("BLPOP", "l", 0)
    redis.wait_for_blocked()
    assert client("CLIENT", "UNBLOCK", number) == 1
    assert waiter.read() is None
    assert client("CLIENT", "KILL", "ID", number) == 1
    assert waiter.read_to_end() == b""


def test_paused_writes_wait_while_reads_go_on(redis, proxy, client):
    writer, reader = proxy.connect(), proxy.connect()
    writer("SET", "k", "old")
    client("CLIENT", "PAUSE", 60_000, "WRITE")
    writer.send("SET", "k", "new")
    assert reader("GET", "k") == b"old" and writer.is_silent()
    client("CLIENT", "UNPAUSE")
    assert writer.read() == b"OK"
    assert reader.pipeline(commands("GET k; LCN GET k")) == [b"new", 2]


def test_a_monitor_sees_the_clients_commands_and_none_of_the_stamping(proxy, client):
    client("PING")
    monitor = proxy.connect()
    monitor("MONITOR")
    client.pipeline(commands("SET k v; EVAL \"return redis.call('GET', KEYS[1])\" 1 k; LCN GET k; ECHO end"))
    names = []
    while b'"ECHO"' not in names:
        names.append(monitor.read().split()[3])
    assert [name for name in names if name != b'"SELECT"'] == [b'"SET"', b'"EVAL"', b'"GET"', b'"ECHO"']
