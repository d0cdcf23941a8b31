"""Parquet: a file, or a folder of parts. A column of equally long lists is several columns."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mpi_cluster.base.arrays import starts_of
from mpi_cluster.errors import UserError
from mpi_cluster.formats.arrow_columns import (
    exact_numbers,
    field_of,
    is_list,
    is_whole_decimal,
    list_lengths,
    matrix,
    spark_vectors,
    wkb_points,
)
from mpi_cluster.formats.arrow_tables import to_arrow
from mpi_cluster.formats.fields import Cells, Field, UnfitColumn
from mpi_cluster.formats.files import natural_order
from mpi_cluster.formats.parquet.geometry_types import geometry_types
from mpi_cluster.formats.parquet.int96 import Int96
from mpi_cluster.formats.parquet.labelled import write_labelled
from mpi_cluster.formats.parquet.metadata import Metadata, joined_metadata, with_range_index
from mpi_cluster.formats.reader import BATCH_BYTES, Added, Batches, Reader, SequentialReader, Tables
from mpi_cluster.formats.settings import InputSettings

GROUP_BATCHES = 3  # go into one row group of a copy, since larger groups compress better
LEAST_ROWS = 1024  # in a batch, however wide, since each column costs some calls in each


class _Part(NamedTuple):
    path: str
    # The columns that it does not store: a value from a folder's name (year=2024), or a range.
    implied: dict[str, Any]
    rows: int

    def implied_cells(self, field: pa.Field, start: int, count: int) -> pa.Array:
        value = self.implied.get(field.name)
        if isinstance(value, range):
            rows = np.arange(start, start + count)
            return _as_type(to_arrow(value.start + value.step * rows), field.type)
        return pa.repeat(pa.scalar(value, field.type), count)


class ParquetReader(SequentialReader):
    suffixes = (".parquet", ".pq")

    def __init__(self, path: Path, settings: InputSettings) -> None:
        super().__init__(path, settings)
        self._parts, self._schemas, self._writing = [], dict[str, pa.Schema](), dict[str, Any]()
        with self._failing():
            found, whole = _find_parts(path) if path.is_dir() else ({str(path): {}}, [])
            self._int96 = Int96.of(list(found))
            for name, keys in found.items():
                with pq.ParquetFile(name, coerce_int96_timestamp_unit=self._int96.unit) as file:
                    schema, index = with_range_index(_schema_of(file), file.metadata.num_rows)
                    self._parts.append(_Part(name, index | keys, file.metadata.num_rows))
                    # Equal schemas are held and sent once.
                    last = next(reversed(self._schemas.values()), schema)
                    self._schemas[name] = last if last.equals(schema, True) else schema
                    self._writing |= _codec(file.metadata)
            schemas = list(self._schemas.values())
            self._schema = schemas[0]
            if whole:
                self._schema = pa.unify_schemas(schemas + whole, promote_options="permissive")
            self._metadata = metadata = Metadata.of(self._schemas)
            empty = pa.Table.from_batches([], self._schema).drop_columns(metadata.bookkeeping)
            unpacked = _unpacked(empty, metadata).schema
        self.fields = [field_of(each) for each in unpacked]
        self.rows = sum(part.rows for part in self._parts)
        self._lists = {each.name for each in unpacked if is_list(each.type)}
        self.findings.indices += [*metadata.indices, *self._parts[0].implied]
        if metadata.geometry:  # a height does not go with degrees
            self.findings.crs = metadata.geometry.crs
            axes = list(metadata.geometry.axes)
            self.findings.coordinates += axes[:2] if axes[0].endswith("latitude") else axes

    def files(self) -> Sequence[Reader]:
        if not self.path.is_dir():
            return [self]
        return [ParquetReader(Path(part.path), self.settings) for part in self._parts]

    def field(self, name: int | str) -> Field:
        """The first of its lists give a field its width."""
        found = super().field(name)
        if found.name not in self._lists:
            return found
        with self._failing():
            for _, table in self._tables(self._stored([found.name])):
                if lengths := list_lengths(_unpacked(table, self._metadata)[found.name]):
                    return replace(found, indices=range(max(lengths)))
        return replace(found, indices=range(0))

    def batches(self, fields: Sequence[Field], start: int) -> Batches:
        if not self.rows:
            yield 0, [np.empty(0) for _ in fields]
        with self._failing():
            for first, stored in self._tables(self._stored([it.name for it in fields]), start):
                table = _unpacked(stored, self._metadata)
                yield first, [_cells(each, table[each.name]) for each in fields]

    def tables(self) -> Tables:
        yield pa.Table.from_batches([], self._schema)
        with self._failing():
            for _, table in self._tables(list(self._schema), batches=GROUP_BATCHES):
                yield pa.Table.from_arrays(table.columns, schema=self._schema)

    def has_column(self, name: str) -> bool:
        return name in self._schema.names

    def copy_obstacle(self, added: list[str], others: Sequence[Any]) -> str | None:
        if any(other._schema.names != self._schema.names for other in others):
            return "the inputs differ in their columns"
        if len(set(self._schema.names)) < len(self._schema):
            return "several of its columns have one name"
        self._joined_metadata(others)  # refuses geometries in several systems
        units = {it._int96.unit for it in (self, *others) if it._int96.columns}
        if len(units) > 1 or any(it._int96.rounds for it in (self, *others)):
            return "its INT96 times have both nanoseconds and years outside 1678 to 2261"
        return None

    def copy_with(self, added: Added, draft: Path, others: Sequence[Any]) -> None:
        options = self._writing | {"use_deprecated_int96_timestamps": self._int96.are_all_times}
        tables = [each.tables for each in (self, *others)]
        metadata, types = self._joined_metadata(others), geometry_types(self._parts[0].path)
        write_labelled(draft, tables, added, metadata, types, **options)

    def _joined_metadata(self, others: Sequence[Any]) -> dict[bytes, bytes]:
        """A part with no rows has no extent."""
        parts = [(part, it._schemas[part.path]) for it in (self, *others) for part in it._parts]
        filled = {part.path: schema for part, schema in parts if part.rows}
        return joined_metadata(filled or self._schemas)

    def _stored(self, names: list[str]) -> list[pa.Field]:
        """The columns that these names come from."""
        stems = {name.rsplit(".", cuts)[0] for name in names for cuts in range(name.count(".") + 1)}
        return [field for field in self._schema if field.name in stems]

    def _tables(
        self, fields: list[pa.Field], start: int = 0, batches: int = 1
    ) -> Iterator[tuple[int, pa.Table]]:
        """Read on from the row group that has row `start`. Columns that a part lacks are null."""
        firsts = starts_of([part.rows for part in self._parts]).tolist()
        for part, offset in zip(self._parts, firsts, strict=False):
            if offset + part.rows <= start:
                continue
            with pq.ParquetFile(
                part.path,
                buffer_size=1 << 20,
                pre_buffer=False,
                coerce_int96_timestamp_unit=self._int96.unit,
            ) as file:
                groups = range(file.metadata.num_row_groups)
                edges = offset + starts_of([file.metadata.row_group(g).num_rows for g in groups])
                groups = groups[int(np.searchsorted(edges[1:], start, "right")) :]
                first, held = int(edges[groups.start]), set(file.schema_arrow.names)
                stored = [field.name for field in fields if field.name in held]
                height = batches * _batch_rows(file.metadata)
                for batch in _read_ahead(file.iter_batches(height, list(groups), stored)):
                    columns = [
                        _as_type(batch[field.name], field.type)
                        if field.name in held
                        else part.implied_cells(field, first - offset, len(batch))
                        for field in fields
                    ]
                    yield first, pa.Table.from_arrays(columns, [field.name for field in fields])
                    first += len(batch)

    @contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except pa.ArrowTypeError as error:
            raise UserError(f"The parts are not of one table ({error}). Name each alone.") from None
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
            fault = "Some part is not Parquet, or is" if self.path.is_dir() else "The file is"
            raise UserError(f"{fault} truncated or damaged ({error}). Write it again.") from None


def _find_parts(folder: Path) -> tuple[dict[str, dict[str, Any]], list[pa.Schema]]:
    """Each part with its keys, in natural order; and a schema of the keys."""
    import pyarrow.dataset as ds  # slow to load

    if (folder / "_delta_log").exists():
        raise UserError("This is a Delta table, which keeps deleted rows. Export it as Parquet.")
    found = ds.dataset(folder, format="parquet", partitioning="hive")
    parts = sorted(found.get_fragments(), key=lambda part: natural_order(part.path))
    if not parts:
        raise UserError("This folder holds no Parquet file.")
    keys = {part.path: ds.get_partition_keys(part.partition_expression) for part in parts}
    named = {name for each in keys.values() for name in each}
    return keys, [pa.schema(field for field in found.schema if field.name in named)]


def _read_ahead(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Decode the next batch while the caller works on this one."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield batch


def _cells(field: Field, stored: pa.ChunkedArray) -> Cells:
    column = stored.chunk(0) if stored.num_chunks == 1 else stored.combine_chunks()
    if field.text:
        texts = column.cast(pa.string()) if pa.types.is_time(column.type) else column
        return texts.cast(pa.large_binary())
    if is_whole_decimal(column.type):
        try:
            column = column.cast(pa.int64())
        except pa.ArrowInvalid:
            fault = f"column {field.name} has whole numbers of more than 64 bits"
            raise UnfitColumn(field.name, fault) from None
    if not is_list(column.type):
        return exact_numbers(column)
    if not field.width or not list_lengths(column) <= {field.width}:
        fault = f"the lists in column {field.name} are empty or differ in length"
        raise UnfitColumn(field.name, fault)
    return matrix(column, field.width)


def _as_type(column: pa.Array, kind: pa.DataType) -> pa.Array:
    return column if column.type == kind else column.cast(kind)


def _codec(metadata: pq.FileMetaData) -> dict[str, str]:
    """The file's compression, as an option for the writer."""
    if not metadata.num_row_groups or not metadata.num_columns:
        return {}
    name: str = metadata.row_group(0).column(0).compression
    return {"compression": {"UNCOMPRESSED": "none", "LZ4_RAW": "lz4"}.get(name, name)}


