"""Canny's edge detector on a grid of counts."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from mpi_cluster.base.arrays import Array, Bools, Floats
from mpi_cluster.kernels.grid_gradient.watershed import gradient_ridges

# The automatic thresholds, in standard deviations of one axis's gradient on even data.
NOISE_LEVELS = (1.5, 3.0)


@dataclass(frozen=True)
class Relief:
    """A grid of counts, smoothed, and its gradient."""

    counts: Floats
    sigma: float
    height: Floats  # see `smooth_height`
    steepness: Floats  # the magnitude of the height's gradient
    ridges: Bools  # where the steepness peaks along the gradient: the candidate edges

    @classmethod
    def of(cls, counts: Floats, sigma: float) -> "Relief":
        height = smooth_height(counts, sigma)
        return cls(counts, sigma, height, *gradient_ridges(height))

    @property
    def height_noise(self) -> float:
        """The height's standard deviation on even data."""
        return math.hypot(*_gaussian(self.sigma)) ** self.counts.ndim

    def noise_quantiles(self) -> list[float]:
        """The quantiles of the ridges' steepness that counting noise alone would reach."""
        weights = _gaussian(self.sigma)
        central = np.convolve(weights, [0.5, 0, -0.5])
        noise = self.height_noise * math.hypot(*central) / math.hypot(*weights)
        steepness = self.steepness[self.ridges]
        below = [np.count_nonzero(steepness < level * noise) for level in NOISE_LEVELS]
        return [int(count) / max(len(steepness), 1) for count in below]

    def edges(self, quantiles: list[float]) -> Bools:
        """Ridges above the upper quantile, and those above the lower that connect to them."""
        ranked = np.append(np.sort(self.steepness[self.ridges]), np.inf)
        low, high = (ranked[round(quantile * (len(ranked) - 1))] for quantile in quantiles)
        weak = self.ridges & (self.steepness >= low)
        chains, count = ndimage.label(weak, np.ones((3,) * weak.ndim))
        strong = np.zeros(count + 1, bool)
        strong[chains[weak & (self.steepness >= high)]] = True
        return np.asarray(strong.take(chains))


def smooth_height(counts: Array, sigma: float) -> Floats:
    """2 sqrt(smoothed counts), whose counting noise is the same at any density."""
    smooth = counts.astype(np.float64)
    for axis in range(counts.ndim):
        smooth = ndimage.correlate1d(smooth, _gaussian(sigma), axis, mode="reflect")
    return 2 * np.sqrt(smooth)


def _gaussian(sigma: float) -> Floats:
    """Weights out to 3 sigma, rounded so that no processor's exp can change them."""
    offsets = np.arange(-math.ceil(3 * sigma), math.ceil(3 * sigma) + 1)
    weights = np.exp(-0.5 * (offsets / sigma) ** 2)
    return np.asarray(np.round(weights / weights.sum() * 2**16) / 2**16)
