"""What `fof` takes from a snapshot before a point is read: the box, and each type's columns."""

import posixpath
import re
from dataclasses import replace
from typing import Any, cast

from mpi_cluster.base.parameters import listed
from mpi_cluster.command.settings import OutputSettings
from mpi_cluster.errors import UserError
from mpi_cluster.formats.fields import NoSuchColumn
from mpi_cluster.formats.files import expand
from mpi_cluster.formats.hdf5.files import opened
from mpi_cluster.formats.hdf5.reader import Hdf5Reader
from mpi_cluster.formats.hdf5.snapshots import Header, particle_type
from mpi_cluster.formats.registry import HDF5, format_of
from mpi_cluster.formats.settings import BY_FILE, InputSettings
from mpi_cluster.tables.source import Source

DARK_MATTER = "PartType1/Coordinates"
KEY = "method.attach"


def with_dark_matter(settings: InputSettings) -> InputSettings:
    """That is what halos are made of, unless another dataset is named."""
    for path in expand(listed(settings.path)) if settings.dataset is None else []:
        if format_of([path], settings) != HDF5:
            break
        with opened(path) as file:
            if DARK_MATTER in file:
                return replace(settings, dataset=DARK_MATTER)
    return settings


def attached_sources(source: Source, datasets: list[str]) -> dict[str, Source | None]:
    """By their names in the result. None for a type that has no particles yet, as stars may."""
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
        absent = _has_none(source.files, kind)
        found[name.replace("/", "_")] = None if absent else _survey(source, dataset)
    return found


def outputs_by_type(output: OutputSettings, sources: list[Source]) -> list[OutputSettings]:
    """Each type gets the statistics of the columns that it has. The first is the halos' own."""
    wanted, by_type = output.statistics or {}, []
    named = [{name: _beside(each, name) for name in wanted} for each in sources[1:]]
    named.insert(0, {name: name for name in wanted})
    held = [
        {name: path for name, path in paths.items() if _has(source, name, path)}
        for source, paths in zip(sources, named, strict=True)
    ]
    held[0] |= {name: name for name in wanted if not any(name in each for each in held)}
    for source, paths in zip(sources, held, strict=True):
        statistics = {path: wanted[name] for name, path in paths.items()}
        averages = any({"mean", "std"} & set(each) for each in statistics.values())
        keys: dict[str, Any] = {"average_by": output.average_by, "members": output.members}
        if source is not sources[0]:
            keys = {key: _beside(source, name) for key, name in keys.items()}
        if not averages and any({"mean", "std"} & set(each) for each in wanted.values()):
            keys["average_by"] = None
        by_type.append(replace(output, statistics=statistics, **keys))
    return by_type


def _survey(source: Source, dataset: str) -> Source:
    settings, group = replace(source.resolved, dataset=dataset, where=None), source.resolved.group
    try:
        if isinstance(group, str) and group != BY_FILE:
            settings = replace(
                settings, group=_beside(Source.survey(replace(settings, group=None)), group)
            )
        other = Source.survey(settings)
    except UserError as error:
        raise UserError(f"{KEY}: {error}") from None
    if other.dims != source.dims:
        raise UserError(f"{KEY}: {dataset} has {other.dims} columns, not {source.dims}.")
    return other


def _has_none(files: list[str], kind: int | None) -> bool:
    for path in files:
        with opened(path) as file:
            totals = Header.of(file).totals
            if (
                kind is None
                or totals[kind : kind + 1] != (0,)
                or len(file.get(f"PartType{kind}", ()))
            ):
                return False
    return True


def _beside(source: Source, name: Any) -> Any:
    """The column of that name that is this type's own, and not another's with as many rows."""
    if not isinstance(name, str):
        return name
    points = cast(Hdf5Reader, source.first).points.bands[0]
    return posixpath.join(posixpath.dirname(points.name), posixpath.basename(name))


def _has(source: Source, name: int | str, path: int | str) -> bool:
    if particle_type(str(name)) not in (None, particle_type(str(source.resolved.dataset))):
        return False
    try:
        source.schema.first_field(path, "output.statistics")
    except NoSuchColumn:
        return False
    return True
