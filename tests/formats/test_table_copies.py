"""Parquet, LAS, text and .npy with several added columns, opened again by what wrote them."""

import json
import struct
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import laspy
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyproj
import pytest
from jobs import job, refused_at_once
from labelling import ADDED, FIT, LABELS, POINTS, X, Y, assert_labelled, label
from laspy.vlrs.vlrlist import VLRList
from sources import read_rows, refusal, save, survey

from mpi_cluster import read_result
from mpi_cluster.errors import UserError
from mpi_cluster.formats.parquet.metadata import SPARK

pytestmark = pytest.mark.usefixtures("folder")
XY = {"columns": ["x", "y"]}
NAMES = list(ADDED.dtype.names)
HALVES = {"1": slice(250), "2": slice(250, 600)}


def read_scan(path):
    scan = laspy.read(path)
    return pd.DataFrame({name: np.asarray(scan[name]) for name in ["x", "y", "after", *NAMES]})


def write_scan(frame, path):
    scan = new_scan()
    for name in frame.columns.drop(["x", "y"]):
        scan.add_extra_dim(laspy.ExtraBytesParams(name, frame[name].dtype))
        scan[name] = frame[name]
    scan.write(path)


def new_scan(rows=slice(None), point_format=6, version="1.4"):
    scan = laspy.create(point_format=point_format, file_version=version)
    scan.x, scan.y, scan.z = X[rows], Y[rows], 0 * X[rows]
    return scan


FORMATS = {
    "csv": (lambda frame, path: frame.to_csv(path, index=False), pd.read_csv),
    "parquet": (pd.DataFrame.to_parquet, pd.read_parquet),
    "npy": (
        lambda frame, path: np.save(path, frame.to_records(index=False)),
        lambda path: pd.DataFrame(np.load(path)),
    ),
    "hdf5": (
        lambda frame, path: save(path, locs=frame.to_records(index=False)),
        lambda path: pd.DataFrame(pytest.importorskip("h5py").File(path)["locs"][:]),
    ),
    "hdf": (lambda frame, path: frame.to_hdf(path, key="df", format="table"), pd.read_hdf),
    "laz": (write_scan, read_scan),
}


@pytest.mark.parametrize("suffix", FORMATS)
def test_an_earlier_copy_s_columns_are_replaced_in_their_places(suffix):
    write, _ = FORMATS[suffix]
    frame = pd.DataFrame({"x": X, "cluster": np.int8(7), "y": Y, "core": 0.5, "after": 9.0})
    write(frame, path := f"in.{suffix}")
    for options in ("", "--overwrite", "output.label_column=cluster"):
        assert "would be lost" in refused_at_once(f"{path} -o o.csv --columns x y {options}")
    for ending in (suffix, "csv", "parquet"):
        found = FORMATS[ending][1](label(path, f"out.{ending}", True, **XY))
        assert_labelled(found, kinds="iiuf" if ending == "laz" else "iibf")
        assert np.allclose(found[["x", "y"]], POINTS) and (found["after"] == 9).all()
        assert suffix == "laz" or list(found) == [*frame, "cluster_2", "probability"]


def test_a_column_of_the_user_s_own_is_not_replaced_by_another_than_the_labels():
    pd.DataFrame({"x": X, "y": Y, "probability": 1}).to_csv("in.csv", index=False)
    with pytest.raises(UserError, match=r"named probability .* output\.columns"):
        label("in.csv", "out.csv", True)


# What stands in braces is the old cell, and then the new one.
TABLES = [
    '\ufeffn;cluster;x;y\r\n"a;""b";{"p;\r\nq"|0};0,0;0\r\n;;;\r\n5";{|0};0,5;0\r\n'
    '"\r\n;";{ "7"|-1};9;9',
    'x,y,cluster\r0,0,{1|0}\r# a remark\r\r9,9,{","|-1}\r0.5,0,{|0}\r\rSource: a survey\r',
    ' cluster  x y n\n  {"a b"|0}  0 0 "c d"\n  \n{e|-1}\t9 9 f \n {g|0} 0.5 0 h\n',
]


