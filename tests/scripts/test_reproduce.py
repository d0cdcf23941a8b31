from importlib import import_module

import numpy as np
import pytest
import reproduce
from experiments import af_dbscan


@pytest.mark.parametrize("name", reproduce.PAPERS)
def test_every_listed_paper_can_be_run(name):
    module = import_module(f"experiments.{name}")
    assert module.PAPER
    assert callable(module.run)


def test_table_says_what_was_not_run_and_what_does_not_reproduce():
    table = reproduce.table(af_dbscan.run(None))
    assert table.count("| not run |") == 4
    assert table.count("| **no** |") == 2


def test_f_measure_counts_noise_as_no_cluster():
    truth, labels = np.array([0, 0, 0, 1]), np.array([0, 0, -1, -1])
    assert af_dbscan.f_measure(truth, labels) == pytest.approx(0.75 * 0.8)
