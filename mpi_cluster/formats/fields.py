"""The columns of one file, and the cells that are read from them."""

from collections.abc import Collection
from dataclasses import dataclass
from math import prod
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from mpi_cluster.base.arrays import Array
from mpi_cluster.errors import UserError

if TYPE_CHECKING:
    import pyarrow as pa

# Numbers and dates are missing where they are not finite, or masked: that keeps long whole numbers
# exact beside gaps. Text is NumPy's or Arrow's, and missing where it is empty or null.
Cells: TypeAlias = "Array | pa.Array"


MASK = ".mask"  # ends the name of the column in which astropy stores another's mask


class NoSuchColumn(UserError):
    pass


class UnfitColumn(UserError):
    """A column that turns out, only as it is read, not to fit in an array of numbers."""

    def __init__(self, name: str, fault: str) -> None:
        super().__init__(f"{fault[0].upper()}{fault[1:]}. Pick other columns with --columns.")
        self.name, self.fault = name, fault


@dataclass(frozen=True)
class Field:
    """A column of one file."""

    name: str
    dtype: np.dtype[Any] | None  # None where it holds neither numbers nor dates
    zone: str | None = None  # of dates
    text: bool = False  # if so, its cells are read as text, even if they spell dates
    indices: range | tuple[int, ...] = range(1)  # which values of a stored row it has
    array: str = ""  # the name of what holds them, if that is not its own
    unit: str = ""  # as the file states it, such as degrees_north or days since 2024-05-01
    mask: "Field | None" = None  # which is true where this one is missing
    zero_padded: bool = False  # numbers written like 007, which as identifiers must stay text

    @staticmethod
    def of(name: str, dtype: np.dtype[Any], unit: str = "") -> "Field":
        """A field for the type of one row's value, which may be an array."""
        readable = dtype.base.kind in "biufM" and dtype.itemsize > 0
        kind = dtype.base.newbyteorder("=") if readable else None
        return Field(name, kind, None, dtype.kind in "SU", range(prod(dtype.shape)), unit=unit)

    @property
    def numeric(self) -> bool:
        return self.dtype is not None and self.dtype.kind != "M"

    @property
    def width(self) -> int:
        return len(self.indices)

    @property
    def stored_as(self) -> str:
        return self.array or self.name


def match_name(name: str, known: Collection[str]) -> str:
    """The known name that a user means. Case counts only if names differ in nothing else."""
    alike = [] if name in known else [each for each in known if each.lower() == name.lower()]
    return alike[0] if len(alike) == 1 else name
