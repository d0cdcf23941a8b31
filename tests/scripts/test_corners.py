"""The suite that looks for slow corners draws what it says, and gives up on a slow run."""

import math
import time

import numpy as np
import pytest
from benchmarks.corners import case_of, cpu_seconds
from scenes.draws import FAMILIES, Draw

from mpi_cluster.errors import UserError


def test_draws_cover_every_family_and_width():
    draws = [Draw.of(seed) for seed in range(200)]
    assert {draw.family for draw in draws} == set(FAMILIES)
    assert min(draw.columns for draw in draws) == 1
    assert 80 < max(draw.columns for draw in draws) <= 100
    for draw in draws[:60]:
        points = draw.points(50)
        assert points.shape == (50, draw.columns)
        assert np.isfinite(points).all()


@pytest.mark.parametrize("count", [500, 5000])
def test_eps_makes_about_half_the_points_core_at_any_size(count):
    model = case_of(Draw("skewed", 3, "", "", 10, seed=4), count).fit()
    assert 0.3 < len(model.core_sample_indices_) / count < 0.7


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_run_is_timed_or_stopped_or_refused():
    def spin(seconds):
        end = time.thread_time() + seconds
        while time.thread_time() < end:
            pass

    def refuse():
        raise UserError("No.")

    assert 0.02 <= cpu_seconds(lambda: lambda: spin(0.02), limit=5) < math.inf
    assert cpu_seconds(lambda: lambda: spin(60), limit=0.05) == math.inf
    assert cpu_seconds(refuse, limit=5) is None
