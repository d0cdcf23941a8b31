"""From a user's file to the same file with labels, for each format."""

import csv
import json
import resource
from datetime import datetime
from pathlib import Path

import h5py
import laspy
import lazrs
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from commands import contents, reference
from jobs import job, refused_at_once
from labelling import FIT, LABELS, POINTS, X, Y
from laspy._compression import lazrsbackend
from sources import read_rows, save, survey

from mpi_cluster import read_result
from mpi_cluster.errors import UserError
from mpi_cluster.pipeline import cluster

PAIRS = "--eps 1 --min-samples 2 --columns x y"

pytestmark = pytest.mark.usefixtures("folder")


@pytest.fixture(params=[1, 50, 1 << 20], ids="blocks of {} bytes".format)
def blocks(request, monkeypatch):
    for module in ("text.parser", "text.labelled"):
        monkeypatch.setattr(f"mpi_cluster.formats.{module}.BATCH_BYTES", request.param)


# Each is a labelled table. The input is the same without what stands in braces.
TABLES = [
    '\ufeffid;name;x;y{;cluster}\r\n007;"a;b";0,0;0{;0}\r\n;;;{;}\r\n'
    '010;"say ""hi""";0,50;0{;0}\r\n\r\n011;"two\r\n;;;\r\nlines";9;9,0{;-1}\r\n012;=1+1;;3{;-2}',
    "A title\n\nx,y{,cluster}\n0,0{,0}\n# a remark\n9,9{,-1}\n0.5,0{,0}\n\nSource: a survey\n",
    "x,y,{,cluster}\r0,0,{,0}\r9,9{,,-1}\r0.5,0,{,0}\r",
    "  x   y{ cluster}\n  0   0{ 0}\n   \n  9   9{ -1}\n0.5   0{ 0}\n",
    'a,b,x,y{,cluster}\n5",p,0,0{,0}\n"q\n\nr",s,9,9{,-1}\nt,6",0.5,0{,0}\n',
    '"x" "y"{ cluster}\n"1" 0 0{ 0}\n"2" 9 9{ -1}\n"3" 0.5 0{ 0}\n',
    "x,y,name{,cluster}\n,,nowhere{,-2}\n0,0,Z\udcfcrich{,0}\n,,{,}\n0.5,0,{,0}\n",
]


def without_labels(table):
    return "".join(part.split("}")[-1] for part in table.split("{"))


@pytest.mark.parametrize("table", TABLES)
def test_a_text_table_keeps_every_byte_and_each_label_its_row(table, blocks):
    Path("in.txt").write_bytes(without_labels(table).encode(errors="surrogateescape"))
    job(f"in.txt -o out.txt {PAIRS} input.missing=skip")
    labelled = table.replace("{", "").replace("}", "")
    assert Path("out.txt").read_bytes() == labelled.encode(errors="surrogateescape")


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_a_text_table_keeps_its_encoding(encoding):
    Path("in.csv").write_text("é,x,y\nü,0,0\nß,1,0\n", encoding)
    job(f"in.csv -o out.csv {PAIRS.replace('x y', 'X Y')} --encoding {encoding}")
    assert Path("out.csv").read_bytes() == "é,x,y,cluster\nü,0,0,0\nß,1,0,0\n".encode(encoding)


@pytest.mark.parametrize("header", ['"x,y"', "x,y,"])
def test_a_header_that_does_not_fit_its_rows_is_written_anew(header):
    Path("in.csv").write_text(f"{header}\n0,0\n0.5,0\n")
    job(f"in.csv -o out.csv {PAIRS}")
    assert Path("out.csv").read_text() == "x,y,cluster\n0,0,0\n0.5,0,0\n"


def test_text_tables_join_under_one_header():
    Path("1.csv").write_text("x,y\n0,0\n9,9")
    Path("2.csv").write_text("\ufeffx,y\n0.5,0\n")
    job(f"1.csv 2.csv -o out.csv --table t.csv {PAIRS}")
    assert Path("out.csv").read_text() == "x,y,cluster\n0,0,0\n9,9,-1\n0.5,0,0\n"
    job(f"'[12].csv' -o out.parquet {PAIRS}")
    assert pq.read_table("out.parquet")["x"].to_pylist() == [0, 9, 0.5]


