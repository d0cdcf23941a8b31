"""Seeded property tests against the brute-force reference, and inputs that break others."""

import numpy as np
import pytest
from cases import on_a_line, random_case
from reference import brute_dbscan, labels_of_graph
from scenes.workloads import WORKLOADS
from support import fit, once

from mpi_cluster.errors import UserError
from mpi_cluster.kernels.base.cpu import instruction_sets
from mpi_cluster.methods.dbscan import driver, duplicates
from mpi_cluster.methods.dbscan.method import Dbscan
from mpi_cluster.parallel import comm as comm_module
from mpi_cluster.parallel import route


def assert_exact(comm, points, keys, weights=None, **options):
    result = fit(Dbscan(**keys), points, comm, weights=weights, **options)
    labels, core = once(comm, brute_dbscan, points, **keys, weights=weights)
    np.testing.assert_array_equal(result.core, core)
    np.testing.assert_array_equal(result.labels, labels)
    assert result.count == labels.max() + 1


@pytest.mark.parametrize("isa", instruction_sets())
@pytest.mark.parametrize("widths", [(1, 2, 2, 3, 3, 4, 7), (13, 24, 50)], ids=["narrow", "wide"])
def test_equals_the_definition(comm, isa, widths, monkeypatch):
    monkeypatch.setenv("MPI_CLUSTER_ISA", isa)
    cases, most_points = (60, 1500) if comm.size == 1 else (12, 500)
    for seed in range(cases):
        case = random_case(
            [seed, len(isa), comm.size], most_points // (1 + (widths[0] > 1)), widths
        )
        assert_exact(comm, *case, threads=1 + seed % 2)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("dims", [6, 20])
def test_merged_duplicates_change_nothing(comm, dims, metric, monkeypatch):
    rng, sizes = np.random.default_rng(dims), []
    distinct = rng.normal(size=(20, dims))[rng.integers(20, size=200)]
    distinct += rng.normal(0, 0.3 / dims**0.5, distinct.shape)
    points = distinct[np.minimum(*rng.integers(200, size=(2, 1500)))]

    def merged(domain):
        domain = duplicates.merged_duplicates(domain)
        sizes.append(comm.total(domain.owned))
        return domain

    eps = 0.35 if metric == "euclidean" else 0.06 / dims
    method = Dbscan(eps=[eps, 1.2 * eps], min_samples=20, metric=metric)
    plain = fit(method, points, comm)
    monkeypatch.setattr(duplicates, "LEAST_POINTS", 0)
    monkeypatch.setattr(driver, "merged_duplicates", merged)
    found = fit(method, points, comm)
    assert sizes == [len(np.unique(points, axis=0))] and 0.1 < plain.core.mean() < 0.95
    for ours, theirs in zip([found, *found.sweep], [plain, *plain.sweep], strict=True):
        assert np.array_equal(ours.labels, theirs.labels) and np.array_equal(ours.core, theirs.core)


def test_given_breakpoints_thinner_than_eps(comm):
    rng = np.random.default_rng(5)
    points = rng.integers(0, 40, (700, 2))
    cuts = {0: [-5.0, 10.0, 10.25, 10.5, 11.0, 30.0], 1: [20.0, 99.0]}
    for periodic in (None, 40.0):
        keys = {"eps": 2.0, "min_samples": 6, "periodic": periodic}
        assert_exact(comm, points, keys, breakpoints=cuts)


