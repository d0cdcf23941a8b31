"""Which cells of a dataset are really stored. For the others HDF5 gives a fill value, unasked."""

import os
from collections import defaultdict
from dataclasses import dataclass
from math import prod
from pathlib import Path

import h5py
import numpy as np

from mpi_cluster.errors import UserError
from mpi_cluster.formats.hdf5.files import raise_open_file_limit, require_filters
from mpi_cluster.formats.hdf5.intervals import (
    Intervals,
    Patch,
    complement,
    holds,
    size,
    union,
    whole_patch,
)
from mpi_cluster.formats.hdf5.virtual import mappings

UNWRITTEN = "it was never written"
SPARE_FILES = 128  # for MPI and Python


@dataclass(frozen=True)
class Coverage:
    stored: list[Patch]
    cause: str = UNWRITTEN  # for which other cells are not

    def rows_lacking(self, columns: range | tuple[int, ...], row_axis: int, rows: int) -> Intervals:
        if not self.stored or len(self.stored[0]) == 1:
            return complement(union(*(patch[0] for patch in self.stored)), rows)
        if isinstance(columns, range):  # columns between two edges are alike
            edges = {0, *(int(e) for patch in self.stored for e in patch[1 - row_axis].ravel())}
            columns = tuple(edge for edge in edges if edge in columns)
        lacking = []
        for column in columns:
            there = [patch[row_axis] for patch in self.stored if holds(patch[1 - row_axis], column)]
            lacking.append(complement(union(*there), rows))
        return union(*lacking)


def coverage(
    dataset: h5py.Dataset, row_axis: int, views: tuple[h5py.Dataset, ...] = ()
) -> Coverage:
    """Refuses a dataset that lacks a file or a filter. `views` are those that led here."""
    require_filters(dataset)
    if dataset.is_virtual:
        return _of_view(dataset, row_axis, views)
    if dataset.external:
        return _of_raw_files(dataset)
    if dataset.chunks:
        return Coverage(_written_chunks(dataset, row_axis))
    return Coverage([whole_patch(dataset.shape)] if dataset.id.get_storage_size() else [])


def _written_chunks(dataset: h5py.Dataset, axis: int) -> list[Patch]:
    shape, chunk = dataset.shape, dataset.chunks
    expected = prod(-(-length // side) for length, side in zip(shape, chunk, strict=True))
    if dataset.id.get_num_chunks() == expected:
        return [whole_patch(shape)]
    strips: dict[tuple[int, ...], list[tuple[int, int]]] = defaultdict(list)

    def note(found: h5py.h5d.StoreInfo) -> None:
        corner = list(found.chunk_offset)
        start, corner[axis] = corner[axis], 0
        strips[tuple(corner)].append((start, min(start + chunk[axis], shape[axis])))

    dataset.id.chunk_iter(note)
    alike = defaultdict(list)
    for corner, pairs in strips.items():
        # Strips that differ along only one axis can be one patch.
        apart = corner if len(shape) > 2 else ()
        alike[tuple(map(tuple, union(pairs).tolist())), apart].append(corner)
    patches = []
    for (intervals, _), corners in alike.items():
        boxes = np.stack([corners, np.minimum(np.add(corners, chunk), shape)], axis=-1)
        patch = list(map(union, boxes.swapaxes(0, 1)))
        patch[axis] = union([_trimmed(dataset, axis, *interval) for interval in intervals])
        patches.append(tuple(patch))
    return patches


def _trimmed(dataset: h5py.Dataset, axis: int, start: int, stop: int) -> tuple[int, int]:
    """Writing seldom ends where a chunk does: rows that equal the unwritten one beside them go."""

    def blanks(low: int, high: int, step: int) -> int:
        rows = np.moveaxis(dataset[(slice(None),) * axis + (slice(low, high),)], axis, 0)[::step]
        alike = ((rows == rows[:1]) | (rows != rows)).reshape(len(rows), -1).all(axis=1)
        return int(np.logical_and.accumulate(alike[1:-1]).sum())

    height = min(dataset.chunks[axis], stop - start)
    return (
        start + (blanks(start - 1, start + height, 1) if start else 0),
        stop - (blanks(stop - height, stop + 1, -1) if stop < dataset.shape[axis] else 0),
    )


def _of_raw_files(dataset: h5py.Dataset) -> Coverage:
    """HDF5 reads zeros past the end of an external file."""
    prefix = os.fsdecode(dataset.id.get_access_plist().get_efile_prefix())
    cell_bytes = dataset.id.get_type().get_size()
    total, done, present, cause = dataset.size * cell_bytes, 0, [], ""
    for name, offset, length in dataset.external:
        path, length = Path(prefix, name), min(length, total - done)
        if length and not path.is_file():
            raise UserError(
                f"{dataset.name} in {dataset.file.filename} keeps its values in {name}, which is "
                f"missing. Put it at {path.absolute()}, or set HDF5_EXTFILE_PREFIX to its folder."
            )
        held = min(path.stat().st_size - offset, length) if length else 0
        if held < length:
            cause = cause or f"{path}, which should hold it, is too short"
        present.append((done, done + held))
        done += length
    cells = [(-(-low // cell_bytes), high // cell_bytes) for low, high in union(present).tolist()]
    return Coverage(
        [patch for interval in cells for patch in _patches(dataset.shape, *interval)], cause
    )


def _patches(shape: tuple[int, ...], start: int, stop: int) -> list[Patch]:
    """The cells from `start` to `stop` in C order."""
    if start >= stop or len(shape) == 1:
        return [(union([start, stop]),)] if start < stop else []
    width = prod(shape[1:])
    patches = [(union([-(-start // width), stop // width]), *whole_patch(shape[1:]))]
    for row in {start // width, (stop - 1) // width}:
        within = _patches(shape[1:], max(start - row * width, 0), min(stop - row * width, width))
        patches += [(union([row, row + 1]), *patch) for patch in within]
    return patches


def _of_view(view: h5py.Dataset, row_axis: int, views: tuple[h5py.Dataset, ...]) -> Coverage:
    if view in views:
        raise UserError(f"{view.name} in {view.file.filename} is a view of itself. Make it again.")
    stored, cause, found = [], "", list(mappings(view))
    files, limit = len({mapping.file_name for mapping in found}), raise_open_file_limit()
    if 0 < limit < files + SPARE_FILES:  # HDF5 takes a source that it cannot open for fill values
        raise UserError(
            f"{view.name} in {view.file.filename} is a view of {files:,} files, but a process may "
            f"open only {limit:,}. Raise `ulimit -Hn`, or give those files as input.path."
        )
    for mapping in found:
        with mapping.source() as source:
            inner = coverage(source, row_axis if source.ndim == view.ndim else 0, (*views, view))
            patches = mapping.carry(inner.stored, source.shape)
            if not cause and _extents(patches) != _extents(mapping.view_patches()):
                cause = f"the view shows more of {source.name} in {source.file.filename} than is "
                cause += "stored there"
        stored += patches
    return Coverage(stored, cause or "the view maps no source to it")


def _extents(patches: list[Patch]) -> list[list[int]]:
    return [[size(intervals) for intervals in patch] for patch in patches]
