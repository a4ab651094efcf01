"""Usage: outage.py standalone|sentinel|cluster PORT NAME

redis-py, with its defaults and each protocol that it has, does the same work twice. In between the script
prints "connected" and waits for a line on its input, so that a test can take Redis away.
"""

import sys

import redis

HOST, PASSWORD = "127.0.0.1", "pw"


def connect(mode, port, **options):
    """A client for writing, and one for reading."""
    if mode == "sentinel":
        sentinel = redis.Sentinel([(HOST, port)], password=PASSWORD, **options)
        return sentinel.master_for("main"), sentinel.slave_for("main")
    kind = redis.RedisCluster if mode == "cluster" else redis.Redis
    client = kind(HOST, port, password=PASSWORD, **options)
    return client, client


def work(name, writer, reader, round_number):
    keys = [f"{name}:{round_number}:{number}" for number in range(10)]
    assert [writer.incr(key) for key in keys] == [1] * 10
    assert [reader.get(key) for key in keys] == [b"1"] * 10
    assert writer.execute_command("LCN", "GET", keys[0]) > 0
    assert writer.execute_command("TIMEOUT", "SET", keys[0], "EX", 600) in (b"OK", True)
    assert writer.execute_command("TIMEOUT", "CANCEL", keys[0]) == 1
    assert writer.execute_command("PROXY", "STATS")


def main(mode, port, name):
    protocols = [{}, {"protocol": 3}] if redis.VERSION >= (5,) else [{}]
    users = [(f"{name}{index}", *connect(mode, int(port), **options))
             for index, options in enumerate(protocols)]
    for user in users:
        work(*user, 1)
    print("connected", flush=True)
    input()
    for user in users:
        work(*user, 2)
    work(f"{name}-late", *connect(mode, int(port)), 2)
    print("done")


if __name__ == "__main__":
    main(*sys.argv[1:])
