"""Reading points from HDF5: each layout gives the stored numbers, each fault one message."""

import os
import re
import sys
import tracemalloc
from collections import Counter
from itertools import product

import h5py
import numpy as np
import pytest
import yaml
from sources import read, read_rows, refusal, save, survey

from mpi_cluster.errors import UserError
from mpi_cluster.formats.hdf5 import bands
from mpi_cluster.tables.fingerprints import fingerprint_of
from mpi_cluster.tables.reading import read_columns

POINTS = np.random.default_rng(0).random((50, 3))


@pytest.fixture
def file(tmp_path):
    return tmp_path / "in.h5"


def store_randomly(file, values, layout, rng):
    """Write the values in a layout with random chunks; return the names of their columns."""

    def create(name, data):
        chunks = tuple(int(rng.integers(1, side + 1)) for side in data.shape)
        packing = [{}, {"chunks": chunks}, {"chunks": chunks, "compression": "gzip"}]
        file.create_dataset(name, data=data, **packing[rng.integers(3)])

    if layout in ("rows", "transposed"):
        create("p", values if layout == "rows" else values.T)
        return list(range(values.shape[1]))
    names = [f"c{place}" for place in range(values.shape[1])]
    if layout == "compound":
        create("p", np.rec.fromarrays(values.T, names=names))
        return names
    for name, column in zip(names, values.T, strict=True):
        create(f"p/{name}", column.reshape([(-1,), (-1, 1), (1, -1)][rng.integers(3)]))
    return names


@pytest.mark.parametrize("layout", ["rows", "transposed", "compound", "group"])
def test_any_rows_and_columns_of_any_storage(file, layout, monkeypatch):
    rng = np.random.default_rng(1)
    for dtype, _ in product(
        ["<f8", ">f8", "<f4", ">f4", "<f2", "u1", ">i2", "<i4", ">i8"], range(6)
    ):
        monkeypatch.setattr(bands, "TILE_BYTES", int(rng.choice([16, 300, 1 << 20])))
        monkeypatch.setattr(bands, "TILE_CHUNKS", int(rng.choice([1, 3, 2048])))
        monkeypatch.setattr(bands, "PAGE_BYTES", int(rng.choice([16, 4096])))
        values = (rng.random((rng.integers(20, 60), rng.integers(2, 12))) * 255).astype(dtype)
        with h5py.File(file, "w") as handle:
            names = store_randomly(handle, values, layout, rng)
        weight, *picked = rng.permutation(len(names))[: rng.integers(2, len(names) + 1)]
        keys = {"weights": names[weight]} if rng.random() < 0.5 else {}
        if rng.random() < 0.3:
            picked = range(len(names))
        columns = [names[place] for place in picked]
        source = survey(
            file, dataset="p", columns=columns, transpose=layout == "transposed", **keys
        )
        start, stop = sorted(rng.integers(len(values) + 1, size=2).tolist())
        points, weights = read_rows(source, start, stop)
        assert points.flags.c_contiguous
        assert points.dtype == (np.float32 if np.can_cast(dtype, np.float32) else np.float64)
        np.testing.assert_array_equal(points, values[start:stop, list(picked)])
        np.testing.assert_array_equal(weights, values[start:stop, weight] if keys else None)


def test_array_fields_beside_text(file):
    records = np.zeros(50, [("name", h5py.string_dtype()), ("pos", ">f8", 3), ("mass", "i2")])
    records["name"], records["pos"], records["mass"] = "a", POINTS, range(50)
    save(file, stars=records)
    np.testing.assert_array_equal(read(file), POINTS)
    np.testing.assert_array_equal(read(file, columns=["pos"]), POINTS)
    source = survey(file, dataset="stars/pos", columns=[2, 0], weights="mass")
    points, weights = read_rows(source, 10, 20)
    np.testing.assert_array_equal(points, POINTS[10:20, [2, 0]])
    assert weights.tolist() == list(range(10, 20))
    assert "does not hold numbers" in refusal(file, dataset="stars", columns=["name"])


