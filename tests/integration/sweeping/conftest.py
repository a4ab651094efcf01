import pytest

from integration.sweeping.helpers import settled


@pytest.fixture
def client(proxy):
    return settled(proxy)
