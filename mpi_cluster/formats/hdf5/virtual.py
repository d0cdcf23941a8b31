"""Virtual datasets, or views: where each source's cells appear, and where HDF5 looks for it."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path

import h5py
import numpy as np
from h5py.h5s import UNLIMITED

from mpi_cluster.errors import UserError
from mpi_cluster.formats.hdf5.files import opened
from mpi_cluster.formats.hdf5.intervals import (
    Intervals,
    Patch,
    carried,
    intersection,
    size,
    union,
    whole_patch,
)


@dataclass(frozen=True)
class SlabAxis:
    """One axis of a hyperslab: `count` intervals of `block` indices. Either may be unlimited."""

    start: int
    stride: int
    count: int
    block: int

    @property
    def length(self) -> int:
        return int(min(self.count * self.block, UNLIMITED))

    def starts_below(self, extent: int) -> range:
        return range(self.start, min(extent, self.start + self.stride * self.count), self.stride)

    def intervals(self, extent: int) -> Intervals:
        """What is unlimited ends at `extent`."""
        end = self.start + self.stride * (self.count - 1) + self.block
        end = extent if self.length == UNLIMITED else end
        if self.count == 1 or self.block == self.stride:
            return union([self.start, end])
        starts = np.arange(self.start, end, self.stride)
        return union(np.column_stack([starts, np.minimum(starts + self.block, end)]))


Hyperslab = tuple[SlabAxis, ...]


@dataclass(frozen=True)
class VirtualMapping:
    view: h5py.Dataset
    view_slabs: list[Hyperslab]  # the view's cells
    file_name: str
    dataset_name: str
    source_space: h5py.h5s.SpaceID  # the source's cells

    @contextmanager
    def source(self) -> Iterator[h5py.Dataset]:
        """Refuses a source that is not there, in whose place HDF5 would give fill values."""
        where = f"{self.view.name} in {self.view.file.filename} is a view of"
        places = self._places()
        path = next(filter(Path.exists, places), None)
        if path is None:
            raise UserError(f"{where} {self.file_name}, which is missing. Put it at {places[0]}.")
        with ExitStack() as stack:
            file = self.view.file if self.file_name == "." else stack.enter_context(opened(path))
            if not isinstance(source := file.get(self.dataset_name), h5py.Dataset):
                raise UserError(
                    f"{where} {self.dataset_name} in {path}, which has no such dataset. "
                    "Write that file again."
                )
            if not self._fits(source):
                raise UserError(
                    f"{where} {self.dataset_name} in {path}, whose shape {source.shape} is not the "
                    "one that the view was made for. Write that file, or the view, again."
                )
            yield source

    def exists(self) -> bool:
        try:
            with self.source():
                return True
        except UserError:
            return False

    def view_patches(self) -> list[Patch]:
        return [_patch(slab, self.view.shape) for slab in self.view_slabs]

    def carry(self, stored: list[Patch], shape: tuple[int, ...]) -> list[Patch]:
        """The view's cells that show the `stored` ones of a source of this shape."""
        slabs = _hyperslabs(self.source_space, shape)
        axes, view_axes = _long_axes(slabs[0]), _long_axes(self.view_slabs[0])
        origins, images = [_patch(slab, shape) for slab in slabs], self.view_patches()
        if len(origins) + len(images) > 2 or list(axes.values()) != list(view_axes.values()):
            # The cells are rearranged, so all count or none.
            there = all(any(_lies_in(origin, each) for each in stored) for origin in origins)
            return images if there and sum(map(_cells, origins)) >= sum(map(_cells, images)) else []
        patches = []
        for patch in (each for each in stored if _overlap(origins[0], each)):
            image = list(images[0])
            for axis, view_axis in zip(axes, view_axes, strict=True):
                image[view_axis] = carried(patch[axis], origins[0][axis], image[view_axis])
            patches.append(tuple(image))
        return patches

    def _fits(self, source: h5py.Dataset) -> bool:
        """Whether the source has the cells that are mapped. If not, HDF5 fails or reads past it."""
        if self.source_space.get_select_type() == h5py.h5s.SEL_ALL:
            return bool(source.size == sum(map(_cells, self.view_patches())))
        slabs = _hyperslabs(self.source_space, source.shape)
        return all(len(slab) == source.ndim for slab in slabs) and (
            source.chunks is not None  # it may yet grow; until then the rows are missing
            or all(
                _lies_in(_patch(slab, source.shape), whole_patch(source.shape)) for slab in slabs
            )
        )

    def _places(self) -> list[Path]:
        """Where HDF5 looks for the source, in the order that H5Pset_virtual documents."""
        name, own = Path(self.file_name), Path(self.view.file.filename)
        prefixes = os.environ.get("HDF5_VDS_PREFIX", "").replace("${ORIGIN}", str(own.parent))
        folders = [Path(prefix) for prefix in prefixes.split(":") if prefix]
        folders += [own.parent, Path(), own.resolve().parent]
        if name.is_absolute():
            return [name, *(folder / name.name for folder in folders)]
        return [folder / name for folder in folders]


