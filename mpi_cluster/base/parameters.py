"""Parameters that are declared once, for the config file, the estimators and the reference page."""

import math
from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass, field, fields
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

from mpi_cluster.errors import UserError

Declared = TypeVar("Declared")

MOST_LEVELS = 256  # each one stores a label for every row


@dataclass(frozen=True)
class Kind:
    """The values that a parameter takes. `plain` turns an accepted one into built-in types."""

    description: str
    accepts: Callable[[Any], bool]
    plain: Callable[[Any], Any] = lambda value: value
    sweeps: bool = False  # whether a list asks for one clustering for each of its values

    def __or__(self, other: "Kind") -> "Kind":
        return Kind(
            f"{self.description} or {other.description}",
            lambda value: self.accepts(value) or other.accepts(value),
            lambda value: (self if self.accepts(value) else other).plain(value),
            self.sweeps or other.sweeps,
        )

    def check(self, key: str, value: Any) -> Any:
        if not self.accepts(value):
            raise UserError(f"{key} must be {self.description}, not {value!r}.")
        return self.plain(value)


def number(description: str, test: Callable[[float], bool]) -> Kind:
    """Finite numbers that pass `test`."""

    def accepts(value: Any) -> bool:
        if not isinstance(value, Real) or isinstance(value, bool):
            return False
        try:
            return math.isfinite(value) and test(float(value))
        except OverflowError:
            return False

    return Kind(description, accepts, float)


def whole(least: int) -> Kind:
    """Whole numbers from `least` up. 1e3 is one."""
    kind = number(
        f"a whole number of at least {least}", lambda x: least <= x < 2**62 and x % 1 == 0
    )
    return Kind(kind.description, kind.accepts, int)


def one_of(*words: str) -> Kind:
    description = words[0] if len(words) == 1 else f"one of {', '.join(words)}"
    return Kind(description, lambda value: isinstance(value, str) and value in words)


def list_of(item: Kind, description: str) -> Kind:
    def accepts(value: Any) -> bool:
        listed = isinstance(value, list | tuple) or np.ndim(value) == 1
        return listed and len(value) > 0 and all(map(item.accepts, value))

    return Kind(description, accepts, lambda value: [item.plain(each) for each in value])


def levels_of(item: Kind, plural: str) -> Kind:
    """A list that gives several levels in one run: see `Method.with_levels`."""
    kind = list_of(item, f"a list of up to {MOST_LEVELS} {plural}")
    return Kind(
        kind.description, lambda it: kind.accepts(it) and len(it) <= MOST_LEVELS, kind.plain, True
    )


AUTO = one_of("auto")
BOOLEAN = Kind("true or false", lambda value: isinstance(value, bool | np.bool_), bool)
COUNT = whole(1)
INTEGER = Kind("an integer", lambda v: isinstance(v, Integral) and not isinstance(v, bool), int)
NULL = Kind("null", lambda value: value is None)
NUMBER = number("a number", lambda _: True)
POSITIVE = number("a positive number", lambda value: value > 0)
TEXT = Kind("text", lambda value: isinstance(value, str) and value != "")


def listed(value: Any) -> list[Any]:
    """The value of a key that takes null, one item or a list, as a list."""
    return [] if value is None else value if isinstance(value, list) else [value]


def parameter(kind: Kind, meaning: str, default: Any = MISSING) -> Any:
    """A dataclass field that `build` checks and the reference page describes."""
    return field(default=default, metadata={"kind": kind, "meaning": meaning})


def declared(owner: Any) -> dict[str, Any]:
    """The fields of a dataclass that `parameter` made, by name."""
    return {each.name: each for each in fields(owner) if "kind" in each.metadata}


def build(cls: type[Declared], values: Mapping[Any, Any], prefix: str = "") -> Declared:
    """Make `cls` from users' values, naming any fault by its key: `prefix` plus the name."""
    known = declared(cls)
    for key in values:
        if key not in known:
            raise UserError(f"Unknown key {prefix}{key}. {suggest(str(key), list(known))}")
    checked = {}
    for name, declaration in known.items():
        if name in values:
            checked[name] = declaration.metadata["kind"].check(prefix + name, values[name])
        elif declaration.default is MISSING:
            raise UserError(f"{prefix}{name} is missing. {declaration.metadata['meaning']}")
    return cls(**checked)


def suggest(word: str, choices: list[str]) -> str:
    """A sentence that offers the choice nearest to a misspelt word, or else all of them."""
    close = get_close_matches(word, choices, n=1)
    return f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(choices)}."
