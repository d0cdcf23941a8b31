"""FITS, ECSV and VOTable, which astropy writes, and opens again with their labels."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from jobs import job, labels_of, on_rank_0, refused_at_once
from labelling import ADDED, FIT, LABELS, POINTS, X, Y, assert_labelled, label
from sources import read, read_rows, refusal, survey

from mpi_cluster.errors import UserError
from mpi_cluster.formats.conversion import convert
from mpi_cluster.formats.settings import InputSettings

fits = pytest.importorskip("astropy.io.fits")
tables = pytest.importorskip("astropy.table")

pytestmark = pytest.mark.usefixtures("folder")
XY, ROWS, NAMES = {"columns": ["x", "y"]}, np.arange(600), list(ADDED.dtype.names)
WRITERS = {
    "in.fits": {},
    "in.ecsv": {},
    "commas.ecsv": {"delimiter": ","},
    "in.vot": {"format": "votable"},
    "binary2.vot": {"format": "votable", "tabledata_format": "binary2"},
}
each_format = pytest.mark.parametrize("path", WRITERS)


def catalogue():
    table = tables.Table({"x": X, "y": Y}, units={"x": "pc", "y": "pc"})
    table["id"] = tables.MaskedColumn(2**60 + ROWS, mask=ROWS == 1)
    table["flux"] = tables.MaskedColumn(ROWS.astype("f4"), mask=ROWS == 2, unit="Jy")
    table["kind"] = tables.MaskedColumn(np.where(ROWS % 2, 'a, "b" <c>', "star"), mask=ROWS == 3)
    table["kind"].data.data[3] = ""
    table["good"], table["pair"] = ROWS % 3 > 0, POINTS
    table["flux"].description = "In the G band"
    return table


def write(table, path):
    table.write(path, overwrite=True, **WRITERS[path])


def assert_same(new, old):
    for name in old.colnames:
        assert new[name].tolist() == old[name].tolist() and new[name].dtype == old[name].dtype
        assert (new[name].unit, new[name].description) == (old[name].unit, old[name].description)
    assert new.meta == old.meta


@pytest.fixture
def small_batches(monkeypatch):
    for module in ("line_batches", "reader"):
        monkeypatch.setattr(f"mpi_cluster.formats.{module}.BATCH_BYTES", 15_000)


@each_format
def test_a_table_is_read_with_its_units_and_nulls(path, small_batches):
    write(catalogue(), path)
    assert survey(path).column_units == ["pc", "pc"]
    assert np.array_equal(read_rows(survey(path, columns=["pair"]), 333, 444)[0], POINTS[333:444])
    assert "Row 2 " in refusal(path, weights="flux")
    line = f"{path} --eps 99 --min-samples 1 'input.where=[kind == star, good == true]'"
    assert labels_of(line) == np.where((ROWS % 2 == 0) & (ROWS % 3 > 0), 0, -2).tolist()
    found = pd.read_parquet(label(path, "out.parquet"), dtype_backend="pyarrow")
    assert found["id"][:3].tolist() == [2**60, pd.NA, 2**60 + 2]
    assert np.isnan(found["flux"].to_numpy(float, na_value=np.nan)).nonzero() == ([2],)
    assert found["kind"][:4].tolist() == ["star", 'a, "b" <c>', "star", ""]


@each_format
@pytest.mark.parametrize("replaced", [[], ["cluster", "core"]])
def test_a_copy_opens_in_astropy_with_all_that_the_input_had(path, replaced, small_batches):
    table = catalogue()
    for name in replaced:
        table.add_column(tables.MaskedColumn(ROWS.astype("i2"), name, ROWS == 7, unit="m"), 1)
    write(table, path)
    old, new = map(tables.Table.read, [path, label(path, f"out{Path(path).suffix}", True)])
    assert new.colnames == list(dict.fromkeys(old.colnames + NAMES))
    assert_labelled(new)
    assert not np.ma.is_masked(new["cluster"]) and new["cluster"].unit is None
    old.remove_columns(replaced)
    assert_same(new, old)


@pytest.mark.parametrize("path", ["in.fits", "in.ecsv", "in.vot"])
def test_ranks_read_their_own_rows(comm, shared_folder, path, small_batches):
    on_rank_0(comm, write, catalogue()["x", "y", "id"], path)
    assert labels_of(f"{path} {FIT} parallel.io=all", comm) == LABELS.tolist()


@pytest.mark.parametrize("path", ["in.fits", "in.ecsv", "in.vot"])
def test_an_empty_table_gains_its_columns_and_a_truncated_one_is_refused(path):
    write(catalogue()["x", "y"][:0], path)
    job(f"{path} -o out{Path(path).suffix} {FIT}")
    assert tables.Table.read(f"out{Path(path).suffix}").colnames == ["x", "y", "cluster"]
    write(catalogue(), path)
    Path(path).write_bytes(Path(path).read_bytes()[:-4000].rpartition(b" ")[0])
    assert any(words in refusal(path) for words in ("truncated", "cannot read", "not closed"))


@pytest.mark.parametrize("path", ["in.fits", "in.ecsv"])
def test_classes_of_columns_and_separate_masks(path):
    sky = pytest.importorskip("astropy.coordinates").SkyCoord(X, Y, unit="deg")
    table = tables.Table({"sky": sky, "w": tables.MaskedColumn(X, mask=ROWS == 4)})
    table.write(path, serialize_method="data_mask")
    columns = ["sky.ra", "sky.dec"]
    assert survey(path, columns=columns).column_units == ["deg", "deg"]
    assert "Row 4 " in refusal(path, columns=columns, weights="w")
    found = tables.Table.read(label(path, f"out{Path(path).suffix}", columns=columns))
    assert_labelled(found)
    assert (found["sky"] == sky).all() and found["w"].mask[4]


def test_without_astropy_the_extra_is_named(monkeypatch):
    write(catalogue(), "in.fits")
    monkeypatch.delitem(sys.modules, "mpi_cluster.formats.astro.fits", raising=False)
    monkeypatch.setitem(sys.modules, "astropy.io", None)
    assert "needs astropy. Install the astro extra" in refusal("in.fits")


# FITS


def test_fits_keeps_its_other_units_heap_and_checksums():
    lists = np.array([ROWS[: row % 4] for row in ROWS], object)
    columns = [
        fits.Column("X", "D", array=X),
        fits.Column("Y", "J", null=-9, array=np.r_[-9, (Y[1:] * 100).round() - 500]),
        fits.Column("lists", "PJ()", array=lists),
        fits.Column("count", "I", bzero=32768, null=-32768, array=ROWS.astype("u2") * 100),
        fits.Column("CLUSTER", "3A", array=["old"] * 600),
    ]
    events = fits.BinTableHDU.from_columns(columns, name="EVENTS")
    times = fits.BinTableHDU(tables.Table({"start": [1.0], "stop": [2.0]}), name="GTI")
    fits.HDUList([fits.PrimaryHDU(POINTS), events, times]).writeto("raw.fits")
    with fits.open("raw.fits") as file:
        file[1].header.update(TSCAL2=0.01, TZERO2=5, OBSERVER="Leavitt")
        head = file[1].header.tostring().encode()
        start = file[1].fileinfo()["hdrLoc"]
    content = Path("raw.fits").read_bytes()
    Path("in.fits").write_bytes(content[:start] + head + content[start + len(head) :])
    assert "1 (EVENTS), 2 (GTI). Pick one with --key" in refusal("in.fits")
    assert "Row 0 " in refusal("in.fits", key="events") + refusal("in.fits", key="1")
    assert "Row 0 " in refusal("in.fits", columns=["count"])
    np.testing.assert_allclose(read_rows(survey("in.fits", **XY), 1, 600)[0], POINTS[1:])
    assert "named cluster already" in refused_at_once("in.fits --key 1 -o out.fits")
    with fits.open("raw.fits") as file:
        file.writeto("summed.fits", checksum=True)
    with fits.open(label("summed.fits", "out.fits", True, **XY)) as file:
        assert [(it.verify_checksum(), it.verify_datasum()) for it in file] == [(1, 1)] * 3
        file.verify("exception")
        assert_labelled(file[1].data)
        assert all(map(np.array_equal, file[1].data["lists"], lists))
        assert np.array_equal(file[0].data, POINTS) and file["GTI"].data.tolist() == [[1, 2]]
    assert pd.read_csv(label("in.fits", "out.csv", True, **XY))["lists"][2] == "[0, 1]"


def test_an_ascii_table_of_fits():
    columns = [fits.Column(name, "F8.2", array=it) for name, it in [("x", X), ("y", Y)]]
    columns.append(fits.Column("cluster", "I4", null="7", array=ROWS))
    fits.TableHDU.from_columns(columns).writeto("in.fits")
    assert np.array_equal(read("in.fits"), POINTS) and "Row 7 " in refusal(
        "in.fits", weights="cluster"
    )
    found = fits.getdata(label("in.fits", "out.fits", True))
    assert_labelled(found, kinds="iiif")
    assert found.names == ["x", "y", *NAMES] and np.array_equal(found["y"], Y)


def test_topcat_s_description_of_a_fits_table_gains_the_columns():
    table = catalogue()["x", "y"]
    write(table[:0], "in.vot")
    primary = fits.PrimaryHDU(np.fromfile("in.vot", np.uint8), fits.Header({"VOTMETA": True}))
    fits.HDUList([primary, fits.table_to_hdu(table)]).writeto("in.fits")
    assert_labelled(tables.Table.read(label("in.fits", "out.fits")))
    fits.getdata("out.fits", 0).tofile("out.vot")
    assert tables.Table.read("out.vot").colnames == ["x", "y", *NAMES]


def test_a_full_table_is_refused():
    fits.writeto("in.fits", np.zeros(2, [(f"c{place}", "u1") for place in range(999)]))
    assert "at most 999 columns" in refused_at_once("in.fits -o out.fits --columns c0 c1")


def test_an_image_is_no_table():
    fits.writeto("in.fits", POINTS)
    assert "holds no table" in refusal("in.fits")


# ECSV and VOTable

ECSV = """\
# %ECSV 1.0
# ---
# datatype:
# - {name: x, datatype: float64}
# - {name: y, datatype: float64}
# - {name: note, datatype: string}
[# - {name: cluster, datatype: int32}
]## A remark
x y note[ cluster]
0.00   0 "two  blanks"[ 0]
# Another's "remark

