"""The change feed of version 0.2 goes on, with its cursors.

feed-0.2.json has the DUMP of every key after that version, with a retention of 3650d, had given out a cursor
and then set a, b and c and deleted b.
"""

import base64
import json
import time
from pathlib import Path

import pytest

from integration.changes.helpers import STAMPS, STREAM, Reader
from support import wait_until

STORED = json.loads(Path(__file__).with_name("feed-0.2.json").read_text())
REGISTRY = "__lcnproxy:feed"


def load(server, databases):
    for db, stored in databases.items():
        for key, dump in stored["dumps"].items():
            node = server.owner_of(key) if hasattr(server, "owner_of") else server
            with node.connect(db=int(db)) as direct:
                direct("RESTORE", key, 0, base64.b64decode(dump))


@pytest.mark.parametrize("kind", ["redis", "cluster"])
def test_a_stored_cursor_reads_on_across_the_upgrade(request, start_proxy, kind):
    server = request.getfixturevalue(kind)
    load(server, STORED[kind])
    without_the_setting = start_proxy(server)
    for db in STORED[kind]:
        without_the_setting.connect(db=int(db))("SET", "after", 1)
    proxy = start_proxy(server, changes_retention="3650d")
    for db, stored in STORED[kind].items():
        reader = Reader(proxy.connect(db=int(db)), stored["cursor"])
        assert [(key, state) for key, _, state in reader.changes()] == [
            ("a", "set"), ("b", "gone"), ("c", "set"), ("b", "gone"), ("after", "set")]
    for master in getattr(server, "masters", [server]):
        wait_until(lambda: not any(master.call("HEXISTS", key, REGISTRY)
                                   for key in master.call("KEYS", STAMPS + "*")))


def test_the_old_registry_stays_while_an_old_proxy_renews_it(start_proxy, redis, direct):
    load(redis, STORED["redis"])
    registry = json.loads(direct("HGET", STAMPS, REGISTRY))
    for old_proxy in registry["proxies"].values():
        old_proxy["seen_ms"] = int(time.time() * 1000)
    direct("HSET", STAMPS, REGISTRY, json.dumps(registry))
    entries, client = direct("XLEN", STREAM), start_proxy(redis).connect()
    client("SET", "after", 1)
    assert Reader(client, STORED["redis"]["0"]["cursor"]).keys()[-1] == "after"
    assert direct("XLEN", STREAM) > entries and direct("HEXISTS", STAMPS, REGISTRY)
