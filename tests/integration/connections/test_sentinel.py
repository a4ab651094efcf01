"""Finding and following the master through Sentinel."""

from support import ReplyError, free_port, wait_until


def wait_for_master(proxy, node):
    wait_until(lambda: f"tcp_port:{node.port}\r".encode() in proxy.call("INFO", "server"),
               ignoring=(ReplyError, ConnectionError))


def test_follows_a_failover_with_passwords(start_sentinels, start_proxy):
    group = start_sentinels(
        requirepass="data", masterauth="data", sentinel_lines=["sentinel auth-pass main data"])
    sentinel = group.sentinels[0]
    sentinel.call("ACL", "SETUSER", "default", "resetpass", ">watch")
    sentinel.password = "watch"
    proxy = start_proxy(group.address.replace("//", "//:data@"), sentinel_password="watch")
    proxy.password = "data"
    subscriber = proxy.connect(password="data")
    subscriber("SUBSCRIBE", "news")
    proxy.call("SET", "k", 1)
    wait_until(lambda: group.replicas[0].call("GET", "k"))

    promoted = group.failover()
    wait_for_master(proxy, promoted)
    assert proxy.call("INCR", "k") == 2
    assert proxy.call("LCN", "GET", "k") == 2
    assert subscriber.read_to_end() == b""


def test_dead_and_stalled_sentinels_delay_nothing(start_sentinels, start_proxy, start_redis):
    group, stalled = start_sentinels(), start_redis()
    stalled.pause()
    url = group.address.replace("//", f"//127.0.0.1:{free_port()},{stalled.address},")
    proxy = start_proxy(url, connect_timeout="1h", upstream_timeout=0)
    assert proxy.call("SET", "k", 1) == b"OK"
    group.master.pause()
    wait_for_master(proxy, group.replicas[0])


def test_a_sentinel_that_missed_the_failover_is_outvoted(start_sentinels, start_proxy):
    stale, current = start_sentinels(replicas=0), start_sentinels()
    promoted = current.failover()
    proxy = start_proxy(stale.address.replace("/main", f",{current.sentinels[0].address}/main"))
    wait_for_master(proxy, promoted)
    current.sentinels[0].kill()
    proxy.wait_for_log("cannot be asked")
    assert proxy.connect().is_silent(2)  # by then no sentinel has backed the promoted master for a while
    proxy.call("SET", "k", 1)
    assert promoted.call("GET", "k") == b"1"


def test_a_replica_is_not_taken_for_the_master(start_sentinels, start_proxy):
    group = start_sentinels(replicas=0)
    master = group.master
    master.call("REPLICAOF", "127.0.0.1", free_port())
    proxy = start_proxy(group.address, upstream_wait=0)
    proxy.wait_for_log("names a server that is not a master")
    assert "no sentinel has named a master" in proxy.connect().error("GET", "k")
    master.call("REPLICAOF", "NO", "ONE")
    wait_for_master(proxy, master)


def test_an_unknown_name_is_reported(start_sentinels, start_proxy):
    proxy = start_proxy(start_sentinels(replicas=0).address.replace("/main", "/typo"), upstream_wait=0)
    proxy.wait_for_log("knows no master named typo")
    assert "sentinel" in proxy.connect().error("GET", "k")


def test_a_sentinel_given_as_a_plain_upstream_is_named_as_the_mistake(start_sentinels, start_proxy):
    proxy = start_proxy(start_sentinels(replicas=0).sentinels[0].address)
    assert "sentinel://" in proxy.connect().error("GET", "k")


def test_sentinels_are_left_in_peace_until_they_have_news(start_sentinels, start_proxy, start_relay):
    group = start_sentinels()
    relay = start_relay(group.sentinels[0], round_trip=0)
    proxy = start_proxy(f"sentinel://{relay.address}/main")
    client = proxy.connect()
    client("PING")
    wait_until(lambda: relay.round_trips(lambda: client.is_silent(0.6)) <= 1)
    group.sentinels[0].call("SENTINEL", "SET", "main", "parallel-syncs", 2)
    assert relay.round_trips(lambda: client.is_silent(1)) > 2
