"""Friends-of-friends: all that chains of links join, with the length set by the mean spacing."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from mpi_cluster.base.arrays import NOISE, Floats, Ints
from mpi_cluster.base.parameters import (
    AUTO,
    COUNT,
    NULL,
    POSITIVE,
    TEXT,
    list_of,
    listed,
    parameter,
)
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.clusters.sums import ClusterSums
from mpi_cluster.clusters.table import boxes_of
from mpi_cluster.domain.merge import number_in_order
from mpi_cluster.errors import UserError
from mpi_cluster.methods.base import PERIODS, SWEEP, MetricMethod
from mpi_cluster.methods.dbscan import driver
from mpi_cluster.methods.dbscan.method import LABEL_BYTES
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import Space

OTHER_UNIT = 10  # points that span so many boxes are not in the box's unit


@dataclass(kw_only=True, eq=False, repr=False)
class Fof(MetricMethod):
    name: ClassVar[str] = "fof"
    reads: ClassVar[tuple[str, ...]] = ("group",)

    min_cluster_size: int = parameter(
        COUNT, "The fewest particles of a halo, not counting attached ones.", 20
    )
    periodic: Any = parameter(
        AUTO | PERIODS,
        "The box length, or one per axis. auto is the snapshot's Header/BoxSize. With null an axis "
        "is open, and has the header's length for the volume.",
        "auto",
    )
    linking: float | list[float] = parameter(
        POSITIVE | SWEEP,
        "The longest link, in mean spacings: (box volume / rows)^(1/d). A list gives one "
        "clustering for each value.",
        0.2,
    )
    attach: str | list[str] | None = parameter(
        TEXT | list_of(TEXT, "a list of datasets") | NULL,
        "Other particles, such as PartType0/Coordinates. Each joins the halo of the nearest member "
        "within the linking length.",
        None,
    )
    metric: str = field(default="euclidean")  # not a key here
    box: tuple[float, ...] = ()  # the file's own side for each axis

    def in_box(self, box: tuple[float, ...]) -> Self:
        """With what the file says of its box, which `space` needs."""
        periodic = self.periodic
        if periodic == "auto" and box:
            periodic = box[0] if len(set(box)) == 1 else list(box)
        if not box and (periodic in ("auto", None) or None in listed(periodic)):
            raise UserError(
                "fof needs the size of the box, and the input has no single Header/BoxSize. Set "
                "method.periodic to the box's length. For points in no box, use dbscan with "
                "min_samples 1."
            )
        return replace(self, periodic=periodic, box=box)

    def cluster(self, cloud: Cloud) -> Clustering:
        self._check_span(cloud)
        rows = _rows_of_group(cloud)
        cloud, space = self.embedded(cloud)
        counts = [cloud.total]
        if rows is not None:
            counts = np.unique(cloud.comm.concatenate(np.unique(rows))).tolist()
        self._check_length(space, max(listed(self.linking)) * self._spacing(cloud, counts[0]))
        if rows is None or len(counts) == 1:
            found = self._link(cloud, space, counts[0])
        else:
            found = self._link_by_size(cloud, space, rows, counts)
            cloud.log.note(
                f"The groups have {counts[0]:,} to {counts[-1]:,} rows, and each has the linking "
                "length of its own mean spacing. eps is that of the largest."
            )
        return self._named(found, self._spacing(cloud, counts[-1]))

    def cluster_nothing(self) -> Clustering:
        return self._named([super().cluster_nothing()] * len(listed(self.linking)), math.inf)

    def lengths(self, cloud: Cloud) -> Floats:
        """The first linking length of each row of a scaled cloud. Collective."""
        rows = _rows_of_group(cloud)
        counts, places = np.unique(cloud.total if rows is None else rows, return_inverse=True)
        lengths = [listed(self.linking)[0] * self._spacing(cloud, each) for each in counts.tolist()]
        return np.broadcast_to(np.take(lengths, places), len(cloud.points))

    def bytes_per_point(self, dims: int, itemsize: int, ranks: int) -> float:
        labels = LABEL_BYTES * len(listed(self.linking))
        return driver.bytes_per_point(dims, dims * itemsize, ranks) + labels

    def _sides(self, dims: int) -> Floats:
        periods = self.space(dims).axis_periods(dims)
        return np.where(np.isinf(periods), self.box or periods, periods)

    def _spacing(self, cloud: Cloud, rows: int) -> float:
        sides = self._sides(cloud.dims) * (1 if cloud.scale is None else cloud.scale)
        in_cube = rows / float(np.prod(sides / sides[0]))
        along = in_cube ** (1 / cloud.dims)
        exact = round(along) ** cloud.dims == in_cube  # so that 64^3 in a box of 32 are 0.5 apart
        return float(sides[0] / (round(along) if exact else along))

    def _link(self, cloud: Cloud, space: Space, rows: int) -> list[Clustering]:
        """DBSCAN with no border points. At 2, lone points are noise at once, which is quicker."""
        spacing = self._spacing(cloud, rows)
        limits = [space.reduced(linking * spacing) for linking in listed(self.linking)]
        found = driver.sweep(cloud, space, limits, min(self.min_cluster_size, 2))
        return [replace(each, core=None) for each in found]

    def _link_by_size(
        self, cloud: Cloud, space: Space, rows: Ints, counts: list[int]
    ) -> list[Clustering]:
        """Groups of one size share their length, and n rows make under sqrt(2 n) sizes."""
        joined = [Clustering(np.empty(len(rows), np.int64), 0) for _ in listed(self.linking)]
        order = np.argsort(rows, kind="stable")
        parts = np.split(order, rows[order].searchsorted(counts[1:]))
        for count, own in zip(counts, parts, strict=True):
            for whole, part in zip(joined, self._link(cloud.part(own), space, count), strict=True):
                labels = part.labels.astype(np.int64)
                whole.labels[own] = np.where(labels == NOISE, NOISE, labels + whole.count)
                whole.count += part.count
        cloud.log.counts.clear()  # they are those of the last size alone
        return [_by_first_row(cloud, each) for each in joined]

    def _named(self, found: list[Clustering], spacing: float) -> Clustering:
        linkings = listed(self.linking)
        chosen = [{"linking": each, "eps": each * spacing} for each in linkings]
        found = [replace(each, chosen=own) for each, own in zip(found, chosen, strict=True)]
        if not isinstance(self.linking, list):
            return found[0]
        every = {"linking": linkings, "eps": [each["eps"] for each in chosen]}
        return replace(found[0], chosen=every, sweep=found)

    def _check_span(self, cloud: Cloud) -> None:
        lower, upper = cloud.bounds
        spans, sides = (
            (upper - lower) / (1 if cloud.scale is None else cloud.scale),
            self._sides(cloud.dims),
        )
        told = f"The points span {spans.max():g}, and the box {sides.max():g}."
        if (spans > OTHER_UNIT * sides).all():
            raise UserError(f"{told} Set method.periodic to its length in the points' own unit.")
        if (spans < sides / 2).all():
            cloud.log.note(f"{told} The mean spacing is that of the whole box.")

    def _check_length(self, space: Space, length: float) -> None:
        if space.periods and length > min(space.periods) / 2:
            raise UserError(
                f"method.linking makes links of {length:g}, over half the periodic box. It counts "
                "in mean spacings, and is usually 0.2. Lower it."
            )


def _rows_of_group(cloud: Cloud) -> Ints | None:
    """For each row, how many its group has on all ranks."""
    if cloud.groups is None:
        return None
    count = cloud.comm.most(int(cloud.groups.max(initial=-1))) + 1
    sums = ClusterSums(cloud, cloud.groups, count)
    return sums.relabelled(sums.dealt(sums.sizes()))


def _by_first_row(cloud: Cloud, clustering: Clustering) -> Clustering:
    sums = ClusterSums(cloud, clustering.labels, clustering.count)
    rows = cloud.first_row + np.arange(len(cloud.points), dtype=np.float64)
    firsts = boxes_of(sums, rows[:, None])[1][:, 0].astype(np.int64)
    numbers, count = number_in_order(cloud.comm, cloud.starts, firsts)
    return Clustering(sums.relabelled(numbers), count)
