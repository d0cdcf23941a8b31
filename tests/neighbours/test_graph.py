from dataclasses import replace

import numpy as np
import pytest
from cases import random_case
from reference import reduced_distances
from support import my_rows, space_of, spread

from mpi_cluster.kernels.points.hashing import point_keys
from mpi_cluster.neighbours.graph import NeighbourGraph
from mpi_cluster.points.extra_axes import with_groups


def lattice(seed):
    """Enough points for the cells, with many ties and copies."""
    rng = np.random.default_rng(seed)
    points = rng.integers(0, 5, (400, 4)) @ rng.integers(-2, 3, (4, 14))
    metric = ["euclidean", "manhattan", "chebyshev"][seed % 3]
    return points.astype(np.float32), {"metric": metric}


@pytest.mark.parametrize("seed", range(24))
def test_lists_equal_brute_force(comm, seed):
    rng = np.random.default_rng([seed, comm.size])
    points, keys = lattice(seed) if seed % 4 == 0 else random_case(seed, 500, (1, 2, 3, 6, 20))[:2]
    groups, k = rng.integers(rng.choice([1, 1, 30]), size=len(points)), rng.choice([1, 6, 50])
    cloud = replace(spread(points, comm, 1 + seed % 2), groups=my_rows(groups, comm))
    cloud, space = with_groups(cloud, space_of(keys), cloud.groups)
    graph = NeighbourGraph.of(cloud, space, int(k))

    embedded = comm.concatenate(cloud.points)
    _, firsts, places, copies = np.unique(
        embedded + 0.0, axis=0, return_index=True, return_inverse=True, return_counts=True
    )
    assert np.array_equal(graph.to_rows(graph.rows), my_rows(firsts[places], comm))
    last = graph.from_rows(my_rows(np.arange(len(points)), comm), np.maximum)
    assert np.array_equal(last, [np.flatnonzero(places == places[row])[-1] for row in graph.rows])
    weights = np.ones(len(graph.rows)) if graph.weights is None else graph.weights
    assert np.array_equal(weights, copies[places[graph.rows]])

    firsts = firsts[np.argsort(point_keys(embedded[firsts], 1))]
    reduced = reduced_distances(
        points[graph.rows], points[firsts], keys["metric"], keys.get("periodic")
    )
    reduced[(groups[graph.rows, None] != groups[firsts]) | (graph.rows[:, None] == firsts)] = np.inf
    reduced = np.pad(reduced, ((0, 0), (0, k)), constant_values=np.inf)
    order = reduced.argsort(axis=1, kind="stable")[:, :k]
    ascending = np.take_along_axis(reduced, order, axis=1)
    assert np.array_equal(graph.reduced, ascending)
    listed = ascending < np.inf
    assert np.array_equal(graph.ids >= 0, listed)
    assert np.array_equal(graph.fetch(graph.ids, graph.rows)[listed], firsts[order[listed]])
