"""With as many points a rank, what a rank receives must not grow with the ranks. Simulated."""

from dataclasses import replace

import numpy as np
import pytest
from mixtures import gaussians, shuffled
from simulated_ranks import busiest, simulate
from support import my_rows, spread

from mpi_cluster import pipeline
from mpi_cluster.methods.curd.method import Curd
from mpi_cluster.methods.fcho import dimensions
from mpi_cluster.methods.fcho.hierarchy import build_hierarchy
from mpi_cluster.methods.grid_gradient.method import GradientGrid
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.parallel.order import Ranking, in_ranges
from mpi_cluster.points.space import EUCLIDEAN

FEW, MANY, ROWS = 6, 24, 2000


def run(method, size):
    """The ranks of a run on many small clusters, which must give the labels of one rank."""
    points = shuffled(gaussians(size * ROWS // 50, 50, 2)[0])

    def work(comm, log):
        return pipeline.cluster(replace(spread(points, comm), log=log), method)

    ranks, alone = simulate(size, work), pipeline.cluster(spread(points, Comm()), method)
    assert np.array_equal(np.concatenate([rank.value.labels for rank in ranks]), alone.labels)
    return ranks


def test_curd_deals_its_candidates():
    few, many = (run(Curd(radius=1.0, threshold=3), size) for size in (FEW, MANY))
    held = [len(rank.value.tables["method"]["candidates"]) for rank in many]
    assert max(held) < 1.3 * np.mean(held)
    for stage in ("scan", "label"):
        assert busiest(many, "received")[stage] < 2 * busiest(few, "received")[stage]


def test_only_rank_0_receives_the_density_image():
    ranks = run(GradientGrid(coef_m=0.1), MANY)
    image = ranks[0].value.tables["method"]["density"].nbytes
    assert ranks[0].total("received") > image > 3 * max(it.total("received") for it in ranks[1:])


def test_a_huge_leaf_floods_no_rank(monkeypatch):
    monkeypatch.setattr(dimensions, "MAX_CELLS", 4096)
    monkeypatch.setattr(dimensions, "SKETCH_CELLS", (64, 64))
    points = np.random.default_rng(0).random((MANY * ROWS, 2))
    labels = np.zeros(len(points), np.int32)

    def work(comm, _=None):
        return build_hierarchy(spread(points, comm), my_rows(labels, comm), 1, EUCLIDEAN).dimensions

    ranks = simulate(MANY, work)
    assert np.array_equal(ranks[-1].value, work(Comm()))
    assert max(rank.total("received") for rank in ranks) < points.nbytes / 3


@pytest.mark.parametrize("order", [np.sort, shuffled])
@pytest.mark.parametrize("count", [0, 3, 200_000])
def test_ranges_of_keys_ascend_and_are_equally_full(order, count):
    keys = order((np.random.default_rng(1).pareto(0.5, count) * 1e6).clip(0, 1e18).astype(np.int64))

    def work(comm, _):
        mine = my_rows(keys, comm)
        return np.sort(in_ranges(comm, mine).forward(mine))

    ranges = [rank.value for rank in simulate(64, work)]
    assert np.array_equal(np.concatenate(ranges), np.sort(keys))
    assert max(map(len, ranges)) <= 1.15 * count / 64 + 1


def test_a_ranking_equals_a_sort(comm):
    values, weights = np.random.default_rng(2).integers(0, 9, (2, 12))
    ranking = Ranking(comm, my_rows(values, comm), my_rows(weights, comm))
    assert [*map(ranking.at, range(ranking.total))] == sorted(values.repeat(weights))
