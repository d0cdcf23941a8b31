import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Ints

PIXEL: np.dtype[np.void]

def plot(
    pixels: Array, xs: Array, ys: Array, labels: Ints, frame: tuple[float, float, float, float]
) -> int: ...
def spread(pixels: Array, cluster_radius: float, noise_radius: float) -> Array: ...
def choose_colours(owners: Array, places: Array, starts: Ints, likeness: Floats) -> Array: ...
