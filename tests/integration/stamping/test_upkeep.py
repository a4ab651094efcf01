"""Dead stamps go when there are many, long before the next background sweep, and live ones are left alone."""

import pytest

from integration.stamping.helpers import STAMPS, burst, masters_of, stamped
from integration.sweeping.helpers import names, plant
from support import wait_until
from support.acl import add_proxy_user

# Those of the keys called young are dated ahead instead, so that they stay young however long a test takes.
AGE_STAMPS = """
for _, hash in ipairs(redis.call('KEYS', ARGV[1] .. '*')) do
    local fields = redis.call('HGETALL', hash)
    for i = 1, #fields, 2 do
        if string.sub(fields[i], 1, 11) ~= '__lcnproxy:' then
            local lcn, written_ms = struct.unpack('>I7I6', fields[i + 1])
            local shift_ms = string.find(fields[i], 'young') and 60000 or -60000
            redis.call('HSET', hash, fields[i], struct.pack('>I7I6', lcn, written_ms + shift_ms))
        end
    end
end
"""


def start_resting(start_proxy, upstream, **settings):
    """A proxy that packs nothing, since these tests look at loose stamps."""
    return start_proxy(upstream, stamp_pack_after="3650d", **settings)


@pytest.mark.parametrize("kind", ["standalone", "distant", "cluster", "one slot"])
def test_many_dead_stamps_go_and_live_and_young_ones_stay(request, start_proxy, start_relay, kind):
    servers = request.getfixturevalue("redis" if kind in ("standalone", "distant") else "cluster")
    upstream, user = start_relay(servers) if kind == "distant" else servers, add_proxy_user(servers)
    writer = start_resting(start_proxy, upstream, **user)
    client, tag = writer.connect(), "{tag}" if kind == "one slot" else ""
    live, young = names(f"{tag}live", 1000), names(f"{tag}young", 50)
    burst(client, live, "v")
    burst(client, names(f"{tag}dead", 3000), "v", "PXAT", 1)
    burst(client, young, "v", "PXAT", 1)
    # A proxy that measured during the burst would walk only the hashes that existed then, and could leave
    # too few dead stamps for a second walk.
    writer.stop()
    for node in masters_of(servers):
        node.call("EVAL", AGE_STAMPS, 0, STAMPS)
    proxy = start_resting(start_proxy, upstream, **user)
    wait_until(lambda: proxy.stats()["stamps_dropped"] >= 3000)
    assert stamped(servers) == {*live, *young}
    wait_until(lambda: proxy.stats()["stamps_stored"] == 1050)


def test_clearing_works_with_memory_full_and_in_any_database(redis, start_proxy):
    client = start_resting(start_proxy, redis).connect(db=7)
    database = redis.connect(db=7)
    plant(database, "k", 2000)
    database.pipeline([("DEL", *names("k", 1990)), ("CONFIG", "SET", "maxmemory", 1)])
    wait_until(lambda: database("HLEN", STAMPS) < 15)
    assert [client("LCN", "GET", key) for key in names("k", 2000)[1990:]] == list(range(1991, 2001))


def test_each_cleared_stamp_is_reported_in_the_change_feed(redis, direct, start_proxy):
    client = start_resting(start_proxy, redis, changes_retention="1h").connect()
    plant(direct, "k", 1000)
    cursor, gone = client("LCN", "CHANGES", "$")[0], set()
    direct("DEL", *names("k", 900))
    wait_until(lambda: len(stamped(redis)) == 100)
    while (page := client("LCN", "CHANGES", cursor, "COUNT", 1000))[1]:
        cursor = page[0]
        gone |= {key.decode() for key, _, state in page[1] if state == b"gone"}
    assert gone == set(names("k", 900))