def test_a_file_with_only_the_header_is_an_empty_part():
    for name, text in [("1.csv", "x,y\r\n"), ("2.csv", "x,y\n0,0\n0,1\n"), ("3.csv", "x,y")]:
        Path(name).write_text(text)
    assert "only a header: 1.csv, 3.csv" in job(
        f"'*.csv' -o out/ --table t.csv {PAIRS} --group file"
    )
    assert Path("out/2.csv").read_text() == "x,y,cluster\n0,0,0\n0,1,0\n"
    assert pd.read_csv("t.csv")["group"].tolist() == ["2.csv"] and Path("out/3.csv").exists()
    Path("3.csv").write_text("Access denied\n")
    assert "3.csv: No row of numbers" in refused_at_once(f"2.csv 3.csv -o out.h5 {PAIRS}")


def test_a_missing_value_is_named_by_its_line(blocks):
    Path("in.csv").write_text('A title\nx,y,name\n\n0,0,"a\nb"\n# a remark\n,,\n1,,c\n\n2,2,d\n')
    with pytest.raises(UserError, match=r"Row 1 .* That is line 8\."):
        job(f"in.csv -o out.csv {PAIRS}")


def test_a_last_row_that_is_rated_average_is_no_total():
    Path("in.csv").write_text("x,y,rating\n0,0,Average\n9,9,Good\n0,1,Average\n")
    job(f"in.csv -o out.csv {PAIRS}")
    assert pd.read_csv("out.csv")["cluster"].tolist() == [0, -1, 0]


def test_the_numbered_columns_of_a_saved_array_are_all_taken():
    pd.DataFrame([[0.0] * 5, [0, 0, 0, 0, 9], [0, 0, 0, 0, 1]]).to_parquet("in.parquet")
    job("in.parquet -o out.csv --eps 1 --min-samples 2")
    assert pd.read_csv("out.csv")["cluster"].tolist() == [0, -1, 0]


def test_text_as_parquet_loses_no_zero_and_has_dates(blocks):
    Path("in.csv").write_text(
        "zip;n;x;y;at\n10115;1;0,5;0;2024-05-17 08:30\n; ;;;\n01067;NA;1;0;2024-05-18 09:00\n"
    )
    job(f"in.csv -o out.parquet {PAIRS}")
    assert pq.read_table("out.parquet").to_pydict() == {
        "zip": ["10115", "01067"],
        "n": [1, None],
        "x": [0.5, 1],
        "y": [0, 0],
        "at": [datetime(2024, 5, 17, 8, 30), datetime(2024, 5, 18, 9)],
        "cluster": [0, 0],
    }


def test_no_text_that_is_written_can_be_a_formula():
    names = ["=1+1", "@SUM(A1)", " -2+3", "\tx", "-5", "plain"]
    table = {"x": np.arange(6.0), "y": np.zeros(6), "=v": np.ones(6), "name": names}
    pq.write_table(pa.table(table | {"kind": pa.array(names).dictionary_encode()}), "in.parquet")
    job(f"in.parquet -o out.csv --table t.csv {PAIRS} 'output.statistics={{\"=v\": sum}}'")
    header, *rows = csv.reader(Path("out.csv").read_text().splitlines())
    assert header == ["x", "y", "'=v", "name", "kind", "cluster"]
    expected = [f"'{name}" for name in names[:4]] + names[4:]
    assert [row[3] for row in rows] == [row[4] for row in rows] == expected
    assert Path("t.csv").read_text().splitlines()[0].endswith(",'=v_sum")


def test_parquet_keeps_its_types_metadata_and_codec():
    table = pa.table(
        {
            "x": X.astype("f4"),
            "y": Y,
            "at": pa.array(np.arange(600), pa.timestamp("ns", "Europe/Berlin")),
            "tags": [[n] * (n % 3) for n in range(600)],
            "id": pa.array([None, *range(2**60, 2**60 + 599)]),
        }
    ).replace_schema_metadata({"survey": "2024"})
    pq.write_table(table, "in.parquet", row_group_size=70, compression="zstd")
    job(f"in.parquet -o out.parquet {FIT}")
    found = pq.read_table("out.parquet")
    assert found.drop_columns("cluster").equals(pq.read_table("in.parquet"), check_metadata=True)
    assert found["cluster"].to_pylist() == LABELS.tolist()
    assert pq.read_metadata("out.parquet").row_group(0).column(0).compression == "ZSTD"
    job(f"in.parquet -o out.csv {FIT}")
    assert pd.read_csv("out.csv").tags[2] == "[2, 2]"


def test_a_folder_of_parts_gives_a_folder_or_one_file():
    table = pa.table({"x": X, "y": Y, "year": np.repeat([2023, 2024], 300)})
    pq.write_to_dataset(table, "parts", partition_cols=["year"], basename_template="{i}.parquet")
    job(f"parts -o out/ {FIT}")
    assert Path("out/year=2024/0.parquet").exists()
    job(f"parts -o one.parquet {FIT}")
    for found in map(pq.read_table, ("out", "one.parquet")):
        assert found["cluster"].to_pylist() == LABELS.tolist()
        assert found["year"].to_pylist() == table["year"].to_pylist()
    assert "part of the input" in refused_at_once(f"parts -o parts/more.parquet {FIT}")


