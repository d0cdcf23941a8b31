"""What the FCHO paper reports."""

import pytest
from experiments import fcho


@pytest.mark.parametrize("name", fcho.TABLES)
def test_thresholds_and_groups_follow_from_the_tables(name):
    row = fcho.first_groups(name)
    assert row.ours == row.paper


def test_first_merges_of_t8_follow_from_its_table():
    assert fcho.first_merges().ours == "[[1, 5], [4, 6]]"


@pytest.mark.parametrize("name", fcho.CORRELATION_DIMENSIONS)
def test_real_clusters_have_the_papers_dimensions(datasets, name):
    row = fcho.real_dimensions(datasets, name)
    assert row.reproduced, row


@pytest.mark.parametrize(("scale", "seeds"), [(1, 20), (10, 3)])
def test_only_fcho_parts_crosses_from_rings(scale, seeds):
    for row in fcho.families(scale, seeds):
        assert row.reproduced, row
