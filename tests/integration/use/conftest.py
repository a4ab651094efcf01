from integration.sweeping.conftest import client, server  # noqa: F401
