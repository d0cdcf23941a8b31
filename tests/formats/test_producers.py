"""What a file says of itself is believed: MATLAB's and AnnData's attributes, snapshot headers."""

import numpy as np
import pytest
from sources import annotate, read, refusal, save, survey

from mpi_cluster.points.coordinate_names import likely_coordinates

POINTS = np.random.default_rng(0).random((200, 6))


def save_matlab(path, matrix):
    return annotate(save(path, X=matrix.T), "X", MATLAB_class=np.bytes_("double"))


def test_a_matlab_matrix_has_its_points_in_rows(tmp_path):
    path = save_matlab(tmp_path / "in.mat", POINTS)
    for keys in [{}, {"transpose": True}, {"dataset": "/", "columns": ["X"]}]:
        np.testing.assert_array_equal(read(path, **keys), POINTS)
    np.testing.assert_array_equal(read(save_matlab(path, POINTS[:, :3].T)), POINTS[:, :3])
    assert "true for 6 points, or false for 200" in refusal(save_matlab(path, POINTS.T))
    np.testing.assert_array_equal(read(path, transpose=False), POINTS)


@pytest.mark.parametrize("keys", [{}, {"dataset": "T"}, {"dataset": "/", "columns": ["T"]}])
def test_a_matlab_table_is_refused(tmp_path, keys):
    path = save(tmp_path / "in.mat", T=np.array([[3707764736, 2, 1, 1, 1, 1]], "u4"))
    annotate(path, "T", MATLAB_class=np.bytes_("table"), MATLAB_object_decode=3)
    assert "table2array" in refusal(path, **keys)


def test_matlab_s_text_and_sparse_matrices_are_no_points(tmp_path):
    path = save(tmp_path / "in.mat", S__data=[1.0, 2], S__ir=[0, 1], S__jc=[0, 1, 2], s=[[72], [9]])
    annotate(path, "s", MATLAB_class=np.bytes_("char"))
    for keys in [{}, {"dataset": "S"}, {"dataset": "S/data"}, {"dataset": "s"}]:
        assert "sparse matrix" in refusal(path, **keys)


def test_anndata_offers_only_its_observations(tmp_path):
    sparse = {"X__data": [1.0], "X__indices": [0], "X__indptr": [0, 1]}
    others = {"varm__PCs": POINTS[:9], "var__mean": POINTS[0], "uns__pca": POINTS[:3]}
    cells = {"obs__a": POINTS[:, 0], "obs__b": POINTS[:, 1], "obs__kind__codes": np.arange(200)}
    path = save(tmp_path / "in.h5ad", **sparse, **others, **cells)
    annotate(path, "obs", **{"encoding-type": "dataframe", "column-order": ["b", "kind", "a"]})
    annotate(path, "obs/kind", **{"encoding-type": "categorical"})
    message = refusal(path)
    assert "/X is a sparse matrix" in message and "200 rows of b, a" in message
    assert not any(name in message for name in ("PCs", "mean", "uns", "codes"))
    np.testing.assert_array_equal(read(path, dataset="obs"), POINTS[:, [1, 0]])
    np.testing.assert_array_equal(read(path, dataset="varm/PCs"), POINTS[:9])
    assert "codes" in refusal(path, dataset="obs/kind/codes")


@pytest.mark.parametrize(
    ("names", "likely"),
    [
        ("id,X,Y,Z,normal:3", "X,Y,Z"),
        ("frame,x [nm],y [nm],sigma [nm]", "x [nm],y [nm]"),
        ("normal_x,normal_y,pos_x,pos_y", "pos_x,pos_y"),
        ("id,Longitude,Latitude,speed", "Latitude,Longitude"),
        ("pickup_lat,pickup_lon,dropoff_lat,dropoff_lon", ""),
        ("user_id,a,b", "a,b"),
        ("a,b,c,d", ""),
        ("id,score,embedding:384", "embedding"),
        ("velocity:3,position:3", "position"),
        ("a,b,normals:3", "a,b"),
    ],
)
def test_columns_are_suggested_only_without_doubt(names, likely):
    columns = [name.partition(":") for name in names.split(",")]
    assert ",".join(likely_coordinates({name: int(n or 1) for name, _, n in columns})) == likely


def save_snapshot(path, rows, **header):
    save(path, PartType1__Coordinates=POINTS[rows, :3])
    usual = {"NumFilesPerSnapshot": 2, "NumPart_Total": [0, 200], "Time": 0.5, "BoxSize": 1.0}
    return annotate(path, "Header", **usual | header)


def test_the_files_must_be_one_whole_snapshot(tmp_path):
    parts = [save_snapshot(tmp_path / f"snap.{n}.h5", slice(n, n + 100)) for n in (0, 100)]
    pattern, extra = tmp_path / "snap*.h5", tmp_path / "snap.h5"
    assert survey(pattern).notes == [] and survey(pattern).box == (1, 1, 1)
    assert survey(parts[0]).partial and not survey(pattern).partial
    save_snapshot(extra, slice(None), Virtual=[1])
    assert "Header/Virtual" in refusal(pattern) and survey(extra).notes == []
    save_snapshot(extra, slice(100), Time=0.75)
    assert "Header/Time" in refusal([parts[0], extra])
    save_snapshot(extra, slice(100))
    assert "200 particles of type 1 (NumPart_Total), but 300" in refusal(pattern)
    assert "but 100 are there" in refusal([parts[0], save_snapshot(extra, slice(0))])
    save_snapshot(extra, slice(9), NumFilesPerSnapshot=1, NumPart_Total_HighWord=[0, 1])
    assert f"{2**32 + 200:,} particles" in survey(extra).notes[0]
