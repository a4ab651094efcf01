"""redis-py, used as applications use it."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from redis.exceptions import ResponseError


@pytest.fixture
def app(start_redis, start_proxy):
    proxy = start_proxy(start_redis(requirepass="pw"))
    return proxy.client(password="pw", db=2, client_name="app", decode_responses=True)


def test_commands_pipelines_and_scans(app):
    pipeline = app.pipeline(transaction=False)
    for number in range(100):
        pipeline.hset(f"user:{number}", mapping={"name": "é"})
    assert pipeline.execute() == [1] * 100
    assert app.hgetall("user:7") == {"name": "é"}
    assert len(set(app.scan_iter())) == app.dbsize() == app.info()["db2"]["keys"] == 100
    assert app.execute_command("LCN", "GET", "user:7") == 8
    assert app.client_getname() == "app"
    with pytest.raises(ResponseError, match="WRONGTYPE"):
        app.incr("user:7")


def test_optimistic_transactions_and_locks_lose_no_update(app):
    def add_one(pipeline):
        value = int(pipeline.get("watched") or 0)
        pipeline.multi()
        pipeline.set("watched", value + 1)

    def work(_):
        app.transaction(add_one, "watched")
        with app.lock("lock", sleep=0.001):
            app.set("locked", int(app.get("locked") or 0) + 1)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(60)))
    assert app.mget("watched", "locked") == ["60", "60"]


def test_a_subscriber_and_a_blocked_worker(app):
    with app.pubsub() as subscriber, ThreadPoolExecutor(1) as pool:
        subscriber.subscribe("news")
        messages = subscriber.listen()
        assert next(messages)["type"] == "subscribe"
        job = pool.submit(app.brpop, "jobs", 10)
        assert app.pipeline().publish("news", "hello").lpush("jobs", "one").execute() == [1, 1]
        assert next(messages)["data"] == "hello"
        assert job.result() == ("jobs", "one")
