"""Running a method on points that every rank of a test holds whole."""

from dataclasses import replace

import numpy as np

import mpi_cluster
from mpi_cluster import pipeline
from mpi_cluster.base.arrays import even_starts, point_type
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import Space

ESTIMATORS = [name for name in mpi_cluster.__all__ if name[0].isupper()]


def space_of(keys):
    """Of the keys of a seeded case."""
    periodic = keys.get("periodic")
    return Space(keys["metric"], periodic and tuple(each or np.inf for each in periodic))


def my_rows(array, comm):
    starts = even_starts(len(array), comm.size)
    return array[starts[comm.rank] : starts[comm.rank + 1]]


def once(comm, function, *arguments, **keys):
    """A costly reference, which one rank works out for all: they share a few cores."""
    return comm.broadcast(function(*arguments, **keys) if comm.rank == 0 else None)


def spread(points, comm, threads=1, weights=None, breakpoints=None, **columns):
    points = np.asarray(points)
    mine = np.ascontiguousarray(my_rows(points, comm), point_type(points.dtype))
    if weights is not None:
        weights = my_rows(np.asarray(weights, float), comm)
    columns = {name: my_rows(each, comm) for name, each in columns.items() if each is not None}
    cloud = Cloud.of(mine, comm, threads)
    return replace(cloud, weights=weights, breakpoints=breakpoints, **columns)


def fit(method, points, comm, scale=None, **options):
    """The clustering, with the labels and core flags of all rows."""
    result = pipeline.cluster(spread(points, comm, **options), method, scale)
    sweep = [_of_all_rows(each, comm) for each in result.sweep]
    return replace(_of_all_rows(result, comm), sweep=sweep)


def assert_same(found, expected):
    """Two clusterings have the same labels, chosen values and findings."""
    np.testing.assert_array_equal(found.labels, expected.labels)
    assert found.chosen == expected.chosen
    for name, values in expected.found.items():
        np.testing.assert_array_equal(found.found[name], values, name)


def _of_all_rows(result, comm):
    core = None if result.core is None else comm.concatenate(result.core)
    found = {name: comm.concatenate(it) for name, it in result.tables.get("method", {}).items()}
    labels = comm.concatenate(result.labels)
    return replace(result, labels=labels, core=core, found=result.found | found)
