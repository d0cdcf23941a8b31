"""A tree that is condensed in pieces gives what one rank does."""

from dataclasses import replace

import numpy as np
import pytest
from cases import random_case
from scenes.workloads import WORKLOADS
from simulated_ranks import busiest, simulate
from support import fit, my_rows, spread

from mpi_cluster import pipeline
from mpi_cluster.methods.hdbscan import condensed
from mpi_cluster.methods.hdbscan.method import Hdbscan
from mpi_cluster.methods.peaks.method import PeakClimbing
from mpi_cluster.parallel.comm import Comm


@pytest.fixture(autouse=True)
def _always_in_pieces(monkeypatch):
    monkeypatch.setattr(condensed, "_is_small", lambda *_: False)


def assert_as_alone(method, points, size, **options):
    alone = fit(method, points, Comm(), **options)
    ranks = [
        it.value for it in simulate(size, lambda comm, _: fit(method, points, comm, **options))
    ]
    np.testing.assert_array_equal(ranks[0].labels, alone.labels)
    for name, column in alone.by_row.items():
        np.testing.assert_array_equal(np.concatenate([it.by_row[name] for it in ranks]), column)
    for title, table in alone.tables.items():
        for name, column in table.items():
            found = np.concatenate([it.tables[title][name] for it in ranks])
            np.testing.assert_array_equal(found, column)


@pytest.mark.parametrize("seed", range(12))
def test_random_cases(seed):
    points, keys, weights = random_case([seed, 5], 400, (1, 2, 2, 3, 20))
    rng, space = np.random.default_rng(seed), {"metric": keys["metric"]}
    options = {"weights": None if weights is None else np.abs(weights)}
    if seed % 4 == 1:
        options["groups"] = rng.integers(rng.choice([2, 30]), size=len(points))
    if seed % 6 == 5:
        options["heights"] = rng.integers(20, size=len(points)).astype(float)
    method = Hdbscan(
        **space,
        min_samples=int(rng.choice([1, 3, 10])),
        min_cluster_size=int(rng.choice([2, 5, 40])),
        cluster_selection_method="leaf" if seed % 4 == 3 else "eom",
        cluster_selection_epsilon=keys["eps"] * (seed % 2),
        allow_single_cluster=seed % 4 < 2,
    )
    method = PeakClimbing(**space, neighbours=6) if seed % 3 == 2 else method
    assert_as_alone(method, points, int(rng.choice([2, 3, 7])), **options)


@pytest.mark.parametrize(
    "method",
    [Hdbscan(min_samples=3, min_cluster_size=4), PeakClimbing(neighbours=6)],
    ids=["hdbscan", "peaks"],
)
def test_a_deep_tree(method):
    assert_as_alone(method, WORKLOADS["uniform2"](4000, 1)[0], 8)


def test_on_real_ranks(comm):
    points, method = WORKLOADS["uniform3"](3000, 2)[0], Hdbscan(min_samples=3, min_cluster_size=4)
    assert np.array_equal(fit(method, points, comm).labels, fit(method, points, Comm()).labels)


def test_no_rank_receives_a_share_of_the_whole_tree():
    def received(size):
        points = WORKLOADS["uniform2"](size * 500, 1)[0]

        def work(comm, log):
            method = Hdbscan(min_samples=3, min_cluster_size=4)
            pipeline.cluster(replace(spread(points, comm), log=log), method)

        stages = busiest(simulate(size, work), "received")
        return np.array([stages[name] for name in ("span", "condense", "label")])

    assert (received(32) < 3 * received(8)).all()


def test_many_small_groups_flood_no_rank():
    points, groups = np.random.default_rng(0).normal(size=(20_000, 2)), np.arange(20_000) // 200

    def work(comm, log):
        cloud = replace(spread(points, comm), log=log, groups=my_rows(groups, comm))
        pipeline.cluster(cloud, Hdbscan(min_samples=30, min_cluster_size=30))

    assert busiest(simulate(8, work), "received")["condense"] < points.nbytes