def test_any_column_keeps_its_type_and_width_through_all_parts(tmp_path):
    ids = 2**60 + np.arange(50)
    for part, rows in enumerate([slice(0, 20), slice(20, 50)]):
        columns = {"g__pos": POINTS[rows], "g__id": ids[rows], "v": POINTS[rows, :2].astype("f4")}
        save(tmp_path / f"{part}.h5", **columns)
    source = survey(tmp_path / "*.h5", dataset="g/pos")
    columns = [source.schema.values(name, "output.statistics") for name in ("id", "/v", 2)]
    (identifiers, speeds, heights), missing = read_columns(source, columns, 15, 30)
    assert identifiers[:, 0].tolist() == ids[15:30].tolist() and not missing[0].any()
    np.testing.assert_array_equal(speeds, POINTS[15:30, :2].astype("f4"), strict=True)
    np.testing.assert_array_equal(heights, POINTS[15:30, 2:])
    with pytest.raises(UserError, match=r"output\.statistics: .* named mass"):
        source.schema.values("mass", "output.statistics")


def test_what_may_be_left_out(file):
    save(file, points=POINTS, truth=np.arange(50), mass=np.ones(50))
    np.testing.assert_array_equal(read(file), POINTS)
    assert read(file, columns=["truth", "mass"])[7].tolist() == [7, 1]
    assert "Set input.dataset" in refusal(save(file, a=POINTS[:, 0], b=POINTS[:, 1], speed=POINTS))
    np.testing.assert_array_equal(read(save(file, x=POINTS[:, 0])), POINTS[:, :1])
    save(file, x=POINTS[:, 0], y=POINTS[:, 1], w=np.arange(50))
    np.testing.assert_array_equal(read(file, weights="w"), POINTS[:, :2])
    assert "Set input.columns" in refusal(file)
    assert "more than x, y" in refusal(save(file, x=POINTS[:, 0], y=POINTS[:, 1], id=POINTS[:, 2]))
    np.testing.assert_array_equal(read(save(file, p=POINTS), weights=1), POINTS[:, [0, 2]])


@pytest.mark.parametrize("keys", [{}, {"dataset": "absent"}, {"dataset": "text"}])
def test_the_lines_offered_do_read_each_candidate(file, keys):
    table = np.rec.fromarrays([np.arange(50), *POINTS.T], names="id,X,Y,Z")
    wide = {"g__x": POINTS[None, :, 0], "g__y": POINTS[None, :, 1], "g__z": POINTS[None, :, 2]}
    save(file, **{"no: 1": POINTS}, flipped=POINTS.T, table=table, text=[b"a"], **wide)
    message = refusal(file, **keys)
    offers = re.findall(r"(?:^ {6}.*\n?)+", message, re.MULTILINE)
    assert "shape (3, 50)" in message
    assert len(offers) == 4
    for offer in offers:
        np.testing.assert_array_equal(read(file, **yaml.safe_load(offer)), POINTS)


def test_parts_follow_in_natural_order(tmp_path):
    folder = tmp_path / "run [2]"
    folder.mkdir()
    save(folder / "snap.0.h5", header=[1, 2])
    save(folder / "snap.2.h5", part__xyz=POINTS[:2].astype("f4"), part__mass=[1, 2])
    save(folder / "snap.3.h5", part__xyz=np.empty((0, 3)), part__mass=[])
    save(folder / "snap.10.h5", part__xyz=POINTS[2:5], part__mass=[3, 4, 5])
    source = survey(folder / "snap.*.h5", dataset="part/xyz", weights="mass")
    points, weights = read_rows(source, 1, 4)
    np.testing.assert_array_equal(points, [POINTS[1].astype("f4"), *POINTS[2:4]])
    assert weights.tolist() == [2, 3, 4]
    assert len(source.files) == 4
    assert "snap.0.h5" in source.notes[0]
    listed = read([folder / "snap.10.h5", folder / "snap.2.h5"])
    np.testing.assert_array_equal(listed[:3], POINTS[2:5])


