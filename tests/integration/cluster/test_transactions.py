"""A transaction works within a slot, on whichever node that is."""

import pytest

from support import Twins, commands


def test_each_master_gets_its_own(proxy, redis, client, tags):
    twin = Twins(proxy, redis).connect()
    for tag in tags:
        twin.run(f"MULTI; PING; SET {tag}a 1; INCR {tag}a; LPOP {tag}a; EXEC; MULTI; WATCH {tag}a; EXEC")
        twin.run(f"MULTI; SET {tag}a 4; SAVE; EXEC")
        twin.run(f"MULTI; SET {tag}a 5; GET; EXEC; MULTI; SET {tag}a 6; DISCARD; GET {tag}a")
        assert client("LCN", "GET", f"{tag}a") > 0


def test_its_commands_are_judged_by_their_own_master_as_they_are_queued(client, cluster, tags):
    for master, tag in zip(cluster.masters, tags):
        master.call("CONFIG", "SET", "maxmemory", 1)
        try:
            replies = [client.reply(*words) for words in commands(f"MULTI; SET {tag} 1; EXEC")]
        finally:
            master.call("CONFIG", "SET", "maxmemory", 0)
        assert replies[1].startswith("OOM") and replies[2].startswith("EXECABORT")


def test_it_costs_no_new_connection_and_leaves_none_in_a_transaction(proxy, client, cluster, tags):
    def run_on_each_master(count):
        for tag in tags:
            assert [client(*words) for words in commands(f"MULTI; INCR {tag}; EXEC")][-1] == [count]
        return proxy.stats()["upstream_connects"]

    run_on_each_master(1)
    connects = run_on_each_master(2)
    later = [run_on_each_master(count) for count in range(3, 20)]
    assert later[-1] <= connects + 3  # one of the proxy's own to each master may have opened since
    assert not [each for master in cluster.masters for each in master.clients() if "x" in each["flags"]]


@pytest.mark.parametrize("text", [
    "MULTI; SET {0} 1; SET {1} 1; EXEC", "MULTI; SET {2} 1; SET {1} 1; EXEC",
    "WATCH {1}; MULTI; SET {2} 1; EXEC", "WATCH {1}; WATCH {2}; MULTI; SET {2} 1; EXEC"])
def test_one_over_two_slots_runs_nothing(client, tags, text):
    assert client.pipeline(commands(text.format(*tags)))[-1].startswith("CROSSSLOT")
    assert client("DBSIZE") == 0
    assert client.pipeline(commands(f"MULTI; INCR {tags[1]}; EXEC"))[-1] == [1]


def test_a_command_for_all_nodes_aborts_it(client, tags):
    for tag in tags:
        replies = client.pipeline(commands(f"MULTI; SET {tag} 1; FLUSHALL; EXEC"))
        assert replies[2].startswith("CROSSSLOT") and replies[3].startswith("EXECABORT")
    assert client("DBSIZE") == 0


@pytest.mark.parametrize("protocol", [2, 3])
def test_a_watch_guards_it(proxy, redis, tags, protocol):
    twins = Twins(proxy, redis)
    twin, rival = twins.connect(protocol=protocol), twins.connect()
    for tag, elsewhere in zip(tags, tags[1:] + tags):
        twin.run(f"WATCH {tag}; GET {elsewhere}")
        rival("SET", tag, 1)
        assert twin.run(f"MULTI; SET {tag} 2; EXEC")[-1] is None
        assert twin.run(f"WATCH {tag}; MULTI; SET {tag} 3; EXEC")[-1] == [b"OK"]
