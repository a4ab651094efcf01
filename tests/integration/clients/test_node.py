"""ioredis and node-redis, used as applications use them. The checks are in the scripts."""

import pytest

from support import run_node


@pytest.mark.parametrize("command", ["ioredis.js", "node-redis.js 2", "node-redis.js 3"])
def test_a_node_client_works_unchanged(start_redis, start_proxy, command):
    proxy = start_proxy(start_redis(requirepass="pw"))
    script, *protocol = command.split()
    assert run_node(script, f"redis://default:pw@{proxy.address}/2", *protocol) == "done\n"
