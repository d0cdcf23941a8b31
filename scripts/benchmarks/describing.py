"""What describing the clusters adds to a job, file to file, start-up included."""

import math
from functools import partial

import h5py
import numpy as np

from benchmarks.commands import call, write_job
from benchmarks.harness import Bench, Case, Rows, alternated, figure
from mpi_cluster.storage.contents import Result
from mpi_cluster.storage.result import read_result

FRAMES = 10
ADDED = {  # the keys of the plain job, and those that are added
    "shape": ([], ["output.shape=true"]),
    "tracks by position": (["input.group=frame"], ["output.tracks=true"]),
    "tracks by identifier": (["input.group=frame", "output.members=id"], ["output.tracks=true"]),
}


def objects(rng: np.random.Generator, points: int, count: int, frames: int) -> np.ndarray:
    """Round clusters of one size and density on a lattice, in 3-D. Row i is of object i % count."""
    each, along = points * 1.0 / count / frames, math.ceil(count ** (1 / 3))
    radius = max((each / 40) ** (1 / 3), 0.45)  # 40 neighbours within 1, or all of a small one
    centres = np.column_stack(np.unravel_index(np.arange(count), [along] * 3)) * (2 * radius + 3)
    offsets = rng.standard_normal((points, 3))
    offsets *= (radius * np.cbrt(rng.random(points)) / np.linalg.norm(offsets, axis=1))[:, None]
    return np.asarray(offsets + centres[np.arange(points) % count])


def describing(bench: Bench) -> Rows:
    """Rows are in no order. With tracks, the clusters are shared among 10 frames."""
    size, rng = bench.size(10_000_000) // 100 * 100, np.random.default_rng(bench.seed)
    for count in (100, size // 10):
        for name, (plain, added) in ADDED.items():
            frames = FRAMES if plain else 1
            if name != "tracks by identifier":  # which has the same file
                order = rng.permutation(size)
                points = objects(rng, size, count // frames, frames)[order]
                config = write_job(bench.scratch, Case(name, points, 1.0, 5))
                with h5py.File(bench.scratch / "points.h5", "a") as file:
                    file["frame"], file["id"] = np.divmod(order, size // frames)
            job = partial(call, "run", config, "--quiet", "input.dataset=points", *plain)
            without, with_it = alternated(bench, job, partial(job, *added))
            result = read_result(bench.scratch / "result.h5")
            yield {
                "adding": name,
                "points": f"{size:,}",
                "clusters": f"{result.count:,}",
                "job (s)": figure(without),
                "with it (s)": figure(with_it),
                "added / job": figure(with_it / without - 1),
                "values": bench.verdict(_fault(result, points, frames), "sampled"),
            }


def _fault(result: Result[np.ndarray], points: np.ndarray, frames: int) -> str | None:
    import shapely

    clusters = result.clusters
    if clusters.track is not None:
        return None if (np.bincount(clusters.track) == frames).all() else "a track is broken"
    assert clusters.area is not None
    for label in range(0, result.count, result.count // 3):
        area = shapely.multipoints(points[result.labels == label, :2]).convex_hull.area
        if not math.isclose(clusters.area[label], area):
            return f"the area of cluster {label}"
    return None


SUITES = {"describing": describing}
