"""What the explorer's page holds, and what the command refuses."""

import base64
import json
import re
import zlib
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from commands import blobs, contents, finish, start
from jobs import job
from released import released

from mpi_cluster import explorer, read_result
from mpi_cluster.errors import UserError
from mpi_cluster.explore import explore
from mpi_cluster.explorer import page, reading


def facts_of(path="page.html"):
    """With its arrays unpacked."""
    text, blobs = Path(path).read_text(), []
    for kind, packed in re.findall(r'<script type="text/plain" data-kind="(\w+)">([^<]*)', text):
        content = zlib.decompress(base64.b64decode(packed))
        blobs.append(json.loads(content) if kind == "json" else np.frombuffer(content, kind))
    facts = re.search(r'id="facts">([^<]*)', text)[1]
    return json.loads(facts, object_hook=lambda it: blobs[it["blob"]] if "blob" in it else it)


def cells(columns):
    return {
        it["name"]: [it["words"][v] if "words" in it else v for v in it["values"].tolist()]
        for it in columns
    }


def explored(result="result.h5", **options):
    explore(Path(result), Path("page.html"), **options)
    return facts_of()


def labels_of(level):
    return np.append(level["table"][0]["values"], -1)[level["members"]]


def test_a_sample_keeps_the_small_clusters_of_every_level(folder, monkeypatch):
    monkeypatch.setattr(reading, "MOST_DRAWN", 2000)
    pairs = np.repeat(np.arange(40) * 3.0 + 20, 2)[:, None] * [1, 1] + np.tile(
        [[0], [0.01]], (40, 2)
    )
    points = np.vstack([np.random.default_rng(0).uniform(0, 5, (30_000, 2)), pairs])
    np.save("in.npy", points)
    job("in.npy --eps 6 0.2 --min-samples 2 -o result.h5 output.shape=true")
    facts, result = explored(), read_result("result.h5")
    rows = facts["rows"].cumsum()
    assert 1500 < len(rows) < 2200 and set(range(30_000, 30_080)) <= set(rows.tolist())
    assert f"a sample of {len(rows):,} of the 30,080 points" in facts["notes"][0]
    np.testing.assert_array_equal(np.transpose(facts["places"]), points[rows])
    for level, labels in zip(facts["levels"], result.sweep.labels, strict=True):
        np.testing.assert_array_equal(labels_of(level), labels[rows])
        assert cells(level["table"])["points"] == np.bincount(labels).tolist()
    assert cells(facts["levels"][0]["table"])["radius"] == result.clusters.radius.tolist()


def test_long_text_makes_the_sample_smaller_and_not_the_page_larger(folder, monkeypatch):
    assert page.MOST_ARRAY_BYTES + explorer.library().stat().st_size < 29e6
    monkeypatch.setattr(page, "MOST_ARRAY_BYTES", 200_000)
    rng, points = np.random.default_rng(0), blobs()
    texts = [rng.bytes(400).hex() for _ in points]
    pq.write_table(pa.table({"x": points[:, 0], "y": points[:, 1], "text": texts}), "in.parquet")
    job("in.parquet --eps 0.3 --min-samples 5 -o result.h5")
    facts = explored()
    rows = facts["rows"].cumsum()
    assert Path("page.html").stat().st_size < explorer.library().stat().st_size + 250_000
    assert cells(facts["columns"])["text"] == [texts[row][:500] + "…" for row in rows]
    assert len(facts["levels"][0]["hues"]) == read_result("result.h5").count < len(rows)


def test_every_kind_of_column_is_shown_as_it_is(folder):
    table = {
        "x": [0.0, 0.1, 9.0],
        "y": pa.array([0.5, 0.25, 1.0], pa.float32()),
        "id": [2**62 + 1, 2, None],
        "count": [1, None, 3],
        "kind": pa.array(["a", None, "é"]).dictionary_encode(),
        "at": pa.array([0, 3600, None], pa.timestamp("s", "Asia/Tokyo")),
        "speed": [[1, 2], [3, 4], [5, 6]],
        "ragged": [[1], [2, 3], []],
        "vector": [[0.0] * 9] * 3,
    }
    for part in (0, 1):
        pq.write_table(pa.table(table)[2 * part : 2 + part], f"{part}.parquet")
    job("0.parquet 1.parquet --columns x y --eps 1 --min-samples 2 -o result.h5")
    facts, hour = explored(), 3_600_000
    np.testing.assert_equal(
        cells(facts["columns"]),
        {
            "x": table["x"],
            "y": [0.5, 0.25, 1],
            "id": [str(2**62 + 1), "2", ""],
            "count": [1, np.nan, 3],
            "kind": ["a", "", "é"],
            "at, Asia/Tokyo": [9 * hour, 10 * hour, np.nan],
            "speed[0]": [1, 3, 5],
            "speed[1]": [2, 4, 6],
        },
    )
    assert facts["files"] == [["0.parquet", 2], ["1.parquet", 1]]