def write_scan(path, rows=slice(None)):
    header = laspy.LasHeader(point_format=6, version="1.4")
    header.scales, header.offsets = [0.01] * 3, [500_000, 0, 0]
    header.add_extra_dim(laspy.ExtraBytesParams("height", "i2", no_data=[-999]))
    scan = laspy.LasData(header)
    scan.x, scan.y, scan.z = X[rows] + 500_000, Y[rows], 0 * X[rows]
    scan.height = np.arange(600)[rows]
    scan.withheld = np.arange(600)[rows] < 10
    scan.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("own", 1, record_data=b"kept")])
    scan.write(path)
    return scan


@pytest.mark.parametrize("name", ["out.laz", "out.las"])
def test_a_scan_keeps_every_point_dimension_and_record(name, monkeypatch):
    monkeypatch.setattr("mpi_cluster.formats.las.reader.BATCH_POINTS", 250)
    scan = write_scan("in.laz")
    assert "10 flagged as withheld" in job(f"in.laz -o {name} {FIT}")
    found = laspy.read(name)
    assert found.cluster.tolist() == [-2] * 10 + reference(POINTS[10:], 0.505, 5)[0].tolist()
    for field in scan.points.array.dtype.names:
        assert np.array_equal(found.points.array[field], scan.points.array[field])
    assert found.header.are_points_compressed == name.endswith("z")
    assert found.evlrs[0].record_data == b"kept"
    assert found.vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs[0].no_data == [-999]
    assert "output.label_column" in refused_at_once(f"{name} -o again.laz {FIT}")


def test_laz_chunks_of_varying_size_are_read_from_any_row(monkeypatch):
    class Writer(lazrsbackend.LazrsPointWriter):
        def __init__(self, dest, point_format, parallel):
            super().__init__(dest, point_format, True)
            self.vlr = lazrs.LazVlr.new_for_compression(6, point_format.num_extra_bytes, True)

        def write_points(self, points):
            chunks = np.split(points.array, [70, 300, 420])
            self.compressor.compress_chunks([chunk.view(np.uint8) for chunk in chunks])

    monkeypatch.setattr(lazrsbackend, "LazrsPointWriter", Writer)
    monkeypatch.setattr("mpi_cluster.formats.las.reader.BATCH_POINTS", 100)
    write_scan("in.laz")
    np.testing.assert_allclose(read_rows(survey("in.laz"), 350, 500)[0][:, 1], Y[350:500])


def test_a_real_scan_keeps_its_header_and_coordinate_system(datasets):
    path = datasets / "native" / "autzen_trim.laz"
    job(f"{path} -o out.laz --eps 5 --min-samples 8 --where 'classification != 2'")
    scan, found = laspy.read(path), laspy.read("out.laz")
    assert len(found) == 110_000 and np.array_equal(found.cluster == -2, scan.classification == 2)
    records = [[(v.record_id, v.record_data_bytes()) for v in s.vlrs[:5]] for s in (scan, found)]
    assert records[0] == records[1]
    for name in ("version", "scales", "offsets", "mins", "maxs", "creation_date", "uuid"):
        assert np.all(getattr(found.header, name) == getattr(scan.header, name))


def test_a_compound_table_gets_one_more_field():
    kinds = [("frame", "u4"), ("x", "f8"), ("y", ">f8"), ("name", h5py.string_dtype())]
    records = np.array(list(zip(range(600), X, Y, ["é"] * 600, strict=True)), kinds)
    with h5py.File("in.hdf5", "w") as file:
        file.create_dataset("locs", data=records, compression="gzip").attrs["unit"] = "px"
        file["notes/drift"] = [1, 2]
    job(f"in.hdf5 -o out.hdf5 --columns x y {FIT}")
    with h5py.File("out.hdf5") as file:
        locs = file["locs"]
        assert locs.dtype.names == ("frame", "x", "y", "name", "cluster")
        assert (locs.attrs["unit"], locs.compression, locs[5]["name"]) == (
            "px",
            "gzip",
            b"\xc3\xa9",
        )
        assert np.array_equal(locs["y"], Y) and np.array_equal(locs["cluster"], LABELS)
        assert file["notes/drift"][:].tolist() == [1, 2]
    job(f"in.hdf5 -o out.csv --columns x y {FIT}")
    assert pd.read_csv("out.csv").iloc[5].tolist() == [5, X[5], Y[5], "é", LABELS[5]]


