"""A sample of the points, with an estimate of the kernels' time for each."""

import numpy as np

from mpi_cluster.arrays import Floats, Points
from mpi_cluster.cloud import Cloud

SAMPLE_PER_RANK = 2048
SAMPLE_RANGE = (1 << 15, 1 << 20)
MOST_VALUES = 1 << 24  # in the sample, whatever its width


def costed_sample(cloud: Cloud, reach: float, min_samples: int) -> tuple[Points, Floats]:
    size = min(max(SAMPLE_PER_RANK * cloud.comm.size, SAMPLE_RANGE[0]), SAMPLE_RANGE[1])
    sample = cloud.sample(min(size, MOST_VALUES // cloud.dims))
    return sample, np.ones(len(sample))
