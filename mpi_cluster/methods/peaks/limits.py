"""Where each cluster ends: at the background, or else where its points are strays."""

from dataclasses import dataclass

import numpy as np

from mpi_cluster.base.arrays import Array, Floats
from mpi_cluster.domain.merge import least_of_each
from mpi_cluster.methods.peaks.background import Background
from mpi_cluster.methods.peaks.climbing import Ascent
from mpi_cluster.methods.peaks.density import Density
from mpi_cluster.methods.peaks.histograms import Histograms, tally
from mpi_cluster.methods.peaks.terrain import LEVEL_BITS, Terrain
from mpi_cluster.parallel.route import fetch

FENCE = 3  # interquartile ranges: Tukey's "far out"
BOTTOM = 1 << LEVEL_BITS  # under every level


@dataclass(frozen=True)
class Limits:
    tops: Floats  # by place in the ascent's peaks: the level at which membership is full,
    limits: Floats  # and the last that is in the cluster, or -1
    places: Array  # as the ascent's, with the points past their limits nowhere

    @classmethod
    def of(cls, background: Background, ascent: Ascent) -> "Limits":
        """Collective."""
        summits, terrain = background.summits, background.summits.terrain
        comm, places, nowhere = terrain.tree.comm, ascent.places, np.int32(len(ascent.peaks))

        def of_peaks(by_node: Array) -> Array:
            return fetch(comm, summits.starts, ascent.peaks, by_node[summits.held])

        if not isinstance(terrain.relief, Density):
            return cls(of_peaks(terrain.summit_levels), _lowest(terrain, ascent), places)
        cuts = of_peaks(background.limits())
        limits, open_ended = cuts, np.isnan(cuts)
        if comm.total(bool(open_ended.any())):
            limits = np.where(open_ended, _fences(terrain, terrain.relief, ascent), cuts)
        members = terrain.levels <= np.append(limits, -1).astype(np.int32)[places]
        if background.is_found:  # a bump in the background is no denser than its saddle
            cuts = np.append(np.where(open_ended, BOTTOM, cuts), -1).astype(np.int32)
            members &= summits.levelled() <= cuts[places]
        return cls(of_peaks(summits.tops), limits, np.where(members, places, nowhere))


def _fences(terrain: Terrain, density: Density, ascent: Ascent) -> Floats:
    """Past its peak's fence, a point's level is an outlier among those of the others."""
    places, levels, masses = tally(ascent.places, terrain.levels, terrain.index.local.weights)
    known = places < len(ascent.peaks)
    bins = ascent.peaks[places[known]], levels[known], masses[known, None]
    peaks = Histograms(terrain.tree.comm, *bins)
    lower, upper = (peaks.quantile(peaks.columns[0], share) for share in (0.25, 0.75))
    # A few points, or a lattice's, can lie closer in level than chance would have them.
    spread = np.maximum(upper - lower, density.scatter / density.step)
    return peaks.answers(ascent.peaks, np.floor(upper + FENCE * spread), -1)


def _lowest(terrain: Terrain, ascent: Ascent) -> Floats:
    """The level of each peak's lowest point."""
    levels = np.zeros(len(ascent.peaks) + 1, terrain.levels.dtype)
    np.maximum.at(levels, ascent.places, terrain.levels)
    heights = least_of_each(terrain.tree.comm, ascent.peaks, BOTTOM - levels[:-1].astype(np.int64))
    return (BOTTOM - heights).astype(np.float64)
