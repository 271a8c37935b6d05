"""A few random graphs; tests/random_graphs.py runs any number."""

import pytest

from random_graphs import RandomGraph


@pytest.mark.parametrize("seed", range(80))
def test_random_graph(seed):
    RandomGraph(seed).check()
