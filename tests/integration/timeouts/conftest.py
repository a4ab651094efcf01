import pytest


@pytest.fixture(params=["redis", "cluster"])
def upstream(request):
    """One server, and then a Cluster."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def anywhere(start_proxy, upstream):
    """A raw connection to a proxy in front of each kind of upstream."""
    return start_proxy(upstream).connect()
