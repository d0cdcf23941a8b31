"""What astropy's formats have in common: their faults, their masks, and a choice of table."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from mpi_cluster.base.arrays import Array
from mpi_cluster.base.wording import listing
from mpi_cluster.errors import UserError
from mpi_cluster.formats.fields import Field, match_name
from mpi_cluster.formats.settings import InputSettings


@contextmanager
def through_astropy() -> Iterator[None]:
    """Turn astropy's errors into a `UserError`, and silence its pedantic warnings."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (UserError, MemoryError):
        raise
    except Exception as error:  # it raises every kind, some of them its own
        words = str(error).strip().partition("\n")[0][:200].removeprefix("None:")
        raise UserError(f"astropy cannot read it ({words}). Mend it, or write it again.") from None


def cells_of(field: Field, stored: Any) -> Array:
    """A field's cells from one of astropy's columns, which may be masked."""
    values, absent = np.asarray(np.ma.getdata(stored)), np.ma.getmaskarray(stored)
    if field.text:
        return np.where(absent, b"" if values.dtype.kind == "S" else "", values)
    if field.dtype is not None:
        shape = (len(values), field.width) if field.width > 1 else (len(values),)
        values, absent = values.astype(field.dtype).reshape(shape), absent.reshape(shape)
    return np.ma.array(values, mask=absent) if absent.any() else values


def chosen_table(tables: Mapping[int, tuple[str, list[str]]], settings: InputSettings) -> int:
    """The number of the table to read. `tables` gives each one's name and column names."""
    if not tables:
        raise UserError("It holds no table, such as a catalogue of sources. Name another file.")
    wanted, key = list(map(str, settings.columns or [])), str(settings.key).lower()
    if settings.key is not None:
        found = [n for n, (name, _) in tables.items() if key in (str(n), name.lower())]
    else:
        found = [
            n for n, (_, own) in tables.items() if all(match_name(c, own) in own for c in wanted)
        ]
        found = found or [*tables]
    if len(found) != 1:
        words = [
            f"{number} ({name})" if name else str(number) for number, (name, _) in tables.items()
        ]
        raise UserError(f"Its tables are {listing(words)}. Pick one with --key.")
    return found[0]