def test_faults_among_parts(tmp_path):
    one, two = save(tmp_path / "1.h5", p=POINTS), save(tmp_path / "2.h5", p=POINTS[:, :2])
    assert "differ in their number of columns" in refusal([one, two])
    assert "twice" in refusal([one, tmp_path / "1*.h5"])
    assert "does not exist" in refusal([one, tmp_path / "3.h5"])
    assert "No file matches" in refusal(tmp_path / "*.hdf")
    save(two, p=h5py.ExternalLink("lost.h5", "p"))
    assert "lost.h5 is missing" in refusal([one, two])


def test_a_huge_dataset_is_surveyed_without_reading(file):
    with h5py.File(file, "w") as handle:
        handle.create_dataset("p", (2**31 + 8, 3), "f4", chunks=(1024, 3))[-1] = [1, 2, 3]
    source = survey(file)
    assert (source.rows, source.dims) == (2**31 + 8, 3)
    assert read_rows(source, 2**31 + 7, 2**31 + 8)[0].tolist() == [[1, 2, 3]]


@pytest.mark.parametrize("shape", [(0, 2), (1, 3), (1, 1), (5, 300), (5, 1), (30, 768)])
def test_small_and_wide_sets_are_read_as_stored(file, shape):
    assert read(save(file, p=np.zeros(shape))).shape == shape


@pytest.mark.parametrize(
    ("shape", "keys", "cure"),
    [
        ((3, 50), {}, "true"),
        ((1, 5000), {}, "true"),
        ((10, 9000), {"columns": [0, 1]}, "true"),
        ((50, 3), {"transpose": True}, "false"),
    ],
)
def test_the_wrong_way_round_is_refused(file, shape, keys, cure):
    assert f"input.transpose: {cure}" in refusal(save(file, p=np.zeros(shape)), **keys)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"columns": [0, 3]}, "numbered from 0 to 2"),
        ({"columns": ["x"]}, "numbered from 0 to 2"),
        ({"columns": [1, 1]}, "twice"),
        ({"columns": [-1]}, "indices from 0"),
        ({"scale": [1, 2]}, "has 2 factors"),
        ({"weights": "absent"}, "no numeric dataset or field named absent"),
        ({"weights": "short"}, "has 50 rows but /short has 2"),
        ({"weights": "p"}, "must be one column"),
        ({"dataset": "cube"}, "(2, 2, 2)"),
        ({"dataset": "complex"}, "complex128"),
        ({"dataset": "/", "columns": ["Shirt"]}, "Did you mean short?"),
    ],
)
def test_wrong_settings(file, keys, words):
    save(file, p=POINTS, short=[1, 2], cube=np.zeros((2, 2, 2)), complex=POINTS * 1j)
    assert words in refusal(file, **{"dataset": "p", **keys})


@pytest.mark.parametrize(
    ("dtype", "value"), [("i8", 2**53 + 1), (">i8", 2**63 - 1), ("u8", 2**64 - 1)]
)
def test_integers_are_never_rounded(file, dtype, value):
    save(file, p=np.array([[1, 2**60], [2, value]], dtype))
    assert "Row 1 (counting from 0)" in refusal(file)
    assert read(file, columns=[0]).tolist() == [[1], [2]]
    assert read_rows(survey(file), 0, 1)[0].tolist() == [[1, 2**60]]


def test_faulty_files(file, tmp_path):
    assert "does not exist" in refusal(file)
    assert "folder holds no Parquet" in refusal(tmp_path)
    whole = save(file, p=POINTS).read_bytes()
    for content, words in [
        (whole[:-100], "truncated"),
        (b"x,y\n1,2\n", "not an HDF5"),
        (b"", "empty"),
    ]:
        file.write_bytes(content)
        assert words in refusal(file)
    os.mkfifo(tmp_path / "pipe")
    assert "pipe or a device" in refusal(tmp_path / "pipe")


