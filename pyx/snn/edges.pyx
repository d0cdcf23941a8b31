"""Passes over a graph of whole weights, whose edges lie in one run for each node.

An edge leads to a *slot*: an own node's number or, after those, that of another rank's node. Each
thread writes only its own nodes' values.
"""

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memmove

from mpi_cluster.kernels.base.jobs cimport Job

import numpy as np

from mpi_cluster.base.arrays import starts_of
from mpi_cluster.kernels.base.columns import group_rows

cdef enum:
    PIECE = 512  # nodes


cdef class EdgeJob(Job):
    cdef const int64_t[::1] starts, weights
    cdef const int32_t[::1] slots

    def __init__(self, starts, slots, weights):
        self.starts, self.slots, self.weights = starts, slots, weights


cdef class Join(EdgeJob):
    """A node's edges go where there is room for all of its runs, and are moved together later."""
    cdef const int32_t[::1] runs
    cdef const int64_t[::1] first_runs, rooms
    cdef int32_t[::1] new_slots
    cdef int64_t[::1] new_weights, sizes, volumes, insides
    cdef uint32_t[:, ::1] places  # of each slot among a node's edges, if that place names it too

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef uint32_t *places = &self.places[thread, 0]
        cdef int32_t *slots
        cdef int64_t *weights
        cdef Py_ssize_t node, run, edge
        cdef uint32_t size, place
        cdef int64_t volume, inside, known
        cdef int32_t slot
        for node in range(start, stop):
            slots, weights = &self.new_slots[self.rooms[node]], &self.new_weights[self.rooms[node]]
            size = volume = inside = 0
            for run in range(self.first_runs[node], self.first_runs[node + 1]):
                for edge in range(self.starts[self.runs[run]], self.starts[self.runs[run] + 1]):
                    slot = self.slots[edge]
                    slots[size], weights[size] = slot, 0  # so that nothing below branches
                    place = min(places[slot], size)
                    known = -<int64_t>(slots[place] == slot)
                    place = places[slot] = size ^ ((place ^ size) & known)
                    weights[place] += self.weights[edge]
                    size += place == size
                    volume += self.weights[edge]
            if places[node] < size and slots[places[node]] == node:
                inside = weights[places[node]]
            self.sizes[node], self.volumes[node], self.insides[node] = size, volume, inside


def join_runs(starts, slots, weights, nodes, Py_ssize_t count, Py_ssize_t width, int threads):
    """Give each run to one of `count` nodes, and add up its edges to each of `width` slots.

    Gives the new starts, slots and weights; each node's whole weight; and that to itself.
    """
    cdef Join job = Join(starts, slots, weights)
    cdef const int32_t[::1] node_of = nodes
    cdef int64_t[::1] lengths = np.zeros(count, np.int64)
    cdef Py_ssize_t i, at = 0
    for i in range(node_of.shape[0]):
        lengths[node_of[i]] += job.starts[i + 1] - job.starts[i]
    job.runs, counts = group_rows(nodes, count)
    job.first_runs, job.rooms = starts_of(counts), starts_of(np.asarray(lengths))
    job.new_slots = new_slots = np.empty(len(slots) + 1, np.int32)
    job.new_weights = new_weights = np.empty(len(slots) + 1, np.int64)
    job.sizes, job.volumes, job.insides = sizes, volumes, insides = np.empty((3, count), np.int64)
    threads = threads if count > PIECE else 1
    job.places = np.zeros((threads, width + 1), np.uint32)
    job.run(count, PIECE, threads)
    for i in range(count):
        memmove(&job.new_slots[at], &job.new_slots[job.rooms[i]], 4 * job.sizes[i])
        memmove(&job.new_weights[at], &job.new_weights[job.rooms[i]], 8 * job.sizes[i])
        at += job.sizes[i]
    return starts_of(sizes), new_slots[:at], new_weights[:at], volumes, insides


cdef class Pick(EdgeJob):
    cdef const int64_t[::1] volumes, keys
    cdef int32_t[::1] picks
    cdef double[::1] ties
    cdef int64_t[::1] heaviest

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t node, edge
        cdef int32_t slot, pick
        cdef int64_t heaviest
        cdef double tie, best, volume
        for node in range(start, stop):
            pick, best, heaviest, volume = node, -INFINITY, 0, self.volumes[node]
            for edge in range(self.starts[node], self.starts[node + 1]):
                slot = self.slots[edge]
                if slot == node:
                    continue
                heaviest = max(heaviest, self.weights[edge])
                tie = self.weights[edge] / sqrt(volume * self.volumes[slot])
                if tie > best or tie == best and self.keys[slot] < self.keys[pick]:
                    pick, best = slot, tie
            self.picks[node], self.ties[node], self.heaviest[node] = pick, best, heaviest


def strongest_ties(starts, slots, weights, volumes, keys, int threads):
    """For each node: the slot of its strongest tie, that tie, and its heaviest edge to another.

    `volumes` and `keys` are by slot, and the lower key wins among equals. A node with no edge to
    another picks itself.
    """
    cdef Pick job = Pick(starts, slots, weights)
    cdef Py_ssize_t count = len(starts) - 1
    job.volumes, job.keys = volumes, keys
    job.picks = picks = np.empty(count, np.int32)
    job.ties = ties = np.empty(count)
    job.heaviest = heaviest = np.empty(count, np.int64)
    job.run(count, PIECE, threads)
    return picks, ties, heaviest


cdef class Vote(EdgeJob):
    cdef const int32_t[::1] labels
    cdef const int64_t[::1] keys
    cdef int32_t[::1] winners
    cdef double[::1] shares
    cdef int64_t[:, ::1] tallies  # by label; zero between nodes

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef int64_t *tallies = &self.tallies[thread, 0]
        cdef Py_ssize_t node, edge, begin, end
        cdef int32_t slot, winner, own
        cdef int64_t volume, kept, most, tally
        for node in range(start, stop):
            begin, end, own = self.starts[node], self.starts[node + 1], self.labels[node]
            volume = kept = 0
            for edge in range(begin, end):
                volume += self.weights[edge]
                kept += self.weights[edge] * (self.labels[self.slots[edge]] == own)
            self.winners[node], self.shares[node] = node, <double>kept / volume if volume else 1
            if 2 * kept >= volume:
                continue
            for edge in range(begin, end):
                tallies[self.labels[self.slots[edge]]] += self.weights[edge]
            winner, most = node, kept
            for edge in range(begin, end):
                slot = self.slots[edge]
                tally = tallies[self.labels[slot]]
                if tally > most or tally == most > kept and self.keys[slot] < self.keys[winner]:
                    winner, most = slot, tally
            for edge in range(begin, end):
                tallies[self.labels[self.slots[edge]]] = 0
            self.winners[node] = winner


def vote(starts, slots, weights, labels, Py_ssize_t label_count, keys, int threads):
    """For each node: a slot with the label that has most of its weight; and its own label's share.

    `labels` and `keys` are by slot. Among equals a node keeps its label, or else takes that of the
    neighbour with the lowest key.
    """
    cdef Vote job = Vote(starts, slots, weights)
    cdef Py_ssize_t count = len(starts) - 1
    job.labels, job.keys = labels, keys
    job.winners = winners = np.empty(count, np.int32)
    job.shares = shares = np.empty(count)
    job.tallies = np.zeros((threads, label_count + 1), np.int64)
    job.run(count, PIECE, threads)
    return winners, shares
