"""Structure at several scales: clusters that themselves lie in clusters. All here is collective."""

from dataclasses import dataclass

import numpy as np

from mpi_cluster.methods.peaks.density import Density
from mpi_cluster.methods.peaks.outputs import spectrum
from mpi_cluster.methods.peaks.summits import Summits

FEWER = 2  # times the clusters, at least, from one scale to the next
FARTHER = 3  # times the distance between them, at least


@dataclass(frozen=True)
class Scale:
    """The clusters of a range of prominences."""

    count: int
    prominence: float | None  # within that range; None for the peaks that are beyond chance
    persistence: float  # the length of the range


def scales_of(summits: Summits) -> list[Scale]:
    """The tested peaks, and then any coarser clusters that last."""
    terrain, density = summits.terrain, summits.terrain.relief
    finest = Scale(summits.count, None, 0)
    if summits.count < 2 * FEWER or terrain.tree.grouped or not isinstance(density, Density):
        return [finest]
    prominences = spectrum(terrain)[1][: summits.count - 1]
    if len(prominences) < 2:
        return [finest]
    # The usual peak stands for all, since the least prominent may be a stray clump.
    scales = [Scale(summits.count, None, float(np.median(prominences)))]
    gaps = -np.diff(prominences)
    for place in np.flatnonzero(gaps > density.ladder.dimension * np.log(FARTHER))[::-1]:
        prominence = float(f"{prominences[place] - gaps[place] / 2:.3g}")
        coarse = summits.as_prominent_as(prominence)
        if 2 <= coarse.count <= scales[-1].count / FEWER and _mostly_merged(summits, coarse):
            scales.append(Scale(coarse.count, prominence, float(gaps[place])))
    return scales


def most_persistent(scales: list[Scale]) -> Scale:
    return max(scales, key=lambda each: each.persistence)


def _mostly_merged(fine: Summits, coarse: Summits) -> bool:
    """One far clump beside all the others is no scale of its own."""
    kept = int(fine.is_peak[coarse.held].sum())
    return 2 * fine.terrain.tree.comm.total(kept) < coarse.count
