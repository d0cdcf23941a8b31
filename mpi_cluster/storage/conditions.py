"""The conditions of `input.where`. They are parsed, and nothing in them is ever run."""

import operator
import re
from dataclasses import dataclass, replace
from datetime import datetime
from functools import reduce
from typing import Any

import numpy as np

from mpi_cluster.base.arrays import Array, Bools
from mpi_cluster.errors import UserError
from mpi_cluster.storage.source import Column, Source

KEY = "input.where"
COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}
NAME = r"""(?P<name>"[^"]+"|'[^']+'|[^<>=!]+?)"""
FORMS = (
    re.compile(rf"{NAME} *(?P<test>{'|'.join(COMPARISONS)}) *(?P<values>[^,]+)"),
    re.compile(rf"{NAME} +(?P<test>in|not in) *\[(?P<values>.+)\]"),
)
NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
WHOLE = re.compile(r"[-+]?[0-9]{1,20}")


@dataclass(frozen=True)
class Condition:
    text: str
    column: Column
    test: str
    values: tuple[Any, ...]

    @classmethod
    def parse(cls, text: str, source: Source) -> "Condition":
        text = text.strip()
        found = next(filter(None, (form.fullmatch(text) for form in FORMS)), None)
        if found is None:
            raise _malformed(text)
        name = found["name"]
        quoted = name[0] == name[-1] in "'\""
        column = source.single_column(
            name[1:-1] if quoted else int(name) if name.isdecimal() else name, KEY
        )
        words = [each.strip() for each in found["values"].split(",")]
        if column.dtype.kind != "M":
            return cls(text, column, found["test"], tuple(_number(w, column, text) for w in words))
        moments = [_moment(word, column, text) for word in words]
        if column.dates and column.zone and not any(each.tzinfo for each in moments):
            # Text has an offset in each row, as of summer time, and no zone that holds for all.
            column = replace(column, zone=None, dates=replace(column.dates, as_written=True))
        return cls(text, column, found["test"], tuple(_instant(m, column, text) for m in moments))

    def holds(self, values: Array) -> Bools:
        """A plain number is compared in the column's own type, so that 0.1 equals float32's."""
        with np.errstate(over="ignore"):
            if self.test in COMPARISONS:
                return np.asarray(COMPARISONS[self.test](values, self.values[0]))
            among: Bools = reduce(operator.or_, (values == each for each in self.values))
        return among if self.test == "in" else ~among


def _number(value: str, column: Column, text: str) -> int | float:
    if not NUMBER.fullmatch(value):
        raise _malformed(text)
    return int(value) if WHOLE.fullmatch(value) and column.dtype.kind in "iu" else float(value)


def _moment(value: str, column: Column, text: str) -> datetime:
    try:
        return datetime.fromisoformat(value.strip("'\""))
    except ValueError as error:
        raise UserError(
            f"{KEY}: in {text!r}, {column.name} holds dates. Compare it with one such as "
            f"2024-05-17 or 2024-05-17T08:30 ({error})."
        ) from None


def _instant(moment: datetime, column: Column, text: str) -> np.datetime64:
    """A time without a zone is in the column's."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if moment.tzinfo and not column.zone:
        raise UserError(f"{KEY}: {column.name} has no time zone. Take the zone out of {text!r}.")
    instant = pa.scalar(moment, pa.timestamp("us", moment.tzinfo and "UTC"))
    if column.zone and not moment.tzinfo:
        try:
            instant = pc.assume_timezone(instant, column.zone)
        except pa.ArrowInvalid as error:  # such as an hour that the clocks repeat
            raise UserError(f"{KEY}: give {text!r} an offset, such as +02:00 ({error}).") from None
    return np.datetime64(instant.value, "us")


def _malformed(text: str) -> UserError:
    return UserError(
        f"{KEY}: {text!r} is not a condition. Write COLUMN OP NUMBER with one of "
        f"{' '.join(COMPARISONS)}, or COLUMN in [NUMBER, ...]. For several, give a list."
    )
