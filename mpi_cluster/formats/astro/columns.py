"""What astropy's formats have in common: their faults, their masks, and a choice of table."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from mpi_cluster.base.arrays import Array
from mpi_cluster.base.wording import listing
from mpi_cluster.errors import UserError
from mpi_cluster.formats.fields import Field, as_spelt
from mpi_cluster.formats.settings import InputSettings


@contextmanager
def through_astropy() -> Iterator[None]:
    """Its warnings are of a standard's letter, such as a unit's spelling."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (UserError, MemoryError):
        raise
    except Exception as error:  # it raises every kind, some of them its own
        told = str(error).strip().partition("\n")[0][:200].removeprefix("None:")
        raise UserError(f"astropy cannot read it ({told}). Mend it, or write it again.") from None


def cells_of(field: Field, stored: Any) -> Array:
    """From an array, masked or not."""
    values, absent = np.asarray(np.ma.getdata(stored)), np.ma.getmaskarray(stored)
    if field.text:
        return np.where(absent, b"" if values.dtype.kind == "S" else "", values)
    if field.dtype is not None:
        shape = (len(values), field.width) if field.width > 1 else (len(values),)
        values, absent = values.astype(field.dtype).reshape(shape), absent.reshape(shape)
    return np.ma.array(values, mask=absent) if absent.any() else values


def chosen_table(tables: Mapping[int, tuple[str, list[str]]], settings: InputSettings) -> int:
    """Of tables by number, each with its name and its columns'."""
    if not tables:
        raise UserError("It holds no table, such as a catalogue of sources. Name another file.")
    wanted, key = list(map(str, settings.columns or [])), str(settings.key).lower()
    if settings.key is not None:
        found = [n for n, (name, _) in tables.items() if key in (str(n), name.lower())]
    else:
        found = [
            n for n, (_, own) in tables.items() if all(as_spelt(c, own) in own for c in wanted)
        ]
        found = found or [*tables]
    if len(found) != 1:
        told = [
            f"{number} ({name})" if name else str(number) for number, (name, _) in tables.items()
        ]
        raise UserError(f"Its tables are {listing(told)}. Pick one with --key.")
    return found[0]
