"""PLY, with headers as Open3D, CloudCompare and MeshLab write them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from jobs import job, labels_of, on_rank_0, refused_at_once
from labelling import ADDED, FIT, LABELS, POINTS, X, Y, label
from sources import read, read_rows, refusal, survey

from mpi_cluster.errors import UserError
from mpi_cluster.formats.splicer import Splicer

pytestmark = pytest.mark.usefixtures("folder")
FORMATS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
TYPES = {"double": "f8", "float": "f4", "float32": "f4", "uchar": "u1", "int": "i4"}
VERTICES = {"double x": X, "double y": Y, "float32 z": 0 * X, "uchar red": np.arange(600) % 256}
LABELLED = {
    "int scalar_cluster": ADDED["cluster"],
    "double scalar_cluster_2": ADDED["cluster_2"],
    "uchar scalar_core": ADDED["core"].astype(int),
    "double scalar_probability": ADDED["probability"],
}


def ply(form, properties, faces_first=False, ending="\n"):
    order, faces = FORMATS[form], [[3, 0, 1, 10], [4, 0, 1, 2, 13]]
    kinds = [(told, order + TYPES[told.split()[0]]) for told in properties]
    vertices = np.rec.fromarrays(properties.values(), dtype=kinds)
    if order:
        data = [vertices.tobytes()]
        data.append(b"".join(bytes(f[:1]) + np.array(f[1:], order + "i4").tobytes() for f in faces))
    else:
        spelt = [[[f"{it:.17g}" for it in row] for row in each] for each in (vertices, faces)]
        data = ["".join(" ".join(row) + ending for row in each).encode() for each in spelt]
    elements = [
        ["element vertex 600", *(f"property {told}" for told in properties)],
        ["element face 2", "property list uchar int vertex_indices"],
    ]
    step = -1 if faces_first else 1
    first, second = elements[::step]
    head = ["ply", f"format {form} 1.0", "comment Created in Zürich", "obj_info a scan"]
    return ending.join([*head, *first, *second, "end_header", ""]).encode() + b"".join(data[::step])


@pytest.fixture(params=[700, 1 << 20], ids="batches of {} bytes".format)
def batches(request, monkeypatch):
    for module in ("line_batches", "reader"):
        monkeypatch.setattr(f"mpi_cluster.formats.{module}.BATCH_BYTES", request.param)


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("layout", [(False, "\n"), (True, "\r\n"), (False, "\r")])
def test_a_copy_differs_only_by_its_scalar_fields(form, layout, batches):
    Path("in.ply").write_bytes(ply(form, VERTICES, *layout))
    assert np.array_equal(read_rows(survey("in.ply"), 333, 444)[0][:, :2], POINTS[333:444])
    assert Path(label("in.ply", "out.ply")).read_bytes() == ply(form, VERTICES | LABELLED, *layout)


@pytest.mark.parametrize("form", FORMATS)
def test_a_scalar_field_goes_by_its_short_name_and_can_be_replaced(form):
    Path("in.ply").write_bytes(ply(form, {"float scalar_cluster": X.round(), **VERTICES}))
    assert "named cluster already" in refused_at_once("in.ply -o out.ply")
    job(f"in.ply -o out.ply {FIT} output.label_column=cluster --overwrite")
    assert Path("out.ply").read_bytes() == ply(form, {"int scalar_cluster": LABELS, **VERTICES})
    job(f"out.ply -o out.csv {FIT} --where 'cluster != 0' output.label_column=again")
    found = pd.read_csv("out.csv")
    assert np.array_equal(found["again"] == -2, LABELS == 0) and found["red"][300] == 44


def test_text_keeps_the_digits_that_its_type_would_drop():
    head = "ply\nformat ascii 1.0\nelement vertex 2\nproperty float x\nproperty float y\n"
    Path("in.ply").write_text(f"\ufeff{head}end_header\n5400000.01 1 \n\n 5400000.02\t2")
    assert read("in.ply").tolist() == [[5400000.01, 1], [5400000.02, 2]]


@pytest.mark.parametrize("form", ["ascii", "binary_big_endian"])
@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (b"vertex 600", b"vertex 99999999999999", "truncated"),
        (b"face 2", b"face 99999999999999", "truncated"),
        (b"vertex 600", b"vertex -1", "Line 7 of its PLY header"),
        (b"uchar red", b"colour red", "Line 11 of its PLY header"),
        (b"uchar red", b"list uchar int red", "have a list"),
        (b"uchar red", b"uchar x", "of one name"),
        (b"end_header", b"end", "no line end_header"),
        (b"element vertex", b"element point", "lacks the format or the vertices"),
    ],
)
def test_a_faulty_header_is_refused(form, old, new, words):
    Path("in.ply").write_bytes(ply(form, VERTICES, True).replace(old, new))
    assert words in refusal("in.ply")


def test_a_vertex_that_lacks_a_value_is_refused():
    Path("in.ply").write_bytes(ply("ascii", VERTICES).replace(b" 0 7\n", b" 7\n"))
    assert "near number 8 does not fit the header" in refusal("in.ply")


@pytest.mark.parametrize("form", ["ascii", "binary_little_endian"])
def test_each_rank_reads_its_own_vertices(comm, shared_folder, form, batches):
    on_rank_0(comm, Path("in.ply").write_bytes, ply(form, VERTICES))
    assert labels_of(f"in.ply {FIT} parallel.io=all", comm) == LABELS.tolist()


@pytest.mark.parametrize("blank", [b"\t", b"\f", b"\xa0"])
def test_any_blank_parts_the_cells_of_a_replaced_field(blank):
    head, end, rows = ply("ascii", VERTICES | {"int scalar_cluster": LABELS * 0}).partition(
        b"_header"
    )
    Path("in.ply").write_bytes(head + end + rows.replace(b" ", blank))
    copy = Path(label("in.ply", "out.ply", True)).read_bytes()
    assert copy.replace(blank, b" ") == ply("ascii", VERTICES | LABELLED)


def test_a_row_that_lacks_the_cell_to_replace_is_refused():
    rows, added = np.ones(2, np.uint8), np.zeros(2, [("cluster", int)])
    with pytest.raises(UserError, match="lacks the cell"):
        Splicer(["x", "cluster"], " ").labelled(
            b"1 5\n2\n", np.array([3, 5]), rows, np.ones(2, int), 1 - rows, added
        )


def test_a_whole_number_may_be_written_as_a_float_but_not_be_a_fraction():
    text = ply("ascii", VERTICES)
    Path("in.ply").write_bytes(text.replace(b" 255\n", b" 2.55e+02\n"))
    assert read("in.ply", columns=["red"])[255] == 255
    Path("in.ply").write_bytes(text.replace(b" 255\n", b" 25.5\n"))
    assert "number 255 does not fit the header: red is 25.5" in refusal("in.ply")


def test_a_column_with_another_use_is_no_coordinate():
    Path("in.ply").write_bytes(ply("ascii", VERTICES))
    assert survey("in.ply", weights="z").column_names == ["x", "y"]
