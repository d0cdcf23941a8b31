"""Parquet: a file, or a folder of parts. A column of equally long lists becomes a 2-D dataset."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from mpi_cluster.errors import UserError
from mpi_cluster.formats.base import BATCH_BYTES, Batches, Findings, Options, choose_columns
from mpi_cluster.formats.parquet_columns import (
    holds_numbers,
    is_list,
    list_lengths,
    matrix,
    numbers,
    spark_vectors,
    wkb_points,
)
from mpi_cluster.formats.parquet_metadata import Metadata
from mpi_cluster.storage.files import natural_order


def read(path: Path, options: Options, findings: Findings) -> Batches:
    try:
        yield from _batches(_Parts(path), options, findings)
    except pa.ArrowTypeError as error:
        raise UserError(f"The parts are not of one table ({error}). Convert each alone.") from None
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
        fault = "Some part is not Parquet, or is" if path.is_dir() else "The file is"
        raise UserError(f"{fault} truncated or damaged ({error}). Write it again.") from None


class _Parts:
    """One table, with a column for each key in its folders' names, as in year=2024."""

    def __init__(self, path: Path) -> None:
        if (path / "_delta_log").exists():
            raise UserError(
                "This is a Delta table, which keeps deleted rows. Export it as Parquet."
            )
        found = ds.dataset(path, format="parquet", partitioning="hive" if path.is_dir() else None)
        self.parts = sorted(found.get_fragments(), key=lambda part: natural_order(part.path))
        if not self.parts:
            raise UserError("This folder holds no Parquet file.")
        schemas = [part.physical_schema for part in self.parts]
        self.schema = pa.unify_schemas([found.schema, *schemas], promote_options="permissive")
        self.metadata = Metadata.of(schemas)

    def tables(self, names: list[str]) -> Iterator[pa.Table]:
        """The stored columns that these names come from, with nulls where a part lacks one."""
        fields = [f for f in self.schema if any(f"{n}.".startswith(f"{f.name}.") for n in names)]
        for part in self.parts:
            keys = ds.get_partition_keys(part.partition_expression)
            with pq.ParquetFile(part.path, buffer_size=1 << 16, pre_buffer=False) as file:
                stored = [field.name for field in fields if field.name in file.schema_arrow.names]
                for batch in file.iter_batches(_batch_rows(file.metadata), columns=stored):
                    columns = [
                        batch[field.name].cast(field.type)
                        if field.name in stored
                        else pa.repeat(pa.scalar(keys.get(field.name), field.type), len(batch))
                        for field in fields
                    ]
                    yield pa.table(columns, [field.name for field in fields])


def _batches(parts: _Parts, options: Options, findings: Findings) -> Batches:
    metadata = parts.metadata
    empty = _unpacked(parts.schema.empty_table().drop_columns(metadata.bookkeeping), metadata)
    numeric = list(map(holds_numbers, empty.schema.types))
    places = choose_columns(empty.column_names, numeric, options, findings)
    names = [empty.column_names[place] for place in places]
    findings.indices += metadata.indices
    findings.indices += ds.get_partition_keys(parts.parts[0].partition_expression)
    if metadata.geometry:  # a height does not go with degrees
        axes = list(metadata.geometry.axes)
        findings.coordinates += axes[:2] if axes[0].endswith("latitude") else axes
    if not any(part.metadata.num_rows for part in parts.parts):
        yield {name: np.empty(0) for name in names}
    widths = {name: _first_length(parts, name) for name in names if is_list(empty[name].type)}
    for table in (_unpacked(stored, metadata) for stored in parts.tables(names)):
        batch = {}
        for name in list(names):
            column = table[name].combine_chunks()
            if name not in widths:
                batch[name] = numbers(column)
            elif widths[name] and list_lengths(column) <= {widths[name]}:
                batch[name] = matrix(column, widths[name])
            elif options.columns is None and len(names) > 1:
                names.remove(name)
                findings.notes.append(f"Left out, since its lists differ in length: {name}.")
            else:
                raise UserError(
                    f"The lists in column {name} are empty or differ in length. Fill them, or pick "
                    "other columns with --columns."
                )
        yield batch


def _unpacked(table: pa.Table, metadata: Metadata) -> pa.Table:
    """With vectors as lists, and a column for each axis of the geometry and field of a struct."""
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
    return pa.table(columns, names).flatten()


def _first_length(parts: _Parts, name: str) -> int:
    for table in parts.tables([name]):
        if lengths := list_lengths(_unpacked(table, parts.metadata)[name]):
            return max(lengths)
    return 0


def _batch_rows(metadata: pq.FileMetaData) -> int:
    if metadata.num_row_groups == 0:
        return 1
    group = metadata.row_group(0)
    values = sum(group.column(place).num_values for place in range(group.num_columns))
    return int(max(BATCH_BYTES * group.num_rows // max(8 * values, 1), 1024))
