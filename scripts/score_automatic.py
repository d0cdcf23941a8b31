"""Scores the default method and its clarity, and automatic parameters. Noise is one class."""

import argparse
import os
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import laspy
import numpy as np
from numpy.random import default_rng
from scenes import families
from scenes.shapes import Labelled
from score_snn import generated_sets, public_sets
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score

from mpi_cluster import CURD, DBSCAN, HDBSCAN, AutoCluster, GridDensity, GridGradient, Peaks
from mpi_cluster.base.arrays import Array
from mpi_cluster.clusters.clarity import CLEAR
from mpi_cluster.errors import ClusteringWarning

Sets = Iterator[tuple[str, Labelled]]
Verdicts = dict[str, list[tuple[float, float, bool]]]  # by method: ARI, clarity, whether it warned
UNSEEN_SEEDS = range(700, 705)
MORE_SEEDS, MIXTURE_SEEDS = range(700, 720), range(700, 800)
Models = dict[str, Callable[[], Any]]
MODELS: Models = {
    "auto": AutoCluster,
    "dbscan": lambda: DBSCAN(eps="auto", min_samples="auto"),
    "hdbscan": lambda: HDBSCAN(min_cluster_size="auto"),
    "peaks": Peaks,
}
DEFAULT: Models = {"auto": AutoCluster}
OTHERS: Models = {"curd": CURD, "gradient": GridGradient, "density": GridDensity}


def all_found(truth: Array, labels: Array) -> float:
    """1 if most of each true cluster is in a cluster that no other has; else 0."""
    owners = []
    for cluster in np.unique(truth[truth >= 0]):
        counts = np.bincount(labels[truth == cluster] + 1)
        owners.append(counts.argmax() if 2 * counts.max() > counts.sum() else 0)
    return float(all(owners) and len(set(owners)) == len(owners))


def at_most_one(_: Array, labels: Array) -> float:
    return float(labels.max() <= 0)


def public(data: Path, kind: str = "labelled") -> Sets:
    for path in sorted(data.glob(f"{kind}/*.h5")):
        with h5py.File(path) as file:
            yield path.stem, (file["points"][:], file["truth"][:])


def embeddings(data: Path) -> Sets:
    for path in sorted(data.glob("embeddings/*.h5")):
        with h5py.File(path) as file:
            if "umap" in file:
                yield path.stem, (file["umap"][:], file["truth"][:])


def wide(data: Path) -> Sets:
    return ((name, (points, truth)) for name, points, truth in public_sets(data))


def forest(data: Path) -> tuple[Array, Array, Array]:
    """Places, heights and tree numbers of the points over 2 m high that have such a number."""
    scan = laspy.read(data / "native" / "mixed_conifer.laz")
    heights, trees = np.asarray(scan.z), np.asarray(scan.treeID)
    kept = (heights > 2) & (trees <= len(trees))  # the others have a fill value
    return np.column_stack([scan.x, scan.y])[kept], heights[kept], trees[kept].astype(np.int64)


def drawn(kinds: list[families.Family], seeds: range = UNSEEN_SEEDS) -> Sets:
    for family in kinds:
        for seed in seeds:
            yield f"{family.__name__} {seed}", family(default_rng(seed))