FAR_PAIRS = [(a + gap, a) for a in (0, 1e8, 2e8, 3e8) for gap in (0, 0.005)]
SPREAD = np.array([[0], [0.5], [9], [9.5], [20]])
BYTES = np.array([(0, 0), (255, 0), (16, 0), (1, 0)], np.uint8)
DIAGONAL = [(1.6, 2.5, 5.9), (5.8, 0.2, 3.6), (1.7, 3.1, 5.2), (3.7, 3.2, 0.1)]
VECTORS = [(1, 0), (100, 1), (0.01, 0), (0, 1), (0.1, 50), (-1, 0)]
PITFALLS = {
    "all in reach": (np.random.default_rng(0).random((10_000, 2)) / 10, 1, 5, [0] * 10_000),
    "coinciding": ([(1, 1)] * 3000 + [(2, 2)] * 3000, 0.5, 5, [0] * 3000 + [1] * 3000),
    "shared border": (on_a_line(-1.8, -1.6, -0.9, 0, 0.9, 1.6, 1.8), 1, 4, [0, 0, 0, 0, 1, 1, 1]),
    "itself": (on_a_line(0, 0.5, 9), 1, 2, [0, 0, -1]),
    "itself alone": (on_a_line(0, 0.5, 9), 1, 1, [0, 0, 1]),
    "exactly eps": ([(0, 0), (3, 4), (6, 8)], 5, 2, [0, 0, 0]),
    "cancellation": (
        on_a_line(*1.7e9 + np.array([0, 1, 2, 10, 11, 12])),
        1.5,
        2,
        [0, 0, 0, 1, 1, 1],
    ),
    "cell overflow": (FAR_PAIRS, 0.01, 2, [0, 0, 1, 1, 2, 2, 3, 3]),
    "diagonal": (DIAGONAL, 1, 2, [0, -1, 0, -1]),
    "one column": (SPREAD, 1, 2, [0, 0, 1, 1, -1]),
    "300 columns": (np.pad(SPREAD, [(0, 0), (0, 299)]), 1, 2, [0, 0, 1, 1, -1]),
    "one point": ([(1, 2)], 1, 2, [-1]),
    "no points": (np.empty((0, 2)), 1, 2, []),
    "bytes": (BYTES, 1.5, 2, [0, -1, -1, 0]),
    "ends of float64": (on_a_line(*[-1.7e308, 1.7e308, 5e-324] * 20), 1, 2, [0, 1, 2] * 20),
    "date line": (
        [(0, 179.999), (0, -179.999), (0, 0)],
        500,
        2,
        [0, 0, -1],
        {"metric": "geographic"},
    ),
    "vector length": (VECTORS, 0.01, 2, [0, 0, 0, 1, 1, -1], {"metric": "cosine"}),
    "outside the box": (
        on_a_line(-0.1, 0.1, 9.8, 10, 5),
        0.25,
        2,
        [0, 0, 0, 0, -1],
        {"periodic": 10},
    ),
    "opposite": ([(1, 1, 1), (-1, -1, -1)], 2, 2, [0, 0], {"metric": "cosine"}),
    "boxes away": (on_a_line(-30.1, 0.1, 79.8, 5), 0.25, 2, [0, 0, 0, -1], {"periodic": 10}),
}


@pytest.mark.parametrize("name", PITFALLS)
def test_pitfall(comm, name):
    points, eps, min_samples, labels, *keys = PITFALLS[name]
    method = Dbscan(eps=eps, min_samples=min_samples, **dict(*keys))
    assert fit(method, points, comm).labels.tolist() == labels


@pytest.mark.parametrize(("count", "message_limit"), [(30_000, 1 << 26), (300, 7)])
def test_a_line_is_not_broken_at_block_edges(comm, count, message_limit, monkeypatch):
    monkeypatch.setattr(comm_module, "MESSAGE_LIMIT", message_limit)
    monkeypatch.setattr(route, "MOST_ROUND_BYTES", 9 * message_limit)
    points = on_a_line(*0.9 * np.random.default_rng(0).permutation(count))
    result = fit(Dbscan(eps=1, min_samples=3), points, comm)
    assert (result.labels == 0).all()
    assert result.core.sum() == count - 2


def test_more_clusters_than_32_bits_can_number(comm, monkeypatch):
    monkeypatch.setattr("mpi_cluster.base.arrays.label_type", lambda count: np.int64)
    points = np.random.default_rng(1).random((400, 2))
    assert_exact(comm, points, {"eps": 0.04, "min_samples": 4})


def test_ten_tenths_weigh_one(comm):
    points = on_a_line(*[0] * 10, *[5] * 9)
    result = fit(Dbscan(eps=1, min_samples=1), points, comm, weights=[0.1] * 19)
    assert result.labels.tolist() == [0] * 10 + [-1] * 9


def test_a_huge_weight_does_not_blur_the_others(comm):
    points, weights = on_a_line(0, 0, 5, 5, 9, 9), [1e18, -1, 1.5, -1, 2.5, -0.5]
    result = fit(Dbscan(eps=1, min_samples=2), points, comm, weights=weights)
    assert result.labels.tolist() == [0, 0, -1, -1, 1, 1]


def test_whole_nodes_count_across_a_periodic_edge():
    points = np.random.default_rng(4).normal(size=(3000, 2)) * 0.03 % 1
    assert_exact(comm_module.Comm(), points, {"eps": 0.1, "min_samples": 2500, "periodic": 1.0})


def test_scale_applies_to_the_periodic_box(comm):
    points = np.random.default_rng(2).integers(0, 32, (300, 2))
    method = Dbscan(eps=2, min_samples=5, periodic=32)
    labels, _ = brute_dbscan(points * [2, 0.5], 2, 5, periodic=[64, 16])
    assert fit(method, points, comm, np.array([2, 0.5])).labels.tolist() == labels.tolist()


