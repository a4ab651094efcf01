"""Job queues are spared without a setting, until a pattern names their keys."""

import pytest

from integration.sweeping.helpers import DAY, explain, keys_on, scan_all, set_idle, settled
from integration.sweeping.plans import plan
from support.acl import add_proxy_user

MONTH = ("UNUSED-FOR", "30d", "UNSTAMPED")
MAKE = {
    "string": ("SET", "value"), "hash": ("HSET", "field", "value"), "list": ("RPUSH", "job"),
    "set": ("SADD", "member"), "zset": ("ZADD", 1, "job"), "stream": ("XADD", "*", "event", "added"),
}


def bullmq(queue):
    return {f"{queue}:{end}": kind for end, kind in {
        "id": "string", "meta": "hash", "events": "stream", "delayed": "zset", "marker": "zset", "17": "hash",
        "17:logs": "list", "invoice-4711": "hash", "repeat:dc8f9680:1745770085000": "hash"}.items()}


def bull(queue):
    return {f"{queue}:id": "string", f"{queue}:wait": "list", f"{queue}:3": "hash"}


def sidekiq(namespace):
    return {namespace + end: kind for end, kind in {
        "queues": "set", "queue:default": "list", "schedule": "zset", "retry": "zset", "dead": "zset",
        "processes": "set", "stat:processed": "string"}.items()}


def resque(namespace):
    return {namespace + end: kind for end, kind in {
        "queues": "set", "queue:mail": "list", "failed": "list", "delayed:1528512041": "list",
        "delayed_queue_schedule": "zset", 'timestamps:{"class":"Mail"}': "set"}.items()}


def celery(prefix):
    return {prefix + end: kind for end, kind in {
        "celery": "list", "celery\x06\x163": "list", "_kombu.binding.celery": "set", "unacked": "hash",
        "unacked_index": "zset", "invoices": "list", "_kombu.binding.invoices": "set", "invoices:6": "list",
        "bound": "list", "_kombu.binding.media": "set", "thumbnails": "list"}.items()}


def laravel(prefix, queue="renewals"):
    return {f"{prefix}queues:{queue}{end}": kind for end, kind in {
        "": "list", ":delayed": "zset", ":reserved": "zset", ":notify": "list"}.items()}


# For each queue its keys, and a pattern that names some of them.
QUEUES = [
    (bullmq("bull:mail"), "bull:*"), (bullmq("{bull}:video"), "{bull}:video:*"),
    (bullmq("shop:bull:{pdf}"), "*:bull:*"), (bullmq("{jobs}:export"), "{jobs}:export:*"),
    (bullmq("acme:prod:tenant-20417"), "acme:prod:tenant-20417:*"), (bull("q:resize"), "q:resize:*"),
    (sidekiq(""), "queue:*"), (sidekiq("shop:production:"), "shop:production:schedule"),
    (sidekiq("tenant:7:"), "tenant:*:retry"), ({"lonely:schedule": "zset"}, "*:schedule"),
    (resque("resque:"), "resque:*"), (resque("billing:"), "billing:queue:*"),
    ({"rq:queue:default": "list", "rq:job:5f0c": "hash", "rq:scheduled:default": "zset", "rq:queues": "set",
      "rq:deferred:low": "zset", "rq:job:5f0c:dependents": "set"}, "rq:*"),
    (celery(""), "celery*"), (celery("shop_"), "shop_invoices*"),
    (laravel("shop_database_"), "shop_database_queues:*"),
    (laravel("blog-database-", "{default}"), "*queues:*"),
    ({"asynq:{default}:scheduled": "zset", "asynq:{default}:t:9b1c": "hash", "asynq:queues": "set"},
     "asynq:*"),
]
JOBS = {key: kind for keys, _ in QUEUES for key, kind in keys.items()}
LOOKALIKES = {
    "user:42:schedule": "zset", "user:43:queue:songs": "list", "user:42:meta": "hash", "user:42:id": "string",
    "user:42:events": "list", "bulletin:1:text": "string", "stock:bull:market": "string", "rq:17": "hash",
    "celery-task-meta-5f0c": "string", "celery-taskset-meta-1": "string", "food:celery": "string",
    "login:failed": "list", "recent": "list", "config:retry": "string", "page:home:meta": "hash",
    "shop_database_cache:1": "string", "shop:production:cart": "hash", "unschedule": "zset",
}


def create(server, keys):
    for key, kind in keys.items():
        call = (server.owner_of(key) if hasattr(server, "masters") else server).call
        command, *words = MAKE[kind]
        call(command, key, *words)
        if key.endswith("_kombu.binding.celery"):
            call("SADD", key, "celery\x06\x16\x06\x16celery", "bound.#\x06\x16\x06\x16bound")
        if key.endswith("_kombu.binding.media"):
            call("SADD", key, "image.*\x06\x16^image\x06\x16thumbnails")
        set_idle(call, key, 40 * DAY)


def test_a_broad_rule_takes_the_lookalikes_and_leaves_the_queues(start_proxy, server):
    create(server, {**JOBS, **LOOKALIKES})
    client = settled(start_proxy(server, **add_proxy_user(server)))
    [row] = plan(client, "* UNUSED-FOR 30d UNSTAMPED")
    assert row["keys"] == len(LOOKALIKES) and sum(row["kept"].values()) == len(JOBS)
    assert row["kept"]["job-queue"] >= len(JOBS) - 6, "reading Celery's six bindings counts as using them"
    assert set(scan_all(client, *MONTH, "COUNT", 1)) == set(LOOKALIKES)
    client = settled(start_proxy(server, sweep=("*", *MONTH), **add_proxy_user(server)))
    assert keys_on(server) == set(JOBS)
    for key, system in [("bull:mail:17", b"BullMQ"), ("schedule", b"Sidekiq"), ("shop_invoices", b"Celery")]:
        found = explain(client, key)
        assert found["verdict"] == b"keep" and system in found["reason"] and found["due_at"] is None


def test_a_match_that_hides_the_marker_keys_hides_no_queue(client, redis):
    create(redis, JOBS)
    for match in ("*:17", "*:invoice-4711", "*:3", "*:logs", "shop*", "shop_database_*", "acme:prod:*",
                  "*ces",
                  "{jobs}:*", "tenant:7:*", "*:mail:*", "*:renewals:delayed", "b?und", "*nails", "billing:*"):
        assert client("LCN", "SWEEP", "MATCH", match, *MONTH) == 0, match
    assert keys_on(redis) == set(JOBS)


def test_a_pattern_that_names_a_queue_deletes_it(client, redis, direct):
    for keys, pattern in QUEUES:
        direct("FLUSHALL")
        create(redis, keys)
        named = len(direct("KEYS", pattern))
        assert client("LCN", "SWEEP", "MATCH", pattern, *MONTH) == named > 0, pattern


def test_celerys_results_are_no_part_of_its_queue(client, redis):
    create(redis, {**celery(""), "celery-task-meta-1": "string", "celery-task-meta-2": "string"})
    assert client("LCN", "SWEEP", "MATCH", "celery-task-meta-*", *MONTH) == 2
    assert keys_on(redis) == set(celery(""))


@pytest.mark.parametrize("rights, left", [((), set()), (("-srandmember",), {"recent"})])
def test_a_binding_that_cannot_be_read_keeps_every_list(start_proxy, redis, rights, left):
    create(redis, {**celery(""), "recent": "list", "text": "string"})
    start_proxy(redis, **add_proxy_user(redis, *rights)).call("LCN", "SWEEP", *MONTH)
    assert keys_on(redis) == {*celery(""), *left}
