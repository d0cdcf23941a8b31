"""Tables of any format but plain HDF5 as the input of a job."""

import sys
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import cast

import numpy as np

from mpi_cluster.base.arrays import EXACT_INTEGERS, Array, point_type
from mpi_cluster.base.parameters import listed
from mpi_cluster.base.wording import listing
from mpi_cluster.errors import UserError
from mpi_cluster.formats.base import Batch, Batches, Field, Options, Table
from mpi_cluster.formats.readers import open_table, reading
from mpi_cluster.points.times import INSTANTS
from mpi_cluster.storage.bands import require_exact
from mpi_cluster.storage.coordinate_names import likely_coordinates, named_coordinates
from mpi_cluster.storage.missing import NO_NUMBER, Gap, not_finite
from mpi_cluster.storage.names import CODE, NameCoder
from mpi_cluster.storage.settings import InputSettings
from mpi_cluster.storage.source import Column, Source, common_width
from mpi_cluster.storage.texts import put_text, spelling_of


@dataclass(frozen=True, kw_only=True)
class FieldColumn(Column):
    widths: dict[str, int]  # of its fields, in order


@dataclass(frozen=True, kw_only=True)
class TableSource(Source):
    tables: dict[str, Table]
    member_rows: dict[str, int]
    # The last read's place, so that reading on from there decodes nothing twice.
    _paused: dict[tuple[str, int, Hashable], Batches] = field(default_factory=dict)

    @classmethod
    def survey(cls, settings: InputSettings, files: list[str]) -> "TableSource":
        lines = listed(settings.skip_lines)
        options = Options(None, settings.key, settings.decimal, settings.encoding, lines)
        tables, notes = _open_tables(files, options), []
        if empty := [Path(path).name for path in files if path not in tables]:
            notes.append(f"Read as empty, having only a header: {listing(empty)}.")
        first = next(iter(tables.values()))
        with reading(first.path):
            names = list(map(str, settings.columns or _obvious_coordinates(first, settings)))
        coordinates = _column(tables, names, "input.columns")
        names = list(coordinates.widths)
        if settings.columns is None and first.named and names != first.names:
            notes += [] if first.findings.coordinates else [f"The coordinates: {listing(names)}."]
        for path, table in tables.items():
            with reading(path):
                table.count_rows(names[0])
            named = f"{table.path.name}: " if len(files) > 1 else ""
            notes += [named + note for note in table.findings.notes]
        column_names = [
            f"column {name}" if not first.named else name if width == 1 else f"{name}[{index}]"
            for name, width in coordinates.widths.items()
            for index in range(width)
        ]
        members: dict[str, int] = {}
        for path in files:
            parts = tables[path].members() if path in tables else []
            members |= {str(each.path): each.rows for each in parts} or {path: 0}
        return cls(
            resolved=replace(settings, columns=[*names] if first.named else [*map(int, names)]),
            files=list(members),
            member_rows=members,
            part_rows={path: table.rows for path, table in tables.items()},
            coordinates=replace(coordinates, dtype=point_type(coordinates.dtype)),
            column_names=column_names,
            notes=notes,
            withheld=first.withheld,
            tables=tables,
        )

    @property
    def file_rows(self) -> dict[str, int]:
        return self.member_rows

    def column(self, name: int | str, key: str, as_names: bool = False) -> Column:
        tables = self.tables
        first = next(iter(tables.values()))
        name = _as_spelt(str(name), first.names)
        if as_names:
            tables = {path: table.spelling_out([name]) for path, table in tables.items()}
        column = _column(tables, [name], key, others=True)
        if not column.is_text:
            return column
        if as_names:
            numeric = first.fields[first.names.index(name)].numeric
            return replace(column, coder=NameCoder(first.decimal if numeric else None))
        pieces = (batch[name] for table in tables.values() for _, batch in _read(table, [name], 0))
        dates = spelling_of(pieces, name, key, self.resolved.date_order)
        return replace(column, dtype=INSTANTS, zone=dates.zone, dates=dates, coder=None)

    def line_of(self, path: str, row: int) -> int | None:
        return self.tables[path].line_of(row)

    def release(self) -> None:
        self._paused.clear()
        if arrow := sys.modules.get("pyarrow"):
            arrow.default_memory_pool().release_unused()

    def _fill(
        self, path: str, columns: Sequence[Column], targets: list[Array], start: int, stop: int
    ) -> Iterator[tuple[int, Gap]]:
        every = dict(enumerate(cast(Sequence[FieldColumn], columns)))
        numeric = {name for each in every.values() if not each.is_text for name in each.widths}
        twice = [at for at, it in every.items() if it.is_text and numeric & set(it.widths)]
        for place in twice:  # a batch has a column as numbers or as text, not as both
            yield from self._pass(path, {place: every.pop(place)}, targets, start, stop)
        yield from self._pass(path, every, targets, start, stop)

    def _pass(
        self,
        path: str,
        columns: dict[int, FieldColumn],
        targets: list[Array],
        start: int,
        stop: int,
    ) -> Iterator[tuple[int, Gap]]:
        texts = {name: each.is_text for each in columns.values() for name in each.widths}
        names, wanted = list(texts), tuple(texts.items())
        table = self.tables[path].spelling_out([name for name in names if texts[name]])
        batches = self._paused.get((path, start, wanted)) or _read(table, names, start)
        self._paused.clear()
        for first, batch in batches:
            low, high = max(first, start), min(first + len(batch[names[0]]), stop)
            for place, column in columns.items() if low < high else []:
                target = targets[place][low - start : high - start]
                fields = {name: batch[name][low - first : high - first] for name in column.widths}
                yield from ((place, gap) for gap in _put_fields(column, fields, target, low, path))
            if high == stop:
                if stop < self.part_rows[path]:
                    self._paused[path, stop, wanted] = chain([(first, batch)], batches)
                else:
                    next(batches, None)  # lets the reader close its file
                return
        raise UserError(f"{path} has changed since the job began. Run the job again.")