def test_an_array_gets_a_dataset_beside_it():
    with h5py.File("in.h5", "w") as file:
        file["g/points"], file["g/mass"], file["g/other"] = POINTS, np.arange(600), [1]
    job(f"in.h5 output.labelled=out.h5 --dataset g/points {FIT}")
    with h5py.File("out.h5") as file:
        assert np.array_equal(file["g/cluster"], LABELS) and np.array_equal(
            file["g/points"], POINTS
        )
    job(f"in.h5 -o out.csv --dataset g/points {FIT}")
    assert list(pd.read_csv("out.csv")) == ["mass", "points_0", "points_1", "cluster"]


def test_what_hdf5_lacks_is_null_and_long_numbers_beside_it_are_exact():
    with h5py.File("in.h5", "w") as file:
        file["x"], file["y"], file["id"] = [0, 0, 0], [0, 1, 2], [2**60 + 1, -1, 2**60 + 3]
        file["id"].attrs["_FillValue"] = -1
        file.create_dataset("mass", (3,), "f4", chunks=(1,))[0] = 5
    job(f"in.h5 -o out.parquet {PAIRS}")
    table = pq.read_table("out.parquet").to_pydict()
    assert (table["id"], table["mass"]) == ([2**60 + 1, None, 2**60 + 3], [5, None, None])


def test_las_1_0_is_written_as_1_1():
    scan = laspy.create(point_format=1, file_version="1.1")
    scan.x, scan.y, scan.z = X, Y, 0 * X
    scan.write("in.las")
    content = Path("in.las").read_bytes()
    Path("in.las").write_bytes(content[:25] + b"\0" + content[26:])  # the minor version
    job(f"in.las -o out.laz {FIT}")
    assert np.array_equal(laspy.read("out.laz").cluster, LABELS)


def test_a_folder_has_a_file_for_each_input_wherever_that_lies(monkeypatch):
    for name in ("work", "other"):
        Path(name).mkdir()
    save("work/a.h5", points=POINTS)
    save("other/a.h5", nothing=["here"])
    monkeypatch.chdir("work")
    job(f"a.h5 ../other/a.h5 -o out/ {FIT}")
    assert Path("out/other/a.h5").read_bytes() == Path("../other/a.h5").read_bytes()
    with h5py.File("out/work/a.h5") as file:
        assert np.array_equal(file["cluster"], LABELS)


def test_npy_and_pandas_keep_their_forms():
    np.save("plain.npy", POINTS)
    job(f"plain.npy -o a.npy {FIT}")
    assert np.array_equal(np.load("a.npy"), np.c_[POINTS, LABELS])
    np.save("named.npy", np.rec.fromarrays(POINTS.T, names="x,y"))
    job(f"named.npy -o b.npy {FIT}")
    assert np.array_equal(np.load("b.npy")["cluster"], LABELS)
    frame = pd.DataFrame(
        {"x": X, "y": Y, "at": pd.date_range("2024", periods=600, tz="Asia/Tokyo")}
    )
    frame.to_hdf("frame.h5", key="df", format="table")
    job(f"frame.h5 -o c.hdf5 {FIT}")
    job(f"frame.h5 -o c.parquet {FIT}")
    for found in (pd.read_hdf("c.hdf5"), pd.read_parquet("c.parquet")):
        pd.testing.assert_frame_equal(found, frame.assign(cluster=LABELS.astype("i4")))


@pytest.mark.parametrize("io", ["root", "all"])
@pytest.mark.parametrize("suffix", ["csv", "parquet", "laz"])
def test_ranks_write_the_files_that_one_process_does(comm, shared_folder, monkeypatch, suffix, io):
    monkeypatch.setattr("mpi_cluster.formats.text.parser.BATCH_BYTES", 500)
    monkeypatch.setattr("mpi_cluster.formats.las.reader.BATCH_POINTS", 64)
    line = f"'in*.{suffix}' {FIT} --where 'y > 4' 'output.statistics={{y: [sum, std, min]}}'"

    def run(name, comm, io):
        job(f"{line} -o {name}/parts/ --table {name}/t.parquet parallel.io={io}", comm)
        job(f"{line} -o {name}/one.{suffix} --table {name}/t.csv parallel.io={io}", comm)

    if comm.rank == 0:
        for part, rows in enumerate([slice(0, 20), slice(20, 450), slice(450, 600)]):
            frame, path = pd.DataFrame({"x": X[rows], "y": Y[rows]}), f"in{part}.{suffix}"
            if suffix == "laz":
                write_scan(path, rows)
            elif suffix == "csv":
                frame.to_csv(path, index=False)
            else:
                frame.to_parquet(path, row_group_size=90)
        run("alone", None, "root")
    run("ranks", comm, io)
    alone, ranks = ({p.name: c for p, c in contents(Path(n)).items()} for n in ("alone", "ranks"))
    assert all(comm.allgather(alone == ranks and len(alone) == 7))


