"""Pictures of any number of points, in memory that depends only on the picture.

Every point votes in one pixel. A pixel keeps the label that leads by Boyer and Moore's majority
vote, so a cluster with more than half of its votes always wins, also when pixels are merged, and a
count for shading. Any cluster outranks noise.

Colours are dealt greedily. Each cluster looks along eight rays from each of its pixels for the
clusters that chose before it. A ray ends at the first of them or at its own cluster, so rays are
short both inside a cluster and in a crowd.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t

from mpi_cluster.kernels.base.types cimport prefetch, real

import numpy as np

cdef enum:
    AHEAD = 32  # points whose pixels are on their way from memory
    SIGHT = 200  # the longest ray, in pixels

cdef struct Pixel:
    int64_t label
    int64_t lead  # the label has at least so many votes
    int64_t count  # 0 where the pixel is empty

PIXEL = np.dtype([("label", np.int64), ("lead", np.int64), ("count", np.int64)])


cdef inline void vote(Pixel *pixel, Pixel votes) noexcept nogil:
    if pixel.count == 0 or pixel.label < 0 <= votes.label:
        pixel[0] = votes
    elif votes.label == pixel.label:
        pixel.lead += votes.lead
        pixel.count += votes.count
    elif votes.label >= 0:
        pixel.count += votes.count
        pixel.lead -= votes.lead
        if pixel.lead < 0:
            pixel.label, pixel.lead = votes.label, -pixel.lead


cdef inline Py_ssize_t clamped(double place, Py_ssize_t size) noexcept nogil:
    if not place > 0:  # NaN too
        return 0
    return <Py_ssize_t>place if place < size else size - 1


def pixels_of(const real[:] xs, const real[:] ys, frame, shape):
    """Each point's pixel, and how many go on the edge of (left, right, bottom, top) from beyond."""
    cdef double left, right, bottom, top
    left, right, bottom, top = frame
    cdef Py_ssize_t i, height = shape[0], width = shape[1], outside = 0
    cdef double x, y, across = width / (right - left), down = height / (top - bottom)
    if xs.shape[0] != ys.shape[0]:
        raise ValueError("the arrays do not match")
    result = np.empty(xs.shape[0], np.int32)
    cdef int32_t[::1] places = result
    with nogil:
        for i in range(xs.shape[0]):
            x, y = (xs[i] - left) * across, (top - ys[i]) * down
            outside += not (0 <= x <= width and 0 <= y <= height)
            places[i] = clamped(y, height) * width + clamped(x, width)
    return result, outside


def plot(Pixel[::1] pixels, const int32_t[::1] places, const int64_t[::1] labels):
    """Each point votes at its place."""
    cdef Py_ssize_t i, count = places.shape[0]
    if labels.shape[0] != count:
        raise ValueError("the arrays do not match")
    with nogil:
        for i in range(count):
            if i + AHEAD < count:
                prefetch(&pixels[places[i + AHEAD]])
            vote(&pixels[places[i]], Pixel(labels[i], 1, 1))


def merge(Pixel[::1] pixels, const int32_t[::1] places, const Pixel[::1] others):
    """Each of the other pixels, which are not empty, casts its votes at its place."""
    cdef Py_ssize_t i
    if others.shape[0] != places.shape[0]:
        raise ValueError("the arrays do not match")
    with nogil:
        for i in range(places.shape[0]):
            vote(&pixels[places[i]], others[i])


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
                pixel.lead = pixel.count
                radius = noise_radius if pixel.label < 0 else cluster_radius
                reach = <Py_ssize_t>radius
                for i in range(max(y - reach, 0), min(y + reach + 1, height)):
                    for j in range(max(x - reach, 0), min(x + reach + 1, width)):
                        if (i - y) * (i - y) + (j - x) * (j - x) <= radius * radius:
                            vote(&discs[i, j], pixel)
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
