"""Near-exact lists are exactly the nearest within each point's probed cells, wherever they run."""

import numpy as np
import pytest
from cases import random_points
from reference import reduced_distances
from support import spread

from mpi_cluster.kernels.base.cpu import instruction_sets
from mpi_cluster.neighbours import choice
from mpi_cluster.neighbours.graph import NeighbourGraph
from mpi_cluster.neighbours.wide import near
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.points.extra_axes import with_groups
from mpi_cluster.points.space import Space

K = 5


@pytest.fixture(autouse=True)
def _small_inputs_are_probed(monkeypatch):
    monkeypatch.setattr(choice, "NEAR_POINTS", 100)
    monkeypatch.setattr(near, "PROBES", 3)
    monkeypatch.setattr(near, "TRAVELLING_VALUES", (5000, 5000))
    monkeypatch.setattr(near, "LEAST_MET", 0)


def graph_of(points, comm, space, groups=None, k=K, exact=False, threads=1):
    """The graph; and by row, its own key and those in its list."""
    cloud = spread(points, comm, threads, groups=groups)
    graph = NeighbourGraph.of(*with_groups(cloud, space, cloud.groups), k, exact)
    listed = np.where(graph.ids < 0, -1, graph.fetch(graph.ids, graph.keys))
    return graph, *(comm.concatenate(graph.to_rows(each)) for each in (graph.keys, listed))


def nearest(distances, keys):
    distinct, rows = np.unique(keys, return_index=True)
    distances = np.where(keys[:, None] == distinct, np.inf, distances[:, rows])
    order = distances.argsort(axis=1, kind="stable")[:, :K]
    return np.where(np.take_along_axis(distances, order, axis=1) < np.inf, distinct[order], -1)


@pytest.mark.parametrize("seed", range(18))
def test_lists_follow_the_rule_on_any_ranks_and_in_any_order(comm, seed, monkeypatch):
    rng, isas = np.random.default_rng(seed), instruction_sets()
    points = random_points(rng, 700, int(rng.choice([12, 40]))).astype(rng.choice(["f4", "f8"]))
    metric = ["euclidean", "manhattan", "chebyshev"][seed % 3]
    period = 40.0 if seed % 4 == 0 and np.ptp(points) < 40 else None
    space = Space(metric, period and (period,) * points.shape[1])
    graph, keys, listed = graph_of(points, Comm(), space)
    distances = reduced_distances(points, points, metric, period)
    rows = np.unique(keys, return_index=True)[1]
    if isinstance(graph.index, near.NearIndex):
        to_centres = reduced_distances(points, graph.index.cells.centres, metric, period)
        probes = to_centres.argsort(axis=1, kind="stable")[:, :3]
        sizes = np.bincount(probes[rows, 0], minlength=to_centres.shape[1])
        met = sizes[probes].cumsum(axis=1) - sizes[probes]
        probes[met >= 9 * sizes.mean()] = -1
        seen = (probes[:, :, None] == probes[:, 0]).any(axis=1)
        first = nearest(np.where(seen, distances, np.inf), keys)
        lists_me = (first[:, :, None] == keys).any(axis=1).T
        distances[~seen & ~lists_me] = np.inf
    else:
        assert len(set(keys)) < 50 or np.ptp(points) > 1e20
    np.testing.assert_array_equal(listed, nearest(distances, keys))

    monkeypatch.setenv("MPI_CLUSTER_ISA", isas[seed // 3 % len(isas)])
    order = rng.permutation(len(points))
    np.testing.assert_array_equal(graph_of(points[order], comm, space, threads=3)[2], listed[order])


def test_lists_stay_in_their_groups_and_are_exact_in_small_ones(comm):
    points = np.random.default_rng(0).normal(size=(1500, 16))
    groups = np.concatenate([np.zeros(1000, int), 1 + np.arange(497) // 7, [72, 72, 73]])
    graph, keys, listed = graph_of(points, comm, Space(), groups)
    assert isinstance(graph.index, near.NearIndex) and np.isin(listed[:1000], keys[:1000]).all()
    exact = graph_of(points, comm, Space(), groups, exact=True)[2]
    np.testing.assert_array_equal(listed[1000:], exact[1000:])


def test_few_of_the_nearest_are_missed(monkeypatch):
    monkeypatch.undo()
    rng = np.random.default_rng(0)
    points = np.tanh(rng.normal(size=(choice.NEAR_POINTS, 8)) @ rng.normal(size=(8, 32)))
    near_lists, exact = (graph_of(points, Comm(), Space(), k=14, exact=it)[2] for it in (0, 1))
    assert 0.93 < (near_lists[:, :, None] == exact[:, None]).any(axis=1).mean() < 1
