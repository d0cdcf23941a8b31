"""The convert command: the clean file's numbers, or one message and no file."""

import csv
import json
import resource
import struct
from decimal import Decimal
from pathlib import Path
from unittest.mock import patch

import h5py
import numpy as np
import pytest
from commands import finish, start
from sources import read_rows

from mpi_cluster.errors import UserError
from mpi_cluster.formats.conversion import convert
from mpi_cluster.formats.settings import InputSettings
from mpi_cluster.tables.source import Source

CLEAN = 'name,x,y\n"Bern, BE",1.5,-2\nZürich,30.25,4\nChur,5,1200.125\n'
NUMBERS = {"x": [1.5, 30.25, 5], "y": [-2, 4, 1200.125]}
POINTS = {"points": [[1.5, -2], [30.25, 4], [5, 1200.125]]}
NAN = float("nan")


def converted(source, folder=None, **options):
    target = (folder or source.parent) / "out.h5"
    convert(InputSettings(str(source), **options), target, True)
    with h5py.File(target) as file:
        return {name: file[name][:] for name in file}


def assert_columns(found, expected):
    assert list(found) == list(expected)
    for name, values in expected.items():
        np.testing.assert_array_equal(found[name], values)


def refusal(source, **options):
    with pytest.raises(UserError) as caught:
        converted(source, **options)
    assert list(source.parent.iterdir()) == [source]
    return str(caught.value)


def command(*arguments, **options):
    return finish(start(None, *arguments, program=["-m", "mpi_cluster.convert"], **options))


@pytest.fixture(params=[1, 40, 1 << 20], ids="batches of {} bytes".format)
def source(request, tmp_path, monkeypatch):
    """A path to write. Each test runs with rows falling into batches in several ways."""
    for module in ("text.parser", "pandas_store.reader", "reader"):
        monkeypatch.setattr(f"mpi_cluster.formats.{module}.BATCH_BYTES", request.param)
    return tmp_path / "in"


def write(source, content):
    source.write_bytes(content if isinstance(content, bytes) else content.encode())
    return source