null "" ""[ -2]
0.50 0 "two
lines"[ 0]"""
VOTABLE = """\
<?xml version="1.0"?>
<!-- From VizieR -->
<v:VOTABLE version="1.3" xmlns:v="http://www.ivoa.net/xml/VOTable/v1.3"><v:RESOURCE>
<v:RESOURCE><v:TABLE name="other"><v:FIELD name="n" datatype="int"/>
<v:DATA><v:TABLEDATA><v:TR><v:TD>1</v:TD></v:TR></v:TABLEDATA></v:DATA></v:TABLE></v:RESOURCE>
<v:TABLE name="stars"><v:FIELD name="x" ID="c1" datatype="float" precision="1"/>
<v:FIELD name="y" datatype="int"><v:VALUES null="-1"/></v:FIELD>
<v:FIELD name="note" datatype="char" arraysize="2"/>[<v:FIELD name="cluster" datatype="int"/>]
<v:DATA><v:TABLEDATA>
<v:TR><v:TD>0.001</v:TD><v:TD>0</v:TD><v:TD>too long</v:TD>[<v:TD>0</v:TD>]</v:TR>
<!-- <v:TR></v:TR> -->
<v:TR><v:TD>0</v:TD><v:TD>-1</v:TD><v:TD/>[<v:TD>-2</v:TD>]</v:TR>
<v:TR><v:TD>0.5</v:TD><v:TD>0</v:TD><v:TD/>[<v:TD>0</v:TD>]</v:TR>
</v:TABLEDATA></v:DATA></v:TABLE></v:RESOURCE></v:VOTABLE>
"""


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("name", "text"), [("csv", ECSV), ("xml", VOTABLE)], ids=["ecsv", "votable"]
)
def test_a_typed_table_keeps_every_byte_of_its_rows(name, text, ending):
    """The input lacks what stands in brackets."""
    pieces = text.replace("\n", ending).replace("]", "[").split("[")
    Path(f"in.{name}").write_bytes("".join(pieces[::2]).encode())
    job(f"in.{name} -o out.{name} --columns x y --eps 1 --min-samples 2 input.missing=skip")
    assert Path(f"out.{name}").read_bytes() == "".join(pieces).encode()


