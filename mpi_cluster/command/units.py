"""Where a job's keys meet the units of its columns: angles on a globe, and times."""

import shlex
from dataclasses import replace
from decimal import Decimal

from mpi_cluster.base.parameters import declared
from mpi_cluster.command.settings import Config
from mpi_cluster.errors import UserError
from mpi_cluster.points.angles import angles_among, latitude_place, sphere_metric
from mpi_cluster.points.space import SPHERES
from mpi_cluster.tables.columns import CountedDates
from mpi_cluster.tables.source import Source

# With any of these, a user has a unit of length in mind, which may be degrees or metres.
LENGTHS = (
    "input.scale",
    "method.eps",
    "method.cluster_selection_epsilon",
    "method.periodic",
    "parallel.breakpoints",
)
# For each metric of angles: their unit, that of a distance, and the length of a degree in that.
MEASURES = {
    "geographic": ("degrees", "metres", "111,195"),
    "haversine": ("radians", "radians", "0.01745"),
}


def with_units(config: Config, source: Source) -> tuple[Config, Source]:
    config, source = _with_metric(config, source)
    if config.value("method.metric") in SPHERES and source.dims == 2:
        source = latitude_first(source)
        if isinstance(config.input.scale, list):
            config = replace(config, input=replace(config.input, scale=None))
            source = source.scaled()
    return with_durations(config, source), source


def with_durations(config: Config, source: Source) -> Config:
    for key in ("time_eps", "min_duration"):
        config = _with_duration(config, source, key)
    return config


def _with_metric(config: Config, source: Source) -> tuple[Config, Source]:
    """Latitudes and longitudes are measured on a plane only if the user says so."""
    angles = angles_among(source.column_names, source.column_units)
    given = "method.metric" in config.given and config.value("method.metric") != "auto"
    if not angles or given or "metric" not in declared(config.method):
        return config, source
    units = dict(zip(source.column_names, source.column_units, strict=False))
    metric = sphere_metric(angles, [units.get(name, "") for name in angles])
    unit, length, degree = MEASURES[metric]
    if source.dims > 2 or any(config.value(key) not in (None, "auto", 0) for key in LENGTHS):
        alone = f" with --columns {shlex.join(angles)} alone" if source.dims > 2 else ""
        raise UserError(
            f"The columns {angles[0]} and {angles[1]} look like {unit}, so name the metric. "
            f"--metric {metric}{alone} measures on the globe, in {length}, of which a degree has "
            f"{degree}. --metric euclidean measures the columns as they are, as if on a plane."
        )
    note = f"{angles[0]} and {angles[1]} are {unit}, so the metric is {metric}, in {length}."
    return config.with_method(metric=metric), source.noting(note)


def latitude_first(source: Source) -> Source:
    names, units = source.column_names, source.column_units
    place = latitude_place(names, units) if len(source.coordinates.first_fields) == 2 else None
    if place is None:
        return source.noting(
            f"Nothing says which is the latitude, so it is the first, {names[0]}, and {names[1]} "
            "is the longitude. If that is wrong, swap them in --columns."
        )
    if not angles_among(names):
        source = source.noting(
            f"{names[place]} is the latitude, and {names[1 - place]} the longitude."
        )
    return source.reversed() if place else source


def _with_duration(config: Config, source: Source, key: str) -> Config:
    window, time = config.value(f"method.{key}"), source.time
    if isinstance(window, str) and time and time.dtype.kind != "M":
        raise UserError(
            f"method.{key} is {window}, but {time.name} holds plain numbers, not dates. "
            "Give it as a number in their unit."
        )
    if isinstance(window, str | None) or not isinstance(time, CountedDates):
        return config
    step, *others = time.steps
    if others:
        raise UserError(
            f"The files count {time.name} in different units, so method.{key} needs its own, "
            f"as in {window:g} {step}."
        )
    return config.with_method(**{key: f"{Decimal(repr(window)):f} {step}"})  # the column's unit
