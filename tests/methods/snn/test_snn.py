"""Shared nearest neighbours, against a plain reference and on inputs with known answers."""

import numpy as np
import pytest
from cases import random_case
from jobs import job, on_rank_0, refused_at_once
from reference import reduced_distances
from simulated_ranks import simulate
from snn_reference import reference_snn
from support import assert_same, fit, my_rows, once, spread

import mpi_cluster
from mpi_cluster import pipeline
from mpi_cluster.kernels.points.hashing import point_keys
from mpi_cluster.methods.snn import merging
from mpi_cluster.methods.snn.method import Snn
from mpi_cluster.neighbours import choice
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.extra_axes import with_groups
from mpi_cluster.points.space import Space


def topics(rows=900, count=9, dims=48, seed=0):
    """Classes of unequal sizes, each spread along a few directions of its own."""
    rng, fixed = np.random.default_rng(seed), np.random.default_rng(0)
    truth = rng.choice(count, rows, p=np.arange(4, count + 4) / np.arange(4, count + 4).sum())
    centres, axes = fixed.normal(size=(count, dims)), fixed.normal(size=(count, 6, dims))
    along = np.einsum("ra,rad->rd", rng.normal(size=(rows, 6)), axes[truth])
    return centres[truth] + 0.3 * along + 0.3 * rng.normal(size=(rows, dims)), truth


def by_first_row(labels):
    _, firsts, places = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[places]


def expected(points, groups, k, cohesion, metric, periodic):
    """A point's name is the hash that the package settles ties by."""
    placed = with_groups(Cloud.of(points), Space(metric), groups)[0].points
    names = (point_keys(placed, 1) >> np.uint64(2)).tolist()
    distinct, rows = np.unique(names, return_index=True)
    groups = np.zeros(len(rows), int) if groups is None else groups[rows]
    distances = reduced_distances(points[rows], points[rows], metric, periodic)
    lists = {}
    for i, name in enumerate(distinct.tolist()):
        others = np.flatnonzero((groups == groups[i]) & (distinct != name))
        lists[name] = distinct[
            others[distances[i, others].argsort(kind="stable")[: k - 1]]
        ].tolist()
    labels, strengths, cohesion = reference_snn(
        lists, k, cohesion, dict(zip(lists, groups, strict=True))
    )
    return by_first_row([labels[it] for it in names]), [strengths[it] for it in names], cohesion


@pytest.mark.parametrize("seed", range(36))
def test_equals_the_reference(comm, seed, monkeypatch):
    monkeypatch.setattr(merging, "FEW_EDGES", [0, 500, merging.FEW_EDGES][seed % 3])
    points, keys, _ = random_case(seed, 600, [1, 2, 3, 6, 20])
    rng, space = np.random.default_rng(seed), {it: keys.get(it) for it in ("metric", "periodic")}
    k, cohesion = int(rng.choice([2, 5, 15, 15, 30])), ["auto", 0.3, 0.033, 0.0005][seed % 4]
    grouped = seed % 5 == 0 and not space["periodic"]
    groups = np.unique(rng.integers(3, size=len(points)), False, True)[1] if grouped else None
    labels, strengths, used = once(comm, expected, points, groups, k, cohesion, **space)
    method = Snn(neighbours=k, cohesion=cohesion, **space)
    found = fit(method, points, comm, groups=groups, threads=1 + seed % 3)
    np.testing.assert_array_equal(found.labels, labels)
    np.testing.assert_array_equal(comm.concatenate(found.by_row["probabilities"]), strengths)
    assert found.chosen == {
        "metric": method.metric,
        "neighbours": k,
        "cohesion": used,
        "exact": True,
    }
    assert found.count == labels.max() + 1