@pytest.mark.parametrize("size", [1, 20, 1 << 20])
@pytest.mark.parametrize("table", TABLES)
def test_a_text_table_changes_only_in_the_replaced_cells(table, size, monkeypatch):
    def version(which):
        pieces = table.replace("}", "{").split("{")
        pieces[1::2] = [cells.split("|")[which] for cells in pieces[1::2]]
        return "".join(pieces).encode()

    monkeypatch.setattr("mpi_cluster.formats.text.labelled.BATCH_BYTES", size)
    Path("in.txt").write_bytes(version(0))
    fit = "--eps 1 --min-samples 2 --columns x y"
    job(f"in.txt -o out.txt {fit} output.label_column=cluster --overwrite")
    assert Path("out.txt").read_bytes() == version(1)


def test_a_skipped_line_s_quotation_mark_misleads_no_replacement():
    Path("in.csv").write_text('x,y,c\n0,0,7\n"torn\n1,0,7\n')
    job("in.csv -o o.csv --eps 1 --min-samples 2 --skip-lines 3 output.label_column=c --overwrite")
    assert Path("o.csv").read_text() == 'x,y,c\n0,0,0\n"torn\n1,0,0\n'


def test_added_fractions_have_the_table_s_decimal_mark():
    pd.DataFrame({"x": X, "y": Y}).to_csv("in.csv", sep=";", decimal=",", index=False)
    assert_labelled(pd.read_csv(label("in.csv", "out.csv"), sep=";", decimal=","))


def test_a_table_of_many_columns_is_parsed_in_about_as_many_batches_as_a_narrow_one(monkeypatch):
    """Each block costs some calls for each column."""
    monkeypatch.setattr("mpi_cluster.formats.text.parser.BATCH_BYTES", 2000)
    monkeypatch.setattr("mpi_cluster.formats.text.parser.USUAL_COLUMNS", 4)
    counts = []
    for width in (4, 40):
        pd.DataFrame(np.ones((600, width))).add_prefix("c").to_csv("in.csv", index=False)
        counts.append(sum(1 for _ in survey("in.csv", columns=["c0"]).first.tables()))
    assert 1 < counts[1] <= 2 * counts[0]


def test_several_arrays_join_into_one():
    for name, rows in HALVES.items():
        np.save(f"plain{name}.npy", POINTS[rows].astype("f4" if name == "1" else "f8"))
        np.save(f"named{name}.npy", np.rec.fromarrays(POINTS[rows].T, names="x,y"))
    job(f"'plain*.npy' -o out.npy {FIT}")
    points = np.r_[POINTS[:250].astype("f4"), POINTS[250:]]
    assert np.array_equal(np.load("out.npy"), np.c_[points, LABELS])
    expected = np.column_stack([points, *(ADDED[name] for name in NAMES)])
    assert np.array_equal(np.load(label("plain*.npy", "out.npy")), expected)
    found = np.load(label("named*.npy", "out.npy"))
    assert_labelled(found)
    assert np.array_equal(found["y"], Y)
    assert "differ in their columns" in refused_at_once(
        f"plain1.npy {save_wider()} -o o.npy --columns 0 1"
    )


def save_wider():
    np.save("wider.npy", np.full((3, 3), 2**63 + 1, "u8") * np.array([0, 0, 1], "u8"))
    return "wider.npy"


def test_an_array_whose_identifiers_would_round_is_refused():
    assert "would round" in refused_at_once(f"{save_wider()} -o out.npy --columns 0 1")


# Parquet


@pytest.mark.parametrize(
    "columns",
    [
        pd.RangeIndex(2),
        pd.Index([0.5, 1.5], name="wavelength"),
        pd.MultiIndex.from_tuples([("at", "x"), ("at", "y")], names=["what", None]),
        pd.MultiIndex.from_tuples([("at", 0), ("at", 1)]),
    ],
)
def test_pandas_keeps_its_names_that_are_not_text(columns):
    frame = pd.DataFrame(POINTS, pd.Index(np.arange(600) ** 2), columns)
    frame.to_parquet("in.parquet")
    found = pd.read_parquet(label("in.parquet", "out.parquet"))
    assert_labelled(found)
    assert list(found)[:2] == list(frame) and found.columns.names == frame.columns.names
    assert np.array_equal(found.iloc[:, :2], POINTS) and found.index.equals(frame.index)


