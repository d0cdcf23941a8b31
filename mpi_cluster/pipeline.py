"""From points to labels: the steps that the command and the estimators share."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial

import numpy as np

from mpi_cluster.base.arrays import Floats
from mpi_cluster.base.wording import counted
from mpi_cluster.clusters.assignment import assign_noise
from mpi_cluster.clusters.clustering import ASSIGNED, Clustering
from mpi_cluster.clusters.sweep import at_each_level
from mpi_cluster.clusters.table import drop_small
from mpi_cluster.errors import UserError
from mpi_cluster.methods import methods_that
from mpi_cluster.methods.base import Method
from mpi_cluster.points.cloud import ROLES, Cloud
from mpi_cluster.points.column_scales import Scale, standard_factors

MAX_POINTS_PER_RANK = 2_000_000_000  # as read: it leaves room for a halo under MAX_LOCAL_ROWS
MAX_COLUMNS = 65_536  # float32's error bounds grow with the columns, and are 1% here
MEND = "Remove or fill such rows."


def check_job(
    method: Method,
    rows: int,
    dims: int,
    ranks: int,
    roles: Collection[str],
    scale: Scale = None,
) -> None:
    """Refuse what can be ruled out before any point is read."""
    if not 1 <= dims <= MAX_COLUMNS:
        raise UserError(f"The points have {dims:,} columns; from 1 to {MAX_COLUMNS:,} can be used.")
    if rows > MAX_POINTS_PER_RANK * ranks:
        raise UserError(
            f"{rows:,} points need at least {-(-rows // MAX_POINTS_PER_RANK)} ranks: "
            f"one rank holds at most {MAX_POINTS_PER_RANK:,}."
        )
    for role in roles:
        if role not in method.reads:
            raise UserError(
                f"Method {method.name} takes no {ROLES[role]}. Remove them, or use another "
                f"method: {methods_that('reads', role)}."
            )
    method.check_roles(roles)
    method.check_shape(rows, dims)
    # Factors that are still to be measured must not make a periodic box look too small.
    method.check_units(dims, np.full(dims, np.inf) if isinstance(scale, str) else scale)


def cluster(cloud: Cloud, method: Method, scale: Floats | None = None) -> Clustering:
    """Cluster a cloud in input units. Collective."""
    check_job(method, cloud.total, cloud.dims, cloud.comm.size, cloud.columns, scale)
    with cloud.log.stage("check"):
        cloud = checked(cloud, scale)
    if cloud.total == 0:
        nothing = method.cluster_nothing()
        return nothing if nothing.sweep else method.with_levels([nothing] * max(method.levels, 1))
    clustering, least = method.cluster(cloud), method.min_cluster_size
    if not method.drops_small_itself and least > 1:
        with cloud.log.stage("drop small"):
            clustering = at_each_level(clustering, partial(drop_small, cloud, least=least))
    if method.noise == "assign":
        with cloud.log.stage("assign"):
            clustering = _assigned(cloud, method, clustering)
    return clustering


def _assigned(cloud: Cloud, method: Method, clustering: Clustering) -> Clustering:
    assign = partial(assign_noise, *method.as_run(clustering).measured(cloud, clustering))
    clustering = at_each_level(clustering, assign)
    if moved := cloud.comm.total(int(clustering.by_row[ASSIGNED].sum())):
        cloud.log.note(f"{counted(moved, 'noise point')} took the label of the nearest cluster.")
    return clustering


def scale_factors(cloud: Cloud, method: Method, scale: Scale) -> Floats | None:
    """What `scale` stands for. Collective."""
    if scale is None and cloud.total and method.wants_standard_scale(cloud):
        scale = "standard"
    return standard_factors(checked(cloud)) if isinstance(scale, str) else scale


def checked(cloud: Cloud, scale: Floats | None = None) -> Cloud:
    """The cloud with its columns scaled, once every value is known to be finite. Collective."""
    _check_finite(cloud, "a coordinate that is NaN or infinite")
    if scale is not None:
        with np.errstate(over="ignore"):
            cloud = replace(cloud, points=cloud.points * scale, scale=scale)
        _check_finite(cloud, "a coordinate that its scale makes infinite")
    return cloud


def _check_finite(cloud: Cloud, fault: str) -> None:
    if cloud.total and not np.isfinite(cloud.bounds).all():
        faulty = np.asarray(~np.isfinite(cloud.points).all(axis=1))
        cloud.refuse_rows(faulty, f"has {fault}. {MEND}")
    for role, column in cloud.columns.items():
        if column.dtype.kind != "i":
            what = "missing" if role == "time" else "NaN"
            told = f"has a {role.removesuffix('s')} that is {what} or infinite. {MEND}"
            cloud.refuse_rows(~np.isfinite(column), told)
