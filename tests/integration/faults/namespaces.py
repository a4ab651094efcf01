"""Private mounts and addresses for a test's own processes."""

import subprocess

import pytest


def in_namespace(kind, setup, command):
    """A command that runs `command` in a new namespace, after the shell line `setup`."""
    unshare = ["unshare", "--map-root-user", kind]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode != 0:
        pytest.skip("this system does not allow user namespaces")
    return [*unshare, "sh", "-c", f'PATH=$PATH:/usr/sbin; {setup} && exec "$@"', "sh", *command]
