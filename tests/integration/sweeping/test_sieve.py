"""A sweep of many keys reads the stamps first, and still finds every stale key."""

import pytest

from integration.stamping.helpers import burst, calls_of, loose, masters_of, pack_all
from integration.sweeping.helpers import DAY, keys_of, names, plant
from support import wait_until


@pytest.mark.parametrize("kind", ["redis", "cluster"])
def test_it_takes_exactly_the_old_among_packed_loose_and_rewritten_stamps(request, kind, start_proxy):
    servers = request.getfixturevalue(kind)
    client = start_proxy(servers, sweep_archive="none").connect()
    # One master needs enough keys.
    tags = [tag for tag in range(60) if kind == "redis" or client("CLUSTER", "KEYSLOT", tag) < 5000]

    def write(family, count):
        keys = [f"{{{tags[n % len(tags)]}}}{family}{n}" for n in range(count)]
        assert not burst(client, keys, "v")
        return keys

    old = write("old", 300)
    threshold = client("LCN", "CURRENT") + 1
    young = write("young", 21_000)
    pack_all(start_proxy, servers, sweep_time_percent=100)
    rewritten, loose_old = write("old", 100), write("loose", 50)
    after_loose = client("LCN", "GET", write("young", 1)[0])
    sweep = ("LCN", "SWEEP", "TRUST-STAMPS", "BELOW")

    for node in masters_of(servers):
        node.call("CONFIG", "RESETSTAT")
    assert client(*sweep, threshold, "DRYRUN") == 200
    assert sum(calls_of(node, "hscan") for node in masters_of(servers)) > 0
    assert client("LCN", "SWEEP", "TRUST-STAMPS", "BELOW", after_loose, "MATCH", "*loose*", "DRYRUN") == 50
    assert client(*sweep, threshold) == len(old) - len(rewritten)
    left = {key for node in masters_of(servers) for key in keys_of(node.call)}
    assert left == {*young, *rewritten, *loose_old}


def test_stamps_that_are_packed_while_it_reads_are_not_missed(redis, direct, start_proxy):
    plant(direct, "packed", 14_000, age=DAY)
    pack_all(start_proxy, redis, sweep_time_percent=100)
    plant(direct, "loose", 10_000, age=DAY)
    proxy = start_proxy(redis, stamp_pack_after="30d", sweep_time_percent=1, sweep_archive="none")
    client, scans = proxy.connect(), calls_of(redis, "hscan")
    client("LCN", "SWEEP", "OLDER-THAN", "1h", "TRUST-STAMPS", "MATCH", "loose*9", "ASYNC")
    wait_until(lambda: calls_of(redis, "hscan") > scans + 20)
    pack_all(start_proxy, redis, sweep_time_percent=100)
    client("PROXY", "CONFIG", "SET", "sweep-time-percent", 100)
    wait_until(lambda: proxy.stats()["keys_swept"] == 1000)
    assert not loose(redis) and keys_of(direct, "loose*") == set(names("loose", 10_000)) - {
        f"loose{n}" for n in range(9, 10_000, 10)}
