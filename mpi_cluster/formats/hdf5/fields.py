"""A band as a field: what its stored values mean, and which of its rows are not there."""

import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache

import h5py
import numpy as np

from mpi_cluster.base.arrays import Array, Bools
from mpi_cluster.formats.fields import MASK, Field
from mpi_cluster.formats.hdf5.bands import Band
from mpi_cluster.formats.hdf5.coverage import Coverage, coverage
from mpi_cluster.formats.hdf5.encoding import CfEncoding, unit_of
from mpi_cluster.formats.hdf5.nodes import TableNode, is_text
from mpi_cluster.formats.hdf5.producers import values_of


@dataclass(frozen=True, kw_only=True)
class BandField(Field):
    band: Band
    encoding: CfEncoding | None  # of numbers
    unstored: tuple[tuple[int, int], ...]  # intervals of rows
    cause: str  # for which they are not stored

    def decoded(self, stored: Array, start: int) -> Array:
        """The cells of some rows, from (rows, width) stored values."""
        values = self.encoding.unpack(stored) if self.encoding else stored
        if marks := [cells for cells, _ in self.marked(stored, start) if cells.any()]:
            values = np.ma.array(values, mask=np.logical_or.reduce(marks))
        return values[:, 0] if self.width == 1 else values

    def marked(self, stored: Array, start: int) -> Iterator[tuple[Bools, str]]:
        """The cells that each rule would mark as missing, and the rule in words."""
        if self.unstored:
            lacking = np.zeros(stored.shape, bool)
            for low, high in self.unstored:
                lacking[max(low - start, 0) : max(high - start, 0)] = True
            yield lacking, self.cause
        yield from self.encoding.marked(stored) if self.encoding else ()


@dataclass(frozen=True, kw_only=True)
class ConstantField(Field):
    """What a snapshot's header gives all its particles."""

    value: float


def fields_of(file: h5py.File, bands: Mapping[str, Band]) -> list[BandField]:
    # h5py builds a compound type anew each time that its dataset is opened.
    node_at = cache(file.__getitem__)
    covered: dict[tuple[str, int], Coverage] = {}
    fields = []
    for name, band in bands.items():
        node, kind, intervals, cause = values_of(node_at(band.dataset)), band.dtype.kind, [], ""
        if kind in "biufM":  # text that was never written is empty
            if band.place not in covered:
                covered[band.place] = coverage(node, band.row_axis)
            cells = covered[band.place]
            intervals = cells.rows_lacking(band.indices, band.row_axis, band.rows).tolist()
            cause = cells.cause
        home, mask_name = posixpath.split(band.name + MASK)
        mask = TableNode(home, node_at(home), None).member(mask_name)
        masks = fields_of(file, {mask_name: mask}) if mask and mask.rows == band.rows else []
        encoding = CfEncoding.of(node, band.dtype) if kind in "biuf" else None
        fields.append(
            BandField(
                name,
                encoding.dtype if encoding else band.dtype if kind == "M" else None,
                text=kind != "M" and is_text(band.dtype),
                indices=band.indices,
                array=band.name,
                unit=unit_of(node) if encoding and band.field is None else "",
                mask=masks[0] if masks else None,
                band=band,
                encoding=encoding,
                unstored=tuple(map(tuple, intervals)),
                cause=cause,
            )
        )
    return fields