@pytest.mark.parametrize("exact", [True, "auto"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_finds_topics_in_any_order_of_the_rows(comm, exact, metric, monkeypatch):
    monkeypatch.setattr(choice, "NEAR_POINTS", 100)
    points, truth = topics()
    copies = np.random.default_rng(0).integers(30, size=600)
    points, truth = np.r_[points, points[copies]].round(), np.r_[truth, truth[copies]]
    method, order = Snn(exact=exact, metric=metric), np.random.default_rng(1).permutation(1500)
    alone, shuffled = fit(method, points, Comm()), fit(method, points[order], comm, threads=3)
    np.testing.assert_array_equal(alone.labels, by_first_row(truth))
    np.testing.assert_array_equal(shuffled.labels, by_first_row(alone.labels[order]))
    np.testing.assert_array_equal(shuffled.found["rung_score"], alone.found["rung_score"])
    assert alone.chosen["exact"] == (exact is True)
    assert (shuffled.chosen, shuffled.facts) == (alone.chosen, alone.facts)


def test_each_level_equals_a_run_of_its_own_and_auto_repeats(comm):
    points, values = np.random.default_rng(0).random((700, 3)), [0.035, 0.1, 0.004, 0.05]
    levels = fit(Snn(cohesion=values), points, comm).sweep
    for level, value in zip(levels, values, strict=True):
        np.testing.assert_array_equal(level.labels, fit(Snn(cohesion=value), points, comm).labels)
    assert levels[1].count > levels[3].count > levels[0].count > levels[2].count
    found = fit(Snn(), points, comm)
    assert_same(fit(Snn(**found.chosen), points, comm), found)


def test_a_group_has_the_clusters_that_it_would_have_alone(comm):
    points, groups = np.random.default_rng(0).normal(size=(600, 3)), np.arange(600) % 7 // 3
    method = Snn(neighbours=10, cohesion=0.05)
    labels = fit(method, points, comm, groups=groups).labels
    for group in range(3):
        alone = fit(method, points[groups == group], comm).labels
        np.testing.assert_array_equal(by_first_row(labels[groups == group]), alone)
    assert len(set(zip(labels, groups, strict=True))) == labels.max() + 1


@pytest.mark.parametrize("dims", [2, 5, 20, 200])
@pytest.mark.parametrize("shape", ["normal", "even", "skewed", "thin", "stretched"])
def test_a_blob_is_one_cluster_or_has_a_warning(shape, dims):
    rng = np.random.default_rng(dims)
    normal = rng.normal(size=(2000, dims))
    thin = 0.05 * normal + rng.normal(size=(2000, 1))
    shapes = {"stretched": normal + 0.4 * rng.normal(size=(2000, 1))}
    shapes |= {"even": rng.random((2000, dims)), "skewed": np.exp(normal), "thin": thin}
    cloud = Cloud.of(shapes.get(shape, normal))
    count = pipeline.cluster(cloud, Snn()).count
    assert (count == 1) != any("No clear structure" in each for each in cloud.log.warnings)


@pytest.mark.parametrize(
    ("points", "labels"),
    [
        ([[1, 2]], [0]),
        ([[1, 2]] * 50, [0] * 50),
        ([[1, 1], [2, 2]] * 3000, [0, 1] * 3000),
        ([[0], [1], [2], [10], [11], [12]], [0, 0, 0, 1, 1, 1]),
        (np.eye(16)[np.arange(12_000) % 4], np.arange(12_000) % 4),
        (topics()[0], by_first_row(topics()[1])),
    ],
)
def test_plain_cases_have_no_warning(comm, points, labels):
    cloud = spread(points, comm)
    np.testing.assert_array_equal(comm.concatenate(pipeline.cluster(cloud, Snn()).labels), labels)
    assert not cloud.log.warnings


def test_the_estimator_predicts_its_own_rows_and_new_ones(comm):
    from mpi4py import MPI

    (points, truth), (later, later_truth) = topics(), topics(300, seed=1)
    mine, ranks = my_rows(points, comm).copy(), MPI.COMM_WORLD if comm.size > 1 else None
    model = mpi_cluster.SNN(comm=ranks).fit(mine)
    mine[:] = 0
    label_of = dict(zip(truth, comm.concatenate(model.labels_), strict=True))
    np.testing.assert_array_equal(model.predict(my_rows(points, comm)), model.labels_)
    predicted = comm.concatenate(model.predict(my_rows(later, comm)))
    np.testing.assert_array_equal(predicted, [label_of[each] for each in later_truth])
    assert model.probabilities_.min() > 0.5 and model.neighbours_ == 15


def test_a_near_exact_prediction_is_the_same_on_any_ranks(comm, monkeypatch):
    from mpi4py import MPI

    monkeypatch.setattr("mpi_cluster.neighbours.choice.NEAR_POINTS", 100)
    monkeypatch.setattr("mpi_cluster.neighbours.wide.near.PROBES", 3)
    monkeypatch.setattr("mpi_cluster.neighbours.wide.near.LEAST_MET", 0)
    points, later = topics()[0], topics(300, seed=1)[0]
    later += later[::-1].copy()  # between topics, where a missed neighbour tells
    alone = mpi_cluster.SNN().fit(points)
    model = mpi_cluster.SNN(comm=MPI.COMM_WORLD if comm.size > 1 else None)
    model.fit(my_rows(points, comm))
    assert not model.exact_
    np.testing.assert_array_equal(model.predict(my_rows(points, comm)), model.labels_)
    predicted = comm.concatenate(model.predict(my_rows(later, comm)))
    np.testing.assert_array_equal(predicted, alone.predict(later))
    assert len(model.predict(later[: comm.rank == 0])) == (comm.rank == 0)


def test_embeddings_of_unlike_lengths_get_cosine_distance():
    points, truth = topics(dims=100)
    stretched = points * np.random.default_rng(0).lognormal(size=(len(points), 1))
    model = mpi_cluster.SNN().fit(stretched)
    np.testing.assert_array_equal(model.labels_, by_first_row(truth))
    np.testing.assert_array_equal(model.predict(points / 1000), model.labels_)
    others = (
        points[:, 1:],
        np.r_[points, 0 * points[:1]],
        points - 50 * truth[:, None] + 200,
    )
    assert model.metric_ == mpi_cluster.SNN().fit(np.sign(points)).metric_ == "cosine"
    assert [mpi_cluster.SNN().fit(each).metric_ for each in others] == ["euclidean"] * 3


def test_the_nearer_neighbours_have_more_say_in_a_prediction():
    points = np.array([[0], [1], [2], [10], [10.1], [10.2]])
    model = mpi_cluster.SNN().fit(points)
    assert model.predict([[-50], [5], [6.01], [99]]).tolist() == [0, 0, 1, 1]
    assert model.predict([[5.9]]).tolist() == [0]  # 3 for the nearest, against 2 and 1


@pytest.mark.usefixtures("shared_folder")
def test_the_command_stores_levels_strengths_and_a_report(comm):
    points, truth = topics()
    on_rank_0(comm, np.save, "vectors.npy", points)
    keys = "'method.cohesion=[0.03, 0.001]' --report page.html"
    job(f"vectors.npy --method snn {keys} -o result.h5", comm)
    comm.total(0)
    result = mpi_cluster.read_result("result.h5")
    np.testing.assert_array_equal(result.labels, by_first_row(truth))
    assert result.sweep.cohesion.tolist() == [0.03, 0.001] and result.probabilities.min() > 0.5
    assert result.method["neighbours"] == 15 and result.method["valley_depth"] > 1
    assert result.found["rung_clusters"][5] == 9


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize("key", ["neighbours=501", "cohesion=0", "exact=maybe"])
def test_refusals_name_the_key(key):
    np.save("vectors.npy", topics(50)[0])
    message = refused_at_once(f"vectors.npy --method snn method.{key} -o result.h5")
    assert message.startswith(f"method.{key.partition('=')[0]} must be")


def test_more_ranks_than_cells_and_rows_on_few_of_them(monkeypatch):
    monkeypatch.setattr(choice, "NEAR_POINTS", 100)
    points = topics(400)[0]

    def work(comm, _):
        mine = points[comm.rank * 200 :][:200]
        return comm.concatenate(pipeline.cluster(Cloud.of(mine, comm), Snn()).labels)

    np.testing.assert_array_equal(simulate(16, work)[0].value, fit(Snn(), points, Comm()).labels)
