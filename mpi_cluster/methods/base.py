"""What every method is: declared parameters, and a recipe from a cloud to a clustering."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from mpi_cluster.base.arrays import Array, Floats
from mpi_cluster.base.parameters import (
    COUNT,
    NULL,
    POSITIVE,
    declared,
    levels_of,
    list_of,
    listed,
    number,
    one_of,
    parameter,
)
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.clusters.prediction import Fit, Rule
from mpi_cluster.errors import UserError
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.extra_axes import with_groups
from mpi_cluster.points.space import MANY_COLUMNS, METRICS, NORMS, SPHERES, Space

PERIODS = NULL | POSITIVE | list_of(POSITIVE | NULL, "a list of box lengths and nulls")
SWEEP = levels_of(POSITIVE, "positive numbers")
FRACTION = number("a fraction under 1 (with weights)", lambda value: 0 < value < 1)


class Box(Protocol):
    """What an input's files say of the simulation box that its points lie in."""

    @property
    def sides(self) -> tuple[float, ...]:
        """For each axis; empty where they say nothing."""

    @property
    def partial(self) -> bool:
        """Whether it has more points than these."""

    @property
    def parts_are_groups(self) -> bool:
        """Whether each file is a group, though it holds only a part of the box."""

    def resolved_share(self) -> float:
        """Under 1 in a zoom: the share of its mass that lies where these points do."""


# Estimators inherit these fields, and need scikit-learn's own repr and identity.
@dataclass(kw_only=True, eq=False, repr=False)
class Method:
    name: ClassVar[str]
    reads: ClassVar[tuple[str, ...]] = ()  # which of the cloud's ROLES it takes
    gives: ClassVar[tuple[str, ...]] = ()  # which of BY_ROW its clustering has
    # For new points: which of a result's datasets `rule` needs. None for a method that has no rule.
    rule_tables: ClassVar[tuple[str, ...] | None] = None
    dataset: ClassVar[str | None] = None  # the one to read, where the files have it
    output_keys: ClassVar[tuple[str, ...]] = ()  # those that only add outputs; `predict` drops them
    drops_small_itself: ClassVar[bool] = False  # or else the pipeline applies min_cluster_size
    derived_keys: ClassVar[dict[str, str]] = {}  # for the report: what their automatic values are
    level_advice: ClassVar[str] = ""  # for the report: how to choose among the values of a list

    min_cluster_size: int = parameter(
        COUNT, "Smaller clusters become noise, and the rest are renumbered in order.", 1
    )
    noise: str = parameter(
        one_of("keep", "assign"),
        "With assign, each noise point takes the label of the nearest clustered point.",
        "keep",
    )

    @property
    def swept_key(self) -> str | None:
        """The key whose list asks for several levels, if any does."""
        keys = (key for key, it in declared(self).items() if it.metadata["kind"].sweeps)
        return next((key for key in keys if isinstance(getattr(self, key), list)), None)

    @property
    def levels(self) -> int:
        """How many values that list has; 0 if there is none."""
        return len(getattr(self, self.swept_key)) if self.swept_key else 0

    def with_levels(self, found: list[Clustering], also: Collection[str] = ()) -> Clustering:
        """The answer, from a clustering for each value of `swept_key`, or from the only one.

        All but the first need only their labels and count. `also` names others of their `chosen`
        that differ from level to level.
        """
        if (key := self.swept_key) is None:
            return found[0]
        columns = {key: getattr(self, key)} | {it: [f.chosen[it] for f in found] for it in also}
        sweep = [
            replace(each, chosen={name: values[row] for name, values in columns.items()})
            for row, each in enumerate(found)
        ]
        return replace(found[0], chosen=found[0].chosen | columns, sweep=sweep)

    @property
    def section(self) -> dict[str, Any]:
        """Its section of a config."""
        return {"name": self.name} | {key: getattr(self, key) for key in declared(self)}

    @property
    def attached(self) -> list[str]:
        """Other datasets, whose points `attached_labels` labels after the clustering."""
        return []

    def in_box(self, box: Box) -> Self:
        """With what it takes from the files. Raises `UserError` if it needs more."""
        return self

    def wants_standard_scale(self, cloud: Cloud) -> bool:
        """Where no scale is given. Collective. The cloud has a point, but is not yet checked."""
        return False

    def as_run(self, found: Clustering) -> "Method":
        """The method that made its clustering: itself, unless it chose another."""
        return self

    def repeating(self, chosen: dict[str, Any]) -> Self:
        """With the values that give the same labels again, from its clustering's `chosen`."""
        kinds = {key: each.metadata["kind"] for key, each in declared(self).items()}
        return replace(self, **{k: kinds[k].plain(v) for k, v in chosen.items() if k in kinds})

    def check_shape(self, rows: int, dims: int) -> None:
        """Raise `UserError` for what the input's shape alone rules out, before any work."""

    def check_roles(self, roles: Collection[str]) -> None:
        """The same for the roles that the input's columns have, all of which it `reads`."""

    def check_units(self, dims: int, scale: Floats | None) -> None:
        """The same for lengths, in columns that will be multiplied by `scale`."""

    def space(self, dims: int) -> Space:
        """How the method measures distance between rows of the input."""
        return Space()

    def measured(self, cloud: Cloud, found: Clustering) -> tuple[Cloud, Space]:
        """The cloud embedded lazily, with axes that keep groups and times apart. Collective."""
        space = self.space(cloud.dims).scaled(cloud.scale)
        return with_groups(space.embed(cloud, lazily=True), space, cloud.groups)

    def box_sides(self, dims: int) -> Floats:
        """Of the box that the points fill, in input units; infinite where there is none."""
        return self.space(dims).axis_periods(dims)

    def cluster(self, cloud: Cloud) -> Clustering:
        """Collective. The cloud has at least one point, and every coordinate is finite."""
        raise NotImplementedError

    @staticmethod
    def rule(fit: Fit) -> Rule:
        """How new points get the fit's labels, for `predict`. Collective."""
        raise NotImplementedError

    def attached_labels(self, cloud: Cloud, labels: Array, others: Cloud) -> Array:
        """Collective. Both clouds are scaled alike."""
        raise NotImplementedError

    def cluster_nothing(self) -> Clustering:
        """The answer for an input with no rows."""
        return Clustering(np.empty(0, np.int32), 0)

    def bytes_per_point(self, dims: int, itemsize: int, ranks: int) -> float:
        """Peak working memory for each point of a rank, beyond the input itself."""
        return 8

    def undivided_bytes(self, rows: int) -> int:
        """The most that one rank may hold on top of that, however many ranks there are."""
        return 0

    def bytes_for_roles(self, roles: Collection[str]) -> float:
        """What the method needs on top of that, where the input has such roles."""
        return 0


