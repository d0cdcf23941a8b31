"""The conditions of `input.where`. They are parsed, and nothing in them is ever run."""

import operator
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import reduce
from typing import Any

import numpy as np

from mpi_cluster.base.arrays import Array, Bools
from mpi_cluster.errors import UserError
from mpi_cluster.tables.columns import Column, TextDates
from mpi_cluster.tables.schema import Name, Schema, single

KEY = "input.where"
COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}
EQUALITIES = ("==", "!=", "in", "not in")
NAME = r"""(?P<name>"[^"]+"|'[^']+'|[^<>=!]+?)"""
VALUE = r""" *"[^"]*" *| *'[^']*' *|(?! *["'<>=])[^,]+"""
FORMS = (
    re.compile(rf"{NAME} *(?P<test>{'|'.join(COMPARISONS)}) *(?P<values>{VALUE})"),
    re.compile(rf"{NAME} +(?P<test>in|not in) *\[(?P<values>(?:{VALUE})(?:,(?:{VALUE}))*)\]"),
)
NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
BOOLEANS = {"true": 1, "false": 0}
# Text may spell a boolean in either way, and a condition means the same as on a stored one.
BOOLEAN_SPELLINGS = {word: pair for pair in (("true", "1"), ("false", "0")) for word in pair}
DAY = re.compile(r"""["']?(\d{1,4}[-/.]\d\d?[-/.]\d|\d{8}\b)""")
# Without quotes, text that has these in it is more likely meant as several conditions.
LOGIC = re.compile(r"[<>=|]|&&| (or|OR) ")
WHOLE = re.compile(r"[-+]?[0-9]{1,20}")


@dataclass(frozen=True)
class Condition:
    text: str
    column: Column
    test: str
    values: tuple[Any, ...]

    @classmethod
    def parse(cls, text: str, schema: Schema) -> "Condition":
        text = text.strip()
        found = next(filter(None, (form.fullmatch(text) for form in FORMS)), None)
        if found is None:
            raise _malformed(text)
        name = int(found["name"]) if found["name"].isdecimal() else _unquoted(found["name"])
        test, words = found["test"], [each.strip() for each in re.findall(VALUE, found["values"])]
        stored = schema.first_field(name, KEY)
        numbers = all(NUMBER.fullmatch(it) or it.lower() in BOOLEANS for it in words)
        if stored.numeric and numbers:
            column = single(schema.numbers(name, KEY), KEY)
            return cls(text, column, test, tuple(_number(each, column) for each in words))
        as_text = test in EQUALITIES and (stored.text or all(it != _unquoted(it) for it in words))
        if as_text and (matches := _matches(schema, name, words, text)):
            return cls(text, matches, "==" if test in ("==", "in") else "!=", (True,))
        if stored.text and not all(map(DAY.match, words)) and stored.dtype is None:
            raise _malformed(text, "text is compared only with ==, !=, in and not in")
        column = schema.single(name, KEY)
        if column.dtype.kind != "M":
            quotable = schema.is_text(name, KEY)
            raise _malformed(
                text, f"{column.name} holds numbers{', and text needs quotes' * quotable}"
            )
        moments = [_moment(word, column, text) for word in words]
        if isinstance(column, TextDates) and not any(each.tzinfo for each in moments):
            # Text has an offset in each row, as of summer time, and no zone that holds for all.
            as_written = replace(column.date_format, as_written=bool(column.zone))
            column = replace(column, zone=None, date_format=as_written)
        return cls(text, column, test, tuple(_instant(each, column, text) for each in moments))

    def holds(self, values: Array) -> Bools:
        """A plain number is compared in the column's own type, so that 0.1 equals float32's."""
        with np.errstate(over="ignore"):
            if self.test in COMPARISONS:
                return np.asarray(COMPARISONS[self.test](values, self.values[0]))
            among: Bools = reduce(operator.or_, (values == each for each in self.values))
        return among if self.test == "in" else ~among


def _unquoted(word: str) -> str:
    return word[1:-1] if len(word) > 1 and word[0] == word[-1] in "'\"" else word


def _number(word: str, column: Column) -> int | float:
    if word.lower() in BOOLEANS:
        return BOOLEANS[word.lower()]
    return int(word) if WHOLE.fullmatch(word) and column.dtype.kind in "iu" else float(word)


def _matches(schema: Schema, name: Name, words: list[str], text: str) -> Column | None:
    """None where the column holds no text, or the words and the column are both dates."""
    from mpi_cluster.tables.dates import NoDates  # these load Arrow
    from mpi_cluster.tables.matches import Matches

    if not schema.is_text(name, KEY):
        return None
    if all(map(DAY.match, words)):
        with suppress(NoDates):
            if schema.single(name, KEY).dtype.kind == "M":
                return None
    if any(LOGIC.search(word) for word in words if word == _unquoted(word)):
        raise _malformed(text)
    fields, any_case = (
        schema.texts(name, KEY),
        all(word.lower() in BOOLEAN_SPELLINGS for word in words),
    )
    plain = tuple(_unquoted(word).strip() for word in words)
    if any_case:
        plain = tuple(spelling for word in words for spelling in BOOLEAN_SPELLINGS[word.lower()])
    return Matches(
        name=str(name), dtype=np.dtype(bool), fields=fields, words=plain, any_case=any_case
    )


def _moment(value: str, column: Column, text: str) -> datetime:
    try:
        return datetime.fromisoformat(_unquoted(value))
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


def _malformed(text: str, since: str = "") -> UserError:
    return UserError(
        f"{KEY}: {text!r} is not a condition{since and ', since '}{since}. Write COLUMN OP VALUE "
        f"with one of {' '.join(COMPARISONS)}, or COLUMN in [VALUE, ...]. For several, give a list."
    )
