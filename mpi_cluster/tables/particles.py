"""A simulation's snapshot as an input: its box, and its other types of particles."""

import posixpath
import re
from dataclasses import dataclass, replace
from typing import Any, cast

from mpi_cluster.base.parameters import listed
from mpi_cluster.errors import UserError
from mpi_cluster.formats.fields import NoSuchColumn
from mpi_cluster.formats.files import expand
from mpi_cluster.formats.hdf5.files import opened
from mpi_cluster.formats.hdf5.reader import Hdf5Reader
from mpi_cluster.formats.hdf5.snapshots import SnapshotHeader, particle_type
from mpi_cluster.formats.hdf5.zooms import (
    BACKGROUND,
    DARK,
    GAS,
    MASS_NAMES,
    STARS,
    particle_rows,
    resolved_share,
)
from mpi_cluster.formats.registry import HDF5, format_of
from mpi_cluster.formats.settings import BY_FILE, InputSettings
from mpi_cluster.tables.columns import Column, FileColumn
from mpi_cluster.tables.source import Source

KEY = "method.attach"


@dataclass(frozen=True)
class SurveyedBox:
    """The `Box` of an input."""

    source: Source

    @property
    def sides(self) -> tuple[float, ...]:
        return self.source.box

    @property
    def partial(self) -> bool:
        return self.source.partial

    @property
    def parts_are_groups(self) -> bool:
        readers = self.source.readers.values()
        parts = any(isinstance(each, Hdf5Reader) and each.header.files > 1 for each in readers)
        return parts and isinstance(self.source.group, FileColumn) and len(self.source.files) > 1

    def resolved_share(self) -> float:
        fine = particle_type(str(self.source.resolved.dataset)) in (GAS, DARK, STARS)
        return resolved_share(self.source.files) if fine else 1.0


def preferring(dataset: str | None, settings: InputSettings) -> InputSettings:
    """Set the dataset to this one, if the files have it and the user has named none."""
    for path in expand(listed(settings.path)) if dataset and settings.dataset is None else []:
        if format_of([path], settings) != HDF5:
            break
        with opened(path) as file:
            if dataset in file:
                return replace(settings, dataset=dataset)
    return settings


def other_types(source: Source, datasets: list[str]) -> dict[str, Source | None]:
    """Survey other types of particles, by their names in the result.

    A type that has no particles yet, as stars may not, is None.
    """
    if datasets and source.format != HDF5:
        raise UserError(f"{KEY} names datasets of HDF5 files, unlike {source.files[0]}. Remove it.")
    own, found = str(source.resolved.dataset).strip("/"), {}
    for dataset in (each.strip("/") for each in datasets):
        name, kind = posixpath.dirname(dataset) or dataset, particle_type(dataset)
        # Where either is only a type, both are read alike.
        if None not in (kind, particle_type(own)) and not ("/" in own and "/" in dataset):
            dataset = re.sub(r"PartType\d+", f"PartType{kind}", own)
        if dataset == own or name.replace("/", "_") in found:
            again = "is input.dataset" if dataset == own else "is there twice"
            raise UserError(f"{KEY}: {dataset} {again}. Name each other type of particle once.")
        absent = kind is not None and _has_none(source.files, kind)
        found[name.replace("/", "_")] = None if absent else _survey(source, dataset)
    return found


def _survey(source: Source, dataset: str) -> Source:
    settings, group = replace(source.resolved, dataset=dataset, where=None), source.resolved.group
    try:
        if isinstance(group, str) and group != BY_FILE:
            ungrouped = Source.survey(replace(settings, group=None))
            settings = replace(settings, group=beside(ungrouped, group))
        other = Source.survey(settings)
    except UserError as error:
        raise UserError(f"{KEY}: {error}") from None
    if other.dims != source.dims:
        raise UserError(f"{KEY}: {dataset} has {other.dims} columns, not {source.dims}.")
    return other


def _has_none(files: list[str], kind: int) -> bool:
    for path in files:
        with opened(path) as file:
            if SnapshotHeader.of(file).total_of(f"PartType{kind}") or particle_rows(file, kind):
                return False
    return True


def beside(source: Source, name: Any) -> Any:
    """The path of a column among this type's own datasets, since another type may have one too."""
    if not isinstance(name, str):
        return name
    points = cast(Hdf5Reader, source.first).points.bands[0]
    return posixpath.join(posixpath.dirname(points.name), posixpath.basename(name))


def mass_column(source: Source, key: str) -> Column | None:
    """The masses of the points' own type, which may come from the header."""
    for name in (*MASS_NAMES, "Mass"):
        typed = particle_type(str(source.resolved.dataset)) is not None
        if has_column(source, name, path := beside(source, name) if typed else name):
            return source.schema.weights(path, key)
    return None


def is_coarse(source: Source) -> bool:
    """Whether it is of the type that surrounds a zoom's fine region."""
    return particle_type(str(source.resolved.dataset)) == BACKGROUND


def has_column(source: Source, name: int | str, path: int | str) -> bool:
    if particle_type(str(name)) not in (None, particle_type(str(source.resolved.dataset))):
        return False
    try:
        source.schema.first_field(path, "output.statistics")
    except NoSuchColumn:
        return False
    return True
