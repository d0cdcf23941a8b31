"""Each program's HDF5 file, written and then opened again, with its labels, by that program."""

import h5py
import numpy as np
import pandas as pd
import pytest
from jobs import job, refused_at_once
from labelling import ADDED, FIT, LABELS, POINTS, X, Y, assert_labelled, label
from sources import annotate, save

from mpi_cluster.errors import UserError

pytestmark = pytest.mark.usefixtures("folder")
XY = {"columns": ["x", "y"]}


@pytest.fixture(params=[False, True], ids=["plain text", "nullable text"])
def cells(request):
    anndata = pytest.importorskip("anndata")
    with pd.option_context("future.infer_string", request.param, "mode.string_storage", "python"):
        write_cells(anndata)
        yield anndata


def write_cells(anndata):
    rows = np.arange(600)
    obs = {
        "kind": pd.Categorical(np.where(rows % 2, "T", "B")).set_categories(["T", "B", "NK"]),
        "batch": pd.Categorical(rows // 300),
        "note": [f"n{row}" for row in rows],
        "count": pd.array([None, *rows[1:]], "Int64"),
        "alive": pd.array([None, *(rows[1:] % 3 > 0)], "boolean"),
    }
    data = anndata.AnnData(POINTS, pd.DataFrame(obs, [f"cell{row}" for row in rows]))
    data.obsm["X_pca"], data.uns["source"] = POINTS, "a test"
    with anndata.settings.override(allow_write_nullable_strings=True):
        data.write_h5ad("in.h5ad")
        data.T.write_h5ad("genes.h5ad")


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("dataset", ["X", "obsm/X_pca"])
def test_anndata_has_its_labels_in_obs(cells, dataset):
    old, new = map(cells.read_h5ad, ["in.h5ad", label("in.h5ad", "out.h5ad", dataset=dataset)])
    assert_labelled(new.obs)
    pd.testing.assert_frame_equal(new.obs.iloc[:, :5], old.obs)
    assert list(new.obsm) == ["X_pca"] and new.uns == old.uns and np.array_equal(new.X, POINTS)
    job(f"in.h5ad --dataset {dataset} -o kind.h5ad {FIT} output.label_column=kind --overwrite")
    expected = old.obs.assign(kind=LABELS.astype("i4"))
    pd.testing.assert_frame_equal(cells.read_h5ad("kind.h5ad").obs, expected)


def test_anndata_s_variables_have_theirs_in_var(cells):
    assert_labelled(cells.read_h5ad(label("genes.h5ad", "a.h5ad", dataset="varm/X_pca")).var)
    assert_labelled(cells.read_h5ad(label("genes.h5ad", "b.h5ad", dataset="X", transpose=True)).var)


@pytest.mark.parametrize("dataset", ["X", "obsm/X_pca"])
def test_anndata_s_obs_go_by_their_plain_names(cells, dataset):
    rules = "'input.where=[kind == T, alive == true, count > 9, _index != cell11]' --group batch"
    outputs = "-o out.csv --table t.csv 'output.statistics={count: min}'"
    job(f"in.h5ad --dataset {dataset} {rules} {outputs} --eps 99 --min-samples 1")
    rows, found = np.arange(600), pd.read_csv("out.csv", index_col=0)
    kept = (rows % 2 > 0) & (rows % 3 > 0) & (rows > 11)
    assert found["cluster"].tolist() == np.where(kept, rows // 300, -2).tolist()
    assert pd.read_csv("t.csv")["count_min"].tolist() == [13, 301]
    assert found.loc["cell5"].tolist()[:6] == ["T", 0, "n5", 5, True, X[5]]
    assert found.loc["cell0"].isna().tolist()[:6] == [False, False, False, True, True, False]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("version", "array"), [("0.5.0", "X_pca"), ("0.7.8", "array")])
def test_older_anndata_files(datasets, version, array):
    anndata = pytest.importorskip("anndata")
    path = datasets / "native" / f"anndata_v{version}.h5ad"
    job(f"{path} --dataset obsm/{array} -o out.h5ad --eps 1e9 --min-samples 1")
    expected = anndata.read_h5ad(path).obs.assign(cluster=np.int32(0))
    pd.testing.assert_frame_equal(anndata.read_h5ad("out.h5ad").obs, expected)
    name = {"0.5.0": "bulk_labels", "0.7.8": "obs_cat"}[version]
    kinds = expected[name].tolist()
    where = f"""--where '{name} == "{kinds[0]}"'"""
    job(f"{path} --dataset obsm/{array} -o out.csv --eps 1e9 --min-samples 1 {where}")
    found = pd.read_csv("out.csv")
    assert found[name].tolist() == kinds
    assert found["cluster"].tolist() == [0 if kind == kinds[0] else -2 for kind in kinds]
    replacing = f"output.label_column={name} --overwrite"
    job(f"{path} --dataset obsm/{array} -o out.h5ad --eps 1e9 --min-samples 1 {replacing}")
    assert anndata.read_h5ad("out.h5ad").obs[name].tolist() == [0] * len(kinds)


@pytest.mark.parametrize("library", ["zlib", "blosc:zstd"])
def test_a_pytables_table_keeps_its_types_defaults_filters_and_indices(library):
    tables = pytest.importorskip("tables")
    if library != "zlib":
        pytest.importorskip("hdf5plugin")
    description = {
        "x": tables.Float64Col(pos=0),
        "y": tables.Float64Col(pos=1),
        "nested": {"_v_pos": 2, "a": tables.Int8Col(dflt=3), "b": tables.Int8Col()},
        "ok": tables.BoolCol(dflt=True, pos=3),
        "name": tables.StringCol(3, dflt=b"n/a", pos=4),
    }
    with tables.open_file("in.h5", "w") as file:
        table = file.create_table("/", "hits", description, "Hits", tables.Filters(7, library))
        rows = np.ones(600, table.dtype)
        rows["x"], rows["y"], rows["name"] = X, Y, "abc"
        table.append(rows)
        table.attrs.run = {"number": 7}
        for column in (table.cols.x, table.cols.ok):
            column.create_index()
    with tables.open_file(label("in.h5", "out.hdf5", **XY), "a") as file:
        table = file.root.hits
        assert_labelled(table[:])
        assert np.array_equal(table[:][list(description)], rows) and table.coltypes["ok"] == "bool"
        assert (table.title, table.attrs.run) == ("Hits", {"number": 7})
        assert table.filters == tables.Filters(7, library)
        assert (table.coldflts["nested/a"], table.coldflts["name"]) == (3, b"n/a")
        assert len(table.read_where("x > 9")) == np.sum(X > 9) and table.cols.x.is_indexed
        table.append(table[:1])
    job(f"in.h5 -o ok.hdf5 --columns x y {FIT} output.label_column=ok --overwrite")
    assert pd.read_csv(label("in.h5", "out.csv", **XY))["ok"].tolist() == [1] * 600
    with tables.open_file("ok.hdf5") as file:
        assert file.root.hits.get_where_list("ok == 2").tolist() == [*np.flatnonzero(LABELS == 2)]


@pytest.mark.parametrize("length", [600, None])
@pytest.mark.parametrize("model", ["NETCDF4", "NETCDF4_CLASSIC"])
def test_netcdf_has_its_labels_along_the_points_dimension(length, model):
    netcdf, xarray = map(pytest.importorskip, ["netCDF4", "xarray"])
    with netcdf.Dataset("in.nc", "w", format=model) as file:
        file.createDimension("other", 600)
        file.createDimension("point", length)
        file.createVariable("unrelated", "f4", "other")[:] = 1
        for name, values in [("x", X), ("y", Y), ("time", np.ma.masked_equal(range(600), 1))]:
            file.createVariable(name, values.dtype.str[1:].replace("i8", "i4"), "point")[:] = values
        file["time"].units = "minutes since 2024-05-01"
    job(f"in.nc -o out.nc --columns x y {FIT}")
    job(f"out.nc -o again.nc --columns y {FIT} output.label_column=cluster --overwrite")
    with netcdf.Dataset("again.nc", "a") as file:
        assert file["cluster"].dimensions == ("point",)
        file["cluster"][length - 1 if length else 600] = 5
    if model == "NETCDF4":
        options = {"decode_times": False}
        new = xarray.load_dataset(label("in.nc", "all.nc", **XY), **options)
        assert_labelled(new)
        assert new.drop_vars(ADDED.dtype.names).identical(xarray.load_dataset("in.nc", **options))
    csv, parquet = (label("in.nc", name, **XY) for name in ("out.csv", "out.parquet"))
    assert pd.read_csv(csv)["time"].tolist()[:3:2] == ["2024-05-01 00:00:00", "2024-05-01 00:02:00"]
    found = pd.read_parquet(parquet)
    assert found["time"].tolist()[1:3] == [pd.NaT, pd.Timestamp("2024-05-01 00:02")]
    assert list(found) == ["x", "y", "time", *ADDED.dtype.names]


def test_netcdf_parts_join_with_each_one_s_own_dates():
    xarray = pytest.importorskip("xarray")
    times = pd.date_range("2024-05-01", periods=600, freq="90min")
    for name, rows in [("1.nc", slice(200)), ("2.nc", slice(200, 600))]:
        columns = {"x": ("time", X[rows]), "y": ("time", Y[rows])}
        xarray.Dataset(columns, {"time": times[rows]}).to_netcdf(name)
    found = pd.read_parquet(label(["1.nc", "2.nc"], "out.parquet", **XY))
    assert found["time"].tolist() == times.tolist()
    line = f"1.nc -o out.nc --columns x y {FIT} output.label_column=time --overwrite"
    assert "cannot be replaced. Name a .parquet or .csv" in refused_at_once(line)


def test_a_matlab_struct_lists_its_new_fields():
    save("in.mat", s__x=X[None], s__y=Y[None])
    fields = np.empty(2, h5py.vlen_dtype(np.dtype("S1")))
    fields[0], fields[1] = np.array([b"x"]), np.array([b"y"])
    annotate("in.mat", "s", MATLAB_class=np.bytes_("struct"), MATLAB_fields=fields)
    for name in ("s/x", "s/y"):
        annotate("in.mat", name, MATLAB_class=np.bytes_("double"))
    with h5py.File(label("in.mat", "out.mat")) as file:
        names = [each.tobytes().decode() for each in file["s"].attrs["MATLAB_fields"]]
        assert names == ["x", "y", *ADDED.dtype.names]
        classes = [file["s"][name].attrs["MATLAB_class"] for name in ADDED.dtype.names]
        assert classes == [b"int32", b"int64", b"logical", b"double"]
        assert_labelled({name: file["s"][name][0] for name in names}, kinds="iiuf")


def test_a_swift_snapshot_s_labels_have_no_unit():
    factor = "Conversion factor to CGS (not including cosmological corrections)"
    units = {"U_L exponent": [1.0], "U_M exponent": [0.0], "a-scale exponent": [1.0]}
    save("in.hdf5", PartType1__Coordinates=POINTS)
    annotate("in.hdf5", "PartType1/Coordinates", **units, **{factor: [3.0e24]})
    annotate("in.hdf5", "PartType1", NumberOfFields=[1])
    with h5py.File(label("in.hdf5", "out.hdf5")) as file:
        assert_labelled(file["PartType1"])
        found = file["PartType1/cluster"].attrs
        assert [found[key].tolist() for key in [*units, factor]] == [[0], [0], [0], [1]]
        assert file["PartType1"].attrs["NumberOfFields"] == [5]


def test_picasso_s_group_is_replaced_only_if_named_and_with_overwrite():
    kinds = {"names": ["x", "group", "y"], "formats": ["f8", "u1", "f8"], "itemsize": 24}
    records = np.zeros(600, kinds)
    records["x"], records["y"] = X, Y
    save("in.hdf5", locs=records)
    line = f"in.hdf5 -o out.hdf5 --columns x y {FIT} output.label_column=group"
    assert "output.label_column=group and --overwrite" in refused_at_once(line)
    job(f"{line} --overwrite")
    with h5py.File("out.hdf5") as file:
        assert file["locs"][:].tolist() == list(zip(X, LABELS, Y, strict=True))


@pytest.mark.parametrize("tie", ["link", "reference"])
def test_a_table_that_is_referred_to_has_its_labels_beside_it(tie):
    with h5py.File(save("in.hdf5", locs=np.rec.fromarrays([X, Y], names="x,y")), "a") as file:
        if tie == "link":
            file["same"] = file["locs"]
        else:
            file.attrs["same"] = file["locs"].ref
    with h5py.File(label("in.hdf5", "out.hdf5", dataset="locs")) as file:
        assert_labelled(file)
        assert file[file.attrs.get("same", "same")] == file["locs"]


def test_what_is_no_column_is_not_replaced():
    save("in.hdf5", points=POINTS, cluster__centres=[1, 2])
    with pytest.raises(UserError, match="more than a column"):
        label("in.hdf5", "out.hdf5", True, dataset="points")


@pytest.mark.parametrize("form", ["fixed", "table"])
def test_a_pandas_store_keeps_its_attributes_compression_and_neighbours(form):
    frame = pd.DataFrame({"x": X, "y": Y, "name": "a", "note": "b"})
    options = {"data_columns": ["name"], "min_itemsize": {"name": 30, "values": 20}}
    with pd.HDFStore("in.h5", complevel=6, complib="blosc") as store:
        store.put("df", frame, format=form, **options if form == "table" else {})
        store.put("df/inner", frame[:2])
        store.get_storer("df").attrs.survey = {"year": 2024}
    with pd.HDFStore(label("in.h5", "out.hdf5", key="df")) as store:
        assert_labelled(store["df"])
        assert store["df"].iloc[:, :4].equals(frame) and store["df/inner"].equals(frame[:2])
        storer = store.get_storer("df")
        filters = (storer.table if form == "table" else storer.group.block0_values).filters
        assert (filters.complevel, filters.complib) == (6, "blosc")
        assert storer.attrs.survey == {"year": 2024}
        if form == "table":
            store.append("df", store["df"][:1].assign(name="c" * 30, note="d" * 20))
            assert len(store.select("df", "name == 'a'")) == 600
