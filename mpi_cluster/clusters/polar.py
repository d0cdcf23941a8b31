"""Outlines of clusters that ring a pole, where a hull in longitude and latitude would miss it.

Their hull is taken on the gnomonic map about that pole, on which great circles are straight. It is
then traced through all longitudes and closed along the pole, as map programs expect.
"""

import math

import numpy as np

from mpi_cluster.base.arrays import Floats, Ints, Points
from mpi_cluster.clusters.table import ClusterTable
from mpi_cluster.kernels.points.embedding import on_sphere

MERIDIANS = np.linspace(-math.pi, math.pi, 361)  # the outline has a corner at each whole degree
LEAST_RADIUS = 1e-12  # an outline that touched the pole would not be a valid polygon


def ringed_poles(table: ClusterTable, half_turn: float) -> Ints:
    """1 for each cluster whose convex hull holds the north pole, -1 for the south, and else 0."""
    (south, west), (north, east) = table.lower.T, table.upper.T
    northern, southern = (
        (south > 0) & (south < half_turn / 2),
        (north < 0) & (north > -half_turn / 2),
    )
    return np.asarray((east - west > half_turn) * (northern.astype(np.int64) - southern))


def on_polar_map(places: Points, half_turn: float) -> Floats:
    """From latitudes and longitudes, each about its nearer pole."""
    vectors = on_sphere(places, math.pi / half_turn, 1)
    return np.asarray(vectors[:, :2] / np.abs(vectors[:, 2:]))


def polar_outline(hull: Floats, pole: int, half_turn: float) -> Floats:
    """From a hull's corners on the polar map to longitudes and latitudes, anticlockwise."""
    angles, radii = np.arctan2(hull[:, 1], hull[:, 0]), np.hypot(*hull.T)
    order = np.argsort(angles)
    after = angles[order].searchsorted(MERIDIANS)
    (x0, y0), (x1, y1) = hull[order[after - 1]].T, hull[order[after % len(hull)]].T
    with np.errstate(divide="ignore", invalid="ignore"):  # an edge may run through the pole
        reach = (x0 * y1 - y0 * x1) / (
            np.cos(MERIDIANS) * (y1 - y0) - np.sin(MERIDIANS) * (x1 - x0)
        )
    reach = np.nan_to_num(reach).clip(max=radii.max())
    unit = half_turn / math.pi
    longitudes, firsts = np.unique(np.append(angles, MERIDIANS) * unit, return_index=True)
    latitudes = half_turn / 2 - np.arctan(np.append(radii, reach)[firsts].clip(LEAST_RADIUS)) * unit
    along_pole = [[half_turn, half_turn / 2], [-half_turn, half_turn / 2]]
    corners = np.vstack([np.column_stack([longitudes, latitudes]), along_pole])
    return np.asarray(corners[::pole] * [1, pole])
