"""Shared neighbours: beside EVoC, against the rows, and on two ranks.

With `--data FOLDER/real`, the real sets of many columns there and in FOLDER/embeddings join in.
"""

import statistics
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import h5py
import numpy as np
from scenes.embeddings import topics
from sklearn.metrics import adjusted_mutual_info_score

import mpi_cluster
from benchmarks.commands import call
from benchmarks.harness import Bench, Case, Rows, alternated, beside, figure
from mpi_cluster.base.arrays import Array
from mpi_cluster.storage.result import read_result

Labelled = tuple[str, Array, Array | None]
SHAPES = (10_000, 384, 50), (50_000, 768, 100), (200_000, 384, 200), (1_000_000, 50, 30)


def generated(bench: Bench, rows: int, dims: int, count: int) -> Labelled:
    return f"{count} topics", *topics(bench.size(rows), dims, count, bench.seed)


def real(bench: Bench) -> Iterator[Labelled]:
    if bench.data and (paths := sorted(bench.data.parent.glob("embeddings/*[0-9].h5"))):
        parts = [h5py.File(path)["points"][:] for path in paths]
        yield "sentences", np.concatenate(parts, dtype=np.float32), None
    for case in bench.real_sets():
        if case.points.shape[1] >= 50:
            yield case.name, case.points.astype(np.float32), None


def beside_evoc(bench: Bench) -> Rows:
    """A fit with defaults. EVoC is compiled first, off the clock."""
    ratios = []
    for make in (partial(real, bench), lambda: (generated(bench, *each) for each in SHAPES)):
        for name, points, truth in make():
            seconds, labels = bench.time(partial(mpi_cluster.SNN().fit_predict, points))
            theirs = bench.peer("evoc", Case(name, points, 0, 0))
            ratios += [theirs[0] / seconds] if theirs else []
            row = {"set": name, "rows": f"{len(points):,}", "columns": str(points.shape[1])}
            row |= {"ours (s)": figure(seconds)} | beside(seconds, theirs, "evoc")
            for side, found in (("our", labels), ("its", theirs[1] if theirs else None)):
                known = truth is not None and found is not None
                row[f"{side} AMI"] = figure(_ami(truth, found) if known else None)
            yield row
    if ratios:
        yield {"set": "geometric mean", "x evoc": figure(statistics.geometric_mean(ratios))}


def _ami(truth: Array | None, found: Array | None) -> float:
    """Of a sample, since the adjustment for chance is slow."""
    rows = slice(20_000)
    return float(adjusted_mutual_info_score(np.asarray(truth)[rows], np.asarray(found)[rows]))


def growth(bench: Bench) -> Rows:
    """Four times the rows; and what a list of four cohesions costs."""
    for rows, dims, count in ((50_000, 384, 200), (250_000, 50, 30), (50_000, 128, 1)):
        small, large = (generated(bench, size, dims, count)[1] for size in (rows, 4 * rows))
        model, listing = mpi_cluster.SNN(), mpi_cluster.SNN(cohesion=[0.08, 0.04, 0.02, 0.01])
        fits = partial(model.fit, small), partial(model.fit, large), partial(listing.fit, small)
        plain, more, levels = alternated(replace(bench, repeats=min(bench.repeats, 2)), *fits)
        yield {
            "set": f"{count} topics",
            "rows": f"{len(small):,}",
            "columns": str(dims),
            "time (s)": figure(plain),
            "4 x rows (s)": figure(more),
            "growth": figure(more / plain),
            "x for four levels": figure(levels / plain),
        }


def two_ranks(bench: Bench) -> Rows:
    """The command, file to file, with one thread on each rank."""
    for shape in ((400_000, 384, 200), (1_000_000, 50, 30)):
        name, points, _ = generated(bench, *shape)
        np.save(path := bench.scratch / "vectors.npy", points)
        results = [bench.scratch / f"on-{ranks}.h5" for ranks in (1, 2)]
        options = "--method", "snn", "--overwrite", "--quiet", "parallel.threads=1"
        jobs = [
            partial(call, "run", path, "-o", result, *options, ranks=ranks)
            for ranks, result in enumerate(results, 1)
        ]
        one, two = alternated(replace(bench, repeats=min(bench.repeats, 2)), *jobs)
        same = np.array_equal(read_result(results[0]).labels, read_result(results[1]).labels)
        yield {
            "set": name,
            "rows": f"{len(points):,}",
            "columns": str(points.shape[1]),
            "1 rank (s)": figure(one),
            "2 ranks (s)": figure(two),
            "speedup": figure(one / two),
            "labels": bench.verdict(None if same else "they differ", "the same"),
        }


SUITES = {"snn": beside_evoc, "snn-growth": growth, "snn-ranks": two_ranks}