def write_int96(path, times, metadata=None):
    table = pa.table({"x": X, "y": Y, "at": pa.concat_arrays([times] * 300)}, metadata=metadata)
    table = table.append_column("each", pa.ListArray.from_arrays(range(601), table["at"].chunk(0)))
    with pq.ParquetWriter(
        path, table.schema, use_deprecated_int96_timestamps=True, store_schema=False
    ) as file:
        file.write_table(table)
        file.add_key_value_metadata(metadata or {})
    return table


@pytest.mark.parametrize("spark", [False, True])
def test_int96_times_stay_so_and_spark_s_schema_has_the_new_columns(spark):
    times = pa.array([datetime(9999, 12, 31), datetime(1, 1, 1, microsecond=1)])
    fields = [{"name": "x", "type": "double", "nullable": True, "metadata": {}}]
    schema = {SPARK: json.dumps({"type": "struct", "fields": fields})} if spark else None
    table = write_int96("in.parquet", times, schema)
    file = pq.ParquetFile(label("in.parquet", "out.parquet"), coerce_int96_timestamp_unit="us")
    assert file.read(table.column_names).to_pydict() == table.to_pydict()
    assert [file.schema.column(place).physical_type for place in (2, 3)] == ["INT96"] * 2
    assert pd.read_csv(label("in.parquet", "out.csv"))["at"][0].startswith("9999-12-31")
    if spark:
        told = [(f["name"], f["type"]) for f in json.loads(file.metadata.metadata[SPARK])["fields"]]
        assert told[1:] == list(zip(NAMES, ["integer", "long", "boolean", "double"], strict=True))


def test_int96_keeps_its_nanoseconds_or_is_refused():
    table = write_int96("in.parquet", pa.array([1, 2], pa.timestamp("ns")))
    assert pq.read_table(label("in.parquet", "out.parquet"))["at"] == table["at"]
    write_int96("far.parquet", pa.array([datetime(9999, 12, 31)] * 2))
    assert "INT96" in refused_at_once("in.parquet far.parquet -o o.parquet --columns x y")


def write_layers(systems, folder="."):
    geopandas = pytest.importorskip("geopandas")
    Path(folder).mkdir(exist_ok=True)
    for (name, rows), crs in zip(HALVES.items(), systems, strict=True):
        points = geopandas.points_from_xy(X[rows], Y[rows], Y[rows] * 0 if crs == 3857 else None)
        layer = geopandas.GeoDataFrame({"n": range(600)[rows]}, geometry=points, crs=crs)
        layer.to_parquet(f"{folder}/{name}.parquet")
    return geopandas


@pytest.mark.parametrize("path", ["parts", "parts/*.parquet"])
def test_a_joined_geoparquet_s_extent_covers_all_parts(path):
    geopandas = write_layers([32632, pyproj.CRS(32632).to_wkt("WKT1_ESRI")], "parts")
    layer = geopandas.read_parquet(label(path, "out.parquet"))
    assert_labelled(layer)
    assert layer.crs.to_epsg() == 32632 and np.array_equal(layer.get_coordinates(), POINTS)
    told = json.loads(pq.read_schema("out.parquet").metadata[b"geo"])["columns"]["geometry"]
    assert told["bbox"] == [*POINTS.min(axis=0), *POINTS.max(axis=0)]


