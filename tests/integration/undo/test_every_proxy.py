"""LCN RESTORE on any proxy brings back what all of them swept. Each has a state folder of its own."""

import os
import random
import shutil
import socket

import pytest

from integration.sweeping.helpers import DAY, create_idle, keys_of, keys_on, names, plant, settled
from integration.undo.helpers import (EVERYTHING, RESTORE, UNUSED, disk_stalled, files_of, last_line,
                                      last_sweep, sweep_value)
from support import wait_until
from support.acl import add_proxy_user


def test_sidecars_take_turns_and_any_of_them_restores_the_latest_copies(start_proxy, server, tmp_path):
    user, chance = add_proxy_user(server), random.Random(1)
    clients = [settled(start_proxy(server, sweep_archive=archive, **user))
               for archive in ("auto", "auto", tmp_path / "swept.resp", "none")]
    latest = {}
    for turn in range(9):
        values = {key: b"%d" % turn * 50 for key in chance.sample(names("k", 1500), 600)}
        values[f"large{turn % 2}"] = chance.randbytes(300_000)
        clients[0].pipeline([("SET", *pair) for pair in values.items()])
        assert clients[turn % 3](*EVERYTHING) == len(values)
        latest |= values
    assert [client(*RESTORE, "DRYRUN") for client in clients] == [len(latest)] * 4
    assert clients[3](*RESTORE) == len(latest)
    assert dict(zip(latest, clients[0]("MGET", *latest))) == latest
    masters = getattr(server, "masters", [server])
    wait_until(lambda: not any(master.call("KEYS", "__lcnproxy:v1:answers*") for master in masters))


def test_the_latest_copy_wins_where_passes_overlap(start_proxy, redis, direct, tmp_path):
    """The pass that began first takes the key last."""
    early = start_proxy(redis, sweep_log=tmp_path / "log")
    first, second = settled(early), settled(start_proxy(redis))
    keys = names("k", 200)
    create_idle(redis, keys, value="old")
    with disk_stalled(tmp_path / "log", early, first, UNUSED):
        assert second(*UNUSED) == 200
        create_idle(redis, keys, 2 * DAY, "new")
    taken = first.read()
    left = keys_of(direct)
    assert taken > 100 and second(*RESTORE) == taken == 200 - len(left)
    assert set(direct("MGET", *keys)) == {b"new"}


def test_an_archive_out_of_reach_is_named_and_no_older_copy_comes_back(start_proxy, redis, client, direct):
    other = start_proxy(redis)
    older = sweep_value(client, "doc", "old")
    missing = sweep_value(settled(other), "doc", "new")
    other.stop()
    for options in [], ["DRYRUN"], ["FORCE"], ["PASS", missing], ["SINCE", "1h"]:
        error = client.error(*RESTORE, *options)
        assert str(files_of(other)[0]) in error and socket.gethostname() in error
    assert keys_of(direct) == set() and client(*RESTORE, "PASS", older, "DRYRUN") == 1
    assert client(*RESTORE, "PARTIAL", "DRYRUN") == 1
    assert "1 passes that are out of reach" in last_line(client)
    client("SELECT", 1)
    assert client(*RESTORE) == 0
    client("SELECT", 0)
    settled(other.start())
    assert client(*RESTORE) == 1 and direct("GET", "doc") == b"new"


def test_a_file_that_was_removed_is_named(proxy, client):
    for key in "abc":
        sweep_value(client, key, 1)
    removed = files_of(proxy)[1]
    removed.unlink()
    assert str(removed) in client.error(*RESTORE)


def test_the_files_of_a_lost_host_can_be_brought_to_another(start_proxy, redis, proxy, client):
    other = start_proxy(redis)
    sweep_value(settled(other), "k", 1)
    other.kill()
    shutil.move(other.state_dir, proxy.state_dir)
    assert client(*RESTORE) == 1


def test_a_frozen_proxy_is_not_waited_for_for_ever(start_proxy, redis, client):
    other = start_proxy(redis)
    theirs, ours = sweep_value(settled(other), "theirs", 1), sweep_value(client, "ours", 1)
    with other.paused():
        assert client(*RESTORE, "PASS", ours) == 1
        assert str(files_of(other)[0]) in client.error(*RESTORE, "PASS", theirs)


def test_where_redis_lists_no_clients_the_writers_are_asked(start_proxy, redis):
    user = add_proxy_user(redis, "-client|list")
    first, second = (settled(start_proxy(redis, **user)) for _ in range(2))
    first("SET", "k", 1)
    assert (first(*EVERYTHING), second(*RESTORE)) == (1, 1)


def test_restores_at_once_take_turns(start_proxy, redis, proxy, client, direct):
    plant(direct, "k", 3000)
    client(*EVERYTHING)
    restorers = [client, proxy.connect(), settled(start_proxy(redis))]
    for restorer in restorers:
        restorer.send(*RESTORE)
    assert sorted(restorer.read() for restorer in restorers) == [0, 0, 3000]


@pytest.mark.parametrize("in_cluster", [False, True])
def test_with_memory_full_a_sweep_archives_and_any_proxy_counts(start_proxy, start_redis, start_cluster,
                                                                in_cluster):
    server = start_cluster() if in_cluster else start_redis()
    user = add_proxy_user(server)
    first, second = (settled(start_proxy(server, **user)) for _ in range(2))
    create_idle(server, names("k", 200))
    create_idle(server, ["large"], value=os.urandom(200_000))
    masters = getattr(server, "masters", [server])
    for master in masters:
        master.call("CONFIG", "SET", "maxmemory", 1)
    assert first(*UNUSED) == second(*RESTORE, "PASS", last_sweep(second)["id"], "DRYRUN") == 201
    assert "more keys need about" in second.error(*RESTORE)
    for master in masters:
        master.call("CONFIG", "SET", "maxmemory", 0)
    assert second(*RESTORE) == len(keys_on(server)) == 201
