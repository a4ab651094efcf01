"""LCN CHANGES: its replies, options and rights, and waiting."""

import re
import signal
from pathlib import Path

import pytest

from integration.changes.helpers import ON, Reader, calls
from support import LCNPROXY, wait_until
from support.acl import add_app_user, add_proxy_user, add_user

IS_SANITIZED = b"__asan_init" in Path(LCNPROXY).read_bytes()  # which holds on to freed memory


def peak_memory(proxy):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{proxy.pid}/status").read_text())[1]) << 10


@pytest.mark.parametrize("protocol", [2, 3])
def test_a_change_describes_the_key_as_it_is_when_reported(proxy, client, direct, protocol):
    reader = Reader(proxy.connect(protocol))
    client("SET", "a", 1)
    client("SET", "b", 1)
    client("SET", "c", 1)
    client("DEL", "b")
    direct("HDEL", "__lcnproxy:v1:stamps", "c")
    assert reader.page("COUNT", 1) == [("a", 1, "set")]
    assert set(reader.changes()) == {("b", 4, "gone"), ("c", 0, "set")}
    assert client("DBSIZE") == 2 and sorted(client("KEYS", "*")) == [b"a", b"c"]


@pytest.mark.parametrize("count", [1, 7, 256, 100_000])
def test_pages_of_any_size_hold_every_key_in_order(client, reader, count):
    keys = [f"key:{number}" for number in range(300 if count == 1 else 3000)]
    client.pipeline(("SET", key, 1) for key in keys)
    pages = list(iter(lambda: reader.page("COUNT", count), []))
    assert max(map(len, pages)) <= count
    assert list(dict.fromkeys(key for page in pages for key, _, _ in page)) == keys


def test_a_cursor_can_be_used_again_and_on_another_proxy(start_proxy, redis, proxy, client, reader):
    start = reader.cursor
    client("SET", "a", 1)
    assert reader.keys() == ["a"]
    proxy.restart()
    for server in proxy, start_proxy(redis):
        reader.connection, reader.cursor = server.connect(), start
        assert reader.keys() == ["a"]


def test_a_page_is_empty_only_at_the_end(client, reader):
    client.pipeline([*(("SET", f"other:{number}", 1) for number in range(20_000)), ("SET", "mine:1", 1)])
    assert [key for key, _, _ in reader.page("MATCH", "mine:*", "COUNT", 1)] == ["mine:1"]


def test_a_user_sees_only_keys_that_it_may_read(proxy, redis, client):
    reader = Reader(proxy.connect(**add_app_user(redis)))
    client.pipeline([("SET", "app:1", 1), *(("SET", key, 1) for key in range(600)), ("SET", "app:2", 1)])
    assert reader.keys("COUNT", 1) == ["app:1", "app:2"]
    redis.call("ACL", "SETUSER", "app", "resetkeys", "%W~app:*")
    client("SET", "app:3", 1)
    assert reader.keys() == []
    blind = proxy.connect(**add_user(redis, "blind", "~*", "+@all", "-scan"))
    assert blind.error("LCN", "CHANGES", "$").startswith("NOPERM")


@pytest.mark.parametrize("rights, seen", [
    (["~app:*", "+hgetall"], ["app:1"]),
    (["%R~app:*", "+@sortedset"], ["app:1"]),
    (["~app:*", "+get", "(~other:* +xrange)"], ["app:1", "other:1"]),
    (["~*", "+hset", "+hlen", "+exists", "+type"], []),
    (["%W~*", "+@all"], []),
], ids=str)
def test_any_command_that_reads_a_key_is_a_right_to_see_it(proxy, redis, client, rights, seen):
    user = proxy.connect(**add_user(redis, "reader", "+scan", *rights))
    reader = Reader(user)
    client.pipeline(("HSET", key, "field", 1) for key in ("secret", "app:1", "other:1"))
    assert reader.keys() == seen
    assert sorted(key.decode() for key in user("LCN", "SCAN", 0, "COUNT", 100)[1][::2]) == seen


