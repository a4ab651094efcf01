"""Clients share connections to Redis whenever they can, and never each other's state or fate."""

import contextlib

import pytest

from support import commands, encode, wait_until

GREETINGS = [
    "PING",
    "HELLO 3; CLIENT SETINFO LIB-NAME redis-py; CLIENT SETINFO LIB-VER 7.0.0; CLIENT MAINT_NOTIFICATIONS ON",
    "AUTH app pw; SELECT 2; CLIENT SETNAME worker; INFO",
    "HELLO 3 AUTH app pw SETNAME web; SELECT 2; CLIENT GETNAME; COMMAND COUNT",
]


def connections_made(direct):
    return int(direct("INFO", "stats").split(b"total_connections_received:")[1].split()[0])


def test_200_clients_use_fewer_than_20_connections(redis, proxy):
    redis.call("ACL", "SETUSER", "app", "on", ">pw", "~*", "+@all")
    clients = [proxy.connect() for _ in range(200)]
    for number, client in enumerate(clients):
        client.pipeline(commands(GREETINGS[number % len(GREETINGS)]))
    for number, client in enumerate(clients):
        client.send_bytes((encode("INCRBY", number, number) + encode("ECHO", number)) * 5)
    for number, client in enumerate(clients):
        for turn in range(1, 6):
            assert [client.read(), client.read()] == [turn * number, b"%d" % number]
    assert len(redis.clients()) < 20
    assert proxy.stats()["upstream_connections"] < 20


def test_a_burst_of_sign_ins_leaves_few_connections(start_redis, start_proxy):
    redis = start_redis(requirepass="pw")
    proxy = start_proxy(redis)
    clients = [proxy.connect() for _ in range(200)]
    for client in clients:
        client.send_bytes(b"HELLO 3 AUTH default pw\r\nINCR n\r\n")
    assert sorted(client.read() and client.read() for client in clients) == list(range(1, 201))
    assert len(redis.clients()) < 20


@pytest.mark.parametrize("private", [
    "MULTI; INCR n; EXEC", "WATCH n; GET n; MULTI; INCR n; EXEC", "WATCH n; UNWATCH", "MULTI; DISCARD",
    "RPUSH l v; BLPOP l 0", "SUBSCRIBE news; UNSUBSCRIBE news", "WAIT 0 0"])
def test_clients_return_to_sharing_without_reconnecting(proxy, direct, private):
    before = connections_made(direct)
    for client in [proxy.connect() for _ in range(30)] * 2:
        for words in commands(private + "; PING"):
            client(*words)
    assert connections_made(direct) - before < 10
    assert len(direct("CLIENT", "LIST").splitlines()) < 10


def test_sharing_can_be_turned_off(redis, start_proxy):
    proxy = start_proxy(redis, share_connections="no")
    clients = [proxy.connect() for _ in range(30)]
    assert [client("INCR", "n") for client in clients] == list(range(1, 31))
    assert len(redis.clients()) >= 30
    assert clients[0]("LCN", "GET", "n") == 30
    proxy.close_connections()
    wait_until(lambda: len(redis.clients()) < 10)


def test_clients_keep_their_own_user_database_and_name(redis, proxy):
    for user in ("ann", "bob"):
        redis.call("ACL", "SETUSER", user, "on", ">pw", "~*", "+@all")
    clients = {
        (user, db): proxy.connect(user=user, password="pw", db=db)
        for user in ("ann", "bob") for db in (0, 1)}
    for (user, db), client in clients.items():
        client.pipeline([["CLIENT", "SETNAME", f"{user}{db}"], ["SET", "db", db]])
    for (user, db), client in clients.items():
        replies = client.pipeline(commands("ACL WHOAMI; GET db; CLIENT GETNAME"))
        assert [reply.decode() for reply in replies] == [user, str(db), f"{user}{db}"]
    assert proxy.connect().pipeline(commands("ACL WHOAMI; CLIENT GETNAME")) == [b"default", None]


def test_a_database_that_was_selected_before_signing_in_is_kept(twins):
    twin = twins.connect(db=3)
    twin.run("SET k three; ACL SETUSER app on >pw ~* +@read +@write +hello; AUTH app pw")
    assert twin.run("GET k; HELLO 3; SELECT 4; APPEND k !; BLPOP l 0.01; GET k")[-1] == b"three!"


