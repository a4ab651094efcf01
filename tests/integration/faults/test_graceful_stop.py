"""At SIGTERM, whatever Redis has popped for a blocked client reaches that client."""

import concurrent.futures
import contextlib
import signal

import pytest

from chaos.stopping import WORKERS, pop_until_closed
from support import Connection, wait_until
from support.acl import add_app_user, add_proxy_user, add_user


@pytest.fixture(params=["all rights", "restricted"])
def proxy_and_user(request, redis, start_proxy):
    if request.param == "all rights":
        return start_proxy(redis), {}
    proxy = start_proxy(redis, **add_proxy_user(redis, "+client|unblock"))
    return proxy, add_user(redis, "app", "~app:*", "+@list", "+@sortedset")


def is_listening(proxy):
    with contextlib.suppress(ConnectionError), Connection(proxy.port):
        return True


@pytest.mark.parametrize("pop", ["BRPOP", "BZPOPMIN"])
def test_elements_that_arrive_with_the_signal_are_not_lost(redis, direct, proxy_and_user, pop):
    proxy, user = proxy_and_user
    numbers = list(range(WORKERS))
    push, read = (("LPUSH", "app:jobs", *numbers), "LRANGE") if pop == "BRPOP" else (
        ("ZADD", "app:jobs", *sorted(numbers * 2)), "ZRANGE")
    with concurrent.futures.ThreadPoolExecutor(WORKERS) as threads:
        workers = [proxy.connect(**user) for _ in numbers]
        results = [threads.submit(pop_until_closed, worker, pop, "app:jobs", 0) for worker in workers]
        redis.wait_for_blocked(WORKERS)
        direct("PING")
        with redis.paused():
            direct.send(*push)
            proxy.signal(signal.SIGTERM)
            wait_until(lambda: not is_listening(proxy))
            assert direct.is_silent(0.05)
        direct.read()
        assert proxy.wait() == 0
    popped = [number for result in results for number in result.result()]
    assert sorted(popped + [int(number) for number in direct(read, "app:jobs", 0, -1)]) == numbers


def test_blocked_clients_do_not_hold_the_stop_up(redis, start_proxy):
    proxy = start_proxy(redis, shutdown_timeout="1h", **add_proxy_user(redis, "+client|unblock", "+wait"))
    workers = [proxy.connect(**add_app_user(redis)) for _ in range(3)]
    for worker, text in zip(workers, ["BRPOP app:jobs 0", "XREAD BLOCK 0 STREAMS app:s $", "WAIT 1 0"]):
        worker.send(*text.split())
    redis.wait_for_blocked(3)
    proxy.stop()
    redis.wait_for_blocked(0)
