"""What a dataset's attributes say that its numbers mean, after netCDF and the CF conventions."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np

from mpi_cluster.base.arrays import Array, Bools
from mpi_cluster.formats.crs import EAST, NORTH
from mpi_cluster.formats.hdf5.attributes import numbers_attribute, text_attribute
from mpi_cluster.formats.hdf5.producers import is_netcdf

# What netCDF stores for a masked value where there is no _FillValue. Bytes have none to spare.
NETCDF_FILLS = {
    "i2": -(2**15) + 1,
    "u2": 2**16 - 1,
    "i4": -(2**31) + 1,
    "u4": 2**32 - 1,
    "i8": -(2**63) + 2,
    "u8": 2**64 - 2,
    "f4": 15 * 2.0**119,
    "f8": 15 * 2.0**119,
}
SIGNS = {"true": "u", "false": "i"}  # by _Unsigned
# netCDF's, NeXus's, Gadget's and SWIFT's.
UNITS = (
    "units",
    "unit",
    "to_cgs",
    "Conversion factor to CGS (not including cosmological corrections)",
)
ANGLES = {"latitude": NORTH, "longitude": EAST}  # by standard_name


@dataclass(frozen=True)
class CfEncoding:
    """A stored value, seen as `packed`, means value * scale + offset unless it is missing."""

    packed: np.dtype[Any]
    scale: float = 1
    offset: float = 0
    fills: tuple[float, ...] = ()
    lowest: float = -math.inf  # of the valid values, packed
    highest: float = math.inf

    @classmethod
    def of(cls, dataset: h5py.Dataset, stored: np.dtype[Any]) -> "CfEncoding":
        sign = SIGNS.get(text_attribute(dataset, "_Unsigned").lower(), stored.kind)
        packed = np.dtype(stored.str.replace(stored.kind, sign)) if stored.kind in "iu" else stored
        scale = float(next(iter(numbers_attribute(dataset, "scale_factor")), 1))
        offset = float(next(iter(numbers_attribute(dataset, "add_offset")), 0))

        def marks(name: str) -> list[float]:
            return _as_packed(numbers_attribute(dataset, name), stored, packed)

        fills = marks("_FillValue") or (_implied_fills(dataset) if packed == stored else [])
        fills = [fill for fill in fills + marks("missing_value") if math.isfinite(fill)]
        limits = marks("valid_range")
        if len(limits) != 2:
            limits = [[*marks("valid_min"), -math.inf][0], [*marks("valid_max"), math.inf][0]]
        fractional = any(isinstance(limit, float) and math.isfinite(limit) for limit in limits)
        if fractional and stored.kind in "iu" and scale and (scale, offset) != (1, 0):
            # Limits of the unpacked type are in the unpacked unit.
            limits = sorted(np.round((np.array(limits) - offset) / scale).tolist())
        return cls(packed, scale, offset, tuple(fills), *limits)

    @property
    def rescales(self) -> bool:
        return (self.scale, self.offset) != (1, 0)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the unpacked values."""
        return np.dtype(np.float64) if self.rescales else self.packed.newbyteorder("=")

    def marked(self, stored: Array) -> Iterator[tuple[Bools, str]]:
        """The cells that each rule would mark as missing, and the rule in words."""
        packed = stored.view(self.packed)
        for fill in self.fills:
            yield packed == fill, f"it holds its fill value, {fill:g}"
        if self.lowest > -math.inf:
            yield packed < self.lowest, f"it is below its valid range, from {self.lowest:g}"
        if self.highest < math.inf:
            yield packed > self.highest, f"it is above its valid range, up to {self.highest:g}"

    def unpack(self, stored: Array) -> Array:
        packed = stored.view(self.packed)
        return packed.astype(np.float64) * self.scale + self.offset if self.rescales else packed


def unit_of(dataset: h5py.Dataset) -> str:
    """A dataset's stated unit, or "". A unit of time ends in its calendar, if that is unusual."""
    unit = next(filter(None, (text_attribute(dataset, name) for name in UNITS)), "").strip()
    if "since" in unit.split():
        calendar = text_attribute(dataset, "calendar").lower()
        return unit if calendar in ("", "standard", "gregorian") else f"{unit} ({calendar})"
    return ANGLES.get(text_attribute(dataset, "standard_name"), unit) if "rad" not in unit else unit


def _as_packed(marks: Array, stored: np.dtype[Any], packed: np.dtype[Any]) -> list[float]:
    """Marks rounded as the values were, or with their sign read as the values' is."""
    if stored.kind == "f" or (marks.dtype.kind, marks.itemsize) == (stored.kind, stored.itemsize):
        with np.errstate(over="ignore"):
            marks = marks.astype(packed)
    return list(marks.tolist())


def _implied_fills(dataset: h5py.Dataset) -> list[float]:
    """netCDF's default, or HDF5's own fill value. Where that is 0 it is also an ordinary value."""
    kind = dataset.dtype.str[1:]
    if is_netcdf(dataset):
        return [NETCDF_FILLS[kind]] if kind in NETCDF_FILLS else []
    declared = dataset.id.get_create_plist().fill_value_defined()
    if kind not in NETCDF_FILLS or declared != h5py.h5d.FILL_VALUE_USER_DEFINED:
        return []
    return [dataset.fillvalue.item()] if dataset.fillvalue else []
