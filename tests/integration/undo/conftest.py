import pytest

from integration.sweeping.helpers import settled


@pytest.fixture
def client(proxy):
    return settled(proxy)


@pytest.fixture(params=["redis", "cluster"])
def server(request):
    """One Redis, and then a Cluster."""
    return request.getfixturevalue(request.param)
