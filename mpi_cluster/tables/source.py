"""The input of a job as a survey finds it: its files, rows and columns, but no values."""

import sys
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from mpi_cluster.base.arrays import point_type, starts_of
from mpi_cluster.base.parameters import listed
from mpi_cluster.errors import UserError
from mpi_cluster.formats.crs import common_crs
from mpi_cluster.formats.fields import Field
from mpi_cluster.formats.files import expand
from mpi_cluster.formats.reader import Reader
from mpi_cluster.formats.registry import Format, format_of, reader_of
from mpi_cluster.formats.settings import BY_FILE, InputSettings
from mpi_cluster.points.cloud import ROLES
from mpi_cluster.tables.columns import Column, CountedDates, FileColumn, Scaled
from mpi_cluster.tables.schema import Schema

POINTS = "points"  # the coordinates' key among the roles


@dataclass(frozen=True, kw_only=True)
class Source:
    """A plan for reading, which can be sent to other ranks."""

    resolved: InputSettings
    format: Format
    readers: dict[str, Reader]  # of each path that has points, in row order
    file_rows: dict[str, int]  # of every file; a folder counts as the files in it
    coordinates: Column
    notes: list[str]
    crs: str | None  # the files' coordinate system
    box: tuple[float, ...]  # a snapshot's side for each coordinate
    partial: bool  # whether a snapshot's header counts more particles than these
    weights: Column | None = None
    group: Column | None = None
    time: Column | None = None
    height: Column | None = None

    @classmethod
    def survey(cls, settings: InputSettings) -> Self:
        """Check all that can be checked without holding points. Text is read to count rows."""
        files = expand(listed(settings.path))
        for column, count in Counter(str(it) for it in settings.columns or []).items():
            if count > 1:
                raise UserError(f"input.columns has {column} twice. To stress it, use input.scale.")
        found = format_of(files, settings)
        parts = reader_of(found).open_parts(files, settings)
        readers, file_rows = parts.readers, dict[str, int]()
        for path in files:
            inside = readers[path].files() if path in readers else []
            file_rows |= {str(each.path): each.rows for each in inside} or {path: 0}
        crs = common_crs({path: each.findings.crs for path, each in readers.items()})
        points = Schema(readers).coordinates(parts.settings.columns)
        if isinstance(settings.scale, list) and len(settings.scale) != points.width:
            raise UserError(
                f"input.scale has {len(settings.scale)} factors, but the points have "
                f"{points.width} columns. Give one factor for each."
            )
        return cls(
            resolved=replace(parts.settings, path=files[0] if len(files) == 1 else files),
            format=found,
            readers=readers,
            file_rows=file_rows,
            coordinates=replace(points, dtype=point_type(points.dtype)),
            notes=parts.notes,
            crs=crs,
            box=parts.box,
            partial=parts.partial,
        )._with_roles()

    @property
    def schema(self) -> Schema:
        return Schema(self.readers, self.resolved.date_order)

    @property
    def first(self) -> Reader:
        return next(iter(self.readers.values()))

    @property
    def files(self) -> list[str]:
        return list(self.file_rows)

    @property
    def rows(self) -> int:
        return sum(self.file_rows.values())

    @property
    def dims(self) -> int:
        return self.coordinates.width

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.coordinates.dtype

    @property
    def column_names(self) -> list[str]:
        """The coordinates' names."""

        def name(field: Field, index: int) -> str:
            if not self.first.named:
                return f"column {index if field.array else field.name}"
            return field.name if field.width == 1 else f"{field.name}[{index}]"

        return [name(it, index) for it in self.coordinates.first_fields for index in it.indices]

    @property
    def column_units(self) -> list[str]:
        return [it.unit for it in self.coordinates.first_fields for _ in it.indices]

    @property
    def weighted(self) -> bool:
        return self.weights is not None

    @property
    def roles(self) -> dict[str, Column]:
        return {role: column for role in ROLES if (column := getattr(self, role))}

    @property
    def clustered_columns(self) -> dict[str, Column]:
        return {POINTS: self.coordinates} | self.roles

    def noting(self, note: str) -> Self:
        return replace(self, notes=[*self.notes, note])

    def scaled(self) -> Self:
        """The same input, with its coordinates multiplied by `input.scale` as they are read."""
        if not isinstance(self.resolved.scale, list):
            return self
        return replace(self, coordinates=Scaled.of(self.coordinates, self.resolved.scale))

    def described(self, name: int | str, key: str, as_dates: bool) -> Column:
        """A column for statistics. One that is a coordinate is in the coordinates' unit."""
        column = self.schema.values(name, key)
        if isinstance(column, CountedDates) and not as_dates:
            return self.schema.numbers(name, key)
        points = self.coordinates
        if isinstance(points, Scaled) and set(column.values) <= set(points.values):
            factors = [points.factors[points.values.index(it)] for it in column.values]
            return Scaled.of(column, factors)
        return column

    def reversed(self) -> Self:
        """The same input, with its coordinate columns in the opposite order."""
        given = self.resolved
        scale = given.scale[::-1] if isinstance(given.scale, list) else given.scale
        fields = {path: each[::-1] for path, each in self.coordinates.fields.items()}
        return replace(
            self,
            resolved=replace(given, columns=listed(given.columns)[::-1], scale=scale),
            coordinates=replace(self.coordinates, fields=fields),
        )

    def _with_roles(self) -> Self:
        """Add the columns of weights, groups, times and heights that the settings name."""
        schema, given = self.schema, self.resolved
        kinds = {"group": self._group, "time": schema.times}  # the others are plain numbers
        columns: dict[str, Any] = {
            role: kinds.get(role, schema.weights)(name, f"input.{role}")
            for role in ROLES
            if (name := getattr(given, role)) is not None
        }
        return replace(self, **columns)

    def _group(self, name: Any, key: str) -> Column:
        """The word `file` makes each file a group, unless a lone file has such a column."""
        if name != BY_FILE:
            return self.schema.names(name, key)
        if len(self.files) == 1:
            with suppress(UserError):
                return self.schema.names(name, key)
        starts = starts_of(list(self.file_rows.values()))
        return FileColumn(name=BY_FILE, dtype=starts.dtype, fields={}, starts=starts)

    def release(self) -> None:
        """Free what the readers kept in order to continue."""
        for reader in self.readers.values():
            reader.release()
        if arrow := sys.modules.get("pyarrow"):
            arrow.default_memory_pool().release_unused()