@pytest.mark.parametrize("metric", ["haversine", "geographic", "cosine"])
def test_angles_equal_their_formula(comm, metric):
    rng = np.random.default_rng(3)
    if metric == "cosine":
        points, eps = rng.normal(size=(500, 4)) * rng.lognormal(0, 5, (500, 1)), 0.03
        unit = points / np.linalg.norm(points, axis=1, keepdims=True)
        near = 1 - unit @ unit.T <= eps
    else:
        points, eps = rng.uniform(-1, 1, (500, 2)) * [np.pi / 2, np.pi], 0.15
        latitude, longitude = points.T[:, :, None]
        across = np.cos(latitude) * np.cos(latitude.T) * np.sin((longitude - longitude.T) / 2) ** 2
        near = 2 * np.arcsin(np.sqrt(np.sin((latitude - latitude.T) / 2) ** 2 + across)) <= eps
        if metric == "geographic":
            points, eps = np.degrees(points), eps * 6_371_008.8
    result = fit(Dbscan(eps=eps, min_samples=5, metric=metric), points, comm)
    assert result.count > 5
    np.testing.assert_array_equal(result.labels, labels_of_graph(near, 5)[0])


@pytest.mark.parametrize(
    ("points", "keys", "weights", "words"),
    [
        (on_a_line(0, 1, 2, np.nan), {}, None, "Row 3 .* NaN"),
        (on_a_line(0, -np.inf, 2, np.inf), {}, None, "Row 1 .* infinite"),
        (on_a_line(0, 1, 2), {}, [1, 1, np.nan], "Row 2 .* weight"),
        ([(10, 20), (10, 26.283)], {"metric": "haversine"}, None, "use metric geographic"),
        ([(0, 0), (120, 40)], {"metric": "geographic"}, None, "Row 1 .* latitude, then longitude"),
        ([(0, 0, 0)], {"metric": "geographic"}, None, "two columns"),
        ([(1, 0), (1, 1), (0, 0)], {"metric": "cosine"}, None, "Row 2 is all zeros"),
        (on_a_line(0, 1), {"periodic": 1.9}, None, "half the periodic box"),
        (on_a_line(0, 1), {"periodic": [4, 4, 4]}, None, "3 lengths for 2 columns"),
    ],
)
def test_refusals_reach_every_rank(comm, points, keys, weights, words):
    with pytest.raises(UserError, match=words):
        fit(Dbscan(eps=1, min_samples=2, **keys), points, comm, weights=weights)


@pytest.mark.parametrize("bridged", [False, True])
@pytest.mark.parametrize("dims", [3, 4])
def test_tilted_sheets_just_over_eps_apart(dims, bridged):
    rng = np.random.default_rng(dims)
    flat = rng.random((200_000, dims)) * 1.5
    flat[:, -1] = (np.arange(len(flat)) % 2) * (1 + 1e-6)
    if bridged:  # one pair alone is in reach
        flat[-1], flat[-1, -1] = flat[-2], 1 - 1e-9
    points = flat @ np.linalg.qr(rng.normal(size=(dims, dims)))[0]
    labels = fit(Dbscan(eps=1, min_samples=5), points, comm_module.Comm(), threads=2).labels
    np.testing.assert_array_equal(labels, np.arange(len(flat)) % 2 * (not bridged))


@pytest.mark.parametrize("bridged", [False, True])
def test_duplicates_inside_a_shell_just_over_eps_away(comm, bridged):
    shell = np.random.default_rng(0).normal(size=(3000, 3))
    shell *= 1.001 / np.linalg.norm(shell, axis=1)[:, None]
    shell[0] *= 0.99 if bridged else 1
    points = np.concatenate([shell, np.zeros_like(shell)])
    found = fit(Dbscan(eps=[1, 0.9], min_samples=5), points, comm, threads=2)
    np.testing.assert_array_equal(found.labels, np.repeat([0, 1 - bridged], 3000))


@pytest.mark.parametrize("name", WORKLOADS)
def test_deep_trees_equal_scikit_learn(name, monkeypatch):
    from sklearn.cluster import DBSCAN

    points, eps, min_samples = WORKLOADS[name](70_000 if name[-1] in "23" else 12_000, 0)
    if name.startswith("blobs"):
        eps /= 3
    if name.startswith("walks"):  # or scikit-learn's lists fill the memory
        eps, min_samples = eps / 6, min_samples // 4
    labels = DBSCAN(eps, min_samples=min_samples, algorithm="kd_tree").fit_predict(points)
    for threads, isa in enumerate(instruction_sets(), 1):
        monkeypatch.setenv("MPI_CLUSTER_ISA", isa)
        method = Dbscan(eps=eps, min_samples=min_samples)
        result = fit(method, points, comm_module.Comm(), threads=threads)
        np.testing.assert_array_equal(result.labels, labels)


@pytest.mark.parametrize("debt", [1, 150, 1e9])
def test_negative_weights_in_a_crowd(comm, debt):
    points = np.random.default_rng(0).random((3000, 2)) ** 3
    weights = np.where(np.arange(3000) % 500 == 7, -debt, 1)
    assert_exact(comm, points, {"eps": 0.05, "min_samples": 5}, weights, threads=2)