def test_a_column_that_the_job_never_read_cannot_stop_the_page(folder, capsys):
    lines = ["x;y;zip;late", *(f"{n},5;0;0{n};{n}" for n in range(3000)), "0;0;1;unknown"]
    Path("in.csv").write_text("\n".join(lines))
    job("in.csv --columns x y --eps 1 -o result.h5")
    shown = cells(explored()["columns"])
    assert (shown["x"][1], shown["zip"][7], shown["late"][-1]) == (1.5, "07", "unknown")
    Path("in.csv").write_bytes("x,y,name\n1,2,Zoë\n".encode("cp1252"))
    job("in.csv --columns x y --eps 1 -o result.h5 --overwrite")
    assert len(explored()["rows"]) == 1 and "another encoding" in capsys.readouterr().err


def test_draw_by_names_a_dataset_or_columns(folder):
    points, umap = blobs(300, 8), blobs(300).astype("f4")
    umap[5] = np.nan
    with h5py.File("in.h5", "w") as file:
        file.update({"X": points, "obsm/X_umap": umap, "lon": points[:, 0], "lat": points[:, 1]})
        file["name"] = [f"the cell number {n}".encode() for n in range(300)]
    job("in.h5 --dataset X --eps 2 -o result.h5")
    assert explored()["axes"][0]["name"].startswith("component 1")
    facts = explored(draw_by=["obsm/X_umap"])
    np.testing.assert_array_equal(np.transpose(facts["places"]), np.delete(umap, 5, axis=0))
    assert "for want of a value to draw by: 1 point" in facts["notes"][0]
    table, labels = cells(facts["levels"][0]["table"]), read_result("result.h5").labels
    assert [labels[int(it.split()[-1])] for it in table["a typical name"]] == table["cluster"]
    assert explored(draw_by=["lon", "lat"])["ruler"]["turn"] == 360
    with pytest.raises(UserError, match=r"--draw-by.*X_tsne"):
        explored(draw_by=["obsm/X_tsne"])


@pytest.mark.parametrize(
    ("points", "options"),
    [
        (np.zeros((0, 2)), ""),
        (np.zeros((1, 3)), ""),
        (np.zeros((5, 9)), ""),
        (np.arange(9.0)[:, None], ""),
        (np.ones((4, 2)), "--where '0 > 5'"),
        (np.array([[0, 0], [0, 1], [1e150, -1e150]]), ""),
    ],
)
def test_odd_inputs_have_a_page(folder, points, options):
    np.save("in.npy", points)
    job(f"in.npy --eps 1 --min-samples 2 {options} -o result.h5")
    assert len(explored()["rows"]) == read_result("result.h5").points


@pytest.mark.parametrize("version", [1, 2])
def test_released_results_whose_input_has_moved_or_changed(folder, version):
    name = released(version)
    with pytest.raises(UserError, match=r"no longer there\. Name its new place with --input"):
        explored("old.h5")
    facts, labels = explored("old.h5", moved_to=[name]), read_result("old.h5").labels
    np.testing.assert_array_equal(labels_of(facts["levels"][0]), labels[labels != -2])
    with Path(name).open("ab") as file:
        file.write(b"\n")
    with pytest.raises(UserError, match="has changed since the job read it"):
        explored("old.h5", moved_to=[name])


def test_only_an_earlier_page_is_replaced(folder, monkeypatch):
    np.save("in.npy", blobs(100))
    job("in.npy --eps 1 -o result.h5")
    Path("mine.html").write_text("<p>mine</p>")
    before = contents(folder)
    for name, fault in [("mine.html", "is not an explorer's page"), ("a.png", "End the name")]:
        with pytest.raises(UserError, match=fault):
            explore(Path("result.h5"), Path(name))
    monkeypatch.setattr(explorer, "find_spec", lambda _: None)
    with pytest.raises(UserError, match=r"mpi-cluster\[explore\]"):
        job("in.npy --eps 1 -o other.h5 --explorer page.html")
    assert contents(folder) == before


def test_a_job_on_ranks_writes_the_commands_page(folder):
    lines = [f"{x:.3f},{y:.3f},g{n % 3},row {n}" for n, (x, y) in enumerate(blobs(600))]
    Path("in.csv").write_text("\n".join(["x,y,kind,name", *lines]))
    options = ["in.csv", "--group", "kind", "--eps", "1", "--explorer", "page.html", "--overwrite"]
    job(f"{' '.join(options)} -o result.h5")
    command = finish(start(folder, "explore", "result.h5", program=("-m", "mpi_cluster")))
    assert command.stdout == "result-explorer.html\n"
    for io in ("root", "all"):
        done = finish(start(folder, *options, "--table", "t.csv", f"parallel.io={io}", ranks=3))
        assert (done.returncode, "warning" in done.stderr) == (0, False), done.stderr
        assert Path("page.html").read_bytes() == Path("result-explorer.html").read_bytes()


def test_a_column_of_bytes_hides_no_other(folder):
    columns = {"x": [0, 1], "y": [0, 1], "hash": [b"\xff", b"a"], "name": ["ann", "bob"]}
    pq.write_table(pa.table(columns), "in.parquet")
    job("in.parquet --columns x y --method dbscan --eps 2 --min-samples 1 -o result.h5")
    shown = cells(explored()["columns"])
    assert shown["name"] == ["ann", "bob"] and "hash" not in shown
