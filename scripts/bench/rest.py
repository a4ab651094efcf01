"""What proxies cost Redis while their clients do nothing, counting the commands inside scripts."""

import time
from collections.abc import Callable

from contenders import Server, Servers

SECONDS = 10
SETTLING_SECONDS = 3
TASKS = "".join(f"TIMEOUT SET distant:{number} EX 86400\n" for number in range(1000))


def commands_run(redis: Server) -> int:
    lines = redis.ask("INFO commandstats").splitlines()
    return sum(int(line.split("calls=")[1].split(",")[0]) for line in lines if line.startswith("cmdstat_"))


def measure(title: str, masters: list[Server], each_second: Callable[[int], object] = int) -> None:
    time.sleep(SETTLING_SECONDS)
    counts = [commands_run(master) + 1 for master in masters]  # that INFO is not yet in its own count
    cpu, start = [master.cpu_seconds() for master in masters], time.monotonic()
    for second in range(SECONDS):
        each_second(second)
        time.sleep(max(0, start + second + 1 - time.monotonic()))
    share = max(master.cpu_seconds() - before for master, before in zip(masters, cpu)) / SECONDS
    rate = max(commands_run(master) - before for master, before in zip(masters, counts)) / SECONDS
    print(f"  {title:58}{rate:12.1f}{share:12.2%}", flush=True)


def print_rest() -> None:
    print(f"\nAt rest, on the busiest master, over {SECONDS} s:")
    print(f"  {'':58}{'commands/s':>12}{'of a core':>12}")
    with Servers() as servers:
        redis = servers.redis()
        proxy = servers.lcnproxy(redis)
        measure("one proxy", [redis])
        proxy.ask(TASKS)
        measure("one proxy, 1,000 distant tasks", [redis])
        for _ in range(29):
            servers.lcnproxy(redis)
        measure("30 proxies, 1,000 distant tasks", [redis])
    with Servers() as servers:
        masters = servers.cluster()
        proxy = servers.lcnproxy(masters[0])
        proxy.ask(TASKS)
        measure("three masters, 1,000 distant tasks, one write a second", masters,
                lambda second: proxy.ask(f"SET key:{second} value"))