def test_many_large_pages_stay_within_the_buffer_limit(start_proxy, redis):
    proxy = start_proxy(redis, total_buffer_limit="64mb", **ON)
    client, keys = proxy.connect(), [b"k%d" % number for number in range(60_000)]
    start = Reader(client).cursor
    client.pipeline(("MSET", *(word for key in keys[at::60] for word in (key, 1))) for at in range(60))
    readers = [proxy.connect() for _ in range(30)]
    before = peak_memory(proxy)
    for each in readers:
        each.send("LCN", "CHANGES", start, "COUNT", 100_000)
    pages = [each.read() for each in readers]
    assert all(changes for _, changes in pages)
    assert IS_SANITIZED or peak_memory(proxy) - before < 64 << 20
    cursor, changes = min(pages, key=lambda page: len(page[1]))
    rest = Reader(client, cursor).keys("COUNT", 100_000)
    assert sorted([key for key, _, _ in changes] + [key.encode() for key in rest]) == sorted(keys)


def test_bad_input_is_refused(client, reader):
    cursor = reader.cursor
    damaged = cursor[:-1], cursor + b"_", cursor.replace(b"_0", b"_99999")
    for text in "", "0", "c", "$$", "9" * 100_000, *damaged:
        assert client.error("LCN", "CHANGES", text).startswith("ERR invalid cursor")
    for options in ("COUNT", 0), ("BLOCK", -1), ("BLOCK", "soon"), ("MATCH",), ("DRYRUN",):
        assert options[0] in client.error("LCN", "CHANGES", cursor, *options)


def test_blocked_readers_share_one_watch(start_proxy, redis, proxy, reader):
    readers = [proxy.connect() for _ in range(40)]
    for each in readers:
        each.send("LCN", "CHANGES", reader.cursor, "BLOCK", 0, "MATCH", "wanted")
    wait_until(lambda: proxy.stats()["changes_blocked_readers"] == 40)
    redis.wait_for_blocked(1)
    writer = start_proxy(redis).connect()
    writer("SET", "unwanted", 1)
    writer("SET", "wanted", 1)
    assert [each.read()[1][0] for each in readers] == [[b"wanted", 2, b"set"]] * 40


def test_a_wait_ends_with_an_empty_page(client, reader):
    assert reader.page("BLOCK", 30) == []
    assert client("LCN", "CHANGES", "$", "BLOCK", 30) == [reader.cursor, []]


def test_waiting_needs_the_right_to_xread(start_proxy, redis):
    proxy = start_proxy(redis, **add_proxy_user(redis), **ON)
    reader = Reader(proxy.connect(db=2))
    reader.connection.send("LCN", "CHANGES", reader.cursor, "BLOCK", 0)
    redis.wait_for_blocked(1)
    proxy.connect(db=2)("SET", "k", 1)
    assert reader.connection.read()[1] == [[b"k", 1, b"set"]]
    redis.call("ACL", "SETUSER", "lcnproxy", "-xread")
    assert "+xread" in reader.connection.error("LCN", "CHANGES", "$", "BLOCK", 0)


def test_a_wait_outlasts_a_lost_connection(redis, client, reader):
    reader.connection.send("LCN", "CHANGES", reader.cursor, "BLOCK", 0)
    redis.wait_for_blocked(1)
    [watch] = [each["id"] for each in redis.clients() if each["cmd"] == "xread"]
    redis.call("CLIENT", "KILL", "ID", watch)
    client("SET", "k", 1)
    assert reader.connection.read()[1] == [[b"k", 1, b"set"]]
    assert calls(redis, "xread") < 5


def test_a_wait_ends_when_the_client_leaves_or_the_proxy_stops(proxy, reader):
    leaver = proxy.connect()
    for each in leaver, reader.connection:
        each.send("LCN", "CHANGES", reader.cursor, "BLOCK", 0)
    wait_until(lambda: proxy.stats()["changes_blocked_readers"] == 2)
    leaver.close()
    wait_until(lambda: proxy.stats()["changes_blocked_readers"] == 1)
    proxy.signal(signal.SIGTERM)
    assert reader.connection.read() == [reader.cursor, []]
    assert proxy.wait() == 0