def test_a_joined_geoparquet_lists_every_kind_of_shape_in_one_system():
    geopandas = pytest.importorskip("geopandas")
    for name, rows in HALVES.items():
        points = geopandas.points_from_xy(X[rows], Y[rows], crs=32632)
        shapes = points if name == "1" else points.buffer(1, 1)
        layer = geopandas.GeoDataFrame({"x": X[rows], "y": Y[rows]}, geometry=shapes)
        layer.to_parquet(f"{name}.parquet")
    metadata = pq.read_schema(label("[12].parquet", "out.parquet", **XY)).metadata
    told = json.loads(metadata[b"geo"])["columns"]["geometry"]
    assert told["geometry_types"] == ["Point", "Polygon"]
    layer.set_crs(32633, allow_override=True).to_parquet("2.parquet")
    assert "zone 33N" in refused_at_once("1.parquet 2.parquet -o o.parquet --columns x y")


@pytest.mark.parametrize("path", ["parts", "parts/*.parquet"])
def test_geoparquet_parts_in_two_systems_are_refused(path):
    write_layers([32632, 32633], "parts")
    assert "zone 32N, but parts/2.parquet in WGS 84 / UTM zone 33N" in refusal(path)
    write_layers([4326, "OGC:CRS84"], "parts")
    assert survey(path).rows == 600


def test_parquet_s_own_type_for_geometry_stays():
    geopandas = pytest.importorskip("geopandas", "1.2")
    layer = geopandas.GeoDataFrame(geometry=geopandas.points_from_xy(X, Y), crs=32632)
    layer.to_parquet("in.parquet", schema_version="2.0.0")
    assert geopandas.read_parquet(label("in.parquet", "out.parquet")).geometry.equals(
        layer.geometry
    )
    old, new = (pq.read_metadata(f"{it}.parquet").schema[0].logical_type for it in ("in", "out"))
    assert json.loads(new.to_json())["Type"] == "Geometry"
    assert json.loads(json.loads(new.to_json())["crs"]) == json.loads(
        json.loads(old.to_json())["crs"]
    )


def test_a_key_of_the_folders_is_replaced_only_in_one_file():
    pd.DataFrame({"x": X, "y": Y, "cluster": 7}).to_parquet("parts", partition_cols=["cluster"])
    assert_labelled(pd.read_parquet(label("parts", "out.parquet", True)))
    line = "parts -o out/ output.label_column=cluster --overwrite"
    assert "names of the input's folders" in refused_at_once(line)


# LAS


@pytest.mark.parametrize("formats", [(3, 3), (6, 6), (3, 6)], ids=["keys", "wkt", "both"])
def test_scans_in_two_systems_are_refused_but_not_one_in_two_spellings(formats):
    def write(*systems):
        for (name, rows), form, crs in zip(HALVES.items(), formats, systems, strict=True):
            scan = new_scan(rows, form, "1.4" if form == 6 else "1.2")
            if isinstance(crs, str) and form == 6:
                scan.evlrs = VLRList([laspy.vlrs.known.WktCoordinateSystemVlr(crs)])
            else:
                scan.header.add_crs(pyproj.CRS(pyproj.CRS(crs).to_epsg()))
            scan.write(f"{name}.las")

    for spelling in ("WKT1_ESRI", "WKT1_GDAL"):
        write(32632, pyproj.CRS(32632).to_wkt(spelling))
        assert survey("*.las").rows == 600
        write(32632, pyproj.CRS(32633).to_wkt(spelling))
        assert "zone 32N, but 2.las in WGS 84 / UTM zone 33N" in refusal("*.las")


@pytest.mark.parametrize("suffix", ["las", "laz"])
@pytest.mark.parametrize(("form", "version"), [(4, "1.3"), (9, "1.4")])
def test_waveforms_are_where_the_header_says(form, version, suffix):
    scan, samples = new_scan(point_format=form, version=version), bytes(range(200)) * 12
    scan.wavepacket_index[:], scan.wavepacket_size[:] = 1, 4
    scan.wavepacket_offset = 60 + 4 * np.arange(600)
    scan.header.global_encoding.waveform_data_packets_internal = True
    record = struct.pack("<2x16sHQ32x", b"LASF_Spec", 65535, len(samples)) + samples
    if version == "1.4":
        own = laspy.VLR("own", 1, record_data=b"kept")
        scan.evlrs = VLRList([own, laspy.VLR("LASF_Spec", 65535, record_data=samples)])
    scan.write("in.las")
    content = bytearray(Path("in.las").read_bytes() + record * (version == "1.3"))
    struct.pack_into("<Q", content, 227, len(content) - len(record))
    Path("in.las").write_bytes(content)
    found = laspy.read(name := label("in.las", f"out.{suffix}"))
    assert_labelled(found, kinds="iiuf")
    assert Path(name).read_bytes()[found.header.start_of_waveform_data_packet_record :] == record
    assert np.array_equal(found.wavepacket_offset, scan.wavepacket_offset)
    assert [it.record_data for it in found.evlrs or ()] == [b"kept", samples] * (version == "1.4")
    Path("2.las").write_bytes(content)
    assert "own waveforms. Name a folder" in refused_at_once("in.las 2.las -o one.las")


