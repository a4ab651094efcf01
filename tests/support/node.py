"""Node scripts that use the client libraries of tests/clients."""

import os
import subprocess

from .process import ROOT

CLIENTS = ROOT / "tests/clients"


def run_node(script, *arguments, timeout=60):
    """Runs a CommonJS file (relative to tests/clients), which must succeed, for its output."""
    modules = CLIENTS / "node_modules"
    assert modules.is_dir(), "the Node clients are missing: `make test` installs them"
    result = subprocess.run(
        ["node", CLIENTS / script, *map(str, arguments)], env={**os.environ, "NODE_PATH": str(modules)},
        capture_output=True, text=True, timeout=timeout)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
