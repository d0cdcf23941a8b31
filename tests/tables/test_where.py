"""Conditions on text and booleans, in each format that has them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from jobs import labels_of, on_rank_0, refused_at_once
from sources import save

from mpi_cluster.errors import UserError

FRAME = pd.DataFrame(
    {
        "x": 0.0,
        "y": 0.0,
        "kind": ["earthquake", "a b", "NA", "c, d", "Earthquake", "zoë", "2024-05-17", "3"],
        "visible": [True, False, True, True, False, False, False, True],
    }
)
FIT = "--columns x y --eps 1 --min-samples 1"
KEPT = {
    "kind == earthquake": [0],
    "kind != earthquake": [1, 2, 3, 4, 5, 6, 7],
    "kind == a b": [1],
    'kind in ["c, d", NA, zoë, 3]': [2, 3, 5, 7],
    'KIND not in ["a b",earthquake]': [2, 3, 4, 5, 6, 7],
    "visible == true": [0, 2, 3, 7],
    "visible != FALSE": [0, 2, 3, 7],
    "visible == 1": [0, 2, 3, 7],
    "visible != 0": [0, 2, 3, 7],
}


def write(path):
    records = FRAME.to_records(index=False, column_dtypes={"kind": "U12"})
    encoded = np.char.encode(records["kind"])
    {
        "in.csv": lambda: FRAME.to_csv(path, index=False),
        "in.parquet": lambda: FRAME.astype({"kind": "category"}).to_parquet(path),
        "store.h5": lambda: FRAME.to_hdf(path, key="df", format="table"),
        "in.npy": lambda: np.save(path, records),
        "in.h5": lambda: save(path, **dict(FRAME.items()) | {"kind": encoded}),
    }[path]()


def kept(line, comm=None):
    return np.flatnonzero(np.array(labels_of(line, comm)) != -2).tolist()


@pytest.mark.filterwarnings("ignore:serializing objects")
@pytest.mark.parametrize("path", ["in.csv", "in.parquet", "store.h5", "in.npy", "in.h5"])
def test_text_and_booleans_filter(comm, shared_folder, path):
    on_rank_0(comm, write, path)
    for condition, rows in KEPT.items():
        assert kept(f"{path} {FIT} --where '{condition}'", comm) == rows, condition


def test_quotes_compare_a_number_as_it_is_spelt(folder):
    Path("in.csv").write_text("x,y,id,day\n0,0,7,17.05.2024\n0,0,007,18.05.2024\n")
    assert kept(f"in.csv {FIT} --where 'id == 7'") == [0, 1]
    assert kept(f"""in.csv {FIT} --where 'id == "007"' --where 'id > 1'""") == [1]
    assert kept(f"in.csv {FIT} --where 'day == 2024-05-18'") == [1]


def test_an_empty_cell_is_missing(folder):
    Path("in.csv").write_text("x,y,kind\n0,0,a\n0,0,\n0,0,b\n")
    with pytest.raises(UserError, match=r"Row 1 .* of kind .* line 3"):
        kept(f"in.csv {FIT} --where 'kind != a'")
    assert kept(f"in.csv {FIT} --where 'kind != a' input.missing=skip") == [2]


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        ("x == earthquake", "since x holds numbers"),
        ("kind == a and x > 1", "For several, give a list"),
        ("kind == a or b", "For several, give a list"),
        ("kind == a, b", "not a condition"),
        ("kind = a", "not a condition"),
        ("kind > a", "only with ==, !=, in and not in"),
    ],
)
def test_what_is_no_condition(folder, condition, words):
    write("in.csv")
    assert words in refused_at_once(f"in.csv {FIT} --where '{condition}' -o a.h5")
