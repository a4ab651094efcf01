"""Stamps that earlier versions stored open whole, and are packed.

Each file holds the fields of a stamps hash that the released build wrote, in hexadecimal, and what that build
answered to LCN INFO and LCN CURRENT.
"""

import json
from pathlib import Path

import pytest

from integration.stamping.helpers import STAMPS, loose
from support import wait_until


@pytest.mark.parametrize("version", ["0.1", "0.2"])
def test_every_stamp_answers_as_it_did_before_and_after_packing(redis, direct, start_proxy, version):
    stored = json.loads(Path(__file__).with_name(f"stamps-{version}.json").read_text())
    direct.pipeline(("HSET", STAMPS, field, bytes.fromhex(value))
                    for field, value in stored["fields"].items())
    direct.pipeline(("SET", key, 1) for key in stored["answers"])
    client = start_proxy(redis, stamp_pack_after="3650d").connect()

    def answers():
        return {key: client("LCN", "INFO", key)[1::2] for key in stored["answers"]}

    assert answers() == stored["answers"] and loose(redis) >= set(stored["answers"])
    start_proxy(redis, stamp_pack_after=0)
    wait_until(lambda: loose(redis) <= {"gone"})
    assert answers() == stored["answers"]
    client("SET", "next", 1)
    assert client("LCN", "GET", "next") == stored["current"] + 1
