"""A short run of `make chaos`."""

import pytest

import chaos


@pytest.mark.parametrize("topology", chaos.TOPOLOGIES)
def test_every_promise_holds_through_one_round_of_faults(tmp_path, topology):
    violations, _ = chaos.run(tmp_path, topology, seed=1, rounds=1)
    assert violations[:20] == []
