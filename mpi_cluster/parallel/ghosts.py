"""Items of other ranks that a rank names, each fetched once however often it is named."""

import numpy as np

from mpi_cluster.base.arrays import Array, Ints
from mpi_cluster.kernels.base.labels import number_keys
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.parallel.route import Route


class Ghosts:
    """Gives ids a *slot*: first the own items, and then the named ones of other ranks.

    Each rank has its range of the ids in `starts`. Everything here is collective.
    """

    def __init__(self, comm: Comm, starts: Ints, named: Array) -> None:
        """A negative id stays so."""
        first, stop = starts[comm.rank : comm.rank + 2].tolist()
        self._own, self._route = stop - first, None
        self.ids = np.arange(first, stop)  # by slot
        self.slots: Array = (named - first if first else named).astype(np.int32)
        if comm.size > 1:
            abroad = np.flatnonzero((named < first) | (named >= stop))
            ghosts, places = number_keys(named[abroad])
            self.slots[abroad] = np.where(places < 0, places, self._own + places)
            self.ids = np.concatenate([self.ids, ghosts])
            self._route = Route.to_holders(comm, starts, ghosts)
            self._asked = self._route.forward(ghosts) - first

    def by_slot(self, column: Array) -> Array:
        """From a value for each own item."""
        if self._route is None:
            return column
        return np.concatenate([column, self._route.back(column.take(self._asked, axis=0))])

    def mentions(self, slots: Array) -> Ints:
        """How often each own item is among any rank's `slots`."""
        counts = np.bincount(slots.ravel() + 1, minlength=len(self.ids) + 1)[1:]
        if self._route is not None:
            np.add.at(counts, self._asked, self._route.forward(counts[self._own :]))
        return counts[: self._own]
