"""Dates as people save them in text."""

import numpy as np
import pyarrow as pa
import pytest

from mpi_cluster.errors import UserError
from mpi_cluster.tables.dates import DateFormat


def read(*cells, order=None):
    spelling = DateFormat.of([pa.array([cell]) for cell in cells], "t", order)
    return spelling.instants(pa.array(cells), 0, "t"), spelling.zone


@pytest.mark.parametrize(
    ("cell", "instant", "zone"),
    [
        (" 2024-05-17 08:30 ", "2024-05-17T08:30", None),
        ("2024-05-17T08:30:01,000000007Z", "2024-05-17T08:30:01.000000007", "UTC"),
        ("2024-05-17 08:30:00.5 UTC", "2024-05-17T08:30:00.5", "UTC"),
        ("2024-05-17 08:30:00 -0330", "2024-05-17T12:00", "-03:30"),
        ("2024-05-17 08:30:00+02", "2024-05-17T06:30", "+02:00"),
        ("20240517T083001Z", "2024-05-17T08:30:01", "UTC"),
        ("2024/5/7 8:30", "2024-05-07T08:30", None),
        ("03.04.2024 08:30:01", "2024-04-03T08:30:01", None),
        ("03.04.24", "2024-04-03", None),
        ("17/05/2024, 08:30", "2024-05-17T08:30", None),
        ("5/17/24 12:30 AM", "2024-05-17T00:30", None),
        ("5/17/1969 12:30:05 p.m.", "1969-05-17T12:30:05", None),
        ("01/01/2024 1 PM", "2024-01-01T13", None),
        ("17-Sep-24", "2024-09-17", None),
        ("March 7, 2024 8:30 PM", "2024-03-07T20:30", None),
        ("Fri, 17 May 2024 08:30:00 GMT", "2024-05-17T08:30", "UTC"),
    ],
)
def test_spellings(cell, instant, zone):
    instants, found = read("", cell, "NA")
    assert (instants[1], found) == (np.datetime64(instant), zone) and np.isnat(instants[::2]).all()


def test_a_later_date_or_the_user_settles_the_order():
    assert read("03/04/2020", "13/04/2020")[0][0] == np.datetime64("2020-04-03")
    assert read("03/04/2020", "03/14/2020")[0][0] == np.datetime64("2020-03-04")
    assert read("03/04/20", order="ymd")[0][0] == np.datetime64("2003-04-20")


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (
            ["01/01/2020", "03/04/2020"],
            "has 03/04/2020, which is ambiguous.*date_order to dmy or mdy",
        ),
        (["17/05/24"], "day first or the year first"),
        (["2020-01-01", "03/04/2020"], "Row 1 .* ambiguous"),
        (["13/04/2020", "04/13/2020"], "Row 1 .* no date with the day first"),
        (["2020-01-01 10:00", "2020-01-01 10:00Z"], "Row 1 .* has a time zone, unlike"),
        (["2020-01-01 10:00Z", "", "2020-01-01 10:00"], "Row 2 .* has no time zone, unlike"),
        (["2020-01-01", "2020-02-30"], "Row 1 .* no date"),
        (["2020-01-01", "2020-01-01 25:00"], "Row 1 .* not a date"),
        (["2020-01-01", "soon"], "Row 1 .* not a date"),
        (["2020-01-01", "9999-12-31"], "Row 1 .* not from 1678 to 2261"),
        (["2020-01-01 10:00 CST"], "does not hold numbers or dates"),
        (["08:30:00"], "Name the column of days too"),
    ],
)
def test_doubts_and_faults(cells, words):
    with pytest.raises(UserError, match=words):
        read(*cells)
