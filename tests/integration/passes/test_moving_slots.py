"""Slots that move during a pass are walked on their new master."""

import contextlib

import pytest

from integration.passes.helpers import count_keys, passes, status, wait_for_state
from support import Cluster, wait_until
from support.versions import IS_VALKEY, needs

KEYS = 5000


@pytest.fixture(scope="module")
def two_masters(tmp_path_factory):
    with contextlib.closing(Cluster(tmp_path_factory.mktemp("moving"), masters=2)) as cluster:
        yield cluster.start()


@pytest.fixture
def cluster(two_masters):
    two_masters.flush()
    return two_masters


def move_by_keys(cluster, tag):
    with cluster.migrating(tag):
        pass


def move_atomically(cluster, tag):
    slot, source = cluster.slot_of(tag), cluster.owner_of(tag)
    [target] = [master for master in cluster.masters if master is not source]
    if IS_VALKEY:
        source.call("CLUSTER", "MIGRATESLOTS", "SLOTSRANGE", slot, slot, "NODE", cluster.id_of(target))
    else:
        target.call("CLUSTER", "MIGRATION", "IMPORT", slot, slot)
    wait_until(lambda: str(source.connect().reply("GET", tag)).startswith("MOVED"))
    wait_until(lambda: cluster.owner_of(tag) is target and count_keys(source, tag) == 0)


def fill(proxy, tag):
    proxy.call("MSET", *(word for number in range(KEYS) for word in (f"{tag}{number}", "value")))


MOVES = [move_by_keys, pytest.param(move_atomically, marks=needs(redis=(8, 4), valkey=(9,)))]


# A key that a client moves counts as used by it, and so its stamp would be doubted.
@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize("command, is_exact", [
    (("SWEEP", "OLDER-THAN", "1ms", "TRUST-STAMPS"), True),
    (("ADOPT",), True),
    (("SWEEP", "OLDER-THAN", "1ms", "TRUST-STAMPS", "DRYRUN"), False),
], ids=["sweep", "adopt", "dry run"])
def test_a_slot_that_has_moved_is_walked_again(start_proxy, cluster, move, command, is_exact):
    tag = cluster.tag_on(cluster.masters[1])
    proxy = start_proxy(cluster, sweep_time_percent=1)
    fill(start_proxy(cluster, no_stamp="*") if command == ("ADOPT",) else proxy, tag)
    proxy.call("LCN", *command, "ASYNC")
    wait_until(lambda: status(proxy)["keys_affected"] > 300)
    with proxy.paused():
        move(cluster, tag)
    proxy.call("PROXY", "CONFIG", "SET", "sweep-time-percent", 100)
    ended = wait_for_state(proxy, "done")
    assert "1 moved slots walked again" in ended["summary"]
    # A count can miss the step that was under way, but must have no key twice.
    assert ended["affected"] == KEYS if is_exact else KEYS - 1100 <= ended["affected"] <= KEYS


def test_a_slot_that_keeps_moving_is_left_alone_and_counted(start_proxy, cluster):
    proxy = start_proxy(cluster)
    moving, resting = (cluster.tag_on(master) for master in cluster.masters[::-1])
    start_proxy(cluster, no_stamp="*").call("MSET", f"{moving}a", 1, f"{moving}b", 1, f"{resting}c", 1)
    with cluster.migrating(moving) as move:
        move(f"{moving}a")
        assert proxy.call("LCN", "ADOPT") == 1
    [ended] = passes(proxy)
    assert ended["skipped"] == 2 and "1 moving slots left alone" in ended["summary"]


def test_a_slot_is_followed_to_a_master_that_was_not_there_at_the_start(start_proxy, start_cluster):
    cluster = start_cluster(masters=1)
    proxy = start_proxy(cluster, sweep_time_percent=1)
    fill(start_proxy(cluster, no_stamp="*"), "{k}")
    proxy.call("LCN", "ADOPT", "ASYNC")
    with proxy.paused():
        cluster.add_node()
        move_by_keys(cluster, "{k}")
    proxy.call("PROXY", "CONFIG", "SET", "sweep-time-percent", 100)
    assert wait_for_state(proxy, "done")["affected"] == KEYS
