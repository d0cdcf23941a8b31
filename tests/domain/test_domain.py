"""Labels do not depend on the cuts, so the cuts, halos and routes are tested here directly."""

from dataclasses import replace

import numpy as np
import pytest
from cases import random_case
from reference import reduced_distances
from scenes.workloads import WORKLOADS
from support import my_rows, space_of, spread

from mpi_cluster.domain import blocks, queries
from mpi_cluster.domain.blocks import Domain
from mpi_cluster.domain.halo import Block
from mpi_cluster.errors import UserError
from mpi_cluster.neighbours.tree import TreeIndex
from mpi_cluster.points.space import Space

ROWS = 40_000


def cube(dims=3):
    return np.random.default_rng(0).random((ROWS, dims))


SHAPES = {
    "cube": cube,
    "sorted": lambda: np.sort(cube(), axis=0),
    "blobs": lambda: WORKLOADS["blobs2"](ROWS, 0)[0],
    "far outliers": lambda: np.r_[cube(), [[1e12, -1e12, 0]] * 5],
    "exponential": lambda: 2 ** (200 * cube(2)),
    "one telling column": lambda: cube(20) * np.eye(20)[13],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_blocks_are_balanced_and_hold_their_points(comm, shape):
    points = SHAPES[shape]()
    domain = Domain(spread(points, comm), Space())
    assert max(comm.allgather(domain.owned)) <= 1.05 * len(points) / comm.size
    if comm.size > 1:
        assert (domain.points >= domain.layout["block_lower"][comm.rank]).all()
        assert (domain.points <= domain.layout["block_upper"][comm.rank]).all()


def test_costs_move_the_cuts(comm):
    def costs(points):
        return np.where(points[:, 0] < 0.3, 10.0, 1.0)

    domain = Domain(spread(cube(), comm), Space(), costs=costs)
    work = comm.allgather(costs(domain.points).sum())
    assert max(work) <= 1.05 * np.mean(work)


def test_columns_go_to_the_owners_and_back(comm):
    points, mine = cube(), my_rows(np.arange(ROWS), comm)
    domain = Domain(spread(points, comm), Space())
    rows = domain.to_owners(mine)
    assert np.array_equal(points[rows], domain.points) and (np.diff(rows) > 0).all()
    assert np.array_equal(domain.to_rows(rows), mine)
    assert np.array_equal(domain.global_rows(np.arange(0, domain.owned, 7)), rows[::7])


@pytest.mark.parametrize("period", [None, 1.0])
def test_one_domain_gives_halos_of_any_reach(comm, period):
    points = cube(2)
    domain = Domain(spread(points, comm), Space("chebyshev", period and (period,) * 2))
    rows = domain.to_owners(my_rows(np.arange(ROWS), comm))
    lower, upper = domain.points.min(axis=0), domain.points.max(axis=0)
    gaps = np.abs(points - (lower + upper) / 2)
    gaps = (np.minimum(gaps, 1 - gaps) if period else gaps) - (upper - lower) / 2
    for reach in (0.002, 0.05, 0.01):
        block = Block(domain, reach)
        halo = block.to_halo(rows[block.shared])
        wanted = np.setdiff1d(np.flatnonzero(gaps.max(axis=1) <= reach), rows)
        assert np.array_equal(np.sort(halo), wanted)
        assert np.array_equal(block.points, points[np.r_[rows, halo]])
        assert comm.total(block.halo) <= 6 * np.sqrt(comm.size) * reach * ROWS


def test_a_query_goes_only_to_the_ranks_that_it_reaches(comm):
    cloud = spread(cube(), comm)
    where = Domain(cloud, Space()).map
    rows, ranks = where.reached(cloud, cloud.points, 0.005)
    assert len(cloud.points) <= len(rows) <= 1.1 * len(cloud.points)
    homes = set(zip(*where.homes(cloud, cloud.points), strict=True))
    assert homes <= set(zip(rows, ranks, strict=True))
    assert len(where.reached(cloud, cloud.points[:9], np.inf)[0]) == 9 * comm.size
    if comm.size > 1:
        assert len(where.reached(cloud, cloud.points + 5, 0.1)[0]) == 0


@pytest.mark.parametrize("seed", range(25))
def test_searches_equal_brute_force(comm, seed, monkeypatch):
    monkeypatch.setattr(queries, "ROUND_VALUES", 1000)
    points, keys, weights = random_case([seed, comm.size], 500, (1, 2, 3, 6, 20))
    periodic, k = keys.get("periodic"), keys["min_samples"]
    space = space_of(keys)
    weights = None if weights is None else np.abs(weights) + (np.arange(len(points)) == 0)
    cloud = spread(points, comm, 1 + seed % 2, weights)
    domain = Domain(cloud, space)
    index = TreeIndex(domain)
    asked = np.r_[points[::2], (points[::3] + points[::-3].astype(float)) / 2]
    asker = spread(asked, comm)
    reduced = reduced_distances(asker.points, points, keys["metric"], periodic)

    limit = space.reduced(keys["eps"])
    each = np.ones(len(points)) if weights is None else weights
    assert index.weight_of(index.counts(asker, limit)) == pytest.approx((reduced <= limit) @ each)

    order = reduced.argsort(axis=1, kind="stable")
    ascending = np.take_along_axis(reduced, order, axis=1)
    sums = each[order].cumsum(axis=1)
    columns = (sums >= np.minimum(k, sums[:, -1:])).argmax(axis=1)
    assert np.array_equal(index.kth(asker, k), ascending[np.arange(len(order)), columns])

    distances, found = index.nearest(asker, k, rows=domain.rows())
    assert np.array_equal(distances[:, : len(points)], ascending[:, :k])
    assert np.array_equal(found[:, : len(points)], order[:, :k])
    assert (found[:, len(points) :] == -1).all()


def test_a_block_that_its_halo_overfills_is_refused(comm, monkeypatch):
    monkeypatch.setattr(blocks, "MAX_LOCAL_ROWS", ROWS - 1)
    cloud = spread(cube(), comm)
    with pytest.raises(UserError, match="over the limit of 39,999"):
        Block(Domain(cloud, Space()), reach=2)
    with pytest.raises(UserError, match="would hold 40,000 points"):
        Block(Domain(replace(cloud, breakpoints={0: [9.0]}), Space()), reach=0)
