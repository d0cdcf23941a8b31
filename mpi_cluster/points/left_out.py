"""Rows of the input that are not clustered, and the way back to all of them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from mpi_cluster.base.arrays import Array, Bools, Ints
from mpi_cluster.errors import RowError
from mpi_cluster.points.cloud import Cloud


@dataclass(frozen=True)
class Kept:
    """Which of this rank's rows are in the cloud."""

    mask: Bools | None  # None for all
    first: int = 0  # the rank's first row in the input

    def rows(self, cloud: Cloud) -> Ints:
        """Of the input, for each point."""
        own = np.arange(len(cloud.points)) if self.mask is None else np.flatnonzero(self.mask)
        return self.first + own

    def only(self, values: Array) -> Array:
        """From a value for each row to one for each point."""
        return values if self.mask is None else values.compress(self.mask, axis=0)

    def restored(self, values: Array, others: Any) -> Array:
        """From a value for each point to one for each row."""
        if self.mask is None:
            return values
        restored = np.full((len(self.mask), *values.shape[1:]), others, values.dtype)
        restored[self.mask] = values
        return restored

    @contextmanager
    def naming_input_rows(self, cloud: Cloud) -> Iterator[None]:
        """A method refuses a row, on all ranks alike, by its number among those that it got."""
        try:
            yield
        except RowError as error:
            own = error.row - cloud.first_row
            row = self.rows(cloud)[own] if 0 <= own < len(cloud.points) else 0
            raise RowError(cloud.comm.total(row), error.fault) from None