def test_a_votable_s_first_binary_form():
    catalogue()["x", "y", "kind"].write("in.vot", format="votable", tabledata_format="binary")
    found = tables.Table.read(label("in.vot", "out.vot"))
    assert_labelled(found)
    assert_same(found, tables.Table.read("in.vot"))


def test_a_votable_s_data_are_not_fetched_from_elsewhere():
    write(catalogue(), "in.fits")
    stream = f'<FITS><STREAM href="{Path("in.fits").absolute().as_uri()}"/></FITS>'
    table = f'<TABLE><FIELD name="x" datatype="double"/><DATA>{stream}</DATA></TABLE>'
    Path("in.vot").write_text(f"<VOTABLE><RESOURCE>{table}</RESOURCE></VOTABLE>")
    assert "not fetched" in refusal("in.vot")


@pytest.mark.parametrize("suffix", [".fits", ".ecsv", ".parquet", ".hdf5"])
def test_a_separate_mask_marks_missing_rows(folder, suffix):
    table = tables.Table({"x": X, "y": tables.MaskedColumn(X, mask=ROWS == 4)})
    table["y"].info.serialize_method = dict.fromkeys(table["y"].info.serialize_method, "data_mask")
    table.write(f"in{suffix}", **{"path": "t", "serialize_meta": True} if suffix == ".hdf5" else {})
    line = f"in{suffix} --columns x y --eps 1 --min-samples 2"
    with pytest.raises(UserError, match=r"Row 4 .*y in .* is missing"):
        labels_of(line)
    assert np.flatnonzero(np.equal(labels_of(f"{line} input.missing=skip"), -2)).tolist() == [4]


