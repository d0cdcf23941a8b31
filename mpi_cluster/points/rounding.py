"""The steps that columns were rounded to, as a sample shows them."""

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Points

LEAST_STEPS = 8  # fewer equally spaced values are as likely kinds, or places, as rounding
TOLERANCE = 0.05  # of a step: float32 and short decimals move the lattice's values by less
OVER = 1.01  # times a step, so that neighbours on the lattice are in reach despite that


def rounding_step(column: Array) -> float:
    """The spacing of values that lie on a lattice, such as pixels or whole seconds; else 0."""
    values = np.unique(column).astype(np.float64)
    if not 2 < len(values) < len(column) / 2:
        return 0.0
    with np.errstate(over="ignore"):
        spacings = np.diff(values)
        step = np.median(spacings)
        regular = np.abs(spacings - step) < TOLERANCE * step
    return float(spacings[regular].mean()) if regular.mean() > 0.5 else 0.0


def lattice_steps(points: Points) -> Floats:
    """For each column, a little over the step that it was rounded to; or 0."""
    steps = np.array([rounding_step(column) for column in points.T])
    for axis in np.flatnonzero(steps):
        steps[axis] *= len(np.unique(points[:, axis])) >= LEAST_STEPS
    return np.asarray(OVER * steps)
