"""More ranks than a test can start, simulated; and one job on 32 real ones."""

from dataclasses import replace

import numpy as np
import pytest
from commands import succeed, write_job
from scenes.workloads import WORKLOADS, uniform
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from simulated_ranks import simulate
from support import fit, my_rows, spread

from mpi_cluster import pipeline
from mpi_cluster.clusters.table import cluster_table
from mpi_cluster.domain import merge
from mpi_cluster.domain.blocks import Domain
from mpi_cluster.domain.halo import Block
from mpi_cluster.methods import METHODS, method_class
from mpi_cluster.methods.dbscan.costs import costs_of
from mpi_cluster.methods.dbscan.method import Dbscan
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.parallel.route import Route
from mpi_cluster.parallel.turns import Deadlock
from mpi_cluster.points.sampling import hashed_rows
from mpi_cluster.points.space import Space
from mpi_cluster.storage.result import read_result

KEYS = {
    "dbscan": {"eps": 1.0, "min_samples": 7},
    "hdbscan": {"min_cluster_size": 10, "min_samples": 5},
}


def values(size, work):
    return [rank.value for rank in simulate(size, lambda comm, log: work(comm))]


def test_the_simulation_counts_what_each_rank_moves_and_holds():
    def work(comm, log):
        with log.stage("to rank 0"):
            rows = np.zeros((1000 * comm.rank, 100))
            return len(Route(comm, np.zeros(len(rows))).forward(rows))

    first, _, last = simulate(3, work)
    assert first.value == 3000 and first.counts["received"]["to rank 0"] == 2_400_000 + 16
    assert last.total("sent") == 1_600_000 + 16 and last.total("calls") == 2
    assert first.peak_memory == pytest.approx(2_400_000, rel=0.02)


def test_ranks_that_part_ways_fail_and_do_not_hang():
    with pytest.raises(Deadlock):
        values(3, lambda comm: comm.rank and comm.total(1))
    with pytest.raises(Deadlock):
        values(3, lambda comm: comm.total(1) if comm.rank else comm.starts(1))


@pytest.mark.parametrize("name", sorted(set(METHODS) - {"fof"}))
def test_labels_are_those_of_one_rank(name):
    points = WORKLOADS["uniform2" if name in KEYS else "walks2"](3000, 0)[0]
    method = method_class(name)(**KEYS.get(name, {}))
    many = values(13, lambda comm: pipeline.cluster(spread(points, comm), method).labels)
    assert np.array_equal(np.concatenate(many), fit(method, points, Comm()).labels)


def test_advice_is_that_of_one_rank():
    points = uniform(3000, 0, 2, 40, 4)[0]

    def advice(comm):
        cloud = spread(points, comm)
        pipeline.cluster(cloud, Dbscan(eps=1.0, min_samples=4))
        return cloud.log.warnings

    assert values(40, advice)[-1] == advice(Comm()) != []


@pytest.mark.parametrize("shape", ["path", "star", "random"])
def test_pairs_too_many_to_share_are_joined_where_they_lie(shape, monkeypatch):
    monkeypatch.setattr(merge, "MOST_SHARED_PAIRS", 4)
    keys = np.arange(3000)
    pairs = {
        "path": np.c_[keys[:-1], keys[1:]][keys[1:] % 1000 > 0],
        "star": np.c_[keys[5:], np.full(2995, 2999)],
        "random": np.random.default_rng(0).integers(3000, size=(1600, 2)),
    }[shape]
    ranks = simulate(
        5, lambda comm, _: merge.joined_across(comm, my_rows(keys, comm), my_rows(pairs, comm))
    )
    parts = connected_components(coo_array((np.ones(len(pairs)), pairs.T), (3000, 3000)))[1]
    lowest = np.unique(parts, return_index=True)[1][parts]
    assert np.array_equal(np.concatenate([rank.value for rank in ranks]), lowest)
    assert ranks[0].total("calls") < 80


@pytest.mark.parametrize("order", ["shuffled", "sorted"])
def test_counts_do_not_follow_the_ranks(order):
    def counts(size):
        points, eps, min_samples = uniform(3000 * size, 0, 2, 4, 3)
        if order == "sorted":
            points = points[points[:, 0].argsort()]

        def work(comm, log):
            cloud = replace(spread(points, comm), log=log)
            found = pipeline.cluster(cloud, Dbscan(eps=eps, min_samples=min_samples))
            cluster_table(cloud, found.labels, found.count, Space())

        ranks = simulate(size, work)
        return np.max([[rank.total(name) for name in ("calls", "received")] for rank in ranks], 0)

    assert (counts(64) <= 1.4 * counts(16)).all()


@pytest.mark.parametrize("column", ["many groups", "a giant group", "few groups", "whole seconds"])
def test_blocks_are_balanced_beside_a_column_of_ties(column):
    rng, rows, ranks = np.random.default_rng(0), 200_000, 24
    ties = {
        "many groups": 1e9 * rng.integers(100_000, size=rows),
        "a giant group": 1e9 * np.where(rng.random(rows) < 0.6, 500, rng.integers(1000, size=rows)),
        "few groups": 1e9 * rng.integers(7, size=rows),
        "whole seconds": np.sort(rng.integers(40, size=rows)),
    }[column]
    points = np.c_[300 * rng.random((rows, 2)), ties]

    def work(comm):
        block = Block(Domain(spread(points, comm), Space(), 1.0), 1.0)
        return block.owned, block.halo

    owned, halo = np.transpose(values(ranks, work))
    assert owned.max() <= 1.1 * rows / ranks and halo.max() <= 0.15 * rows / ranks


def test_a_sample_point_costs_the_same_on_any_ranks():
    points, eps, min_samples = WORKLOADS["blobs2"](40_000, 0)

    def work(comm):
        cloud = spread(points, comm)
        return costs_of(cloud, eps, min_samples, cloud.points[cloud.sample_rows(2000)])

    alone = work(Comm())
    assert np.array_equal(np.concatenate(values(19, work)), alone) and np.ptp(alone) > 0.2


@pytest.mark.parametrize(("total", "size"), [(1000, 7), (1000, 999), (10**13 + 7, 500), (5, 9)])
def test_each_rank_finds_its_own_rows_of_a_sample(total, size):
    edges = [0, *sorted(np.random.default_rng(0).integers(total, size=200).tolist()), total]
    pieces = [hashed_rows(total, size, *edges[place : place + 2]) for place in range(201)]
    assert np.array_equal(np.concatenate(pieces), hashed_rows(total, size))


@pytest.mark.slow
def test_a_job_on_32_real_ranks(tmp_path):
    points, eps, min_samples = WORKLOADS["uniform2"](50_000, 0)
    path = write_job(tmp_path, points, eps=eps, min_samples=min_samples)
    succeed(tmp_path, "parallel.io=all", ranks=32)
    result = read_result(path)
    alone = fit(Dbscan(eps=eps, min_samples=min_samples), points, Comm())
    assert np.array_equal(result.labels, alone.labels)
    assert result.run.ranks == 32 and result.run.points.max() <= 1.1 * len(points) / 32
