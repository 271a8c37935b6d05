"""A few random graphs; tests/random_graphs.py --padded runs any number."""

import pytest

from random_graphs import SelectingGraph


@pytest.mark.parametrize("seed", range(60))
def test_random_selections(seed):
    SelectingGraph(seed).check()
