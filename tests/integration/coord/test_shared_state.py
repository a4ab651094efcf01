"""The state that all proxies share, and the list of proxies."""

import socket

import pytest

from integration.sweeping.helpers import SHARED, settled
from support import as_dict, wait_until
from support.acl import add_proxy_user


@pytest.fixture(params=["redis", "cluster"])
def server(request):
    return request.getfixturevalue(request.param)


def protected(client):
    return {as_dict(rule)["rule"].decode().removesuffix(" never") for rule in client("LCN", "RULES")}


def stored(master):
    return {field for name in master.call("KEYS", SHARED + "*") for field in master.call("HKEYS", name)
            if field.startswith(b"rules:")}


def test_every_proxy_lists_the_same_running_proxies_and_stores_nothing_for_it(start_proxy, server):
    proxies = [start_proxy(server), start_proxy(server, **add_proxy_user(server)), start_proxy(server)]
    clients = list(map(settled, proxies))
    lists = [list(map(as_dict, client("PROXY", "PEERS"))) for client in clients]
    assert lists[0] == lists[1] == lists[2] and len({peer["id"] for peer in lists[0]}) == 3
    assert {(peer["host"].decode(), peer["version"].decode()) for peer in lists[0]} == {
        (socket.gethostname(), proxies[0].stats()["version"])}
    proxies[2].kill()
    wait_until(lambda: len(clients[0]("PROXY", "PEERS")) == 2)
    assert sum(master.call("DBSIZE") for master in getattr(server, "masters", [server])) == 0


@pytest.mark.parametrize("loss", [("FLUSHALL",), ("SWAPDB", 0, 1), ("DEL", SHARED)],
                         ids=lambda words: words[0])
@pytest.mark.parametrize("rights", [(), ("-client|tracking",)], ids=["told", "not told"])
def test_what_is_lost_is_put_back_and_what_was_removed_is_not(start_proxy, redis, loss, rights):
    first, second = (settled(start_proxy(redis, **add_proxy_user(redis, *rights))) for _ in range(2))
    first.pipeline([("LCN", "PROTECT", "kept:*"), ("LCN", "PROTECT", "freed:*")])
    assert second("LCN", "UNPROTECT", "freed:*") == 1 and protected(first) == {"kept:*"}
    before = stored(redis)
    redis.call(*loss)
    wait_until(lambda: stored(redis) == before)
    assert protected(settled(start_proxy(redis))) == {"kept:*"}


def test_a_proxy_that_has_missed_more_than_the_log_holds_catches_up(start_proxy, server):
    behind, client = start_proxy(server), settled(start_proxy(server))
    client("LCN", "PROTECT", "early:*")
    assert protected(settled(behind)) == {"early:*"}
    patterns = {f"{number}:*" for number in range(300)}
    with behind.paused():
        client.pipeline([("LCN", "UNPROTECT", "early:*"), *(("LCN", "PROTECT", each) for each in patterns)])
    assert protected(behind.connect()) == protected(client) == patterns


def test_a_resting_proxy_sends_only_a_few_commands_with_each_health_check(start_proxy, redis):
    client = settled(start_proxy(redis, sweep=("billing:*", "never")))
    client.pipeline([("SET", "key", "value"), ("TIMEOUT", "SET", "distant", "EX", 86400)])

    def commands_over(checks):
        with redis.connect() as monitor:
            monitor("MONITOR")
            names = []
            while names.count(b'"INFO"') < checks:
                names.append(monitor.read().partition(b"] ")[2].split(b" ")[0])
        return len(names)

    wait_until(lambda: commands_over(3) <= 3 * 6, "the proxy to come to rest")