@pytest.mark.parametrize("extended", [False, True])
def test_two_extra_bytes_records_become_one(extended):
    scan = new_scan()
    scan.add_extra_dim(laspy.ExtraBytesParams("first", "i2"))
    scan.add_extra_dim(laspy.ExtraBytesParams("second", "u2", "A height", [5.0], [0.5], [7]))
    scan.first, scan.second = np.arange(600), np.arange(600) + 5
    content = scan.vlrs.pop().record_data_bytes()
    scan.evlrs = VLRList()
    scan.vlrs.append(laspy.VLR("LASF_Spec", 4, record_data=content[:192]))
    (scan.evlrs if extended else scan.vlrs).append(laspy.VLR("LASF_Spec", 4, "", content[192:]))
    with laspy.open("in.las", "w", header=scan.header) as file:
        file.write_points(scan.points)
        file.write_evlrs(scan.evlrs)
    found = laspy.read(label("in.las", "out.las", weights="second"))
    assert list(found.point_format.extra_dimension_names) == ["first", "second", *NAMES]
    assert found.vlrs[0].record_data_bytes().startswith(content) and not found.evlrs
    assert np.array_equal(found.second, scan.second) and np.array_equal(found.first, scan.first)


@pytest.mark.parametrize("count", [1, 3, 5, 8, 20])
def test_undocumented_bytes_are_kept(count):
    scan = new_scan()
    scan.add_extra_dim(laspy.ExtraBytesParams("own", f"{count}u1" if count > 1 else "u1"))
    scan.own = np.random.default_rng(0).integers(256, size=scan.own.shape)
    scan.vlrs.clear()
    with laspy.open("in.las", "w", header=scan.header) as file:
        file.write_points(scan.points)
    found = laspy.read(label("in.las", "out.laz"))
    assert_labelled(found, kinds="iiuf")
    assert np.array_equal(found["ExtraBytes"], scan.own)


def test_a_standard_dimension_is_not_replaced():
    new_scan().write("in.las")
    line = "in.las -o out.las output.label_column=classification --overwrite"
    assert "standard dimension" in refused_at_once(line)


# astropy


@pytest.mark.parametrize("suffix", ["parquet", "hdf5"])
def test_astropy_reads_its_units_masks_and_classes_again(suffix):
    tables, times = map(pytest.importorskip, ["astropy.table", "astropy.time"])
    table = tables.QTable({"x": X, "y": Y}, units={"x": "m"}, meta={"survey": "Ü", "n": [1]})
    table["cluster"] = table["at"] = times.Time(60000 + X, format="mjd").mjd * table["x"].unit
    table["when"] = times.Time(60000 + X, format="mjd")
    table["flux"] = tables.MaskedColumn(Y, mask=Y > 20, description="A long text. " * 20)
    options = {"path": "stars", "serialize_meta": True} if suffix == "hdf5" else {}
    table.write(f"in.{suffix}", **options)
    found = tables.QTable.read(label(f"in.{suffix}", f"out.{suffix}", True, **XY))
    assert_labelled(found)
    assert (found["x"].unit, found["cluster"].unit, found.meta) == ("m", None, table.meta)
    assert (found["when"] == table["when"]).all() and np.array_equal(found["flux"].mask, Y > 20)
    assert found["flux"].description == table["flux"].description


