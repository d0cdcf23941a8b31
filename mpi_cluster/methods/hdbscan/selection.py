"""Which clusters of the condensed tree are the answer."""

from dataclasses import dataclass

import numpy as np

from mpi_cluster.base.arrays import Bools, Ints
from mpi_cluster.methods.hdbscan.condensed import CondensedTree

# A sum of stabilities is good to far more digits than this. Equal ones must compare as equal.
TIE = 1 + 1e-11


@dataclass(frozen=True)
class Preference:
    leaves: bool = False  # or else by excess of mass
    epsilon: float = 0
    most: int | None = None  # mass
    single: bool = False  # whether a root may be selected


def select(tree: CondensedTree, wanted: Preference) -> Ints:
    """For each cluster, the name of the selected one that it lies in, or -1. Collective."""
    flags = tree.over_children(tree.mass) == 0 if wanted.leaves else _stable(tree, wanted)
    flags &= ~tree.roots | (wanted.single & (tree.death < np.inf))
    chosen = tree.inherited(flags, tree.names)
    if wanted.epsilon:
        chosen = tree.inherited(flags | _promoted(tree, chosen == tree.names, wanted), tree.names)
    return chosen


def _stable(tree: CondensedTree, wanted: Preference) -> Bools:
    """The clusters that the best selection below does not beat."""
    allowed = np.ones(len(tree), np.bool_) if wanted.most is None else tree.mass <= wanted.most
    below = tree.fold(np.zeros(len(tree)), "sum", floors=np.where(allowed, tree.stability, 0))
    return np.asarray(allowed & (below <= tree.stability * TIE))


def _promoted(tree: CondensedTree, selected: Bools, wanted: Preference) -> Bools:
    """For each selected cluster born under epsilon, the lowest above it that is born over it."""
    epsilon, elder = wanted.epsilon, tree.of_parent(tree.birth, np.inf)
    highest = tree.any_below(selected & (tree.birth < epsilon))
    highest &= (tree.birth <= epsilon) & (elder > epsilon)
    stays = highest & tree.of_parent(tree.roots, False) & (not wanted.single)
    return np.asarray(stays | (tree.over_children(highest & ~stays) > 0))
