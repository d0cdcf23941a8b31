"""`clusters_`: what a fit leaves for the table, which is made at its first use."""

from dataclasses import fields, replace
from typing import Any

from mpi_cluster import pipeline
from mpi_cluster.base.arrays import NOISE, Array, Points
from mpi_cluster.base.parameters import listed
from mpi_cluster.clusters.origins import durations, origins_of
from mpi_cluster.clusters.shapes import ClusterShapes
from mpi_cluster.clusters.table import ClusterTable, cluster_table
from mpi_cluster.clusters.tracks import flows_by_position, in_natural_order, tracks_of
from mpi_cluster.errors import UserError
from mpi_cluster.estimators.by_row import as_given
from mpi_cluster.estimators.inputs import cloud_of
from mpi_cluster.kernels.estimators.checksum import checksum
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.groups import Groups
from mpi_cluster.points.space import Space
from mpi_cluster.storage.contents import Clusters

BOX_COLUMNS = [each.name for each in fields(ClusterTable) if each.name != "first"]
# It holds one of three things: the "points" and all else that the table is made from, the finished
# "table", or the "reason" why there can be none. A plain dictionary, so that a pickle of it names
# no internal module.
LazyTable = dict[str, Any]


class Unavailable(UserError, AttributeError):
    """Also an AttributeError, so that `hasattr` can ask for a property."""


def lazy_table(points: Points, labels: Array, space: Space, ranks: int, threads: int) -> LazyTable:
    """The points may be the caller's own. A checksum costs a fit far less than a copy would."""
    checked_points = {"points": points, "checksum": checksum(points, threads)}
    return checked_points | {"labels": labels, "space": dict(vars(space)), "ranks": ranks}


def table_from(lazy: LazyTable, mpi: Any, n_jobs: int | None) -> Clusters[Array]:
    """Collective at first use, if the fit was. Every rank gets all of it."""
    if "points" in lazy:
        _make(lazy, mpi if lazy["ranks"] > 1 else None, n_jobs)
    if "table" not in lazy:
        raise Unavailable(lazy.get("reason", "This model is of an earlier release. Fit it again."))
    return Clusters(**lazy["table"])


def without_points(lazy: LazyTable, n_jobs: int | None) -> LazyTable:
    """For a pickle, which is no place for the caller's rows."""
    if "points" in lazy and lazy["ranks"] > 1:
        return {"reason": "After a fit on several ranks, read clusters_ before pickling the model."}
    if "points" in lazy:
        _make(lazy, None, n_jobs)
    return lazy


def _make(lazy: LazyTable, mpi: Any, n_jobs: int | None) -> None:
    with cloud_of(lazy["points"], mpi, n_jobs, None, lambda points, **_: points) as cloud:
        comm = cloud.comm
        if comm.size != lazy["ranks"]:
            raise Unavailable("clusters_ needs the comm of the fit. Set it again.")
        if comm.total(checksum(lazy["points"], cloud.threads) != lazy["checksum"]):
            made: LazyTable = {
                "reason": "X was edited after the fit, so its clusters_ cannot be made. Read "
                "clusters_ before editing X, or fit a copy."
            }
        else:
            made = {"table": _table(replace(cloud, **lazy.get("columns", {})), lazy)}
    lazy.clear()  # in place, since reading an attribute may change none
    lazy.update(made)


def _table(cloud: Cloud, lazy: LazyTable) -> dict[str, Any]:
    comm, labels, space = cloud.comm, lazy["labels"], Space(**lazy["space"])
    count, scale = comm.most(labels.max(initial=NOISE)) + 1, lazy.get("scale")
    table, origins = cluster_table(cloud, labels, count, space), origins_of(cloud, labels, count)
    columns = {name: getattr(table, name) for name in BOX_COLUMNS}
    shapes = ClusterShapes(cloud, labels, table, space, scale)
    columns |= shapes.columns() | durations(origins)
    if "rows" in lazy:  # of X, where the points lack some
        columns["peak_row"] = shapes.at_peak(lazy["rows"])
    if cloud.groups is not None and (eps := listed(lazy["eps"])):
        scaled = pipeline.checked(
            in_natural_order(cloud, Groups(**lazy["given_types"]["groups"])), scale
        )
        flows = flows_by_position(scaled, labels, space.scaled(scale), eps[0])
        columns |= tracks_of(cloud, count, flows)
    whole = {name: comm.concatenate(column) for name, column in columns.items()}
    return whole | as_given(cloud, origins, lazy.get("given_types", {}))
