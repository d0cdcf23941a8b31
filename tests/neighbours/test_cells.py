"""Many columns against brute force, on inputs that strain float32 and the cells' bound."""

from dataclasses import replace

import numpy as np
import pytest
from reference import brute_dbscan, brute_hdbscan, labels_of_graph, reduced_distances
from scenes.workloads import walks
from sklearn.base import clone
from support import fit, my_rows, once, space_of, spread

from mpi_cluster import DBSCAN, HDBSCAN, pipeline
from mpi_cluster.clusters.prediction import Fit
from mpi_cluster.kernels.base.cpu import instruction_sets
from mpi_cluster.methods.dbscan import cell_linker
from mpi_cluster.methods.dbscan.method import Dbscan
from mpi_cluster.methods.dbscan.prediction import BorderRule, CellSearch
from mpi_cluster.methods.hdbscan.method import Hdbscan
from mpi_cluster.neighbours import choice
from mpi_cluster.neighbours.census import compacted
from mpi_cluster.neighbours.choice import domain_for, index_for
from mpi_cluster.neighbours.wide import centres, index, ring
from mpi_cluster.neighbours.wide.domain import CellDomain
from mpi_cluster.parallel import route
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import Space


def clumps(rng, n, dims, count=9):
    return rng.normal(size=(count, dims))[rng.integers(count, size=n)] + rng.normal(
        size=(n, dims)
    ) * rng.uniform(0.05, 0.5, (n, 1))


def with_outliers(rng, n, dims):
    points = clumps(rng, n, dims)
    points[:8] *= 10.0 ** np.array([3, 6, 9, 12, 13, 15, 18, 30])[:, None]
    points[8] = points[6]
    return points


def far_groups(rng, n, dims):
    return clumps(rng, n, dims, 2) + rng.normal(size=(5, dims))[rng.integers(5, size=n)] * 1e7


def sloping_lattice(rng, n, dims):
    """Whole numbers, so that many pairs tie; on a slope, so that the residuals are turned."""
    return rng.integers(0, 7, (n, 3)) @ rng.integers(-2, 3, (3, dims)) + 2.0**20


def nearly_tied(rng, n, dims):
    """Distances that float64 tells apart, and float32 cannot."""
    return rng.integers(0, 2, (n, dims)) * (rng.random((n, dims)) < 0.2) + rng.normal(
        size=(n, dims)
    ) * 10.0 ** rng.integers(-15, -6)


