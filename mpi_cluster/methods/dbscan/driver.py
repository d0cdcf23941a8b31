"""Parallel DBSCAN: cut, scatter with a halo of one eps, cluster the blocks, merge, number."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, singledispatch
from typing import Protocol, TypeAlias

from mpi_cluster.base.arrays import Array, Bools, narrowed
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.domain.blocks import Domain
from mpi_cluster.domain.merge import number_in_order
from mpi_cluster.methods.dbscan.cell_linker import PASS_BYTES, CellLinker
from mpi_cluster.methods.dbscan.costs import costs_of
from mpi_cluster.methods.dbscan.duplicates import merged_duplicates
from mpi_cluster.methods.dbscan.tree_linker import TreeLinker
from mpi_cluster.neighbours.choice import domain_for, may_use_cells
from mpi_cluster.neighbours.wide.domain import CellDomain
from mpi_cluster.neighbours.wide.index import index_bytes
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.extra_axes import measured_layout, with_groups, with_time
from mpi_cluster.points.space import Space


class Linker(Protocol):
    """The calls come in this order, and again for each greater limit. All are collective."""

    def count(self, limit: float) -> None:
        """Find the own points that are core."""

    def share_cores(self) -> None:
        """Tell the ranks that hold copies of them."""

    def link(self) -> None:
        """Join neighbouring cores into this rank's components."""

    def first_rows(self) -> Array:
        """For each component, the first core row of its whole cluster."""

    def attach(self, numbers: Array) -> tuple[Array, Bools]:
        """From an int32 number per component, each own point's label and whether it is core."""


# From a domain, the ascending limits, and min_samples.
MakeLinker: TypeAlias = Callable[[Domain, list[float], float], Linker]


@singledispatch
def linker_for(domain: Domain, limits: list[float], min_samples: float) -> Linker:
    return TreeLinker(domain, limits, min_samples)


linker_for.register(CellDomain, CellLinker)


def dbscan(cloud: Cloud, space: Space, limit: float, min_samples: float) -> Clustering:
    """Cluster an embedded cloud. Neighbours are within the reduced distance `limit`."""
    return sweep(cloud, space, [limit], min_samples)[0]


def sweep(
    cloud: Cloud,
    space: Space,
    limits: list[float],
    min_samples: float,
    time_eps: float | str | None = None,
) -> list[Clustering]:
    """`dbscan` for each limit, with one scatter and one index. Groups and times count."""
    with cloud.log.stage("check"):
        cloud, space = with_groups(cloud, space, cloud.groups)
        limits = [space.within_group(limit) for limit in limits]
        cloud, space = with_time(cloud, space, time_eps, space.reach(min(limits)))
    reach = space.halo_reach(max(limits))
    domain = domain_for(cloud, space, reach, partial(costs_of, cloud, reach, min_samples))
    domain = merged_duplicates(domain)
    return _sweep_domain(domain, limits, min_samples, linker_for)


def cluster_each(
    cloud: Cloud,
    space: Space,
    values: list[float],
    min_samples: float,
    time_eps: float | str | None,
) -> list[Clustering]:
    """`sweep` for values of eps, which the clusterings then name."""
    found = sweep(cloud, space, [space.reduced(eps) for eps in values], min_samples, time_eps)
    return [
        replace(each, chosen={"eps": eps, "min_samples": min_samples})
        for each, eps in zip(found, values, strict=True)
    ]


def cluster_domain(
    domain: Domain, limit: float, min_samples: float, make_linker: MakeLinker = linker_for
) -> Clustering:
    """`dbscan`, as the last use of a domain's points."""
    return _sweep_domain(domain, [domain.space.within_group(limit)], min_samples, make_linker)[0]


def _sweep_domain(
    domain: Domain, limits: list[float], min_samples: float, make_linker: MakeLinker
) -> list[Clustering]:
    cloud, space, stage = domain.cloud, domain.space, domain.cloud.log.stage
    layout = measured_layout(domain.layout, space.measured(cloud.dims))
    found, rising = {}, sorted(set(limits))
    linker = make_linker(domain, rising, min_samples)
    for limit in rising:
        with stage("count"):
            linker.count(limit)
        with stage("merge"):
            linker.share_cores()
        with stage("link"):
            linker.link()
        with stage("merge"):
            numbers, count = number_in_order(cloud.comm, cloud.starts, linker.first_rows())
        with stage("attach"):
            numbers, restore = narrowed(numbers, count)
            labels, core = linker.attach(numbers)
            if limit == rising[-1]:
                del linker, numbers  # frees the index
        with stage("gather"):
            labels, core = domain.to_rows(restore(labels)), domain.to_rows(core)
        found[limit] = Clustering(labels, count, core, layout=layout)
    return [replace(found[limit]) for limit in limits]


def bytes_per_point(dims: int, row_bytes: int, ranks: int, timed: bool = False) -> float:
    """An estimate of the peak beyond the input, for each own point of a rank."""
    received, in_tree = row_bytes * (ranks > 1), 1.3 * row_bytes + 20
    if may_use_cells(dims, timed=timed):  # the tree then takes only points that need little halo
        return received + max(index_bytes(dims) + PASS_BYTES, in_tree)
    halo = min(ranks - 1, 0.02 * 1.5 ** min(dims, 64))  # a fit to 8 neighbours in uniform data
    return (received + in_tree) * (1 + halo)
