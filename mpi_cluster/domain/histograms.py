"""The axis-projection histograms that a result keeps, to show where its breakpoints lie."""

import numpy as np

from mpi_cluster.base.arrays import Array
from mpi_cluster.domain.breakpoints import MOST_AXES, widest_axes
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.extent import extent_of
from mpi_cluster.points.space import Space

BINS = 128
SAMPLE_VALUES = 1 << 18


def histograms(cloud: Cloud, space: Space, cut_axes: list[int]) -> dict[str, Array]:
    """Points per bin along the widest and the cut axes, from a sample if they are many."""
    sample = space.embed(cloud.part(cloud.sample_rows(max(SAMPLE_VALUES // cloud.dims, 256))))
    axes = sorted({*widest_axes(sample.sample(256), MOST_AXES), *cut_axes})
    projections = sample.points.take(axes, axis=1).astype(np.float64)
    extent = extent_of(sample.with_points(projections))
    fractions = np.linspace(0, 1, BINS + 1)
    edges = np.outer(extent.lower, 1 - fractions) + np.outer(extent.upper, fractions)
    edges = np.maximum.accumulate(edges, axis=1)
    counts = np.array([np.histogram(*each)[0] for each in zip(projections.T, edges, strict=True)])
    counts = np.rint(cloud.comm.sum(counts) * (cloud.total / sample.total))
    return {
        "histogram_axes": np.array(axes),
        "histogram_edges": edges,
        "histograms": counts.astype(np.int64),
    }
