"""What the tests of Redis's failures share."""

from support import Error, wait_until


def outcome(connection, *words):
    """The reply to a command, or an Error if the proxy closed the connection instead."""
    try:
        return connection.reply(*words)
    except ConnectionError:
        return Error("closed")


def wait_for_service(proxy):
    def writes():
        with proxy.connect() as connection:
            return outcome(connection, "SET", "probe", 1) == b"OK"

    wait_until(writes)


def assert_stamps_writes(proxy):
    wait_for_service(proxy)
    client = proxy.connect()
    client("SET", "stamped", 1)
    assert client("LCN", "GET", "stamped") == client("LCN", "CURRENT")


def take_down(server, proxy, save=True):
    """Returns once the proxy has found out, so that no later command is in flight."""
    noticed = proxy.log.count("cannot connect to")
    server.stop(save)
    wait_until(lambda: proxy.log.count("cannot connect to") > noticed)
