"""Friends-of-friends: all that chains of links join, with the length set by the mean spacing."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array, Floats, Ints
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
from mpi_cluster.clusters.numbering import by_first_row
from mpi_cluster.clusters.prediction import Fit, Rule
from mpi_cluster.clusters.sums import ClusterSums
from mpi_cluster.errors import UserError
from mpi_cluster.methods.base import PERIODS, SWEEP, Box, MetricMethod
from mpi_cluster.methods.dbscan import driver
from mpi_cluster.methods.dbscan.method import LABEL_BYTES
from mpi_cluster.methods.fof.attaching import nearest_labels
from mpi_cluster.methods.fof.prediction import LinkRule
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import Space

USUAL_LINKING = 0.2  # as in most halo catalogues
OTHER_UNIT = 10  # points that span so many boxes are not in the box's unit


@dataclass(kw_only=True, eq=False, repr=False)
class Fof(MetricMethod):
    name: ClassVar[str] = "fof"
    rule_tables: ClassVar[tuple[str, ...]] = ()
    reads: ClassVar[tuple[str, ...]] = ("group",)
    dataset: ClassVar[str] = "PartType1/Coordinates"  # the dark matter
    derived_keys: ClassVar[dict[str, str]] = {"eps": "the linking length", "periodic": "the box"}
    output_keys: ClassVar[tuple[str, ...]] = ("attach", "overdensity")
    level_advice: ClassVar[str] = (
        "Halo catalogues usually take 0.2 mean spacings. Where the largest cluster leaps, links "
        "have begun to bridge separate halos."
    )

    min_cluster_size: int = parameter(
        COUNT, "The fewest particles of a halo, not counting attached ones.", 20
    )
    periodic: Any = parameter(
        AUTO | PERIODS,
        "The box length, or one per axis. auto is the snapshot's Header/BoxSize. With null an axis "
        "is open, and has the header's length for the volume.",
        "auto",
    )
    linking: float | list[float] | None = parameter(
        POSITIVE | SWEEP | NULL,
        f"The longest link, in mean spacings: {USUAL_LINKING} unless eps is given. A list gives "
        "one clustering for each value.",
        None,
    )
    eps: float | list[float] | None = parameter(
        POSITIVE | SWEEP | NULL,
        "The longest link in the points' unit, in place of linking. It needs no box.",
        None,
    )
    attach: str | list[str] | None = parameter(
        TEXT | list_of(TEXT, "a list of datasets") | NULL,
        "Other particles, such as PartType0/Coordinates. Each takes the label of the nearest "
        "linked particle, whether that is in a halo or not.",
        None,
    )
    attach_reach: float = parameter(
        POSITIVE, "How far that particle may be, in linking lengths.", 1.0
    )
    overdensity: float | None = parameter(
        POSITIVE | NULL,
        "Add the radius and mass of the largest sphere round each halo's peak that has so many "
        "times the box's mean density, such as 200.",
        None,
    )
    metric: str = field(default="euclidean")  # not a key here
    box: tuple[float, ...] = ()  # the file's own side for each axis
    resolved: float = 1.0  # the share of the box that the points would fill at its mean density

    @property
    def attached(self) -> list[str]:
        return listed(self.attach)

    def in_box(self, box: Box) -> Self:
        if self.linking is not None and self.eps is not None:
            raise UserError("method.linking and method.eps both give the linking length. Keep one.")
        if box.parts_are_groups:
            raise UserError(
                "Each file is a group, but by their headers the files are parts of a snapshot, so "
                "halos would be cut where they meet. Remove input.group, and give one snapshot."
            )
        sides, periodic = box.sides, self.periodic
        if periodic == "auto":
            periodic = sides[0] if len(set(sides)) == 1 else list(sides) or None
        partial = box.partial and self.periodic == "auto"
        boxless = not sides and (periodic is None or None in listed(periodic))
        if self.overdensity and (partial or boxless):
            raise UserError(
                "method.overdensity needs the mean density of a whole box, but the input "
                f"{'is only part of a snapshot' if partial else 'has no single Header/BoxSize'}. "
                "If the points fill a box, set method.periodic to its length."
            )
        if self.eps is not None:
            return replace(self, periodic=periodic, box=sides)
        if partial:
            raise UserError(
                "By its header, the input is only part of a snapshot, so fof's mean spacing would "
                "be wrong. Name all the files, as in 'snap.*.hdf5'. For a sample of the whole box, "
                "set method.periodic; for a cut-out, give the linking length as method.eps."
            )
        if boxless:
            raise UserError(
                "fof needs the size of the box, and the input has no single Header/BoxSize. Set "
                "method.periodic to the box's length. For points in no box, give the linking "
                "length as method.eps."
            )
        linking, resolved = self._given, box.resolved_share()
        return replace(self, periodic=periodic, box=sides, linking=linking, resolved=resolved)

    def repeating(self, chosen: dict[str, Any]) -> Self:
        return self  # the eps of a linking is that of one group

    def cluster(self, cloud: Cloud) -> Clustering:
        if self.eps is None:
            self._check_span(cloud)
        rows = self._rows_of_group(cloud)
        cloud, space = self.embedded(cloud)
        counts = [cloud.total]
        if rows is not None:
            counts = np.unique(cloud.comm.concatenate(np.unique(rows))).tolist()
        self._check_lengths(space, self._unit(cloud, counts[0]))
        if rows is None or len(counts) == 1:
            found = self._link(cloud, space, counts[0])
        else:
            found = self._link_by_size(cloud, space, rows, counts)
            cloud.log.note(
                f"The groups have {counts[0]:,} to {counts[-1]:,} rows, and each has the linking "
                "length of its own mean spacing. eps is that of the largest."
            )
        return self._named(found, self._unit(cloud, counts[-1]))

    @staticmethod
    def rule(fit: Fit) -> Rule:
        return LinkRule(fit)

    def cluster_nothing(self) -> Clustering:
        nothing = [super().cluster_nothing()] * len(listed(self._given))
        return self._named(nothing, math.inf if self.eps is None else 1)

    def attached_labels(self, cloud: Cloud, labels: Array, others: Cloud) -> Array:
        if not cloud.total:
            return np.full(len(others.points), NOISE, labels.dtype)
        rows = self._rows_of_group(cloud)
        counts, places = np.unique(cloud.total if rows is None else rows, return_inverse=True)
        lengths = [listed(self._given)[0] * self._unit(cloud, each) for each in counts.tolist()]
        reaches = np.take(lengths, places) * self.attach_reach
        return nearest_labels(self, cloud, labels, np.broadcast_to(reaches, len(labels)), others)

    def box_sides(self, dims: int) -> Floats:
        periods = super().box_sides(dims)
        return np.where(np.isinf(periods), self.box or periods, periods)

    def bytes_per_point(self, dims: int, itemsize: int, ranks: int) -> float:
        labels = LABEL_BYTES * len(listed(self._given))
        return driver.bytes_per_point(dims, dims * itemsize, ranks) + labels

    @property
    def _given(self) -> float | list[float]:
        """The longest link or links, in `_unit`."""
        return self.eps or self.linking or USUAL_LINKING

    def _unit(self, cloud: Cloud, rows: int) -> float:
        """The mean spacing of a group of so many rows; or 1, for eps."""
        if self.eps is not None:
            return 1.0
        sides = self.box_sides(cloud.dims) * (1 if cloud.scale is None else cloud.scale)
        in_cube = rows / self.resolved / float(np.prod(sides / sides[0]))
        along = in_cube ** (1 / cloud.dims)
        exact = round(along) ** cloud.dims == in_cube  # so that 64^3 in a box of 32 are 0.5 apart
        return float(sides[0] / (round(along) if exact else along))

    def _link(self, cloud: Cloud, space: Space, rows: int) -> list[Clustering]:
        """DBSCAN with no border points. At 2, lone points are noise at once, which is quicker."""
        limits = [space.reduced(each * self._unit(cloud, rows)) for each in listed(self._given)]
        found = driver.sweep(cloud, space, limits, min(self.min_cluster_size, 2))
        return [replace(each, core=None) for each in found]

    def _link_by_size(
        self, cloud: Cloud, space: Space, rows: Ints, counts: list[int]
    ) -> list[Clustering]:
        """Groups of one size share their length, and n rows make under sqrt(2 n) sizes."""
        joined = [Clustering(np.empty(len(rows), np.int64), 0) for _ in listed(self._given)]
        order = np.argsort(rows, kind="stable")
        parts = np.split(order, rows[order].searchsorted(counts[1:]))
        for count, own in zip(counts, parts, strict=True):
            for whole, part in zip(joined, self._link(cloud.part(own), space, count), strict=True):
                labels = part.labels.astype(np.int64)
                whole.labels[own] = np.where(labels == NOISE, NOISE, labels + whole.count)
                whole.count += part.count
        cloud.log.counts.clear()  # they are those of the last size alone
        return [by_first_row(cloud, each) for each in joined]

    def _named(self, found: list[Clustering], unit: float) -> Clustering:
        key = "linking" if self.eps is None else "eps"
        found = [
            replace(each, chosen={key: value, "eps": value * unit})
            for each, value in zip(found, listed(self._given), strict=True)
        ]
        return self.with_levels(found, also=["eps"])

    def _check_span(self, cloud: Cloud) -> None:
        lower, upper = cloud.bounds
        spans, sides = (
            (upper - lower) / (1 if cloud.scale is None else cloud.scale),
            self.box_sides(cloud.dims),
        )
        told = f"The points span {spans.max():g}, and the box {sides.max():g}."
        if (spans > OTHER_UNIT * sides).all():
            raise UserError(f"{told} Set method.periodic to its length in the points' own unit.")
        if self.resolved < 1:
            cloud.log.note(
                f"This is a zoom, with {self.resolved:.3g} of its mass in the fine region. The "
                "mean spacing is the one that the fine particles would have in the whole box."
            )
        elif (spans < sides / 2).all():
            cloud.log.note(f"{told} The mean spacing is that of the whole box.")

    def _check_lengths(self, space: Space, unit: float) -> None:
        lengths, half = np.multiply(listed(self._given), unit), min(space.periods or [math.inf]) / 2
        if self.eps is not None:
            space.check_eps(lengths.max())
        if lengths.max() > half:
            raise UserError(
                f"method.linking makes links of {lengths.max():g}, over half the periodic box. It "
                "counts in mean spacings, and is usually 0.2. Lower it."
            )
        if self.attach and (reach := lengths[0] * self.attach_reach) > half:
            raise UserError(
                f"method.attach_reach comes to {reach:g}, over half the periodic box. It counts in "
                "linking lengths. Lower it."
            )

    def _rows_of_group(self, cloud: Cloud) -> Ints | None:
        """For each row, how many its group has on all ranks; None where no length depends on it."""
        if cloud.groups is None or self.eps is not None:
            return None
        count = cloud.group_count()
        sums = ClusterSums(cloud, cloud.groups, count)
        return sums.relabelled(sums.dealt(sums.sizes()))