@pytest.mark.skipif(os.geteuid() == 0, reason="root may read anything")
def test_an_unreadable_file(file):
    save(file, p=POINTS).chmod(0)
    assert "Permission denied" in refusal(file)


def test_a_damaged_chunk(file):
    with h5py.File(file, "w") as handle:
        dataset = handle.create_dataset("p", (50, 3), "f8", chunks=(50, 3), compression="gzip")
        dataset.id.write_direct_chunk((0, 0), b"not deflated")
    assert "damaged" in refusal(file)


def test_a_missing_filter_is_named(file, monkeypatch):
    monkeypatch.setitem(sys.modules, "hdf5plugin", None)
    if h5py.h5z.filter_avail(32015):
        pytest.skip("the zstd filter is installed")
    with h5py.File(file, "w") as handle:
        handle.create_dataset("p", (50, 3), "f8", compression=32015, allow_unknown_filter=True)
    with pytest.raises(UserError, match=r"zstd filter.*hdf5plugin"):
        survey(file)


def test_each_wanted_chunk_is_read_once_and_no_other(file, monkeypatch):
    with h5py.File(file, "w") as handle:
        handle.create_dataset("p", data=np.ones((1000, 12)), chunks=(70, 2), compression="gzip")
    touched, original = Counter(), h5py.Dataset.__getitem__

    def spy(dataset, where):
        touched.update((r.start // 70, c.start // 2) for r, c in dataset.iter_chunks(where))
        return original(dataset, where)

    monkeypatch.setattr(h5py.Dataset, "__getitem__", spy)
    monkeypatch.setattr(bands, "TILE_BYTES", 5000)
    read_rows(survey(file, columns=[9, 0, 2], weights=8), 100, 1000)
    assert touched == Counter(product(range(1, 15), [0, 1, 4]))


def test_memory_follows_the_columns_wanted(file):
    source = survey(save(file, p=np.zeros((100_000, 30))), columns=[3, 7])
    tracemalloc.start()
    points, _ = read_rows(source, 0, source.rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < points.nbytes + 3 * bands.TILE_BYTES


def test_the_fingerprint_follows_the_content(file, tmp_path):
    before = fingerprint_of(survey(save(file, p=POINTS)))
    (tmp_path / "copy.h5").write_bytes(file.read_bytes())
    assert fingerprint_of(survey(tmp_path / "copy.h5")) == before
    with h5py.File(file, "r+") as handle:
        handle["p"][7, 1] = 9
    assert fingerprint_of(survey(file)) != before


@pytest.mark.parametrize("name", ["pandas_fixed.h5", "pandas_table.h5"])
def test_pandas_stores_are_read_as_frames(datasets, name):
    path = datasets / "native" / name
    assert (survey(path).rows, survey(path).column_names) == (2000, ["lat", "lon"])
    assert "input.key" in refusal(path, dataset="df", columns=["lat", "lon"])


def test_netcdf_packing_is_applied_and_fill_values_are_refused(file):
    save(file, x=np.array([0, 10, 20], "i2"), y=np.array([1, 2, -999], "i2"))
    with h5py.File(file, "a") as stored:
        stored["x"].attrs.update(scale_factor=[0.1], add_offset=1e7)
    assert read(file).tolist() == [[1e7, 1], [1e7 + 1, 2], [1e7 + 2, -999]]
    with h5py.File(file, "a") as stored:
        stored["y"].attrs["_FillValue"] = np.int16(-999)
    assert re.search("Row 2 .* fill value, -999", refusal(file))


def test_a_glob_that_misses_a_part_of_a_snapshot(tmp_path):
    parts = [save(tmp_path / f"snap.{part}.h5", points=POINTS) for part in (0, 2)]
    with h5py.File(parts[0], "a") as stored:
        stored.create_group("Header").attrs["NumFilesPerSnapshot"] = 3
    assert "has 3 files, but input.path matches 2" in refusal(tmp_path / "snap.*.h5")
    assert survey(parts).notes[0].endswith("has 3 files; this job reads 2.")