@dataclass(kw_only=True, eq=False, repr=False)
class MetricMethod(Method):
    """A method that takes any metric, periodic boxes, weights and groups."""

    reads: ClassVar[tuple[str, ...]] = ("weights", "group")

    metric: str = parameter(one_of(*METRICS), "How distance is measured.", "euclidean")
    periodic: float | list[float | None] | None = parameter(
        PERIODS, "The box length, in input units, or one per axis with null for an open axis.", None
    )

    def check_units(self, dims: int, scale: Floats | None) -> None:
        self.space(dims).scaled(scale)

    def space(self, dims: int) -> Space:
        if self.metric in SPHERES and dims != 2:
            raise UserError(
                f"metric {self.metric} needs two columns, latitude and longitude, not {dims}."
            )
        if self.periodic is None:
            return Space(self.metric)
        if self.metric not in NORMS:
            raise UserError(f"periodic does not go with metric {self.metric}. Remove one of them.")
        lengths = self.periodic if isinstance(self.periodic, list) else [self.periodic] * dims
        if len(lengths) != dims:
            raise UserError(
                f"periodic has {len(lengths)} lengths for {dims} columns. "
                "Give one for each, with null for an open axis, or one number for all."
            )
        return Space(self.metric, tuple(length or math.inf for length in lengths))

    def check_fractions(self, roles: Collection[str], *keys: str) -> None:
        """Of the keys that count points, or else take a FRACTION."""
        for key in keys if "weights" not in roles else ():
            if fractions := list(filter(FRACTION.accepts, listed(getattr(self, key)))):
                raise UserError(f"Without weights, {key} must be whole, not {fractions[0]:g}.")

    def embedded(self, cloud: Cloud, lazily: bool = False) -> tuple[Cloud, Space]:
        """`Space.embed` of the cloud, and that space. Collective."""
        space = self.space(cloud.dims).scaled(cloud.scale)
        if cloud.breakpoints and self.metric not in NORMS:
            cloud.log.warn(
                f"With metric {self.metric} the blocks are cut on the unit sphere, not along the "
                "columns, so the breakpoints were chosen automatically. The labels are the same."
            )
            cloud = replace(cloud, breakpoints=None)
        with cloud.log.stage("check"):
            return space.embed(cloud, lazily), space

    def embedded_bytes(self, dims: int, itemsize: int) -> tuple[int, int]:
        """Of a point's embedded copy, if it needs one; and of a row as the kernels get it."""
        if self.metric == "cosine" and dims >= MANY_COLUMNS:  # only its length is kept
            return 8, dims * itemsize + 8
        embedded = 0 if self.metric in NORMS else 8 * (dims + (self.metric in SPHERES))
        return embedded, embedded or dims * itemsize
