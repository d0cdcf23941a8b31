"""Scores `snn` with its defaults against known classes, beside Leiden if `igraph` is installed.

python scripts/score_snn.py --data FOLDER

FOLDER has embeddings/banking77.h5 and clinc150.h5, with the datasets `points` and `truth`;
real/fashion_pca50.h5 with embeddings/fashion_truth.h5; and native/anndata_v0.5.0.h5ad. Without it,
only scikit-learn's digits and the generated sets are scored.
"""

import argparse
import random
import warnings
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import h5py
import numpy as np
from scenes import embeddings
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_mutual_info_score
from sklearn.neighbors import kneighbors_graph

from mpi_cluster import SNN
from mpi_cluster.base.arrays import Array
from mpi_cluster.errors import ClusteringWarning
from mpi_cluster.scaling.tables import markdown_table

Labelled = tuple[str, Array, Array]
LEIDEN_NEIGHBOURS = 14


def public_sets(folder: Path | None) -> Iterator[Labelled]:
    digits = load_digits()
    yield "digits", digits.data, digits.target
    if folder is None:
        return
    for name in ("banking77", "clinc150"):
        with h5py.File(folder / "embeddings" / f"{name}.h5") as file:
            yield name, file["points"][:], file["truth"][:]
    with h5py.File(folder / "native" / "anndata_v0.5.0.h5ad") as file:
        yield "PBMC", file["obsm"]["X_pca"], file["obs"]["bulk_labels"]
    with h5py.File(folder / "real" / "fashion_pca50.h5") as file:
        points = file["points"][:20_000]
    with h5py.File(folder / "embeddings" / "fashion_truth.h5") as file:
        yield "Fashion-MNIST", points, file["truth"][:20_000]


def generated_sets(seed: int) -> Iterator[Labelled]:
    for make, *shape in (
        (embeddings.topics, 1000, 384, 8),
        (embeddings.topics, 30_000, 128, 300),
        (embeddings.topics, 50_000, 32, 5),
        (embeddings.balls, 20_000, 50, 10),
        (embeddings.balls, 30_000, 50, 100),
        (embeddings.cells, 3000, 30, 12),
        (embeddings.cells, 40_000, 50, 24),
    ):
        rows, dims, count = shape
        yield f"{make.__name__}, {dims} columns", *make(rows, dims, count, seed)


def leiden(points: Array) -> Array:
    """By modularity, on the graph that joins each point to its nearest."""
    edges = np.column_stack(
        kneighbors_graph(points.astype(np.float32), LEIDEN_NEIGHBOURS).nonzero()
    )
    random.seed(0)
    graph = import_module("igraph").Graph(len(points), edges).simplify()
    return np.array(graph.community_leiden("modularity", n_iterations=-1).membership)


def table(sets: Iterator[Labelled]) -> str:
    rows, scores = [], []
    for name, points, truth in sets:
        model = SNN().fit(points)
        found = {"snn": model.labels_} | ({"Leiden": leiden(points)} if find_spec("igraph") else {})
        scores.append({key: adjusted_mutual_info_score(truth, it) for key, it in found.items()})
        rows.append(
            {
                "set": name,
                "rows": f"{len(points):,}",
                "classes": str(len(np.unique(truth))),
                "clusters": str(model.n_clusters_),
                "cohesion": str(model.cohesion_),
                "valley depth": f"{model.valley_depth_:.2f}",
            }
            | {key: f"{score:.3f}" for key, score in scores[-1].items()}
        )
    means = {key: f"{np.mean([each[key] for each in scores]):.3f}" for key in scores[0]}
    return markdown_table([*rows, dict.fromkeys(rows[0], "") | {"set": "mean"} | means])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, metavar="FOLDER")
    parser.add_argument("--seed", type=int, default=0, help="of the generated sets")
    options = parser.parse_args()
    warnings.simplefilter("ignore", ClusteringWarning)
    print(table(public_sets(options.data)), table(generated_sets(options.seed)), sep="\n\n")


if __name__ == "__main__":
    main()
