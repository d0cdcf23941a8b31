"""Near-exact lists are exactly the nearest within each point's probed cells, wherever they run."""

import numpy as np
import pytest
from cases import random_points
from reference import reduced_distances
from simulated_ranks import simulate
from support import spread

from mpi_cluster.kernels.base.cpu import instruction_sets
from mpi_cluster.neighbours import choice
from mpi_cluster.neighbours.graph import NeighbourGraph
from mpi_cluster.neighbours.wide import fixed_cells, near
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.points.extra_axes import with_groups
from mpi_cluster.points.space import Space
from mpi_cluster.points.vectors import Vectors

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


def probes_by_brute_force(cells, points, count):
    """On one rank."""
    distances = reduced_distances(points, cells.centres, "euclidean", None)
    if cells.coarser:
        coarse = probes_by_brute_force(cells.coarser, points, fixed_cells.COARSE_PROBES)
        parents = np.repeat(np.arange(len(cells.coarser)), np.diff(cells.coarse_starts))
        own = probes_by_brute_force(cells.coarser, cells.centres, 1)[:, 0]
        np.testing.assert_array_equal(parents, own)
        distances[~(coarse[:, :, None] == parents).any(axis=1)] = np.inf
    order = distances.argsort(axis=1, kind="stable")[:, :count]
    return np.where(np.take_along_axis(distances, order, axis=1) < np.inf, order, -1)


@pytest.mark.parametrize("rounded", [False, True])
def test_many_centres_are_searched_through_coarser_cells(comm, rounded, monkeypatch):
    monkeypatch.setattr(fixed_cells, "BRANCHING", 3)
    monkeypatch.setattr(fixed_cells, "COARSE_PROBES", 2)
    rng = np.random.default_rng(0)
    points = rng.normal(size=(1500, 12)).round(0 if rounded else 9)
    graph, _, listed = graph_of(points, Comm(), Space())
    cells = graph.index.cells
    assert cells.coarser.coarser is not None
    probes = cells.probes(Comm(), Vectors(points), 3, 1)[0]
    np.testing.assert_array_equal(probes, probes_by_brute_force(cells, points, 3))
    order = rng.permutation(len(points))
    np.testing.assert_array_equal(graph_of(points[order], comm, Space())[2], listed[order])


def test_ranks_with_fewer_points_than_centres_fetch_those_in_batches(monkeypatch):
    monkeypatch.setattr(fixed_cells, "BRANCHING", 4)
    monkeypatch.setattr(fixed_cells, "COARSE_PROBES", 3)
    points = np.random.default_rng(0).normal(size=(600, 12))
    ranks = simulate(24, lambda comm, _: graph_of(points, comm, Space()))
    graph, _, listed = graph_of(points, Comm(), Space())
    np.testing.assert_array_equal(ranks[0].value[2], listed)
    held = [len(rank.value[0].index.cells.centres) for rank in ranks]
    assert sum(held) == len(graph.index.cells) > len(points) / 24 and max(held) <= 2


@pytest.mark.parametrize("branching", [2, fixed_cells.BRANCHING])
def test_lists_stay_in_their_groups_and_are_exact_in_small_ones(comm, branching, monkeypatch):
    monkeypatch.setattr(fixed_cells, "BRANCHING", branching)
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


def test_the_points_met_stop_growing_with_the_input(monkeypatch):
    monkeypatch.undo()
    counts = [near._probe_count(rows, rows // 256) for rows in (400_000, 700_000, 10**6, 10**10)]
    assert counts == [8, 10, 12, 12]
