"""The workers in docs/timeouts.md do what the page says."""

import re
import sys

import pytest

from integration.timeouts.helpers import running, schedule, task
from support import ROOT, wait_until


@pytest.mark.parametrize("language, command", [("python", [sys.executable, "-c"]), ("js", ["node", "-e"])])
def test_the_worker_handles_and_acknowledges(proxy, client, language, command):
    [source] = re.findall(f"```{language}\n(.*?)```", (ROOT / "docs/timeouts.md").read_text(), re.DOTALL)
    schedule(client, "order:42", "PX 1 QUEUE orders PAYLOAD unpaid RETRY 30s")
    with running([*command, source], proxy.port) as output:
        assert output.readline() == "expiring order:42 unpaid\n"
        wait_until(lambda: task(client, "order:42") is None)
