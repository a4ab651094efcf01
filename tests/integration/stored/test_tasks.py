"""The tasks that versions 0.1 and 0.2 stored open whole, and go on.

Each tasks-VERSION.json has the DUMP of that version's task keys and queues, with a task in every state; the
map that its TIMEOUT GET gave for each task, with bytes as Latin-1; and the token that a worker had.
"""

import json
from pathlib import Path

import pytest

from integration.stored.test_feed import load
from integration.timeouts.helpers import ack, pop, pop_bytes, queues, scan, take, task
from support import wait_until
from support.acl import add_proxy_user


@pytest.fixture(params=["redis", "cluster"])
def open_stored(request, start_proxy):
    """Returns a client of a proxy that delivers nothing yet, and what the file says."""
    def open_stored(version):
        server = request.getfixturevalue(request.param)
        databases = json.loads(Path(__file__).with_name(f"tasks-{version}.json").read_text())[request.param]
        load(server, databases)
        [(db, stored)] = databases.items()
        proxy = start_proxy(server, timeout_dispatch="no", **add_proxy_user(server))
        return proxy.connect(db=int(db)), stored

    return open_stored


def counts(client):
    return {name: [row[state] for state in ("scheduled", "waiting", "running", "dead")]
            for name, row in queues(client).items() if name != "cron"}


@pytest.mark.parametrize("version", ["0.1", "0.2"])
def test_tasks_in_every_state_are_shown_counted_and_finished(open_stored, version):
    client, stored = open_stored(version)
    found = scan(client)
    assert found.keys() == stored["tasks"].keys()
    for task_id, shown in stored["tasks"].items():
        expected = {name: value.encode("latin-1") if isinstance(value, str) else value
                    for name, value in shown.items()}
        assert {name: found[task_id].get(name) for name in shown} == expected
    wait_until(lambda: counts(client) == {"q": [2, 0, 0, 0], "s": [1, 0, 0, 0], "held": [1, 0, 0, 0],
                                          "work": [0, 1, 1, 0], "hopeless": [0, 0, 0, 1]})

    client("PROXY", "CONFIG", "SET", "timeout-dispatch", "yes")
    assert client("TIMEOUT", "ACK", "running", stored["token"]) == 1
    assert ack(client, take(client, queue="work")) == 1
    assert client("TIMEOUT", "RUN", "plain", "raw", "captured", "dead") == 4
    assert (take(client)["payload"], ack(client, pop(client, "hopeless"))) == ("héllo", 1)
    assert pop_bytes(client, "held") == b'{"id": "captured", "ttl": 4102444800}'
    assert wait_until(lambda: client("XRANGE", "s", "-", "+"))[0][1][-1] == b"\xff\x00"
    wait_until(lambda: counts(client) == {"q": [1, 0, 0, 0]})


def test_calendars_that_are_now_refused_go_on(open_stored):
    client, _ = open_stored("0.2")
    client("TIMEOUT", "CANCEL", "options")
    for task_id in "aws", "overstepped":
        assert client("TIMEOUT", "RESCHEDULE", task_id, "PXAT", 1) == 1
    client("PROXY", "CONFIG", "SET", "timeout-dispatch", "yes")
    assert {take(client, queue="cron")["id"] for _ in range(2)} == {"aws", "overstepped"}
    for task_id, minute in ("aws", 9), ("overstepped", 0):
        wait_until(lambda: task(client, task_id)["deadline"] % 3600000 == minute * 60000)
