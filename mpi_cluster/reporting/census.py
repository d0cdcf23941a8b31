"""A summary of the sizes of any number of clusters or groups."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from mpi_cluster.base.arrays import Ints
from mpi_cluster.storage.contents import Sliceable

LISTED = 15
PIECE = 1 << 20


@dataclass(frozen=True)
class Census:
    """Small for any result: n points make fewer than sqrt(2n) different sizes."""

    sizes: Ints  # those that occur, descending
    clusters: Ints  # how many have each
    largest: list[int]  # labels, by descending size

    @classmethod
    def of(cls, column: Sliceable, least: int = 0) -> "Census":
        """Of the sizes from `least` up."""
        tally: Counter[int] = Counter()
        leaders: list[tuple[int, int]] = []
        for start in range(0, len(column), PIECE):
            piece = column[start : start + PIECE]
            sizes, clusters = np.unique(piece[piece >= least], return_counts=True)
            tally.update(dict(zip(sizes.tolist(), clusters.tolist(), strict=True)))
            best = np.argsort(-piece, kind="stable")[: min(LISTED, clusters.sum())].tolist()
            leaders = sorted(leaders + [(-int(piece[i]), start + i) for i in best])[:LISTED]
        sizes, clusters = np.array(sorted(tally.items(), reverse=True), np.int64).reshape(-1, 2).T
        return cls(sizes, clusters, [label for _, label in leaders])

    @property
    def count(self) -> int:
        return int(self.clusters.sum())

    @property
    def median(self) -> int:
        """The lower one, for an even count."""
        ranks = np.cumsum(self.clusters)
        return int(self.sizes[np.searchsorted(ranks, ranks[-1] // 2 + 1)])
