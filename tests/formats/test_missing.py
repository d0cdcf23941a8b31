"""No value that the file does not hold: HDF5's fill values, and what netCDF marks as missing."""

import h5py
import numpy as np
import pytest
from h5py.h5s import UNLIMITED
from sources import annotate, read, refusal, save, survey

from mpi_cluster.tables.reading import read_columns

POINTS = 1 + np.random.default_rng(0).random((60, 3))


@pytest.fixture
def file(folder):
    return folder / "in.h5"


def missing_rows(path, **keys):
    """Read in three pieces, as ranks do."""
    source = survey(path, **keys)
    edges = [0, source.rows // 3, source.rows // 2, source.rows]
    columns = list(source.clustered_columns.values())
    pieces = [read_columns(source, columns, *edges[n : n + 2]) for n in range(3)]
    return np.flatnonzero(np.concatenate([np.any(each, 0) for _, each in pieces])).tolist()


def write_part(path, rows, shape=(60, 3), chunks=(7, 2), **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("p", shape, "f8", chunks=chunks, **options)[rows] = POINTS[rows]
    return path


def write_view(path, shape, *mappings):
    """Each mapping is the view's cells, then the source's file, shape and cells."""
    layout = h5py.VirtualLayout(shape, "f8")
    for shown, name, source_shape, taken in mappings:
        layout[shown] = h5py.VirtualSource(name, "p", source_shape)[taken]
    with h5py.File(path, "a") as file:
        file.create_virtual_dataset("view" if "p" in file else "p", layout)
    return path


def write_series(path, pattern, block=20):
    """A view of as many numbered files as there are."""
    shown = h5py.h5s.create_simple((0, 3), (UNLIMITED, 3))
    shown.select_hyperslab((0, 0), (UNLIMITED, 1), (block, 1), (block, 3))
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_virtual(shown, pattern.encode(), b"p", h5py.h5s.create_simple((block, 3)))
    with h5py.File(path, "w") as file:
        h5py.h5d.create(file.id, b"p", h5py.h5t.NATIVE_DOUBLE, shown, dcpl=properties)
    return path


@pytest.mark.parametrize("options", [{}, {"compression": "gzip"}, {"fillvalue": np.nan}])
def test_rows_of_chunks_never_written(file, options):
    assert missing_rows(write_part(file, np.s_[:30], **options)) == list(range(30, 60))
    assert "Row 30 (counting from 0) of /p" in refusal(file)
    write_part(file, np.r_[10:16, 45:60], **options)
    assert missing_rows(file) == [*range(10), *range(16, 45)]


@pytest.mark.parametrize("chunks", [None, True])
@pytest.mark.parametrize("dtype", ["3f4", [("x", "f4"), ("y", "f4")]])
def test_a_dataset_never_written(file, chunks, dtype):
    with h5py.File(file, "w") as handle:
        handle.create_dataset("p", (60,), dtype, chunks=chunks)
    assert missing_rows(file) == list(range(60))


def test_only_the_wanted_columns_count(file):
    with h5py.File(file, "w") as handle:
        handle.create_dataset("p", (60, 3), "f8", chunks=(7, 1))[:, :2] = POINTS[:, :2]
        handle.create_dataset("t", (3, 60), "f8", chunks=(1, 7))[:, :40] = POINTS[:40].T
        handle.create_dataset("w", (60,), "f8", chunks=(7,))[:50] = 1
    assert missing_rows(file, dataset="p") == list(range(60))
    assert missing_rows(file, dataset="p", columns=[0, 1]) == []
    assert missing_rows(file, dataset="p", columns=[0, 1], weights="w") == list(range(50, 60))
    assert missing_rows(file, dataset="t", transpose=True) == list(range(40, 60))


def test_written_zeros_are_points_and_a_declared_fill_value_is_not(file):
    with h5py.File(file, "w") as handle:
        handle.create_dataset("zeros", data=np.zeros((60, 3)), chunks=(7, 2), fillvalue=0)
        handle.create_dataset("p", (60, 3), "f8", fillvalue=-999)[:41] = POINTS[:41]
    assert missing_rows(file, dataset="zeros") == []
    assert missing_rows(file, dataset="p") == list(range(41, 60))


def test_external_raw_storage(file, tmp_path):
    raw = POINTS.tobytes()
    (tmp_path / "a.raw").write_bytes(b"head" + raw[:500])
    (tmp_path / "b.raw").write_bytes(raw[500:])
    with h5py.File(file, "w") as handle:
        segments = [("a.raw", 4, 500), ("b.raw", 0, h5py.h5f.UNLIMITED)]
        handle.create_dataset("p", (60, 3), "f8", external=segments)
    np.testing.assert_array_equal(read(file), POINTS)
    (tmp_path / "a.raw").write_bytes(b"head" + raw[:250])
    assert missing_rows(file) == list(range(10, 21))
    assert missing_rows(file, columns=[0]) == list(range(11, 21))
    assert "a.raw, which should hold it, is too short" in refusal(file)
    (tmp_path / "b.raw").unlink()
    assert "b.raw, which is missing" in refusal(file)


def test_random_views_lack_the_rows_that_hdf5_fills(file, tmp_path):
    rng = np.random.default_rng(2)
    for _ in range(40):
        file.unlink(missing_ok=True)
        (tmp_path / "inner.h5").unlink(missing_ok=True)
        write_part(tmp_path / "part.h5", np.s_[rng.choice([0, 9]) : rng.choice([33, 60, 60])])
        write_view(tmp_path / "inner.h5", (60, 3), (np.s_[2:], "part.h5", (60, 3), np.s_[:58]))
        mappings = []
        for columns in [[np.s_[:]], [0, 1, 2], [np.s_[::2], 1]][rng.integers(3)]:
            for first in (0, 1):  # interleaved
                count, step = rng.choice([15, 15, 15, 12]), rng.integers(1, 4)
                taken = np.s_[(start := rng.integers(12)) : start + count * step : step, columns]
                name = rng.choice(["part.h5", "inner.h5"])
                mappings.append((np.s_[first : 2 * count : 2, columns], name, (60, 3), taken))
        with h5py.File(write_view(file, (30, 3), *mappings)) as handle:
            filled = (handle["p"][:] == 0).any(axis=1)
        assert missing_rows(file) == np.flatnonzero(filled).tolist()


def test_views_that_rearrange_their_source(file, tmp_path):
    save(tmp_path / "flat.h5", p=POINTS.ravel())
    np.testing.assert_array_equal(
        read(write_view(file, (60, 3), (..., "flat.h5", 180, ...))), POINTS
    )
    save(tmp_path / "flat.h5", p=POINTS.ravel()[:90])
    assert "flat.h5" in refusal(file)
    write_view(save(file, p=POINTS), (3, 3), (..., ".", (60, 3), [1, 2, 9]))
    np.testing.assert_array_equal(read(file, dataset="view"), POINTS[[1, 2, 9]])


@pytest.mark.parametrize("name", ["parts/b.h5", "100%%.h5", "/nowhere/b.h5"])
def test_a_source_is_sought_where_hdf5_seeks_it(file, tmp_path, name):
    write_view(file, (60, 3), (..., name, (60, 3), ...))
    name = name.replace("%%", "%")
    assert f"{name}, which is missing" in refusal(file)
    if name == "parts/b.h5":
        save(tmp_path / "b.h5", p=POINTS)
        assert f"Put it at {tmp_path / name}" in refusal(file)
        (tmp_path / "parts").mkdir()
    place = tmp_path / name.removeprefix("/nowhere/")
    save(place, other=POINTS)
    assert f"{place}, which has no such dataset" in refusal(file)
    save(place, p=POINTS[:50])
    assert "whose shape (50, 3) is not the one" in refusal(file)
    save(place, p=POINTS)
    np.testing.assert_array_equal(read(file), POINTS)


def test_a_view_of_numbered_files(file, tmp_path):
    assert "part0.h5, which is missing" in refusal(write_series(file, "part%b.h5"))
    for number, rows in enumerate(np.split(POINTS, 3)):
        save(tmp_path / f"part{number}.h5", p=rows)
    np.testing.assert_array_equal(read(file), POINTS)
    write_part(tmp_path / "part1.h5", np.s_[:5], (20, 3))
    assert missing_rows(file) == list(range(25, 40))
    (tmp_path / "part1.h5").unlink()
    assert "part1.h5, which is missing" in refusal(file)


def test_a_view_that_grows_with_its_sources(file, tmp_path):
    layout = h5py.VirtualLayout((1, 2), "f8", maxshape=(None, 2))
    for column, rows in enumerate([60, 45]):
        with h5py.File(tmp_path / f"{column}.h5", "w") as part:
            part.create_dataset("p", data=POINTS[:rows, column], maxshape=(None,))
        source = h5py.VirtualSource(f"{column}.h5", "p", (1,), maxshape=(None,))
        layout[:UNLIMITED, column] = source[:UNLIMITED]
    with h5py.File(file, "w") as handle:
        handle.create_virtual_dataset("p", layout)
    assert missing_rows(file) == list(range(45, 60))


def test_a_view_of_more_than_its_source_has(file, tmp_path):
    write_view(file, (50, 3), (..., "part.h5", (60, 3), np.s_[10:]))
    write_part(tmp_path / "part.h5", np.s_[:40], (40, 3))
    assert missing_rows(file) == list(range(30, 50))
    save(tmp_path / "part.h5", p=POINTS[:40])
    assert "part.h5, whose shape (40, 3)" in refusal(file)


def test_a_view_of_itself(file):
    assert "view of itself" in refusal(write_view(file, (60, 3), (..., ".", (60, 3), ...)))


def test_a_broken_link_is_not_passed_over(file):
    lost = h5py.ExternalLink("lost.h5", "z")
    save(file, x=POINTS[:, 0], y=POINTS[:, 1], z=lost)
    for keys in [{}, {"columns": ["x", "z"]}, {"columns": ["x", "y"], "weights": "z"}]:
        assert "lost.h5 is missing" in refusal(file, **keys)
    np.testing.assert_array_equal(read(file, columns=["x", "y"]), POINTS[:, :2])
    assert "lost.h5 is missing" in refusal(save(file, speeds=POINTS, places=lost))
    np.testing.assert_array_equal(read(save(file, points=POINTS, log=lost)), POINTS)


@pytest.mark.parametrize(
    ("dtype", "odd", "attributes"),
    [
        ("f4", 9.969209968386869e36, {}),
        (">f8", 9.969209968386869e36, {}),
        ("i2", -32767, {"scale_factor": 0.5}),
        ("i8", -(2**63) + 2, {}),
        ("f8", -999, {"valid_range": [0.0, 100.0]}),
        ("f4", -999, {"valid_min": 0.0}),
        ("i4", 101, {"valid_max": 100}),
        ("f4", -99.9, {"missing_value": [-1, -99.9]}),
        ("f4", -999, {"missing_value": "-999"}),
        ("i2", 101, {"scale_factor": 0.1, "valid_range": np.array([0, 100], "i2")}),
        ("i2", 101, {"scale_factor": 0.1, "valid_range": [0.0, 10.0]}),
        ("i1", -1, {"_Unsigned": "true", "_FillValue": np.int8(-1)}),
        ("i2", -2, {"_Unsigned": "true", "valid_range": np.array([0, -3], "i2")}),
    ],
)
def test_what_netcdf_marks_as_missing(file, dtype, odd, attributes):
    values = np.array([[0, 100], [1, 2], [3, odd], [4, 5], [odd, 6]], dtype)
    annotate(annotate(save(file, p=values), "p", **attributes), "/", _NCProperties="version=2")
    assert missing_rows(file) == [2, 4]
    assert "Row 2 (counting from 0)" in refusal(file)


@pytest.mark.parametrize(
    ("stored", "attributes", "meant"),
    [
        (np.array([32767, -32768, -32767], ">i2"), {"_Unsigned": "true"}, [32767, 32768, 32769]),
        (np.array([-1, 1], "i1"), {"_Unsigned": np.bytes_("True"), "scale_factor": 2}, [510, 2]),
        (np.array([255, 1], "u1"), {"_Unsigned": "false"}, [-1, 1]),
        (np.array([255, 1], "u1"), {}, [255, 1]),
        (np.array([-32767, 1], "i2"), {"_FillValue": np.int16(0)}, [-32767, 1]),
        (np.array([0.1, 0], "f4"), {"valid_max": 0.1}, [np.float32(0.1), 0]),
    ],
)
def test_what_netcdf_does_not_mark(file, stored, attributes, meant):
    annotate(annotate(save(file, p=stored), "p", **attributes), "/", _NCProperties="version=2")
    assert read(file)[:, 0].tolist() == meant
