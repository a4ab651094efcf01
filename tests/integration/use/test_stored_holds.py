"""The record of holds that version 0.2 kept beside the stamps."""

import json
import shutil

from integration.sweeping.helpers import STAMPS, create_idle, keys_of, keys_on, settled, status
from integration.use.helpers import OLD, UNUSED, sweep
from support import ROOT, wait_until

RECORD = "__lcnproxy:holds"
RULE = ("k*", "OLDER-THAN", "0s", "TRUST-STAMPS")


def test_a_stop_from_a_dump_binds_until_resume(start_proxy, start_redis):
    """Version 0.2 wrote five keys in database 3, and then met a sweep-max-deletes of 2."""
    redis = start_redis(start=False)
    shutil.copy(ROOT / "tests/integration/stored/holds-0.2.rdb", redis.directory / "dump.rdb")
    direct = redis.start().connect(db=3)
    before = direct("HGET", STAMPS, RECORD)
    onlooker = settled(start_proxy(redis))
    assert b"(max-deletes) of 2026-12-31T00:47:38Z" in status(onlooker)["holds"]
    assert direct("HGET", STAMPS, RECORD) == before

    proxy = start_proxy(redis, sweep=RULE, sweep_hold_after=0, sweep_interval="100ms")
    fence = wait_until(lambda: (record := json.loads(direct("HGET", STAMPS, RECORD))).get("fence") and record)
    assert "upgrade this one" in fence["stop"]["why"]
    assert fence["servers"][redis.info()["run_id"]]["since"] > 8e12
    proxy.restart()
    assert b"2 keys of db 3" in status(settled(proxy))["holds"] and len(keys_of(direct)) == 3
    onlooker("LCN", "RESUME")
    wait_until(lambda: not keys_of(direct))


def test_what_it_knew_of_the_idle_clock_is_taken_over(start_proxy, redis, direct):
    create_idle(redis, ["k"], OLD)
    server = {"since": int(direct("TIME")[0]) * 1000 - 5000, "promotion": "", "ticks": True}
    direct("HSET", STAMPS, RECORD, json.dumps({"version": 5, "servers": {redis.info()["run_id"]: server}}))
    proxy = start_proxy(redis)
    assert "is held until" in settled(proxy).error("LCN", "SWEEP", *UNUSED)
    proxy.call("LCN", "RESUME")
    proxy.restart()
    client = settled(proxy)
    assert "is held until" in client.error("LCN", "SWEEP", *UNUSED) and keys_on(redis) == {"k"}
    client("LCN", "RESUME", "idle-clock")
    assert sweep(client) == 1