def piles(rng, n, dims):
    return clumps(rng, n // 4, dims)[rng.geometric(0.03, n) % (n // 4)]


SHAPES = [clumps, with_outliers, far_groups, sloping_lattice, nearly_tied, piles]


def case(seed, n):
    """The points, the keys of their space, weights or None, and their reduced distances."""
    rng = np.random.default_rng(seed)
    shape, dims = SHAPES[seed % len(SHAPES)], int(rng.choice([12, 17, 40]))
    points = shape(rng, n, dims).astype(rng.choice(["f4", "f8"]))
    points *= 2.0 ** int(rng.choice([0, 0, -60, 20] if points.itemsize == 4 else [0, -250, 250]))
    keys = {"metric": str(rng.choice(["euclidean"] * 3 + ["manhattan", "chebyshev"]))}
    if shape in (clumps, sloping_lattice, piles) and rng.random() < 0.4:
        sides = np.ptp(points.astype(float), axis=0).max() * rng.choice([0.7, 1, 0], dims)
        keys["periodic"] = [float(side) or None for side in sides]
    weights = rng.integers(0, 9, n) / 4 if rng.random() < 0.3 else None
    return rng, points, keys, weights, reduced_distances(points, points, **keys)


@pytest.fixture
def seeds(comm, monkeypatch):
    """Sets an instruction set, and limits that small inputs reach, for each seed that it gives."""

    def each(count):
        count = count if comm.size == 1 else len(SHAPES) if comm.size < 4 else 2  # rings are slow
        for seed in range(count * comm.size, count * (comm.size + 1)):
            isas, choose = instruction_sets(), np.random.default_rng([seed, 1]).choice
            monkeypatch.setenv("MPI_CLUSTER_ISA", choose(isas))
            monkeypatch.setattr(ring, "GUEST_VALUES", 0)
            monkeypatch.setattr(ring, "LEAST_GUESTS", int(choose([100, 1000])))
            monkeypatch.setattr(index, "PAIRS_TO_REDO", int(choose([0, 0, 1000])))
            monkeypatch.setattr(index, "NEARLY_ALL", choose([0, 1, 1]))
            monkeypatch.setattr(index, "MERGED", 3)
            monkeypatch.setattr(index, "LIST_ENTRIES", int(choose([12_000, 1 << 20])))
            monkeypatch.setattr(route, "FETCHED", 1000)
            monkeypatch.setattr(cell_linker, "LEAST_KEPT", 0)
            monkeypatch.setattr(cell_linker, "KEPT_PER_POINT", int(choose([0, 32, 32])))
            yield seed

    return each


def test_no_pair_is_nearer_than_its_margins():
    proven = 0
    for seed in range(18):
        _, points, keys, _, reduced = case(seed, 400)
        domain = domain_for(spread(points, Comm()), space_of(keys))
        limit = np.inf if seed % 5 else 0
        tiles = index_for(domain, limit).tiles
        scale = domain.cells.space32.scale
        tile = np.repeat(np.arange(len(tiles.cells)), np.diff(tiles.starts))
        margins = tiles.margins[tile][:, tiles.cells[tile]]
        distances = domain.space.distance(reduced[np.ix_(tiles.rows, tiles.rows)]) * scale
        assert (margins + margins.T <= distances).all()
        proven += np.mean(margins + margins.T > distances / 2)
    assert proven > 1


def test_dbscan_equals_the_definition(comm, seeds):
    for seed in seeds(24):
        rng, points, keys, weights, reduced = case(seed, 500)
        if weights is not None and rng.random() < 0.5:
            weights -= 0.5
        keys["min_samples"] = k = int(rng.choice([1, 2, 5, 12, 60]))
        # Distances that occur, so that some pairs are at eps or a rounding away.
        limits = np.sort(reduced[rng.integers(9, 500)])[[k, 3 * k, 300]]
        values = space_of(keys).distance(limits[limits > 0]).tolist()
        most = min(filter(None, keys.get("periodic", [])), default=np.inf) / 2
        values = [min(eps, most) for eps in values]
        result = fit(
            Dbscan(eps=values, **keys), points, comm, weights=weights, threads=1 + seed % 2
        )
        for eps, found in zip(values, result.sweep, strict=True):
            labels, core = once(comm, brute_dbscan, points, eps, **keys, weights=weights)
            np.testing.assert_array_equal(found.core, core, f"seed {seed}")
            np.testing.assert_array_equal(found.labels, labels, f"seed {seed}")


@pytest.mark.parametrize("seed", range(4))
def test_a_min_samples_of_most_points(comm, seed, monkeypatch):
    """Whole panels are in reach, at eps to the last bit, and too many pairs to keep."""
    monkeypatch.setattr(cell_linker, "LEAST_KEPT", 0)
    monkeypatch.setattr(cell_linker, "KEPT_PER_POINT", 0)
    rng = np.random.default_rng(seed)
    points = rng.integers(0, 6, (7, 16))[rng.integers(7, size=700)] + rng.integers(0, 2, (700, 1))
    points, weights = points.astype(float), rng.integers(0, 3, 700) / 1 if seed % 2 else None
    eps = float(np.sqrt(np.sort(reduced_distances(points[:1], points)[0])[400]))
    found = fit(Dbscan(eps=eps, min_samples=380), points, comm, weights=weights, threads=2)
    labels, core = brute_dbscan(points, eps, 380, weights=weights)
    assert 0 < core.mean() < 1
    np.testing.assert_array_equal(found.core, core)
    np.testing.assert_array_equal(found.labels, labels)


def test_hdbscan_equals_the_definition(comm, seeds):
    for seed in seeds(18):
        rng, points, keys, weights, reduced = case(seed, 220)
        sizes = {"min_samples": int(rng.choice([1, 2, 5, 20, 90])), "min_cluster_size": 4}
        result = fit(Hdbscan(**keys, **sizes), points, comm, weights=weights, threads=1 + seed % 2)
        distances = space_of(keys).distance(reduced)
        labels, _, outliers = once(comm, brute_hdbscan, distances, **sizes, weights=weights)
        np.testing.assert_array_equal(result.labels, labels, f"seed {seed}")
        np.testing.assert_array_equal(comm.concatenate(result.by_row["outlier_scores"]), outliers)


def test_queries_equal_brute_force(comm, seeds):
    for seed in seeds(12):
        rng, points, keys, weights, _ = case(seed, 400)
        queries = np.concatenate([points[::9], (points[::7] + points[::-7].astype(float)) / 2])
        space, cloud = space_of(keys), spread(points, comm, 2, weights)
        reduced = my_rows(reduced_distances(queries, points, **keys), comm)
        domain, asker = domain_for(cloud, space), spread(queries, comm)
        assert isinstance(domain, CellDomain)
        found, k = index_for(domain), int(rng.choice([1, 7, 100]))
        masses = np.ones(len(points)) if weights is None else weights

        order = np.argsort(reduced, axis=1, kind="stable")
        ascending = np.take_along_axis(reduced, order, axis=1)
        kth = ascending[range(len(order)), (masses[order].cumsum(axis=1) >= k).argmax(axis=1)]
        np.testing.assert_array_equal(found.kth(asker, k), kth, f"seed {seed}")

        least, nearest = found.nearest(asker, 3, ascending[:, 1].copy(), domain.rows())
        reached = ascending[:, :3] <= ascending[:, 1:2]
        np.testing.assert_array_equal(least, np.where(reached, ascending[:, :3], np.inf))
        np.testing.assert_array_equal(nearest, np.where(reached, order[:, :3], -1), f"seed {seed}")

        limit = comm.broadcast(kth[-1])
        near, labels = reduced <= limit, rng.integers(0, 9, len(points))
        np.testing.assert_array_equal(found.weight_of(found.counts(asker, limit)), near @ masses)
        own = found.local.by_position(domain.to_owners(my_rows(labels, comm)))
        lowest = CellSearch(found, own, limit).lowest(asker)
        np.testing.assert_array_equal(
            lowest % 100, np.where(near, labels, 99).min(axis=1), f"seed {seed}"
        )


@pytest.mark.parametrize("size", [1, 1e-30, 1e200])
def test_cosine_is_exact_without_its_float64_copy(comm, size):
    rng = np.random.default_rng(0)
    points = rng.integers(1, 4, (400, 12)) * (rng.random((400, 12)) < 0.3) + np.eye(12)[0]
    points = (points * rng.integers(1, 9, (400, 1)) * size).astype("f4" if size < 2 else "f8")
    units = Space("cosine").embed(spread(points, Comm())).points
    reduced = reduced_distances(units, units)
    eps = np.sort(reduced[0])[6] / 2
    result = fit(Dbscan(eps=eps, min_samples=5, metric="cosine"), points, comm)
    np.testing.assert_array_equal(result.labels, labels_of_graph(reduced <= 2 * eps, 5)[0])


@pytest.mark.parametrize(
    "method",
    [
        Dbscan(eps=1.2, min_samples=4),
        Dbscan(),
        Hdbscan(min_samples=5, min_cluster_size=9),
        Hdbscan(),
    ],
    ids=["dbscan", "automatic dbscan", "hdbscan", "automatic hdbscan"],
)
@pytest.mark.parametrize("groups", [1, 40])
def test_cells_give_what_the_tree_gives(comm, method, groups, monkeypatch):
    """With cells of several tiles, and with groups."""
    rng = np.random.default_rng(groups)
    points = clumps(rng, 3000, 24).astype(np.float32)
    numbers = my_rows(rng.integers(groups, size=len(points)), comm)
    cloud = replace(spread(points, comm, 2), groups=numbers)
    monkeypatch.setattr(centres, "FIRST_CENTRES", 0.1)
    found = pipeline.cluster(cloud, method)
    monkeypatch.setattr(choice, "LEAST_POINTS", np.inf)
    expected = pipeline.cluster(cloud, method)
    assert found.chosen == expected.chosen and found.count > 1
    np.testing.assert_array_equal(found.labels, expected.labels)


@pytest.mark.parametrize("groups", [1, 3])
@pytest.mark.parametrize("estimator", [DBSCAN("auto", min_samples="auto"), HDBSCAN(9)], ids=str)
def test_cosine_makes_no_float64_copy_and_gives_the_same(estimator, groups, monkeypatch):
    rng = np.random.default_rng(groups)
    points = clumps(rng, 300, 24).astype(np.float32)
    points = np.concatenate([points, 2 * points, points / 4])  # the same directions
    numbers = rng.integers(groups, size=len(points)) if groups > 1 else None

    def answers():
        model = clone(estimator).set_params(metric="cosine").fit(points, groups=numbers)
        return model.labels_, model.predict(points[::3] + 0.01) if groups == 1 else None

    with monkeypatch.context() as patch:
        patch.setattr("mpi_cluster.points.space.MANY_COLUMNS", np.inf)
        expected = answers()
    monkeypatch.delattr("mpi_cluster.points.space.unit_rows")
    monkeypatch.delattr(Cloud, "plain")
    np.testing.assert_equal(answers(), expected)
    assert expected[0].max() > 1


def test_ranks_without_points_or_queries(comm):
    """Copies share a rank, so two repeated points leave the others empty."""
    points = np.repeat([[0.0] * 12, [1.0] * 12], 150, axis=0)
    labels = np.repeat([0, 1], 150)
    for method in (
        Dbscan(eps=1, min_samples=5),
        Hdbscan(min_samples=5, min_cluster_size=5),
        Hdbscan(),
    ):
        np.testing.assert_array_equal(fit(method, points, comm).labels, labels)
    fitted = Fit(spread(points, comm), Space(), my_rows(labels, comm), {})
    rule = BorderRule(fitted, fitted.labels >= 0, 1)
    assert comm.concatenate(rule.labels_of(spread(points[-1:], comm))).tolist() == [1]
    assert not len(rule.labels_of(spread(points[:0], comm)))


def test_cells_leave_few_pairs_of_clumps_in_noise():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(40, 128))[np.arange(8000) % 40] + rng.normal(size=(8000, 128)) / 2
    points[:200] = rng.normal(size=(200, 128))
    tiles = (found := index_for(domain_for(spread(points, Comm()), Space()), 50)).tiles
    sizes, margins = np.diff(tiles.starts), tiles.margins[:, tiles.cells]
    left = margins + margins.T <= found.cells.space32.reach(np.array(50.0))
    assert sizes @ left @ sizes < 0.1 * len(points) ** 2


def test_clumps_along_a_path_are_left_to_the_tree(comm):
    points = walks(30_000, 0, 12, 0, 0)[0]
    assert not isinstance(domain_for(spread(points, comm), Space()), CellDomain)


def test_clumps_across_periodic_edges_get_cells(comm):
    rng = np.random.default_rng(0)
    points = rng.random((20, 20))[np.arange(60_000) % 20] + rng.normal(0, 0.02, (60_000, 20))
    assert isinstance(domain_for(spread(points % 1, comm), Space(periods=(1.0,) * 20)), CellDomain)


def test_common_copies_are_merged_though_most_points_have_none(comm):
    points = (np.random.default_rng(0).random((3000, 20)) < 0.08).astype(float)
    domain = compacted(domain_for(spread(points, comm), Space()), neighbours=5)
    assert comm.total(domain.owned) == len(np.unique(points, axis=0))
