"""A summary of the sizes of any number of clusters or groups."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from mpi_cluster.base.arrays import Ints
from mpi_cluster.reporting.rows import PIECE_VALUES, pieces
from mpi_cluster.storage.contents import Sliceable

LARGEST_LISTED = 15  # the rows of the report's tables


@dataclass(frozen=True)
class SizeSummary:
    """Small for any result: n points make fewer than sqrt(2n) different sizes."""

    sizes: Ints  # those that occur, descending
    clusters: Ints  # how many have each
    largest: list[int]  # labels, by descending size

    @classmethod
    def of(cls, column: Sliceable, least: int = 0) -> "SizeSummary":
        """Of the sizes from `least` up."""
        tally: Counter[int] = Counter()
        leaders: list[tuple[int, int]] = []
        for rows in pieces(len(column), PIECE_VALUES):
            piece = column[rows]
            sizes, clusters = np.unique(piece[piece >= least], return_counts=True)
            tally.update(dict(zip(sizes.tolist(), clusters.tolist(), strict=True)))
            best = np.argsort(-piece, kind="stable")[: min(LARGEST_LISTED, clusters.sum())].tolist()
            leaders = sorted(leaders + [(-int(piece[i]), rows.start + i) for i in best])[
                :LARGEST_LISTED
            ]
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
