"""Writing Arrow tables as a CSV or Parquet file."""

import csv
import io
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from mpi_cluster.formats.arrow_columns import FLOATS
from mpi_cluster.formats.arrow_tables import cell_text
from mpi_cluster.formats.arrow_texts import texts_of

# If nearly all of a sample of floats differ, the column would overflow Parquet's dictionary page.
DICTIONARY_SAMPLE, NEARLY_ALL = 1 << 14, 0.95
# A spreadsheet runs a cell that starts so, unless it is only a number.
FORMULA = r"^(\s*[=+\-@]|[\t\r])"
SIGNED_NUMBER = r"^\s*[-+](\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?$"


def write_parquet(
    draft: Path, tables: Iterable[pa.Table], schema: pa.Schema | None, **options: Any
) -> None:
    """Write each table as a row group, cast to `schema` or else to the first table's."""
    import pyarrow.parquet as pq

    tables = iter(tables)
    first = next(tables)
    schema = schema or first.schema
    first = first if len(first) else next(filter(len, tables), first)
    pairs = zip(first.column_names, first.columns, strict=True)
    repetitive = [name for name, column in pairs if not _is_varied(column)]
    with pq.ParquetWriter(draft, schema, use_dictionary=repetitive, **options) as file:
        for table in filter(len, chain([first], tables)):
            file.write_table(table if table.schema == schema else table.cast(schema), len(table))


def _is_varied(column: pa.ChunkedArray) -> bool:
    """Whether Parquet would build a dictionary of its values only to give it up."""
    sample = column[:DICTIONARY_SAMPLE]
    return column.type in FLOATS and len(sample.unique()) > NEARLY_ALL * len(sample)


def write_csv(draft: Path, tables: Iterable[pa.Table]) -> None:
    from pyarrow import csv as arrow_csv

    with draft.open("wb") as file:
        for table in tables:
            pairs = zip(table.column_names, table.columns, strict=True)
            names, columns = zip(*chain.from_iterable(_cells(*p) for p in pairs), strict=True)
            if not file.tell():
                header = io.StringIO()
                csv.writer(header).writerow(_without_formulas(texts_of(names)).to_pylist())
                file.write(header.getvalue().removesuffix("\r\n").encode() + b"\n")
            flat = pa.Table.from_arrays(columns, names)
            arrow_csv.write_csv(flat, file, arrow_csv.WriteOptions(include_header=False))


def _cells(name: str, column: pa.ChunkedArray) -> Iterator[tuple[str, pa.ChunkedArray]]:
    """A column as those that a CSV can hold."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        yield from _cells(name, column.cast(kind.value_type))
    elif pa.types.is_struct(kind):
        for field, part in zip(kind, column.flatten(), strict=True):
            yield from _cells(f"{name}.{field.name}", part)
    elif pa.types.is_fixed_size_list(kind):
        for index in range(kind.list_size):
            yield from _cells(f"{name}_{index}", pc.list_element(column, index))
    elif pa.types.is_floating(kind):
        column = column.cast(pa.float32()) if kind == pa.float16() else column
        gaps = pc.is_nan(column)
        yield name, pc.if_else(gaps, None, column) if pc.any(gaps).as_py() else column
    elif pa.types.is_primitive(kind) or pa.types.is_decimal(kind):
        yield name, column
    elif kind in (pa.string(), pa.large_string()):
        yield name, _without_formulas(column)
    else:
        texts = [each.hex() if isinstance(each, bytes) else each for each in column.to_pylist()]
        yield name, _without_formulas(pa.array(list(map(cell_text, texts)), pa.string()))


def _without_formulas(texts: pa.Array) -> pa.Array:
    """Put an apostrophe before each text that a spreadsheet would run."""
    number = pc.match_substring_regex(texts, SIGNED_NUMBER)
    return pc.if_else(number, texts, pc.replace_substring_regex(texts, FORMULA, r"'\1"))