def test_a_tab_within_an_ecsv_cell_does_not_shift_the_replaced_column():
    write(tables.Table({"x": X, "y": Y, "note": ["a\tb"] * 600, "cluster": ROWS}), "in.ecsv")
    copy = tables.Table.read(label("in.ecsv", "out.ecsv", True, **XY))
    assert set(copy["note"]) == {"a\tb"}
    assert np.array_equal(copy["cluster"], ADDED["cluster"])


def test_fits_keeps_keywords_that_only_look_like_a_column_s():
    columns = [fits.Column("x", "D", array=X), fits.Column("y", "D", array=Y)]
    table = fits.BinTableHDU.from_columns([*columns, fits.Column("none", "0E")])
    table.header["TEMP4"] = 4.5
    table.writeto("in.fits")
    assert fits.getheader(label("in.fits", "out.fits", **XY), 1)["TEMP4"] == 4.5
    assert pd.read_csv(label("in.fits", "out.csv", **XY)).none.isna().all()


def test_a_conversion_keeps_masks_and_units():
    table = tables.Table({"a": tables.MaskedColumn(X, mask=ROWS == 1), "b": Y.astype("g")})
    table["a"].unit = "rad"
    table.write("in.ecsv", serialize_method="data_mask")
    assert survey("in.ecsv").column_names == ["a", "b"]
    convert(InputSettings("in.ecsv", columns=["a"]), Path("out.h5"), False)
    assert survey("out.h5").column_units == ["rad"]
    assert "Row 1 " in refusal("out.h5")


@pytest.mark.parametrize("size", ["", ' arraysize="2"'])
def test_a_votable_s_text_is_not_cut_to_its_stated_length(size):
    write(tables.Table({"x": X, "y": Y, "kind": np.where(ROWS % 2, "star", "stem")}), "in.vot")
    text = Path("in.vot").read_text()
    Path("in.vot").write_text(text.replace(' arraysize="4"', size, 1))
    assert Path("in.vot").read_text() != text
    assert pd.read_csv(label("in.vot", "out.csv")).kind[:2].tolist() == ["stem", "star"]