def _schema_of(file: pq.ParquetFile) -> pa.Schema:
    """The file's schema, with any metadata that was added after Arrow stored it."""
    later = {k: v for k, v in (file.metadata.metadata or {}).items() if k != b"ARROW:schema"}
    schema = file.schema_arrow
    return schema.with_metadata((schema.metadata or {}) | later) if later else schema


def _unpacked(table: pa.Table, metadata: Metadata) -> pa.Table:
    """Make lists of Spark's vectors, and a column of each geometry axis and struct field."""
    names: list[str] = []
    columns = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        if metadata.geometry and name == metadata.geometry.column:
            stored = column.combine_chunks()
            stored = getattr(stored, "storage", stored)  # of an extension type
            axes = stored.flatten() if pa.types.is_struct(stored.type) else wkb_points(stored).T
            names += metadata.geometry.axes
            columns += [axes[place] for place in metadata.geometry.axes.values()]
        else:
            names.append(name)
            columns.append(
                spark_vectors(column.combine_chunks()) if name in metadata.vectors else column
            )
    return pa.Table.from_arrays(columns, names).flatten()


def _batch_rows(metadata: pq.FileMetaData) -> int:
    if metadata.num_row_groups == 0:
        return 1
    group = metadata.row_group(0)
    values = sum(group.column(place).num_values for place in range(group.num_columns))
    return int(max(BATCH_BYTES * group.num_rows // max(8 * values, 1), LEAST_ROWS))