TABLES = [
    ("x,y,inf\n1,2,3\n", {}, {"x": [1], "y": [2], "inf": [3]}),
    (f"kg,id\n{1989 * 10**27},{2**64 - 1}\n", {}, {"kg": [1.989e30]}),
    (CLEAN, {}, NUMBERS),
    ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}, NUMBERS),
    (CLEAN.replace("\n", "\r").rstrip(), {}, NUMBERS),
    (CLEAN.replace("\n", "\n\n  \n,,\n"), {}, NUMBERS),
    (CLEAN.replace("\n", ",\n"), {}, NUMBERS),
    (CLEAN.replace(",", ", ").replace("-", "\u2212"), {}, NUMBERS),
    (CLEAN.replace("Bern, BE", "Bern\nBE"), {}, NUMBERS),
    (CLEAN.replace("Chur", "#ff0000").replace("Zürich", '5" disk'), {}, NUMBERS),
    (CLEAN.replace("Chur", "# a remark\nChur"), {}, NUMBERS),
    (CLEAN.encode("cp1252"), {}, NUMBERS),
    (CLEAN.replace(",", "\t").encode("utf-16"), {"encoding": "utf-16"}, NUMBERS),
    ("Survey of 2024,,\nRows,3,\n,,\n" + CLEAN, {}, NUMBERS),
    ("sep=;\nx;y\n1,5;-2\n30,25;4\n5;1200,125\n", {}, NUMBERS),
    ('"x","y"\n"1,5","-2"\n"30,25","4"\n"5","1200,125"\n', {}, NUMBERS),
    ("# made by savetxt\n# x y\n 1.5e0  -2\n30.25\t4 \n5 1200.125\n", {}, NUMBERS),
    ("x,y\nm,m\n1.5,-2\n30.25,4\n5,1200.125\nTotal,1\n", {"skip_lines": [2, 6]}, NUMBERS),
    ("y,zip,x\n-2,1,1.5\n4,2,30.25\n1200.125,A1,5\n", {"columns": ["x", "y"]}, NUMBERS),
    ("1.5,-2\n30.25,4\n5,1200.125\n", {}, POINTS),
    ("1,5;-2\n30,25;4\n5;1200,125\n", {}, POINTS),
    ("1,5 -2\n30,25 4\n5 1200,125\n", {}, POINTS),
    ("a,1.5,-2\nb,30.25,4\nc,5,1200.125\n", {}, POINTS),
    ("x\n1.5\n2\n", {}, {"x": [1.5, 2]}),
    ("x;y\n1,234;5\n", {}, {"x": [1.234], "y": [5]}),
    ("x;y\n1.234;5\n", {"decimal": "."}, {"x": [1.234], "y": [5]}),
    ("x,y,z\n1,2,3\n2,3,4\n2.5,4,5\n", {}, {"x": [1, 2, 2.5], "y": [2, 3, 4], "z": [3, 4, 5]}),
    ("n,x,y\na,,2\nb,n/a,NA\nc,3,4\n", {}, {"x": [NAN, NAN, 3], "y": [2, NAN, 4]}),
    (",2\n3,4\n", {}, {"points": [[NAN, 2], [3, 4]]}),
    (",x\n0,1.5\n1,2\n", {}, {"column_0": [0, 1], "x": [1.5, 2]}),
    (",0,1\n0,1.5,2.5\n", {}, {"column_0": [0], "0": [1.5], "1": [2.5]}),
    ("v (m/s),when\n1,01.02.2024\n", {}, {"v (m_s)": [1]}),
    ("3\n1.5 -2\n30.25 4\n5 1200.125\n", {}, POINTS),
    ("2\n1.5 -2\n30.25 4\n1\n5 1200.125\n", {}, POINTS),
    (CLEAN.replace("name,x,y", '"name,x,y"'), {}, NUMBERS),
    ('"x" "y"\n"1" 1.5 -2\n"7" 30.25 4\n"c d" 5 1200.125\n', {}, NUMBERS),
    ("x\ty\n1\t1.5\t-2\n2\t30.25\t4\n3\t5\t1200.125\n", {}, NUMBERS),
    ("# stations\n1 5 6\n2 7 8\n", {}, {"points": [[1, 5, 6], [2, 7, 8]]}),
    ("2\n1 5\n2 7\n", {}, {"points": [[1, 5], [2, 7]]}),
    (CLEAN + "\nExported by Ann,,\nRows,3,\n\n", {}, NUMBERS),
    (CLEAN + "Exported on 2024-05-01\nRows: 3\n", {}, NUMBERS),
    ((CLEAN + ",,\nSource: a survey\n").encode("utf-16"), {"encoding": "utf-16"}, NUMBERS),
    ("x y\n1.5 -2\n30.25 4\n5 1200.125\nMade by Ann\n", {}, NUMBERS),
    ("n,x,y\na,1,2\nNew York,,\n", {}, {"x": [1, NAN], "y": [2, NAN]}),
    ("n,x,y\na,1,2\n\nb,3,\n", {}, {"x": [1, 3], "y": [2, NAN]}),
]


