"""A module's commands are forwarded, and stamped by the key specs that the module declares."""

import subprocess
from pathlib import Path

import pytest

from support import commands


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    library = tmp_path_factory.mktemp("module") / "example.so"
    subprocess.check_call(["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("module.c")])
    return library


@pytest.fixture
def redis(start_redis):
    return start_redis(enable_module_command="yes")


@pytest.mark.parametrize("loaded", ["before the proxy starts", "through the proxy", "past the proxy"])
def test_written_keys_are_stamped_from_the_first_call(redis, start_proxy, module, loaded):
    if loaded == "before the proxy starts":
        redis.call("MODULE", "LOAD", module)
    client = start_proxy(redis).connect()
    client("SET", "first", "v")
    if loaded != "before the proxy starts":
        assert client.error("EXAMPLE.MSET", "a", "b").startswith("ERR unknown command")
        (client if loaded == "through the proxy" else redis.call)("MODULE", "LOAD", module)
    assert client.pipeline(commands("example.mset a first b first; EXAMPLE.GET a")) == [b"OK", b"first"]
    assert client.pipeline(commands("LCN GET a; LCN GET b; LCN GET first; LCN CURRENT")) == [2, 2, 1, 2]


def test_a_module_command_that_blocks_holds_up_nobody(redis, start_proxy, module):
    redis.call("MODULE", "LOAD", module)
    proxy = start_proxy(redis)
    waiter = proxy.connect()
    waiter.send("EXAMPLE.BLOCK")
    redis.wait_for_blocked()
    assert proxy.call("SET", "k", "v") == b"OK"
    redis.call("CLIENT", "UNBLOCK", *(client["id"] for client in redis.clients() if "b" in client["flags"]))
    assert waiter.read() == b"WOKEN"
