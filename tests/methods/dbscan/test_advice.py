"""Warnings for given parameters that give a useless result, and the advice in them."""

import numpy as np
import pytest
from scenes.families import many_blobs
from scenes.workloads import WORKLOADS
from support import fit, spread

from mpi_cluster import pipeline
from mpi_cluster.methods.dbscan.method import Dbscan
from mpi_cluster.parallel.comm import Comm


def run(points, comm, **keys):
    cloud = spread(points, comm)
    return pipeline.cluster(cloud, Dbscan(**{"min_samples": 5} | keys)).count, cloud.log.warnings


def suggestion(warning):
    return float(warning.split("Try eps ")[1].split(",")[0])


@pytest.mark.parametrize(("eps", "state"), [(0.01, "are noise"), (500, "are in one cluster")])
def test_degenerate_result_suggests_an_eps_that_works(comm, eps, state):
    points = many_blobs(np.random.default_rng(0), 3, 100)[0]
    _, (warning,) = run(points, comm, eps=eps)
    assert f"100.0% of the points {state}" in warning
    assert run(points, comm, eps=suggestion(warning)) == (3, [])


@pytest.mark.parametrize("eps", [1e-4, 1.5])
def test_advice_for_points_that_are_one_cluster_when_most_are_core(comm, eps):
    points = np.random.default_rng(0).normal(size=(3000, 12))
    _, (warning,) = run(points, comm, eps=eps, metric="cosine")
    assert not run(points, comm, eps=suggestion(warning), metric="cosine")[1]


@pytest.mark.parametrize(("name", "count"), [("uniform2", 200_000), ("blobs2", 30_000)])
def test_advice_from_a_sample_makes_about_a_quarter_core(name, count):
    points, _, k = WORKLOADS[name](count, 3)
    eps = suggestion(run(points, Comm(), eps=1e-5, min_samples=k)[1][0])
    assert 0.1 < fit(Dbscan(eps=eps, min_samples=k), points, Comm()).core.mean() < 0.5


@pytest.mark.parametrize(
    ("values", "told"),
    [([0.01, 0.02], ["With eps 0.02"]), ([600, 500], ["With eps 500 "]), ([0.01, 500], [])],
)
def test_a_list_of_eps_is_warned_of_if_all_fail_on_one_side(comm, values, told):
    points = many_blobs(np.random.default_rng(0), 3, 100)[0]
    assert [text[:13] for text in run(points, comm, eps=values)[1]] == told