@pytest.mark.parametrize(("content", "options", "expected"), TABLES, ids=range(len(TABLES)))
def test_tables_as_people_save_them(source, content, options, expected):
    assert_columns(converted(write(source, content), **options), expected)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (CLEAN.replace("30.25", "#DIV/0!"), "Line 3, column x: '#DIV/0!'"),
        (CLEAN.replace("1200.125", '"1,200.125"'), "Line 4, column y"),
        (CLEAN.replace("30.25", "30,25"), "Line 3 has 4 cells"),
        (CLEAN.replace("30.25,", ""), "Line 3 has 2 cells"),
        (CLEAN.replace("Zürich", '"Zürich'), "Line 3 has a quotation mark"),
        ('x,y,n\n1,2,a\n1,2,"\n3,4,b\n5,6,"\n', "line 3 makes the rows down to line 5 one"),
        (CLEAN + "Total,36.75,1202.125\n\n", "Line 5 looks like a row of totals"),
        (CLEAN + "New York,5", "Line 5 has 2 cells"),
        (CLEAN + "Biel,#REF!,#REF!\n", "Line 5, column x"),
        ("4\n1.5 -2\n30.25 4\n", "announces 4 points, but has 2"),
        ("x y\n5 1.5 -2\n9 30.25 4\n", "one of row names, as R writes it, needs one too. Numbers"),
        ("# .PCD v0.7\nDATA ascii\n1 2 3\n", "This is a PCD file"),
        (CLEAN + CLEAN, "Line 5, column x: 'x'"),
        ("x,y\nm,m\n1,2\n", "Lines 1 and 2 both look like the header"),
        ("x,y\n1,5,2,5\n3,5,4,5\n", "decimal commas"),
        ("x\n1,5\n2,5\n", "decimal commas"),
        ("x,y,name\nrow1,1,2,a\n", "nor a header for the 4 cells"),
        ("x\n1 m\n2 m\n3 cm\n", "nor a header"),
        ("x;y\n1.234;5\n987;6\n", "1.234 on line 2"),
        ("x\ty\n1,234\t5\n", "--decimal"),
        ("x;y\n1,5;2,5\n1.234;3\n", "Line 3, column x"),
        ("0,1\n0.5,2.5\n", "may be a header"),
        ("x,x\n1,2\n", "Several columns are named x"),
        ("x (µm),y\n1,2\n".encode("cp1252"), "--encoding cp1252"),
        (CLEAN.encode("utf-16"), "--encoding utf-16"),
        ("1," * 70_000, "over 65,536 cells"),
        ("x,y,2020\n1,2,3\n4,5,6\n", "no name may be a number"),
        ("x,y\n", "No row of numbers"),
        (b"PK\x03\x04...", "Save the sheet as CSV"),
        (b"PAR1...", "truncated or damaged"),
        (b"LASF...", "truncated or damaged"),
        (b"\x93NUMPY...", "truncated"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_unclear_files_are_refused_with_the_cause(source, content, words):
    assert words in refusal(write(source, content))


def test_random_tables_keep_every_bit(source):
    rng = np.random.default_rng(0)
    for separator, decimal in [(",", "."), (";", ","), ("\t", "."), ("\t", ","), ("|", ".")]:
        floats = rng.normal(size=30) * 10.0 ** rng.integers(-20, 20, 30)
        whole = rng.integers(-(2**62), 2**62, 30)
        texts = ["".join(rng.choice(list('ab ;,"\n#'), 4)) + "z" for _ in floats]
        with source.open("w", newline="") as file:
            writer = csv.writer(file, delimiter=separator)
            writer.writerow(["f", "text", "i"])
            for value, text, count in zip(floats, texts, whole, strict=True):
                writer.writerow([str(value).replace(".", decimal), text, count])
        found = converted(source)
        assert_columns(found, {"f": floats, "i": whole})
        assert found["i"].dtype == np.int64


def test_long_whole_numbers_are_never_rounded(source):
    source.write_text(f"{2**60 + 1},1.5\n3,2.5\n")
    assert "would round" in refusal(source)
    source.write_text(f"id,x\n{2**60 + 1},1\n,2\n3,3\n")
    assert "would round" in refusal(source, columns=["id", "x"])
    assert_columns(converted(source), {"x": [1, 2, 3]})


def test_a_fault_far_down_is_named_by_its_line(tmp_path):
    source = write(tmp_path / "in.csv", "x,y\n" + "1.5,2.5\n" * 20_000 + "1,oops\n")
    assert "Line 20002, column y" in refusal(source)


def save_array(source, array):
    with source.open("wb") as file:
        np.save(file, array)
    return source


def test_npy(source):
    points = np.asfortranarray(POINTS["points"], ">f4")
    assert_columns(converted(save_array(source, points)), POINTS)
    assert_columns(converted(source, columns=["1"]), {"points": points[:, 1:]})
    assert converted(save_array(source, np.empty((0, 3))))["points"].shape == (0, 3)
    records = np.rec.fromarrays([["a", "b", "c"], *points.T], names="name,x,y")
    assert_columns(converted(save_array(source, records)), NUMBERS)


@pytest.mark.parametrize(
    ("array", "words"), [(np.zeros((2, 2, 2)), "Reshape"), (np.array([{}]), "Python objects")]
)
def test_npy_that_is_no_table(tmp_path, array, words):
    assert words in refusal(save_array(tmp_path / "in.npy", array))


def test_npy_with_a_damaged_header(tmp_path):
    np.save(source := tmp_path / "in.npy", np.ones((3, 2)))
    assert "damaged" in refusal(write(source, source.read_bytes().replace(b"2)", b"2 ")))


def test_parquet(tmp_path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    source, vectors = tmp_path / "in.parquet", np.arange(9000.0).reshape(3000, 3)
    table = {
        "name": ["a"] * 3000,
        "count": [*range(2999), None],
        "price": [Decimal("0.1")] * 3000,
        "at": [{"x": 1.5, "label": "b"}] * 3000,
        "vector": vectors.tolist(),
    }
    pq.write_table(pa.table(table), source, row_group_size=700)
    numbers = {"count": [*range(2999), NAN], "price": [0.1] * 3000, "at.x": [1.5] * 3000}
    assert_columns(converted(source), {**numbers, "vector": vectors})
    pq.write_table(pa.table({"vector": [[1.0], [1.0, 2.0]]}), source)
    with pytest.raises(UserError, match="differ in length"):
        converted(source)


def summary_of(source, **options):
    return convert(InputSettings(str(source), **options), source.with_name("out.h5"), True)


def save_parquet(path, columns, **metadata):
    import pyarrow as pa
    import pyarrow.parquet as pq

    path.parent.mkdir(parents=True, exist_ok=True)
    texts = {key: json.dumps(value) for key, value in metadata.items()}
    pq.write_table(pa.table(columns, metadata=texts), path)
    return path


def test_a_folder_of_parquet_parts(tmp_path):
    folder = tmp_path / "table.parquet"
    save_parquet(folder / "year=2023" / "part-10.parquet", {"a": [30.25], "b": [4]})
    save_parquet(folder / "year=2023" / "part-2.parquet", {"b": [-2], "a": [1.5]})
    save_parquet(folder / "year=2024" / "part-0.parquet", {"a": [5], "b": [1200.125]})
    write(folder / "_SUCCESS", "")
    expected = {"a": NUMBERS["x"], "b": NUMBERS["y"], "year": [2023, 2023, 2024]}
    assert_columns(converted(folder, columns=list(expected)), expected)
    assert "columns: [b, a]" in summary_of(folder, columns=["b", "a", "year"])
    save_parquet(folder / "year=2024" / "part-1.parquet", {"a": ["text"]})
    with pytest.raises(UserError, match="not of one table"):
        converted(folder)


def test_uneven_lists_are_left_out_and_named(tmp_path):
    tags = [[1]] * 2000 + [[1, 2]]
    source = save_parquet(tmp_path / "in", {"tags": tags, "v": [None] + [[1.0, 2.0]] * 2000})
    with patch("mpi_cluster.formats.parquet.reader.BATCH_BYTES", 1):
        assert_columns(converted(source), {"v": [[NAN, NAN]] + [[1, 2]] * 2000})
        assert "column tags are empty or differ in length" in summary_of(source)


def test_an_index_is_no_coordinate(tmp_path):
    import pandas as pd

    frame = pd.DataFrame({"a": [1.5, 2, 3], "b": [4.5, 5, 6]}, index=[7, 3, 9])
    frame.to_parquet(tmp_path / "unnamed")
    assert list(converted(tmp_path / "unnamed")) == ["a", "b"]
    frame.rename_axis("station").to_parquet(tmp_path / "named")
    frame.to_csv(tmp_path / "text")
    for name in ("unnamed", "named", "text"):
        assert "columns: [a, b]" in summary_of(tmp_path / name)


def test_spark_s_vectors(tmp_path):
    dense = {"type": 1, "size": None, "indices": None, "values": [1.0, 2.0, 3.0]}
    sparse = {"type": 0, "size": 3, "indices": [2], "values": [5.0]}
    kind = {"type": "udt", "class": "org.apache.spark.ml.linalg.VectorUDT"}
    told = {"org.apache.spark.sql.parquet.row.metadata": {"fields": [{"name": "v", "type": kind}]}}
    source = save_parquet(tmp_path / "in", {"v": [sparse, dense, None, sparse]}, **told)
    assert_columns(converted(source), {"v": [[0, 0, 5], [1, 2, 3], [NAN] * 3, [0, 0, 5]]})


def test_geoparquet(tmp_path):
    def save_points(geometry, **told):
        geo = {"primary_column": "geom", "columns": {"geom": {"encoding": "WKB", **told}}}
        return save_parquet(tmp_path / "in", {"x": [0] * len(geometry), "geom": geometry}, geo=geo)

    flat = [struct.pack("<BIdd", 1, 1, 13, 52), None, struct.pack(">BIdd", 0, 1, 14, 53)]
    degrees = {"x": [0] * 3, "geom.latitude": [52, NAN, 53], "geom.longitude": [13, NAN, 14]}
    assert_columns(converted(source := save_points(flat)), degrees)
    assert "columns: [geom.latitude, geom.longitude]" in summary_of(source)
    save_points([struct.pack("<BIddd", 1, 1001, 1, 2, 3)], crs=None, geometry_types=["Point Z"])
    assert_columns(converted(source), {"x": [0], "geom.x": [1], "geom.y": [2], "geom.z": [3]})
    with pytest.raises(UserError, match="not all points"):
        converted(save_points([struct.pack("<BII", 1, 2, 0)]))


def test_what_a_las_file_flags(tmp_path):
    import laspy

    cloud, source = laspy.create(point_format=6), tmp_path / "in.laz"
    cloud.add_extra_dim(laspy.ExtraBytesParams("direction", "3f4"))
    cloud.add_extra_dim(laspy.ExtraBytesParams("depth", "i2", "", [0], [0.5], no_data=[-2]))
    cloud.x, cloud.withheld, cloud.depth = np.array([[1, 2, 3], [0, 1, 0], [-2, 5, -1]])
    cloud.write(source)
    assert_columns(converted(source, columns=["x", "depth"]), {"x": [1, 3], "depth": [-2, NAN]})
    assert "withheld: 1." in summary_of(source) and "columns: [x, y, z]" in summary_of(source)
    content = bytearray(source.read_bytes())
    content[content.index(b"laszip encoded") + 52] = 1  # the record's first field
    with pytest.raises(UserError, match="pointwise"):
        converted(write(source, bytes(content)))


@pytest.mark.parametrize("compressed", [False, True])
def test_las(source, compressed):
    import laspy

    cloud = laspy.create(point_format=1)
    cloud.header.offsets, cloud.header.scales = [5e5, 4e6, 0], [0.25] * 3
    columns = {"x": [500000.25, 500001], "y": [4e6, 4000000.5], "classification": [2, 5]}
    for name, values in columns.items():
        setattr(cloud, name, np.array(values))
    with source.open("wb") as file:
        cloud.write(file, do_compress=compressed)
    assert_columns(converted(source, columns=list(columns)), columns)
    source.with_name("out.h5").unlink()
    assert "truncated" in refusal(write(source, source.read_bytes()[:-28]))


@pytest.mark.filterwarnings("ignore:serializing objects")
@pytest.mark.parametrize("layout", ["fixed", "table"])
@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin", "dateutil/Asia/Tokyo"])
def test_pandas_stores(tmp_path, monkeypatch, layout, zone):
    import pandas as pd

    monkeypatch.setattr("mpi_cluster.formats.pandas_store.reader.BATCH_BYTES", 40)
    source = tmp_path / "in.h5"
    times = pd.date_range("2024-01-01", periods=3, tz=zone)
    frame = pd.DataFrame({"name": ["a", "b", "c"], **NUMBERS}, index=times)
    frame.to_hdf(source, key="places", format=layout, complib="blosc", complevel=1)
    assert_columns(converted(source), NUMBERS)
    frame.set_index("x")[["y"]].to_hdf(source, key="indexed", format=layout)
    pd.DataFrame(POINTS["points"]).to_hdf(source, key="bare", format=layout)
    assert_columns(converted(source, key="indexed"), NUMBERS)
    assert_columns(converted(source, key="bare"), POINTS)
    with pytest.raises(UserError, match="--key"):
        converted(source)


@pytest.mark.filterwarnings("ignore")
def test_a_pandas_store_runs_no_code(tmp_path):
    import pandas as pd

    class Touches:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    source = tmp_path / "in.h5"
    with pd.HDFStore(source) as store:
        store.put("df", pd.DataFrame(NUMBERS))
        store.get_storer("df").attrs.extra = Touches()
    assert_columns(converted(source), NUMBERS)
    assert not (tmp_path / "ran").exists()


def test_files_of_other_tools(datasets, tmp_path):
    import laspy
    import pandas as pd

    for name in ("pandas_fixed.h5", "pandas_table.h5"):
        path = datasets / "native" / name
        assert_columns(converted(path, tmp_path), pd.read_hdf(path).to_dict("list"))
    path = datasets / "native" / "autzen_trim.laz"
    converted(path, tmp_path)
    source = Source.survey(InputSettings(str(tmp_path / "out.h5"), columns=["x", "y", "z"]))
    np.testing.assert_array_equal(read_rows(source, 0, source.rows)[0], laspy.read(path).xyz)


def test_the_command_replaces_nothing_unasked(tmp_path):
    source, target = write(tmp_path / "in.csv", CLEAN), write(tmp_path / "out.h5", "earlier")
    for arguments, words in [([target], "--overwrite"), ([source, "--overwrite"], "is the input")]:
        done = command(source, *arguments)
        assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
        assert words in done.stderr
    assert (source.read_bytes(), target.read_text()) == (CLEAN.encode(), "earlier")
    done = command(source, target, "--overwrite")
    assert "do not hold numbers: name" in done.stdout
    assert "columns: [x, y]" in done.stdout
    assert (
        read_rows(Source.survey(InputSettings(str(target))), 0, 3)[0].tolist() == POINTS["points"]
    )


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    source = save_array(tmp_path / "in.npy", np.ones((100_000, 3)))
    target = write(tmp_path / "out.h5", "earlier")

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    done = command(source, target, "--overwrite", preexec_fn=limit_file_size)
    assert (done.returncode, done.stderr) == (1, "error: File too large.\n")
    assert sorted(tmp_path.iterdir()) == [source, target]
    assert target.read_text() == "earlier"


def test_lines_that_are_no_rows_are_counted(source):
    assert "start no row" not in summary_of(write(source, CLEAN))
    assert "skipped): 2." in summary_of(write(source, CLEAN.replace("Chur", ",,\n\nChur")))


def test_a_preamble_is_named_whole(source):
    preamble = (
        "Geolife trajectory\nWGS 84\nAltitude is in Feet\nReserved 3\n0,2,255,Track,0,0,2,84\n0\n"
    )
    write(source, preamble + "39.98,116.31,0,492,39744.12,2008-10-23,02:53:04\n" * 9)
    assert "--skip-lines 1 2 3 4 5 6." in refusal(source)
    assert converted(source, skip_lines=[1, 2, 3, 4, 5, 6], columns=["0"])["points"].shape == (9, 1)


@pytest.mark.parametrize(
    "content",
    [
        np.random.default_rng(0).normal(0, 20, (500, 4)).astype("f4").tobytes(),
        np.arange(500, dtype="f4").tobytes(),
        b"FCS3.0          58    1000",
    ],
    ids=["KITTI", "whole numbers", "FCS"],
)
def test_another_binary_format_is_called_that(source, content):
    message = refusal(write(source, content)).removeprefix(str(source))
    assert "binary" in message and "text" not in message and "encoding" not in message
