import h5py
import numpy as np
import pytest
from reference import brute_dbscan, reduced_distances
from support import fit, spread

from mpi_cluster.kernels.af_dbscan.seeds import expand
from mpi_cluster.kernels.points.counting import classify
from mpi_cluster.kernels.points.pair_cache import PairCache
from mpi_cluster.kernels.points.tree import Tree
from mpi_cluster.methods.af_dbscan.inflection import last_inflection
from mpi_cluster.methods.af_dbscan.method import AfDbscan
from mpi_cluster.methods.dbscan.method import Dbscan
from mpi_cluster.methods.hdbscan.method import Hdbscan
from mpi_cluster.parallel.comm import Comm


def clumps(count, dims, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(count, dims)) + 8 * rng.integers(3, size=(count, 1))


@pytest.mark.parametrize("dims", [1, 2, 3, 5, 40])
def test_labels_are_exact_dbscan_and_parameters_ignore_ranks(comm, dims):
    points = clumps(500, dims).astype(np.float32 if dims == 3 else np.float64)
    result = fit(AfDbscan(), points, comm, threads=2)
    labels, core = brute_dbscan(points, **result.chosen)
    assert np.array_equal(result.labels, labels)
    assert np.array_equal(result.core, core)
    assert result.chosen == fit(AfDbscan(), points, Comm()).chosen
    least = comm.size == 1 and dims < 40  # a block may be too small for seeds; cells take none
    assert least <= result.facts["queries_saved"] < len(points)
    assert min(result.facts.values()) >= 0


@pytest.mark.parametrize("seed", range(5))
def test_parameters_follow_the_papers_rule(seed):
    points = clumps(300, 4, seed)
    distances = np.sqrt(reduced_distances(points, points))
    curve = np.sort(np.sort(distances)[:, 4])
    quartic = np.polynomial.Polynomial.fit(np.arange(300), curve, 4)
    eps = quartic(quartic.deriv(2).roots().max())
    chosen = fit(AfDbscan(), points, Comm()).chosen
    assert chosen["eps"] == pytest.approx(eps, rel=1e-9)
    assert chosen["min_samples"] == round((distances <= eps).sum(axis=1).mean())


def test_a_curve_without_inflection_has_none():
    assert np.isnan(last_inflection(np.linspace(1, 2, 50) ** 4 + np.linspace(1, 2, 50) ** 2))


@pytest.mark.parametrize(("name", "min_samples", "eps"), [("iris", 7, 0.389), ("glass", 4, 2.695)])
def test_the_papers_parameters(datasets, name, min_samples, eps):
    with h5py.File(datasets / "labelled" / f"{name}.h5") as file:
        chosen = fit(AfDbscan(), file["points"][:], Comm()).chosen
    assert chosen == {"min_samples": min_samples, "eps": pytest.approx(eps, abs=0.002)}


def test_a_fill_value_does_not_bend_the_fit():
    points = clumps(1000, 2)
    clean, filled = (
        fit(AfDbscan(), p, Comm()).chosen for p in (points, np.r_[points, [[-9999] * 2]])
    )
    assert filled["eps"] == clean["eps"]


@pytest.mark.parametrize("count", [1, 2, 4, 5, 6])
def test_tiny_inputs(comm, count):
    points = clumps(count, 2)
    result = fit(AfDbscan(), points, comm)
    assert np.array_equal(result.labels, brute_dbscan(points, **result.chosen)[0])


def test_piles_are_clusters(comm):
    result = fit(AfDbscan(), np.repeat([[1.0, 1], [2, 2]], 3000, axis=0), comm)
    assert np.array_equal(result.labels, np.repeat([0, 1], 3000))


def test_only_shattered_data_draws_a_warning(comm):
    cloud = spread(clumps(3000, 2), comm)
    assert AfDbscan().cluster(cloud).count > 30
    (warning,) = cloud.log.warnings
    assert "shattered" in warning
    for advised in (Dbscan(), Hdbscan()):
        cloud = spread(clumps(3000, 2), comm)
        advised.cluster(cloud)
        assert not cloud.log.warnings
    piles = spread(clumps(50, 2).repeat(20, axis=0), comm)
    assert AfDbscan().cluster(piles).count == 50
    assert not piles.log.warnings


def test_seeds_on_a_line_query_only_the_far_ends():
    # From 0 the seeds are 1 and 3, nearest to -3 and 3; from 3 they are 4 and 6; and so on.
    tree = Tree(np.arange(10.0)[:, None], 0, None, 1)
    parent, tally = expand(tree, 9.0, classify(tree, 9.0, 2, None, None, PairCache(tree)), 10)
    assert tally.tolist() == [7, 1, 10]
    assert not parent.any()


def test_counts_ignore_threads_on_an_input_of_several_tasks():
    points = clumps(250_000, 2)
    one, three = (fit(AfDbscan(), points, Comm(), threads=threads) for threads in (1, 3))
    assert one.facts == three.facts
    assert min(one.facts.values()) > 0
    assert np.array_equal(three.labels, fit(Dbscan(**one.chosen), points, Comm()).labels)
