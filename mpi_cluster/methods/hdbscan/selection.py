"""Which clusters of the condensed tree are the answer."""

from dataclasses import dataclass

import numpy as np

from mpi_cluster.base.arrays import Array, Bools
from mpi_cluster.kernels.hdbscan.tree_passes import excess_of_mass, flagged_above
from mpi_cluster.methods.hdbscan.condensed import CondensedTree


@dataclass(frozen=True)
class Preference:
    leaves: bool = False  # or else by excess of mass
    epsilon: float = 0
    most: int | None = None  # mass
    single: bool = False  # whether a root may be selected


def select(tree: CondensedTree, wanted: Preference) -> Array:
    """For each cluster, the selected one that it lies in, or -1. Collective."""
    flags = tree.over_children(tree.mass) == 0 if wanted.leaves else _stable(tree, wanted)
    flags &= ~tree.roots | (wanted.single & (tree.death < np.inf))
    holder = flagged_above(tree.parent, flags)
    if wanted.epsilon:
        holder = flagged_above(tree.parent, flags | _promoted(tree, holder, wanted))
    return holder


def _stable(tree: CondensedTree, wanted: Preference) -> Bools:
    """The clusters that the best selection below does not beat."""
    count, below = len(tree.parent), np.zeros(len(tree.parent))
    wins = np.ones(count, np.bool_) if wanted.most is None else tree.mass <= wanted.most
    excess_of_mass(tree.parent, tree.stability, below, wins, tree.shared, count)
    excess_of_mass(tree.parent, tree.stability, tree.agreed(below, "sum"), wins, 0, tree.shared)
    return wins


def _promoted(tree: CondensedTree, holder: Array, wanted: Preference) -> Bools:
    """For each selected cluster born under epsilon, the lowest above it that is born over it."""
    selected = holder == np.arange(len(holder))
    highest = flagged_above(tree.parent, tree.birth <= wanted.epsilon)
    highest = highest[selected & (tree.birth < wanted.epsilon)]
    above = tree.parent[highest]
    flags = np.zeros(len(holder), np.int64)
    flags[above if wanted.single else np.where(tree.roots[above], highest, above)] = 1
    return tree.agreed(flags, "max").astype(np.bool_)
