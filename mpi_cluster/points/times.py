"""Times of any type as those that a cloud holds."""

import numpy as np

from mpi_cluster.base.arrays import Array
from mpi_cluster.errors import RowError
from mpi_cluster.parallel.comm import Comm

INSTANTS = np.dtype("M8[ns]")
YEARS = range(1678, 2262)  # those that 64 bits of nanoseconds hold
YEARS_TOLD = f"from {YEARS[0]} to {YEARS[-1]}"


def as_times(comm: Comm, first_row: int, values: Array) -> Array:
    """datetime64[ns], int64 or float64, with no value changed. Collective."""
    kind, beyond = values.dtype.kind, np.empty(0, bool)
    if kind == "M" and np.can_cast(values.dtype, "M8[us]"):
        beyond = (values < np.datetime64(str(YEARS.start))) | (
            values >= np.datetime64(str(YEARS.stop))
        )
    elif values.dtype == np.uint64:
        beyond = values >= 2**63
    with comm.agreeing():
        for row in np.flatnonzero(beyond)[:1]:
            limit = YEARS_TOLD if kind == "M" else "below 2^63"
            raise RowError(
                first_row + row,
                f"(counting from 0) has the time {values[row]}, but times "
                f"must be {limit}. Mend it, or leave the row out.",
            )
    return np.ascontiguousarray(values, INSTANTS if kind == "M" else "f8" if kind == "f" else "i8")
