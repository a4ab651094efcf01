"""What a stamp costs Redis, loose and packed, and how fast a sweep goes through each kind."""

import socket
import time

from contenders import Server, Servers, wait_until

NAME_SIZES = (16, 100)
CHUNK = 20_000


def write_keys(proxy: Server, keys: int, name_size: int) -> None:
    command = b"*3\r\n$3\r\nSET\r\n$%d\r\nkey:%%0%dd\r\n$1\r\nv\r\n" % (name_size, name_size - 4)
    with socket.create_connection(("127.0.0.1", proxy.port)) as client, client.makefile("rb") as replies:
        for first in range(0, keys, CHUNK):
            numbers = range(first, min(first + CHUNK, keys))
            client.sendall(b"".join(command % number for number in numbers))
            if replies.read(5 * len(numbers)) != b"+OK\r\n" * len(numbers):
                raise SystemExit("The keys could not be written.")


def used_memory(nodes: list[Server]) -> int:
    """Without what connections and scripts take, once it has stopped changing."""
    def now() -> int:
        return sum(node.number("INFO", "used_memory") - node.number("INFO", "mem_clients_normal")
                   for node in nodes)
    last, used = 0, now()
    while abs(used - last) > 100_000:
        time.sleep(1.5)
        last, used = used, now()
    return used


def sweep_rate(proxy: Server, keys: int) -> float:
    started = time.monotonic()
    proxy.ask("LCN SWEEP BELOW 1")
    return keys / (time.monotonic() - started)


def measure(keys: int, name_size: int, in_cluster: bool) -> None:
    with Servers() as servers:
        nodes = servers.cluster() if in_cluster else [servers.redis()]
        proxy = servers.lcnproxy(nodes[0], "--no-stamp", "*", "--sweep-time-percent", "100")
        # Each write moves a rehash on, so the second round frees the old half of the table of keys.
        for _ in range(2):
            write_keys(proxy, keys, name_size)
        without = used_memory(nodes)
        proxy.ask('PROXY CONFIG SET no-stamp ""')
        write_keys(proxy, keys, name_size)
        loose, loose_rate = used_memory(nodes), sweep_rate(proxy, keys)
        started = time.monotonic()
        proxy.ask("PROXY CONFIG SET stamp-pack-after 0")
        for done in range(CHUNK, keys + CHUNK, CHUNK):
            wait_until(lambda: proxy.number("PROXY STATS", "stamps_packed") >= min(done, keys), "packing")
        packing_rate = keys / (time.monotonic() - started)
        packed, packed_rate = used_memory(nodes), sweep_rate(proxy, keys)
    print(f"  {'Cluster' if in_cluster else 'standalone':12}{name_size:6}{(loose - without) / keys:10.1f}"
          f"{(packed - without) / keys:10.1f}{packing_rate:12,.0f}{loose_rate:14,.0f}{packed_rate:14,.0f}",
          flush=True)


def print_stamp_sizes(keys: int) -> None:
    print(f"\nBytes of Redis memory a stamp, with {keys:,} keys, and keys a second for packing and "
          "for a sweep by BELOW.")
    print(f"  {'':12}{'name':>6}{'loose':>10}{'packed':>10}{'packing':>12}"
          f"{'sweep, loose':>14}{'sweep, packed':>14}")
    for in_cluster, name_size in zip((False, True), NAME_SIZES):
        measure(keys, name_size, in_cluster)
