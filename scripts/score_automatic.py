"""Scores dbscan's automatic parameters by the adjusted Rand index, with noise as one class."""

import argparse
import os
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np
from numpy.random import default_rng
from scenes import families
from scenes.shapes import Labelled
from sklearn.metrics import adjusted_rand_score

from mpi_cluster import DBSCAN

Sets = Iterator[tuple[str, Labelled]]
UNSEEN_SEEDS = range(400, 405)


def public(data: Path) -> Sets:
    for path in sorted(data.glob("labelled/*.h5")):
        with h5py.File(path) as file:
            yield path.stem, (file["points"][:], file["truth"][:])


def drawn(kinds: list[families.Family]) -> Sets:
    for family in kinds:
        for seed in UNSEEN_SEEDS:
            yield f"{family.__name__} {seed}", family(default_rng(seed))


def large(most: int) -> Sets:
    for count in (10**power for power in range(4, 10) if 10**power <= most):
        for noise in (0.05, 0.1):
            yield (
                f"shapes, {noise:.0%} noise",
                families.shapes_in_noise(default_rng(0), count, noise),
            )
        for noise in (0, 0.05) if count > 10**4 else ():
            blobs = families.many_blobs(default_rng(0), 1000, count // 1000, noise)
            yield f"1,000 blobs, {noise:.0%} noise", blobs


def report(title: str, sets: Sets) -> None:
    print(f"{title:<26}{'points':>12}{'eps':>10}{'min_samples':>13}{'ARI':>7}")
    scores = []
    for name, (points, truth) in sets:
        model = DBSCAN(eps="auto", min_samples="auto").fit(points)
        scores.append(adjusted_rand_score(truth, model.labels_))
        print(f"{name:<26}{len(points):>12,}{model.eps_:>10g}{model.min_samples_:>13}", end="")
        print(f"{scores[-1]:>7.3f}", flush=True)
    print(f"{f'mean of {len(scores)}':<61}{np.mean(scores):>7.3f}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data",
        type=Path,
        default=os.environ.get("MPI_CLUSTER_DATA") or None,
        help="the folder that holds labelled/, the third-party sets (default: $MPI_CLUSTER_DATA)",
    )
    parser.add_argument("--most", type=float, default=1e6, help="points in the largest scene")
    arguments = parser.parse_args()
    if arguments.data:
        report("Public sets", public(arguments.data))
    report("Tuned families, new seeds", drawn(families.TUNED))
    report("Families held back", drawn(families.HELD_BACK))
    report("Large scenes", large(int(arguments.most)))


if __name__ == "__main__":
    main()
