"""The paper's rules for one pass. Dimensions are rows of (D_-10, D_2, D_10)."""

import numpy as np

from mpi_cluster.base.arrays import Bools, Floats, Ints
from mpi_cluster.kernels.fcho.unions import take_disjoint

SPARSE, PAIRS, DENSE = range(3)  # the columns of D_-10, D_2 and D_10
# The paper's divisor, half the number of clusters, leaves thousands with no two in a group.
MAX_DIVISOR = 4


def thresholds(dimensions: Floats) -> Floats:
    """Epsilon for each order: formula (3). Delta is twice that."""
    return np.asarray(np.ptp(dimensions, axis=0) / min(len(dimensions) // 2, MAX_DIVISOR))


def groups(dimensions: Floats, epsilon: Floats) -> Ints:
    """Each cluster's group, after splitting at gaps over epsilon in one order after another."""
    group = np.zeros(len(dimensions), np.int64)
    for column in SPARSE, DENSE, PAIRS:
        order = np.lexsort((dimensions[:, column], group))
        parted = (np.diff(dimensions[order, column]) > epsilon[column]) | (
            np.diff(group[order]) > 0
        )
        group[order] = np.append(0, np.cumsum(parted))
    return group


def judge(members: Floats, unions: Floats, epsilon: Floats) -> tuple[Bools, Floats]:
    """Whether each pair may merge, by formula (6), and its mean shift in D_2 plus that in D_10.

    `members` is (pairs, 2, 3) and `unions` (pairs, 3).
    """
    shifts = np.abs(members - unions[:, None])[..., PAIRS:]
    return np.asarray((shifts <= 2 * epsilon[PAIRS:]).all(axis=(1, 2))), shifts.sum(axis=(1, 2)) / 2


def disjoint(pairs: Ints, costs: Floats) -> Ints:
    """The rows of `pairs` that a greedy choice takes, cheapest first."""
    order = np.argsort(costs, kind="stable")
    return order[take_disjoint(pairs[order])]
