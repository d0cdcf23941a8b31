"""No automatic value overrules one that the user gave."""

import numpy as np
import pytest
from support import fit

from mpi_cluster.methods import method_class


def rounded_gaussians():
    """Two that touch and one far off."""
    rng = np.random.default_rng(0)
    return np.concatenate([rng.normal((x, 0), 1, (1000, 2)) for x in (0, 4, 30)]).round(1)


def sizes(clustering):
    return np.bincount(clustering.labels[clustering.labels >= 0])


@pytest.mark.parametrize("keys", [{"max_cluster_size": 1200}, {"cluster_selection_method": "leaf"}])
def test_an_automatic_epsilon_merges_nothing_that_was_asked_to_stay_apart(comm, keys):
    found = fit(method_class("hdbscan")(**keys), rounded_gaussians(), comm)
    assert found.count == 3 and sizes(found).max() <= 1000


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("hdbscan", "cluster_selection_epsilon", 0),
        ("hdbscan", "min_cluster_size", 2),
        ("hdbscan", "min_samples", 1),
        ("dbscan", "min_samples", 1),
        ("dbscan", "eps", 0.01),
        ("curd", "min_cluster_size", 1),
        ("curd", "radius", 0.05),
        ("curd", "threshold", 3),
        ("grid-density", "min_cluster_size", 1),
        ("grid-density", "cells", 500),
        ("grid-density", "threshold", 1),
        ("grid-gradient", "coef_m", 50),
    ],
)
def test_a_given_value_is_the_one_used(comm, name, key, value):
    method, points = method_class(name), rounded_gaussians()
    assert fit(method(), points, comm).chosen[key] != value
    found = fit(method(**{key: value}), points, comm)
    assert found.chosen[key] == value
    np.testing.assert_array_equal(found.labels, fit(method(**found.chosen), points, comm).labels)
