"""Histograms of levels, one for each of many names, summed over the ranks in integers."""

import numpy as np

from mpi_cluster.base.arrays import Array, Ints
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.parallel.route import Route

DENSE_BINS = 1 << 16  # so many may be empty, beyond one for each item


def tally(names: Array, levels: Array, masses: Ints | None) -> tuple[Ints, Ints, Ints]:
    """Each pair of a name and a level that has any mass, in order, with its mass."""
    lowest = int(levels.min()) if len(levels) else 0
    span = int(levels.max(initial=0)) - lowest + 1
    codes = names * np.int64(span)
    codes += levels
    codes -= lowest
    if (int(names.max(initial=0)) + 1) * span > len(names) + DENSE_BINS:
        if masses is None:
            bins, sums = np.unique(codes, return_counts=True)
            return bins // span, bins % span + lowest, sums
        bins, codes = np.unique(codes, return_inverse=True)
    else:
        bins = np.arange(codes.max(initial=-1) + 1)
    sums = np.zeros(len(bins), np.int64)
    np.add.at(sums, codes, 1 if masses is None else masses)
    bins = bins[sums > 0]
    return bins // span, bins % span + lowest, sums[sums > 0]


class Histograms:
    """Each name's bins lie on one rank, in order of level. A bin has a mass in each column."""

    def __init__(self, comm: Comm, names: Ints, levels: Ints, masses: Ints) -> None:
        """From any rank's bins, which may repeat. Collective."""
        if comm.size > 1:  # or else a name's rank would get each of its bins from every rank
            spread = Route(comm, (names + levels) % comm.size)
            names, levels, masses = _summed(spread, names, levels, masses)
        names, self.levels, masses = _summed(Route(comm, names % comm.size), names, levels, masses)
        self.columns = masses.T
        is_first = np.diff(names, prepend=-1) > 0
        self._comm, self._firsts = comm, np.flatnonzero(is_first)
        self._names, self.owners = names[is_first], np.cumsum(is_first) - 1

    def reduced(self, values: Array, how: np.ufunc = np.add) -> Array:
        """From a value for each bin, one for each histogram."""
        return np.asarray(how.reduceat(values, self._firsts))

    def through(self, masses: Ints) -> Ints:
        """Each bin's mass, with that of the bins before it."""
        sums = np.cumsum(masses)  # it may wrap, which the difference undoes
        return np.asarray(sums - (sums - masses)[self._firsts][self.owners])

    def quantile(self, masses: Ints, share: float) -> Ints:
        """Each histogram's first level with that share of its masses."""
        short = self.through(masses) < (share * self.reduced(masses))[self.owners]
        return np.asarray(self.levels[self._firsts + self.reduced(short.astype(np.int64))])

    def answers(self, names: Ints, values: Array, absent: float) -> Array:
        """For any names, their histograms' values. Collective."""
        route = Route(self._comm, names % self._comm.size)
        asked = route.forward(names)
        places = np.searchsorted(self._names, asked)
        places[np.append(self._names, -1)[places] != asked] = len(values)
        return route.back(np.append(values, absent)[places])


def _summed(route: Route, names: Ints, levels: Ints, masses: Ints) -> tuple[Ints, Ints, Ints]:
    """The bins that arrive, in order and each once."""
    names, levels = route.forward(names), route.forward(levels)
    order = np.lexsort((levels, names))
    names, levels = names[order], levels[order]
    bins = np.flatnonzero(np.diff(names, prepend=-1) | np.diff(levels, prepend=-1))
    return names[bins], levels[bins], np.add.reduceat(route.forward(masses)[order], bins)