def test_a_long_script_can_be_killed_from_any_database(start_redis, start_proxy):
    proxy = start_proxy(start_redis(busy_reply_threshold=10))
    runner, killer = proxy.connect(db=3), proxy.connect(db=3)
    killer("SET", "k", "three")
    runner.send_bytes(encode("PING") + encode("EVAL", "while true do end", 0))
    assert runner.read() == b"PONG"
    wait_until(lambda: killer.reply("PING") != b"PONG")
    assert killer("SCRIPT", "KILL") == b"OK"
    assert "killed" in runner.read()
    assert killer.pipeline(commands("WATCH k; GET k")) == [b"OK", b"three"]


def test_client_info_describes_the_client_that_asks(proxy):
    client = proxy.connect(db=3)
    client("CLIENT", "SETNAME", "ann")
    fields = client("CLIENT", "INFO").decode().split()
    assert {"name=ann", "db=3", f"id={client('CLIENT', 'ID')}"} <= set(fields)
    assert proxy.connect()("CLIENT", "ID") != client("CLIENT", "ID")


@pytest.mark.parametrize("state", [
    "WATCH k", "MULTI; SET left v", "SUBSCRIBE k", "CLIENT TRACKING ON BCAST", "MULTI; SELECT 1; EXEC",
    "CLIENT SETNAME ann; MULTI; EXEC", "MULTI; HELLO 3; EXEC"])
def test_a_client_that_leaves_bequeaths_no_state(proxy, client, state):
    with proxy.connect() as leaver:
        leaver.pipeline(commands(state))
    wait_until(lambda: b"connected_clients:1\r" in client("PROXY", "STATS"))
    client("SET", "k", "v")
    client.pipeline(commands("MULTI; GET k; GET left; CLIENT GETNAME"))
    assert client.frame("EXEC") == b"*3\r\n$1\r\nv\r\n$-1\r\n$-1\r\n"


def test_a_private_connection_is_taken_only_after_earlier_replies(client):
    replies = client.pipeline(commands("DEBUG SLEEP 0.02; INCR n; MULTI; INCR n; EXEC; INCR n; PING;" * 5))
    assert [replies[1::7], replies[4::7], replies[5::7]] == [
        [1, 4, 7, 10, 13], [[2], [5], [8], [11], [14]], [3, 6, 9, 12, 15]]


def test_a_failed_sign_in_behind_other_commands_is_answered_and_changes_nothing(redis, proxy):
    redis.call("ACL", "SETUSER", "app", "on", ">pw", "~*", "+@all")
    client = proxy.connect(user="app", password="pw")
    replies = client.pipeline(commands("PING; AUTH app bad; ACL WHOAMI; HELLO 3 AUTH app bad; HGETALL none"))
    assert replies[1].startswith("WRONGPASS") and replies[3].startswith("WRONGPASS")
    assert replies[::2] == [b"PONG", b"app", []]


@pytest.mark.parametrize("data", [
    b"QUIT\r\n", b"RESET\r\nQUIT\r\n", b"POST / HTTP/1.1\r\n", b"Host: localhost\r\n", b"*1\r\n$x\r\n",
    b"*1\r\n$4\r\nPINGxxQUIT\r\n", b"*2\r\n$3\r\nGET\r\n$999999999999\r\n", b"SYNC\r\n",
    b"MONITOR\r\nQUIT\r\n", encode("GET", "large") + b"QUIT\r\n"], ids=lambda data: repr(data[:24]))
def test_no_client_can_close_the_connection_that_others_use(start_redis, start_proxy, data):
    redis = start_redis(client_output_buffer_limit="normal 1mb 0 0")
    redis.call("SETRANGE", "large", 8 << 20, "x")
    proxy = start_proxy(redis)
    bystander, offender = proxy.connect(db=0), proxy.connect()
    assert bystander("PING") == offender("PING")
    with redis.paused():
        offender.send_bytes(data)
        bystander.send_bytes(encode("INCR", "n") * 50)
    assert [bystander.read() for _ in range(50)] == list(range(1, 51))
    with contextlib.suppress(ConnectionError):
        offender.socket.recv(1)
    assert bystander("INCR", "n") == 51


def test_an_http_request_is_dropped_as_redis_drops_it(twins):
    twin = twins.connect()
    twin.send_bytes(b"POST / HTTP/1.1\r\nSET k v\r\n")
    assert twin.read_to_end() == b""
    assert twins.connect()("EXISTS", "k") == 0


def test_replies_to_a_client_that_left_go_to_nobody_else(redis, proxy, client):
    client("PING")
    with redis.paused():
        with proxy.connect() as leaver:
            leaver.send_bytes(encode("ECHO", "not yours") * 100)
        client.send("ECHO", "yours")
    assert [client.read(), client("PING")] == [b"yours", b"PONG"]
