"""Random commands get the bytes that Redis gives, and every key that changes gets a newer LCN."""

import pytest

from support import run_differential


@pytest.mark.parametrize("seed", range(3))
def test_random_commands_get_the_same_bytes(twins, seed):
    run_differential(twins.proxy, twins.plain, seed)