def _open_tables(files: list[str], options: Options) -> dict[str, Table]:
    """Without those that have only a header, such as a frame in which nothing was found."""
    tables, faults = {}, {}
    for path in files:
        try:
            tables[path] = open_table(Path(path), options)
        except UserError as error:
            faults[path] = error
    for path, fault in faults.items():
        if not tables or not next(iter(tables.values())).is_empty_part(Path(path)):
            raise fault
    return tables


def _read(table: Table, names: list[str], start: int) -> Batches:
    with reading(table.path):
        yield from table.batches(names, start)


def _put_fields(
    column: FieldColumn, fields: Batch, target: Array, row: int, path: str
) -> Iterator[Gap]:
    left = 0
    for name, width in column.widths.items():
        if column.is_text:
            yield from put_text(column, fields[name], target, row, path)
            continue
        values = fields[name].reshape(len(target), width)
        if hasattr(values, "mask"):  # asking np.ma would load it
            yield Gap(row, row + len(target), name, NO_NUMBER, values.mask[:, 0])
            values = np.asarray(values)
        yield from not_finite(values, row, name)
        _put(target[:, left : left + width], values, row, name, path)
        left += width


def _put(target: Array, values: Array, row: int, name: str, path: str) -> None:
    if target.dtype.kind == "f":
        require_exact(values, row, name, path)
    elif values.dtype.kind == "f":  # as LAS and pandas have gaps among whole numbers
        values = np.nan_to_num(values, posinf=0, neginf=0)
        if (np.abs(values) > EXACT_INTEGERS).any() or (values % 1).any():
            raise UserError(
                f"Column {name} of {path} has long whole numbers beside gaps or fractions, so they "
                "cannot be read exactly. Fill or mend it."
            )
    target[:] = values


def _column(
    tables: dict[str, Table], names: list[str], key: str, others: bool = False
) -> FieldColumn:
    known = dict.fromkeys(next(iter(tables.values())).names)
    names = list(dict.fromkeys(_as_spelt(name, known) for name in names))
    fields: list[Field] = []
    found = {}
    for path, table in tables.items():
        with reading(f"{key}: {path}"):
            fields += table.choose(names, others)
            found[path] = {name: table.width(name) for name in names}
            if empty := [name for name in names if not found[path][name]]:
                raise UserError(f"The lists in column {empty[0]} are empty. Name another.")
    widths = {n: common_width({p: each[n] for p, each in found.items()}, key) for n in names}
    if len({(each.text, each.numeric, each.text or not each.zone) for each in fields}) > 1:
        raise UserError(f"{key}: the files differ in what {names[0]} holds, or in its time zone.")
    return FieldColumn(
        name=names[0].replace("/", "_"),
        values=tuple((name, index) for name in names for index in range(widths[name])),
        coder=NameCoder() if fields[0].text else None,
        dtype=CODE if fields[0].text else np.result_type(*{each.dtype for each in fields}),
        zone=None if fields[0].text else fields[0].zone,
        widths=widths,
    )


def _as_spelt(name: str, known: Collection[str]) -> str:
    """Case counts only where it tells two columns apart."""
    alike = [] if name in known else [each for each in known if each.lower() == name.lower()]
    return alike[0] if len(alike) == 1 else name


def _obvious_coordinates(table: Table, settings: InputSettings) -> list[str]:
    """Those that the file or their names point to, or all where none looks like anything else."""
    if table.findings.coordinates:
        return table.findings.coordinates
    taken = {_as_spelt(str(name), table.names) for name in settings.roles}
    names = [each.name for each in table.choose(None) if each.name not in taken]
    if not table.named:
        return names
    widths = {name: table.width(name) for name in names if name not in table.findings.indices}
    numbered = list(map(str, range(len(widths))))  # as pandas saves an array's columns
    if widths and list(widths) == numbered:
        return list(widths)
    likely = likely_coordinates(widths)
    lone_array = len(likely) == 1 and widths[likely[0]] > 1
    if likely and (named_coordinates(widths) or lone_array or likely == list(widths)):
        return likely
    raise UserError(
        "Name the coordinates with --columns or input.columns. These hold numbers: "
        f"{listing(names)}."
    )
