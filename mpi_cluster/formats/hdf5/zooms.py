"""How much of its box a zoom simulation resolves, from the masses of its types of particles.

Gadget and SWIFT link at the spacing that the fine dark matter would have at the universe's mean
density. A whole snapshot has that density, so its masses give the same with no cosmology or units.
"""

import math

import h5py
import numpy as np

from mpi_cluster.errors import UserError
from mpi_cluster.formats.hdf5.files import opened
from mpi_cluster.formats.hdf5.snapshots import MASSES, SnapshotHeader
from mpi_cluster.formats.reader import row_ranges

GAS, DARK, BACKGROUND, SINKS, STARS, BLACK_HOLES = range(6)
MASS_NAMES = (MASSES, "DynamicalMasses")  # the second is that of SWIFT's black holes
SAME_SHARE = 1e-3  # between epochs, which differ by the rounding of their masses
CURE = "Give the linking length as method.eps."


def resolved_share(files: list[str]) -> float:
    """The share of the box's mass that lies in the fine region. It is exactly 1 with no zoom."""
    epochs: dict[tuple[float, ...], list[_SnapshotFile]] = {}
    for part in map(_SnapshotFile, files):
        epochs.setdefault(part.header.epoch, []).append(part)
    shares = [_share(parts) for parts in epochs.values()]
    if not math.isclose(min(shares), max(shares), rel_tol=SAME_SHARE):
        raise UserError(f"The snapshots are of different zooms. Cluster each alone. {CURE}")
    return shares[0]


class _SnapshotFile:
    def __init__(self, path: str) -> None:
        with opened(path) as file:
            self.path, self.header = path, SnapshotHeader.of(file)
            self.rows = [particle_rows(file, kind) for kind in range(BLACK_HOLES + 1)]
            code = file["Header"].attrs.get("Code", "") if "Header" in file else ""
            self.swift = "SWIFT" in str(code)

    def masses(self, kind: int, most: int | None) -> tuple[float, int]:
        """The sum of the first so many that it stores, and their number."""
        with opened(self.path) as file:
            stored = (file.get(f"PartType{kind}/{name}") for name in MASS_NAMES)
            masses = next((each for each in stored if isinstance(each, h5py.Dataset)), ())
            rows = min(len(masses), most or len(masses))
            pieces = (masses[start:stop] for start, stop in row_ranges(rows, 8))
            return math.fsum(np.sum(piece, dtype=np.float64) for piece in pieces), rows


def particle_rows(file: h5py.File, kind: int) -> int:
    group = file.get(f"PartType{kind}")
    members = group.values() if isinstance(group, h5py.Group) else ()
    return max((each.shape[0] for each in members if getattr(each, "shape", ())), default=0)


def _share(parts: list[_SnapshotFile]) -> float:
    # Types 3 and 5 are coarse dark matter in some runs, and sinks and black holes in others.
    coarse = [BACKGROUND] if parts[0].swift else [BACKGROUND, SINKS]
    coarse = [kind for kind in coarse if _count(parts, kind)]
    if _count(parts, BLACK_HOLES) and _mass(parts, BLACK_HOLES) > _mass(parts, DARK, most=1) > 0:
        coarse.append(BLACK_HOLES)
    if not coarse or not _count(parts, DARK):
        return 1.0
    masses = {kind: _mass(parts, kind) for kind in range(BLACK_HOLES + 1)}
    for kind in (DARK, *coarse):
        if not 0 < masses[kind] < math.inf:
            raise UserError(
                f"Particles of type {coarse[0]} make this a zoom, whose mean spacing comes from "
                f"the masses, but {parts[0].path} has none for type {kind}. {CURE}"
            )
    dark, background = masses.pop(DARK), sum(map(masses.pop, coarse))
    baryons = sum(masses.values())
    # Baryons that outweigh the fine dark matter fill the whole box, as Arepo's coarse cells do.
    fine = dark + baryons if baryons < dark else dark * (1 + baryons / (dark + background))
    return fine / (dark + baryons + background)


def _count(parts: list[_SnapshotFile], kind: int) -> int:
    return parts[0].header.total_of(f"PartType{kind}") or sum(part.rows[kind] for part in parts)


def _mass(parts: list[_SnapshotFile], kind: int, most: int | None = None) -> float:
    """A type's total mass, estimated from `most` particles of each file; 0 if it is unknown."""
    sums = [part.masses(kind, most) for part in parts if part.rows[kind]]
    stored = sum(rows for _, rows in sums)
    if not stored:
        return _count(parts, kind) * parts[0].header.mass_of(f"PartType{kind}")
    return math.fsum(total for total, _ in sums) * (_count(parts, kind) / stored)
