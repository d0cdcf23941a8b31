"""Pictures of any number of points, in memory that depends only on the picture.

Every point votes in one pixel. A pixel keeps the label that leads by Boyer and Moore's majority
vote, so a cluster with more than half of its votes always wins, and a count for shading. Any
cluster outranks noise.

Colours are dealt greedily. Each cluster looks along eight rays from each of its pixels for the
clusters that chose before it. A ray ends at the first of them or at its own cluster, so rays are
short both inside a cluster and in a crowd.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t

from mpi_cluster.kernels.base.types cimport prefetch, real

import numpy as np

cdef enum:
    BATCH = 64  # points whose pixels are fetched from memory together
    SIGHT = 200  # the longest ray, in pixels

cdef struct Pixel:
    int64_t label
    float lead
    float count  # 0 where the pixel is empty

PIXEL = np.dtype([("label", np.int64), ("lead", np.float32), ("count", np.float32)])


cdef inline void vote(Pixel *pixel, int64_t label, float votes) noexcept nogil:
    if pixel.count == 0 or pixel.label < 0 <= label:
        pixel.label, pixel.lead, pixel.count = label, votes, votes
    elif label == pixel.label:
        pixel.lead += votes
        pixel.count += votes
    elif label >= 0:
        pixel.count += votes
        pixel.lead -= votes
        if pixel.lead < 0:
            pixel.label, pixel.lead = label, -pixel.lead


cdef inline Py_ssize_t clamped(double place, Py_ssize_t size) noexcept nogil:
    if not place > 0:  # NaN too
        return 0
    return <Py_ssize_t>place if place < size else size - 1


def plot(
    Pixel[:, ::1] pixels, const real[:] xs, const real[:] ys, const int64_t[::1] labels, frame
):
    """Add points. Those outside (left, right, bottom, top) go on its edge; returns how many."""
    cdef double left, right, bottom, top
    left, right, bottom, top = frame
    cdef Py_ssize_t i, height = pixels.shape[0], width = pixels.shape[1], outside = 0
    cdef double x, y, across = width / (right - left), down = height / (top - bottom)
    cdef Py_ssize_t batch, start, stop, count = labels.shape[0]
    cdef Pixel *targets[BATCH]
    if not xs.shape[0] == ys.shape[0] == count:
        raise ValueError("the arrays do not match")
    with nogil:
        for batch in range((count + BATCH - 1) // BATCH):
            start, stop = batch * BATCH, min((batch + 1) * BATCH, count)
            for i in range(start, stop):
                x, y = (xs[i] - left) * across, (top - ys[i]) * down
                outside += not (0 <= x <= width and 0 <= y <= height)
                targets[i - start] = &pixels[clamped(y, height), clamped(x, width)]
                prefetch(targets[i - start])
            for i in range(start, stop):
                vote(targets[i - start], labels[i], 1)
    return outside


def spread(const Pixel[:, ::1] pixels, double cluster_radius, double noise_radius):
    """A copy in which each pixel has voted throughout a disc."""
    cdef Py_ssize_t height = pixels.shape[0], width = pixels.shape[1], x, y, i, j, reach
    cdef double radius
    cdef Pixel pixel
    result = np.zeros((height, width), PIXEL)
    cdef Pixel[:, ::1] discs = result
    with nogil:
        for y in range(height):
            for x in range(width):
                pixel = pixels[y, x]
                if pixel.count == 0:
                    continue
                radius = noise_radius if pixel.label < 0 else cluster_radius
                reach = <Py_ssize_t>radius
                for i in range(max(y - reach, 0), min(y + reach + 1, height)):
                    for j in range(max(x - reach, 0), min(x + reach + 1, width)):
                        if (i - y) * (i - y) + (j - x) * (j - x) <= radius * radius:
                            vote(&discs[i, j], pixel.label, pixel.count)
    return result


cdef void look_around(
    const int32_t[:, ::1] owners, Py_ssize_t place, const uint8_t *colours, double[::1] nearness
) noexcept nogil:
    """Raise each colour's nearness to 1 / distance, where a ray meets an earlier cluster in it."""
    cdef Py_ssize_t height = owners.shape[0], width = owners.shape[1], ray, x, y, steps
    cdef Py_ssize_t row = place // width, column = place % width
    cdef int32_t other, own = owners[row, column]
    for ray in range(9):  # the middle one stands still, and meets its own cluster
        for steps in range(1, SIGHT):
            y, x = row + steps * (ray // 3 - 1), column + steps * (ray % 3 - 1)
            if not (0 <= y < height and 0 <= x < width):
                break
            other = owners[y, x]
            if 0 <= other <= own:
                if other < own:
                    nearness[colours[other]] = max(nearness[colours[other]], 1.0 / steps)
                break


def choose_colours(
    const int32_t[:, ::1] owners,
    const int32_t[::1] places,
    const int64_t[::1] starts,
    const double[:, ::1] likeness,
):
    """A colour for each cluster, unlike those of its neighbours. The first few all differ.

    `owners` has each pixel's cluster or -1. Cluster k's pixels, as flat indices, are
    `places[starts[k]:starts[k + 1]]`. `likeness` compares the colours, from 0 to 1.
    """
    cdef Py_ssize_t cluster, i, colour, other, palette = likeness.shape[0]
    cdef double cost, least
    result = np.zeros(starts.shape[0] - 1, np.uint8)
    cdef uint8_t[::1] colours = result
    cdef double[::1] nearness = np.empty(palette)
    cdef int64_t[::1] uses = np.zeros(palette, np.int64)
    with nogil:
        for cluster in range(colours.shape[0]):
            nearness[:] = 0
            for i in range(starts[cluster], starts[cluster + 1]):
                look_around(owners, places[i], &colours[0], nearness)
            least = 1e300
            for colour in range(palette):
                if cluster < palette and uses[colour]:
                    continue
                # Even use matters little among a few clusters, but keeps a crowd from a tint.
                cost = 3.0 * uses[colour] / (cluster + 3000)
                for other in range(palette):
                    cost += nearness[other] * likeness[colour, other]
                if cost < least:
                    least, colours[cluster] = cost, colour
            uses[colours[cluster]] += 1
    return result
