"""The adjusted Rand index of weighted samples, against scikit-learn's of the repeated rows."""

import pytest
from numpy.random import default_rng
from sklearn.metrics import adjusted_rand_score

from mpi_cluster.clusters.rand_index import adjusted_rand_index


def test_weights_count_as_copies():
    rng = default_rng(0)
    ours, weights = rng.integers(-1, 5, 300), rng.integers(0, 200, 300)
    theirs = (ours + (rng.random(300) < 0.3)) * 10**12
    expected = adjusted_rand_score(ours.repeat(weights), theirs.repeat(weights))
    assert adjusted_rand_index(ours, theirs, 1.0 * weights) == pytest.approx(expected, abs=1e-3)
    assert adjusted_rand_index(ours, -ours) == pytest.approx(1)