def large(most: int) -> Sets:
    for count in (10**power for power in range(4, 10) if 10**power <= most):
        for noise in (0.05, 0.1):
            shapes = families.shapes_in_noise(default_rng(0), count, noise)
            yield f"shapes, {noise:.0%} noise", shapes
        for noise in (0, 0.05) if count > 10**4 else ():
            blobs = families.many_blobs(default_rng(0), 1000, count // 1000, noise)
            yield f"1,000 blobs, {noise:.0%} noise", blobs


def report(
    title: str,
    sets: Sets,
    score: Callable[..., float] = adjusted_rand_score,
    *,
    models: Models,
    verdicts: Verdicts,
) -> None:
    def scored(name: str, points: Array, truth: Array) -> float:
        with warnings.catch_warnings(record=True, category=ClusteringWarning, action="always") as w:
            model = models[name]().fit(points)
        # Where there is nothing to find, the right answer is to say so.
        if hasattr(model, "clarity_") and (truth.max() > 0 or model.n_clusters_ > 1):
            ari = adjusted_rand_score(truth, model.labels_)
            verdicts.setdefault(name, []).append((ari, model.clarity_, bool(w)))
        return score(truth, model.labels_)

    print(f"{title:<40}{'points':>12}", *(f"{name:>8}" for name in models))
    scores = []
    for name, (points, truth) in sets:
        scores.append([scored(each, points, truth) for each in models])
        print(f"{name:<40}{len(points):>12,}", *(f"{each:8.3f}" for each in scores[-1]), flush=True)
    print(f"{f'mean of {len(scores)}':<52}", *(f"{each:8.3f}" for each in np.mean(scores, 0)), "\n")


def report_clarity(title: str, verdicts: Verdicts) -> None:
    print(f"Clarity, on {title}")
    for name, rows in verdicts.items():
        ari, clarity, warned = np.array(rows).T
        clear, right = clarity >= CLEAR, ari >= 0.95
        print(
            f"{name:<8}{np.sum(ari[clear] < 0.8)} of {clear.sum()} clear answers have an ARI under "
            f"0.8; {warned[right].sum():.0f} of {right.sum()} with 0.95 or more draw a warning"
        )
    print()
    verdicts.clear()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data",
        type=Path,
        default=os.environ.get("MPI_CLUSTER_DATA") or None,
        help="the folder of third-party sets (default: $MPI_CLUSTER_DATA)",
    )
    parser.add_argument("--most", type=float, default=1e6, help="points in the largest scene")
    parser.add_argument("--methods", nargs="+", choices=MODELS, default=list(MODELS))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ClusteringWarning)
    models, verdicts = {name: MODELS[name] for name in arguments.methods}, Verdicts()
    score = partial(report, models=models, verdicts=verdicts)
    if data := arguments.data:
        score("Public sets: ARI", public(data))
        score("Public sets that touch: ARI", public(data, kind="touching"))
        score("Public sets in a background: ARI", public(data, kind="background"))
        score("UMAPs of embeddings: AMI", embeddings(data), adjusted_mutual_info_score)
        if "auto" in models:
            ami = adjusted_mutual_info_score
            score("Public sets of many columns: AMI", wide(data), ami, models=DEFAULT)
        report_clarity("the public sets", verdicts)
        places, heights, trees = forest(data)
        crowns = Peaks().fit_predict(places, heights=heights)
        ari = adjusted_rand_score(trees, crowns)
        print(f"A forest plot, by peaks of height: {crowns.max() + 1} crowns, ARI {ari:.3f}\n")
    score("Unequal mixtures: all found", drawn([families.unequal], MIXTURE_SEEDS), all_found)
    if len(arguments.methods) == len(MODELS):
        narrow = (it for it in drawn([families.unequal], MIXTURE_SEEDS) if it[1][0].shape[1] <= 3)
        score("Those in 2 or 3 columns: all found", narrow, all_found, models=OTHERS)
    score("Tuned families, new seeds: ARI", drawn(families.TUNED))
    score("Families held back: ARI", drawn(families.HELD_BACK))
    score("Families that touch: ARI", drawn(families.TOUCHING, MORE_SEEDS))
    score("Families in a background: ARI", drawn(families.IN_BACKGROUND, MORE_SEEDS))
    score("Near-copies and tiny clusters: ARI", drawn(families.SMALL_SCALE, MORE_SEEDS))
    score(
        "No structure: at most one cluster", drawn(families.STRUCTURELESS, MORE_SEEDS), at_most_one
    )
    if "auto" in models:
        made = ((name, (points, truth)) for name, points, truth in generated_sets(UNSEEN_SEEDS[0]))
        score("Families of many columns: ARI", made, models=DEFAULT)
    score("Large scenes: ARI", large(int(arguments.most)))
    report_clarity("the generated sets", verdicts)


if __name__ == "__main__":
    main()
