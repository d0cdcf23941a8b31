"""Plain HDF5, as far as it is written again with labels. `storage` reads it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mpi_cluster.formats.base import Labels, Original, Records
from mpi_cluster.storage.labelled import RowsHome
from mpi_cluster.storage.signatures import HDF5_SUFFIXES


class Hdf5Original(Original):
    suffixes = HDF5_SUFFIXES

    def __init__(self, home: RowsHome) -> None:
        self.path, self.rows, self._home = Path(home.path), home.rows, home

    @property
    def names(self) -> list[str]:
        return self._home.taken

    def records(self) -> Records:
        from mpi_cluster.formats.arrow_tables import from_arrays

        return map(from_arrays, self._home.pieces())

    def copy_obstacle(self, others: Sequence[Original]) -> str | None:
        if not self._home.self_contained:
            return f"{self.path} keeps data in other files, which a copy would lack"
        return super().copy_obstacle(others)

    def copy(self, others: Sequence[Any], draft: Path, labels: Labels) -> None:
        self._home.copy(draft, labels.name, labels.dtype, labels.take)