def test_places_as_geojson():
    Path("in.csv").write_text(
        "lat,lon,at\n10,179.9999,2024-01-02T00:00Z\n10,-179.9997,2024-01-01T02:00+01:00\n"
    )
    fit = "--metric geographic --eps 150 --min-samples 2 'output.statistics={at: min}'"
    job(f"in.csv --table t.geojson {fit} output.path=r.h5")
    (place,) = json.loads(Path("t.geojson").read_text())["features"]
    assert place["geometry"]["coordinates"] == pytest.approx([-179.9999, 10])
    assert place["properties"]["at_min"] == "2024-01-01T01:00:00+00:00"
    assert read_result("r.h5").statistics["at_min"] == np.datetime64("2024-01-01T01:00")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("-o out.laz", "End out.laz in one of .csv, .parquet"),
        ("-o in.csv --overwrite", "is the input"),
        ("-o ./ --overwrite", "is the input"),
        ("--table old.csv", "already exists"),
        ("-o same.csv --table same.csv", "same file"),
        ("--table t.xlsx", "End it in .csv"),
        ("--table t.geojson", "metric geographic"),
        ("", "no output"),
        ("-o o.csv --columns x yy", "Did you mean y?"),
        ("-o o.csv --columns x name", "does not hold numbers"),
        ("-o o.csv --where 'z > 1'", "input.where"),
        ("-o o.csv --where 'x > 1 and y > 1'", "not a condition"),
        ('-o o.csv --where \'__import__("os").mkdir("ran") == 1\'', "no column"),
        ("-o o.csv 'input.where=[x in [1, 2]]'", "needs quotes"),
        ("--table t.csv 'output.statistics={x: [median]}'", "sum, mean, std, min, max"),
        ("--table t.csv 'output.statistics={w: sum}'", "output.statistics"),
        ("--table t.csv output.members=true", "output.path"),
        ("-o o.csv --dataset points", "only for HDF5"),
    ],
)
def test_a_mistake_is_one_message_before_any_work(arguments, words):
    Path("in.csv").write_text("name,x,y\na,0,0\nb,1,0\n")
    Path("old.csv").write_text("precious")
    assert words in refused_at_once(f"in.csv {arguments}")


@pytest.mark.parametrize("name", ["in.laz", "in.hdf5", "frame.hdf5"])
def test_a_full_disk_is_one_message_and_no_file(name):
    write_scan("in.laz")
    save("in.hdf5", points=POINTS)
    pd.DataFrame({"x": X, "y": Y}).to_hdf("frame.hdf5", key="df")
    before, size = contents(Path()), Path(name).stat().st_size + 100
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        with pytest.raises(OSError) as caught:
            job(f"{name} -o out{Path(name).suffix} {FIT}")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "/out." in caught.value.filename and contents(Path()) == before
    if name != "frame.hdf5":  # PyTables cannot close a file that it failed to flush
        held_open = [link.resolve().parent for link in Path("/proc/self/fd").glob("*")]
        assert Path.cwd() not in held_open


def test_an_input_that_is_edited_during_the_job_gets_no_labels(monkeypatch):
    def edit_first(*arguments):
        Path("in.csv").write_text("x,y\n9,9\n0,0\n1,0\n")
        return cluster(*arguments)

    Path("in.csv").write_text("x,y\n0,0\n1,0\n9,9\n")
    monkeypatch.setattr("mpi_cluster.pipeline.cluster", edit_first)
    with pytest.raises(UserError, match="changed while the job ran"):
        job(f"in.csv -o out.csv {PAIRS}")
    assert not Path("out.csv").exists()


def test_a_late_failure_leaves_no_output_and_the_old_ones_whole(monkeypatch):
    Path("in.csv").write_text("x,y\n0,0\n1,0\n")
    Path("t.csv").write_text("old")

    def fail(*_):
        raise UserError("Too late.")

    monkeypatch.setattr("mpi_cluster.command.job.write_result", fail)
    before = contents(Path())
    with pytest.raises(UserError, match="Too late"):
        job(f"in.csv -o new/folder/ --table t.csv output.path=r.h5 --overwrite {PAIRS}")
    assert contents(Path()) == before
