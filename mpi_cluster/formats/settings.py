"""The config's `input` section."""

from dataclasses import dataclass, replace

from mpi_cluster.base.parameters import (
    BOOLEAN,
    COUNT,
    NULL,
    TEXT,
    Kind,
    list_of,
    listed,
    one_of,
    parameter,
    whole,
)
from mpi_cluster.points.cloud import ROLES
from mpi_cluster.points.column_scales import SCALE

COLUMN = TEXT | whole(0)
BY_FILE = "file"  # as input.group
_COLUMNS = list_of(COLUMN, "a list of two")
DAY_AND_CLOCK = replace(_COLUMNS, accepts=lambda it: _COLUMNS.accepts(it) and len(it) == 2)
DECIMAL_MARK = Kind('"." or ","', one_of(".", ",").accepts)


@dataclass(frozen=True)
class InputSettings:
    path: str | list[str] = parameter(
        TEXT | list_of(TEXT, "a list of paths"),
        "A file, a folder of Parquet parts, a list, or a glob, whose files follow in natural "
        "order.",
    )
    dataset: str | None = parameter(
        TEXT | NULL, "HDF5: the dataset or group to read. Needed where the file has several.", None
    )
    columns: list[int | str] | None = parameter(
        list_of(COLUMN, "a list of column names or of indices from 0") | NULL,
        "The coordinates: columns of a table or of a 2-D dataset, or datasets of a group.",
        None,
    )
    transpose: bool | None = parameter(
        BOOLEAN | NULL,
        "HDF5: true for a dataset stored as (columns, rows). A MATLAB file says so itself.",
        None,
    )
    scale: list[float] | str | None = parameter(
        SCALE | NULL,
        "A factor for each column, applied before distances are taken. standard is 1 over each "
        "column's standard deviation.",
        None,
    )
    weights: int | str | None = parameter(
        COLUMN | NULL, "The dataset, field or column that holds each point's weight.", None
    )
    group: int | str | None = parameter(
        COLUMN | NULL,
        "A column of whole numbers or text, or the word file. No cluster spans two groups.",
        None,
    )
    time: int | str | list[int | str] | None = parameter(
        COLUMN | DAY_AND_CLOCK | NULL,
        "A column of dates or numbers, or one of days and one of times of day. It goes with "
        "method.time_eps.",
        None,
    )
    height: int | str | None = parameter(
        COLUMN | NULL, "peaks: a column to climb in place of the density, such as z.", None
    )
    date_order: str | None = parameter(
        one_of("dmy", "mdy", "ymd") | NULL,
        "Of dates in text such as 03/04/2020, where the column leaves a doubt.",
        None,
    )
    where: str | list[str] | None = parameter(
        TEXT | list_of(TEXT, "a list of conditions") | NULL,
        "Conditions that a row must all meet, such as z > 1.5. Other rows are left out.",
        None,
    )
    missing: str = parameter(
        one_of("refuse", "skip"),
        "Refuse a row with NaN, a fill value or no stored data, or leave it out.",
        "refuse",
    )
    decimal: str | None = parameter(
        DECIMAL_MARK | NULL, "Text: the decimal mark, where the numbers leave a doubt.", None
    )
    encoding: str = parameter(TEXT, "Text: its encoding, such as cp1252 or utf-16.", "utf-8")
    skip_lines: int | list[int] | None = parameter(
        COUNT | list_of(COUNT, "a list of them") | NULL,
        "Text: the lines, counted from 1, that are no part of the table.",
        None,
    )
    key: int | str | None = parameter(
        TEXT | whole(0) | NULL,
        "The table of a pandas store, a FITS file or a VOTable that has several.",
        None,
    )

    @property
    def roles(self) -> list[int | str]:
        """The columns that have another use, and so are coordinates only if they are listed."""
        return [name for role in ROLES for name in listed(getattr(self, role))]