@pytest.mark.parametrize("geo", ["Europe", "[]", "stale"])
def test_metadata_of_dropped_columns_or_of_the_user_s_own_is_passed_over(geo):
    if geo == "stale":
        shape = {"encoding": "WKB", "covering": {"bbox": {"xmin": ["bbox", "xmin"]}}}
        geo = json.dumps({"primary_column": "geometry", "columns": {"geometry": shape}})
    frame = pd.DataFrame({"x": X, "y": Y}, index=np.arange(600) ** 2)
    table = pa.Table.from_pandas(frame).select(["x", "y"])
    table = table.replace_schema_metadata(table.schema.metadata | {"geo": geo})
    pq.write_table(table, "in.parquet")
    assert_labelled(pd.read_parquet(label("in.parquet", "out.parquet")))
    assert pq.read_schema("out.parquet").metadata[b"geo"] == geo.encode()


def test_a_named_range_index_is_a_column():
    frame = pd.DataFrame({"x": X, "y": Y}, index=pd.RangeIndex(7, 1207, 2, name="visit"))
    for name, rows in HALVES.items():
        frame[rows].to_parquet(f"in{name}.parquet", row_group_size=100)
    assert pq.read_schema("in1.parquet").names == ["x", "y"]
    assert pd.read_csv(label("in?.parquet", "out.csv")).visit.tolist() == list(frame.index)
    joined = pd.read_parquet(label("in?.parquet", "out.parquet"))
    pd.testing.assert_frame_equal(joined[["x", "y"]], frame)
    weights = read_rows(survey("in?.parquet", weights="visit"), 470, 480)[1]
    assert weights.tolist() == list(frame.index[470:480])


@pytest.mark.parametrize(("path", "first"), [("in.parquet", 10**17), ("in.csv", 10**19 + 1)])
def test_long_identifiers_keep_every_digit(path, first):
    identifiers = [first + row for row in range(600)]
    frame = pd.DataFrame({"x": X, "y": Y, "id": list(map(Decimal, identifiers))})
    getattr(frame, f"to_{path[3:]}")(path, index=False)
    job(f"{path} {FIT} --where 'id != {first + 1}' -o r.h5 output.members=id")
    result = read_result("r.h5")
    assert np.flatnonzero(result.labels == -2).tolist() == [1]
    expected = [identifiers[row] for row in np.flatnonzero(result.labels >= 0)]
    assert sorted(map(int, result.members.ids)) == expected


def test_types_that_arrow_lacks_get_the_nearest_that_it_has():
    rows = np.arange(600)
    columns = {"x": X.astype("g"), "y": Y, "wait": rows.astype("m8[m]"), "at": rows.astype("M8[h]")}
    np.save("in.npy", np.rec.fromarrays(columns.values(), names=list(columns)))
    table = pd.read_parquet(label("in.npy", "out.parquet", **XY))
    for name, values in columns.items():
        np.testing.assert_array_equal(table[name], values)


def test_a_dataset_of_no_columns_is_left_out_of_a_table():
    save("in.h5", x=X, y=Y, none=np.empty((600, 0)))
    assert list(pd.read_csv(label("in.h5", "out.csv", dataset="/", **XY))) == ["x", "y", *NAMES]


def test_identifiers_keep_their_leading_zeros():
    Path("in.csv").write_text("x,y,zip\n0,0,007\n0,1,007\n0,2,7\n")
    wanted = "output.members=zip 'output.statistics={zip: [mode, at_peak]}'"
    job(f"in.csv --columns x y --eps 1 --min-samples 2 --where 'zip < 8' -o r.h5 {wanted}")
    result = read_result("r.h5")
    assert result.members.ids.tolist() == ["007", "007", "7"]
    assert result.statistics["zip_mode"][0] == result.statistics["zip_at_peak"][0] == "007"


def test_a_structured_array_may_have_many_fields():
    np.save("in.npy", np.ones(3, [(f"column{place}", "f4") for place in range(800)]))
    assert read_rows(survey("in.npy", columns=["column799"]), 0, 3)[0].tolist() == [[1]] * 3
