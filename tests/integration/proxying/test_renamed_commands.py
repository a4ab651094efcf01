"""A command that redis.conf renames keeps its nature under the new name, and loses the old one."""

import pytest

from support import commands

RENAMED = [("SET", "PUT"), ("BLPOP", "AWAIT"), ("KEYS", "NAMES"), ("FLUSHALL", ""), ("CONFIG", "")]


@pytest.fixture
def redis(start_redis):
    return start_redis(rename_command=RENAMED)


def test_a_renamed_write_is_stamped_and_a_renamed_listing_hides_the_stamps(client):
    assert client.pipeline(commands("PUT k v; LCN GET k; NAMES *")) == [b"OK", 1, [b"k"]]


def test_the_old_names_get_the_error_of_redis(client, direct):
    for words in commands("SET k v; FLUSHALL; CONFIG GET save; KEYS *"):
        assert client.frame(*words) == direct.frame(*words)


def test_a_renamed_blocking_command_holds_up_nobody(redis, proxy, client):
    client.send("AWAIT", "l", 0)
    redis.wait_for_blocked()
    proxy.call("RPUSH", "l", "v")
    assert client.read() == [b"l", b"v"]
