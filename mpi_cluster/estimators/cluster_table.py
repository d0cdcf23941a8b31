"""`clusters_`: what a fit leaves for the table, which is made at its first use."""

from dataclasses import dataclass, fields, replace
from typing import Any

from mpi_cluster import pipeline
from mpi_cluster.base.arrays import NOISE, Array, Points
from mpi_cluster.base.parameters import listed
from mpi_cluster.clusters.origins import durations, origins_of
from mpi_cluster.clusters.shapes import Shapes
from mpi_cluster.clusters.table import ClusterTable, describe
from mpi_cluster.clusters.tracks import flows_by_position, in_natural_order, tracks_of
from mpi_cluster.errors import UserError
from mpi_cluster.estimators.by_row import as_given
from mpi_cluster.estimators.inputs import cloud_of
from mpi_cluster.kernels.estimators.checksum import checksum
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.groups import Groups
from mpi_cluster.points.space import Space

COLUMNS = [each.name for each in fields(ClusterTable) if each.name != "first"]
# Only plain values and arrays, so that a pickle names no internal module. It has the "table";
# or else the "points" and what goes with them; or else why there can be none, its "lack".
Makings = dict[str, Any]


class Unavailable(UserError, AttributeError):
    """Also an AttributeError, so that `hasattr` can ask for a property."""


@dataclass(frozen=True)
class FittedTable(ClusterTable):
    group: Array | None = None
    first_time: Any = None  # with a time zone, a pandas DatetimeIndex
    last_time: Any = None
    radius: Array | None = None
    peak_row: Array | None = None
    peak: Array | None = None
    area: Array | None = None
    length: Array | None = None
    width: Array | None = None
    heading: Array | None = None
    duration: Array | None = None
    next: Array | None = None
    track: Array | None = None


def makings_of(points: Points, labels: Array, space: Space, ranks: int, threads: int) -> Makings:
    """The points may be the caller's own. A checksum costs a fit far less than a copy would."""
    sealed = {"points": points, "checksum": checksum(points, threads)}
    return sealed | {"labels": labels, "space": dict(vars(space)), "ranks": ranks}


def table_from(makings: Makings, mpi: Any, n_jobs: int | None) -> FittedTable:
    """Collective at first use, if the fit was. Every rank gets all of it."""
    if "points" in makings:
        _make(makings, mpi if makings["ranks"] > 1 else None, n_jobs)
    if "lack" in makings:
        raise Unavailable(makings["lack"])
    return FittedTable(0, **makings["table"])


def without_points(makings: Makings, n_jobs: int | None) -> Makings:
    """For a pickle, which is no place for the caller's rows."""
    if "points" in makings and makings["ranks"] > 1:
        return {"lack": "After a fit on several ranks, read clusters_ before pickling the model."}
    if "points" in makings:
        _make(makings, None, n_jobs)
    return makings


def _make(makings: Makings, mpi: Any, n_jobs: int | None) -> None:
    with cloud_of(makings["points"], mpi, n_jobs, None, lambda points, **_: points) as cloud:
        comm = cloud.comm
        if comm.size != makings["ranks"]:
            raise Unavailable("clusters_ needs the comm of the fit. Set it again.")
        if comm.total(checksum(makings["points"], cloud.threads) != makings["checksum"]):
            made: Makings = {
                "lack": "X was edited after the fit, so its clusters_ cannot be made. Read "
                "clusters_ before editing X, or fit a copy."
            }
        else:
            made = {"table": _table(replace(cloud, **makings.get("columns", {})), makings)}
    makings.clear()  # in place, since reading an attribute may change none
    makings.update(made)


def _table(cloud: Cloud, makings: Makings) -> dict[str, Any]:
    comm, labels, space = cloud.comm, makings["labels"], Space(**makings["space"])
    count, scale = comm.most(labels.max(initial=NOISE)) + 1, makings.get("scale")
    table, origins = describe(cloud, labels, count, space), origins_of(cloud, labels, count)
    columns = {name: getattr(table, name) for name in COLUMNS}
    shapes = Shapes(cloud, labels, table, space, scale)
    columns |= shapes.columns() | durations(origins)
    if "rows" in makings:  # of X, where the points lack some
        columns["peak_row"] = shapes.at_peak(makings["rows"])
    if cloud.groups is not None and (eps := listed(makings["eps"])):
        scaled = pipeline.checked(
            in_natural_order(cloud, Groups(**makings["forms"]["groups"])), scale
        )
        flows = flows_by_position(scaled, labels, space.scaled(scale), eps[0])
        columns |= tracks_of(cloud, count, flows)
    whole = {name: comm.concatenate(column) for name, column in columns.items()}
    return whole | as_given(cloud, origins, makings.get("forms", {}))
