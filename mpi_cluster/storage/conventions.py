"""What a file's own attributes say of its numbers: netCDF's packing, and a snapshot's parts."""

from dataclasses import dataclass

import h5py
import numpy as np

from mpi_cluster.base.arrays import Array
from mpi_cluster.errors import UserError


@dataclass(frozen=True)
class Packing:
    """The CF conventions: a stored value means value * scale + offset, unless it is a fill."""

    scale: float
    offset: float
    fills: tuple[float, ...]

    @classmethod
    def of(cls, dataset: h5py.Dataset) -> "Packing":
        marks = [*_numbers(dataset, "_FillValue"), *_numbers(dataset, "missing_value")]
        if dataset.dtype.kind == "f":
            marks = np.array(marks).astype(dataset.dtype).tolist()
        return cls(
            next(iter(_numbers(dataset, "scale_factor")), 1.0),
            next(iter(_numbers(dataset, "add_offset")), 0.0),
            tuple(mark for mark in marks if np.isfinite(mark)),
        )

    @property
    def rescales(self) -> bool:
        return (self.scale, self.offset) != (1, 0)

    def unpack(self, values: Array, first_row: int, where: str) -> None:
        """In place."""
        for fill in self.fills:
            for row in np.flatnonzero((values == fill).any(axis=1))[:1]:
                raise UserError(
                    f"Row {first_row + row} (counting from 0) of {where} holds its fill value, "
                    f"{fill:g}, which marks it as missing. Remove or fill such rows."
                )
        if self.rescales:
            values *= self.scale
            values += self.offset


def declared_parts(file: h5py.File) -> int:
    """How many files a Gadget or SWIFT header says that the snapshot has; 1 without one."""
    counts = _numbers(file["Header"], "NumFilesPerSnapshot") if "Header" in file else []
    return int(counts[0]) if counts else 1


def _numbers(owner: h5py.HLObject, name: str) -> list[float]:
    values = np.ravel(owner.attrs.get(name, []))
    return values.astype(float).tolist() if values.dtype.kind in "iuf" else []
