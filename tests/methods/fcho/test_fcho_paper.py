"""What the FCHO paper reports."""

import pytest


@pytest.fixture
def fcho():
    """Imported late: every rank of the MPI tests would pay for scikit-learn."""
    from experiments import fcho

    return fcho


@pytest.mark.parametrize("name", ["D2-20K", "t8"])
def test_thresholds_and_groups_follow_from_the_tables(fcho, name):
    row = fcho.first_groups(name)
    assert row.ours == row.paper


def test_first_merges_of_t8_follow_from_its_table(fcho):
    assert fcho.first_merges().ours == "[[1, 5], [4, 6]]"


@pytest.mark.parametrize("name", ["cluto-t7-10k", "cluto-t8-8k"])
def test_real_clusters_have_the_papers_dimensions(fcho, datasets, name):
    row = fcho.real_dimensions(datasets, name)
    assert row.reproduced, row


@pytest.mark.parametrize(("scale", "seeds"), [(1, 20), (10, 3)])
def test_only_fcho_parts_crosses_from_rings(fcho, scale, seeds):
    for row in fcho.families(scale, seeds):
        assert row.reproduced, row


def test_grid_density_finds_the_nine_clusters_of_t7(fcho, datasets):
    row = fcho.real_clusters(datasets, "cluto-t7-10k")
    assert row.reproduced, row
