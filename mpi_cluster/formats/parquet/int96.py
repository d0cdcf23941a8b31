"""The timestamps of Spark, Hive and Impala, which hold more than any one unit of Arrow's."""

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from mpi_cluster.base.arrays import Array
from mpi_cluster.formats.arrow_columns import numbers
from mpi_cluster.formats.parquet.metadata import SPARK

LAST_MICROSECOND = 2**63 // 1000  # that nanoseconds can count


@dataclass(frozen=True)
class Int96:
    columns: bool  # whether there are any
    are_all_times: bool  # Arrow can write a file's times as INT96, but only all of them
    unit: str  # to read them in
    rounds: bool  # whether that unit drops nanoseconds

    @classmethod
    def of(cls, paths: list[str]) -> "Int96":
        """Nanoseconds wrap outside 1678 to 2261, so all but Spark's are read to see which fits."""
        some = others = wide = fine = False
        for path in paths:
            with pq.ParquetFile(path) as file:
                leaves = [file.schema.column(place) for place in range(len(file.schema))]
                spark = SPARK in (file.metadata.metadata or {})
            others |= any(each.logical_type.type == "TIMESTAMP" for each in leaves)
            for leaf in (n for n, each in enumerate(leaves) if each.physical_type == "INT96"):
                some, wide = True, wide or spark
                pairs = zip(*(_ticks(path, leaf, unit) for unit in ("ns", "us")), strict=True)
                for nanoseconds, microseconds in () if spark else pairs:
                    wide |= bool((abs(microseconds) > LAST_MICROSECOND).any())
                    fine |= bool((nanoseconds != microseconds * 1000).any())  # wraps as they do
        return cls(some, some and not others, "us" if wide else "ns", wide and fine)


def _ticks(path: str, leaf: int, unit: str) -> Iterator[Array]:
    with pq.ParquetFile(path, coerce_int96_timestamp_unit=unit) as file:
        for batch in file.reader.iter_batches(1 << 16, range(file.num_row_groups), [leaf]):
            column = batch.column(0)
            while not pa.types.is_timestamp(column.type):
                column = column.field(0) if pa.types.is_struct(column.type) else column.values
            yield numbers(column.drop_null().cast(pa.int64()))