def mappings(view: h5py.Dataset) -> Iterator[VirtualMapping]:
    """A name with %b in it stands for one source for each block of the view."""
    properties = view.id.get_create_plist()
    for place in range(properties.get_virtual_count()):
        space = properties.get_virtual_vspace(place)
        if space.get_select_type() == h5py.h5s.SEL_NONE:
            continue
        pattern = VirtualMapping(
            view,
            _hyperslabs(space, view.shape),
            properties.get_virtual_filename(place),
            properties.get_virtual_dsetname(place),
            properties.get_virtual_srcspace(place),
        )
        first = _numbered(pattern, 0)
        yield from [first] if _names(first) == _names(_numbered(pattern, 1)) else _series(pattern)


def _series(pattern: VirtualMapping) -> Iterator[VirtualMapping]:
    slab = pattern.view_slabs[0]
    axis = [along.count for along in slab].index(UNLIMITED)
    count = len(slab[axis].starts_below(pattern.view.shape[axis]))
    # HDF5 ends the view at the first source that is missing, though more may follow.
    lost = count == 0 or _numbered(pattern, count + 1).exists()
    for number in range(count + lost):
        block = replace(slab[axis], start=slab[axis].start + number * slab[axis].stride, count=1)
        yield replace(
            _numbered(pattern, number), view_slabs=[(*slab[:axis], block, *slab[axis + 1 :])]
        )


def _names(mapping: VirtualMapping) -> tuple[str, str]:
    return mapping.file_name, mapping.dataset_name


def _numbered(pattern: VirtualMapping, number: int) -> VirtualMapping:
    meanings = {"%%": "%", "%b": str(number)}
    file, dataset = (re.sub("%[%b]", lambda m: meanings[m[0]], name) for name in _names(pattern))
    return replace(pattern, file_name=file, dataset_name=dataset)


def _hyperslabs(space: h5py.h5s.SpaceID, shape: tuple[int, ...]) -> list[Hyperslab]:
    if space.get_select_type() == h5py.h5s.SEL_ALL:
        return [tuple(SlabAxis(0, 1, 1, length) for length in shape)]
    if space.is_regular_hyperslab():
        return [tuple(map(SlabAxis, *space.get_regular_hyperslab()))]
    return [
        tuple(SlabAxis(low, 1, 1, high - low + 1) for low, high in zip(*corners, strict=True))
        for corners in space.get_select_hyper_blocklist().tolist()
    ]


def _long_axes(slab: Hyperslab) -> dict[int, int]:
    return {axis: along.length for axis, along in enumerate(slab) if along.length != 1}


def _patch(slab: Hyperslab, shape: tuple[int, ...]) -> Patch:
    return tuple(along.intervals(extent) for along, extent in zip(slab, shape, strict=True))


def _cells(patch: Patch) -> int:
    return prod(map(size, patch))


def _lies_in(inner: Patch, outer: Patch) -> bool:
    return _overlap(inner, outer) == _cells(inner)


def _overlap(one: Patch, other: Patch) -> int:
    return _cells(tuple(map(intersection, one, other)))
