import pytest


@pytest.fixture
def proxy(start_proxy, cluster):
    return start_proxy(cluster)


@pytest.fixture
def tags(cluster):
    """A hash tag for each master."""
    return [cluster.tag_on(master) for master in cluster.masters]
