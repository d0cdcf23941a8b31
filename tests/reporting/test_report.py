"""The report of real jobs, read back as a browser would read it."""

import re
import shlex
import shutil
import tracemalloc
from dataclasses import replace

import h5py
import jobs
import numpy as np
import pytest
from commands import blobs, contents, finish, run_python, start, succeed, write_job, write_points
from pages import Page, page_of
from PIL import Image

from mpi_cluster.errors import UserError
from mpi_cluster.formats.settings import InputSettings
from mpi_cluster.reporting import check_replaceable, scene, write_report
from mpi_cluster.reporting.colours import PALETTE
from mpi_cluster.reporting.page import draw_report
from mpi_cluster.reporting.sections.division import ranks_of
from mpi_cluster.reporting.sections.findings import curve_ceiling
from mpi_cluster.reporting.size_summary import LARGEST_LISTED, SizeSummary
from mpi_cluster.storage.contents import Clusters, StoredHierarchy
from mpi_cluster.storage.result import read_result
from mpi_cluster.tables.fingerprints import fingerprint_of
from mpi_cluster.tables.source import Source

DBSCAN = {"name": "dbscan", "eps": 0.3, "min_samples": 5}
DOOR = ("-m", "mpi_cluster.report")


def job(folder, points, *overrides, ranks=1, source=None, **method):
    path = write_job(folder, points, source, **method)
    if ranks == 1:
        jobs.job(shlex.join([str(folder / "config.yaml"), *overrides]))
    else:
        succeed(folder, *overrides, ranks=ranks)
    return path


def with_input(result, path, **changes):
    """The result as if it had come from another file."""
    settings = result.config["input"] | {"path": str(path)}
    fingerprint = fingerprint_of(Source.survey(InputSettings(**settings)))
    config = result.config | {"input": settings, "padding": ["x" * 1000] * 100}
    return replace(result, config=config, fingerprint=fingerprint, **changes)


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    """The result of a job on three ranks. Tests leave it as it is."""
    folder = tmp_path_factory.mktemp("job")
    return job(folder, blobs(), "hierarchy=true", ranks=3, **DBSCAN | {"eps": "auto"})


def test_the_page_leads_with_the_answer_and_needs_no_network(done):
    finished = finish(start(done.parent, done.name, program=DOOR))
    assert (finished.returncode, finished.stdout, finished.stderr) == (0, "result.html\n", "")
    content = done.with_suffix(".html").read_bytes()
    page, result = Page(content), read_result(done)
    largest = result.clusters.size.argmax()
    expected = [
        f"{result.count} clusters in 3,000 points",
        f"noise, {result.noise} points",
        f"{result.method['eps']:.6g} eps, chosen from the data 5 min_samples, as set",
        f"{largest} {result.clusters.size[largest]} ",
        "The k-distance curve.",
        "The dendrogram.",
        "The generalised dimensions.",
        "3 blocks on 3 ranks.",
        f"{result.run.halo.sum() / 3000:.1%} halo share",
    ]
    position = 0
    for text in expected:
        position = page.text.index(text, position)
    assert page.colours() == min(result.count, len(PALETTE))
    assert all(link.startswith(("#", "data:image/png")) for link in page.links)
    assert not re.search(rb"https?://|@import|<script|<link", content)


def test_the_ranks_of_a_job_draw_the_page_that_its_files_give(tmp_path):
    """Groups of clusters that hide one another, and rows left out."""
    points = np.random.default_rng(1).permutation(blobs(6000, 5).round(0))
    points[:, 4] %= 3
    source, method = {"where": "0 > 4", "columns": [0, 1, 2, 3], "group": 4}, DBSCAN | {"eps": 0.5}
    path = job(tmp_path, points, "output.report=job.html", ranks=3, source=source, **method)
    write_report(path, tmp_path / "files.html")
    assert read_result(path).left_out
    assert (tmp_path / "job.html").read_text() == (tmp_path / "files.html").read_text()


def test_only_drawing_loads_the_plotting_library():
    code = "import sys, mpi_cluster.report, mpi_cluster.reporting.drawing\n"
    code += "print('matplotlib' in sys.modules)"
    assert run_python(code) == "False\n"


def test_points_are_given_the_rank_that_clustered_them(done):
    result = read_result(done)
    assert np.array_equal(np.bincount(ranks_of(blobs(), result)), result.run.points)


def test_the_picture_does_not_depend_on_the_pieces(done, monkeypatch):
    result = read_result(done)
    whole, summary = scene.load_scene(result)[0], SizeSummary.of(result.clusters.size)
    monkeypatch.setattr("mpi_cluster.reporting.rows.PIECE_VALUES", 1000)
    monkeypatch.setattr("mpi_cluster.reporting.size_summary.PIECE_VALUES", 3)
    assert np.array_equal(scene.load_scene(result)[0].pictures[0], whole.pictures[0])
    by_size = np.argsort(-result.clusters.size, kind="stable")
    assert (
        summary.largest
        == SizeSummary.of(result.clusters.size).largest
        == by_size[:LARGEST_LISTED].tolist()
    )
    assert summary.median == np.quantile(result.clusters.size, 0.5, method="lower")


def test_the_k_distance_curve_stays_in_view_however_wrong_eps_is():
    curve = np.r_[np.linspace(1, 2, 90), np.geomspace(3, 1e6, 9), np.inf]
    assert 2 < curve_ceiling(curve, 1e-6) < 20
    assert 1e3 < curve_ceiling(curve, 1e3) < 1e4


def test_the_picture_alone(done, tmp_path):
    path = tmp_path / "new" / "picture.PNG"
    assert write_report(done, path) == []
    check_replaceable(path)
    with Image.open(path) as image:
        saturation = np.asarray(image.convert("RGB").convert("HSV"))[..., 1]
        assert image.format == "PNG" and (saturation > 100).mean() > 0.02


def test_nothing_but_a_report_is_replaced(tmp_path):
    write_points(tmp_path / "input.png", blobs())
    job(tmp_path, None, source={"path": "input.png"}, **DBSCAN).rename(tmp_path / "result.html")
    (tmp_path / "link.html").symlink_to("input.png")
    (tmp_path / "thesis.html").write_text("<p>years of work")
    before = contents(tmp_path)
    for name in ("result.html", "input.png", "link.html", "other.h5", "plot.pdf"):
        with pytest.raises(UserError, match=r"never replaced|End the name"):
            write_report(tmp_path / "result.html", tmp_path / name)
    for arguments in (["result.html", "-o", "thesis.html"], ["input.png"], ["absent.h5"], ["."]):
        refused = finish(start(tmp_path, *arguments, program=DOOR))
        assert refused.returncode == 2 and refused.stderr.count("\n") == 1, refused.stderr
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("method", "drawn"),
    [(DBSCAN, "centre"), ({"name": "curd"}, "reference")],
    ids=["dbscan", "curd"],
)
def test_without_its_input_the_report_shows_what_the_result_holds(tmp_path, method, drawn):
    path = job(tmp_path, blobs(), **method)
    with h5py.File(tmp_path / "points.h5", "a") as file:
        file["points"][7, 0] += 1
    assert "has changed" in write_report(path, tmp_path / "picture.png")[0]
    shutil.move(tmp_path / "points.h5", tmp_path / "moved.h5")
    page = page_of(path)
    assert "points.h5 does not exist" in page.text
    assert f"Each dot is a cluster's {drawn}." in page.text
    assert page.colours() == min(read_result(path).count, len(PALETTE))


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
def test_names_stay_text(tmp_path):
    file, group = "<img src=x>&amp;$a^$.h5", "<b>$\\bad{$"
    columns = ["<script>$x_$", "&lt; $\\frac$ 距離"]
    for name, column in zip(columns, blobs().T, strict=True):
        write_points(tmp_path / file, column, f"{group}/{name}")
    source = {"path": file, "dataset": group, "columns": columns}
    path = job(tmp_path, None, source=source, name="grid-gradient")
    page = page_of(path)
    write_report(path, tmp_path / "picture.png")
    assert file in page.text and group in page.text
    # Each is an axis label of the picture, the density image, its edges and a histogram.
    assert [page.texts.count(name) for name in columns] == [4, 4]
    assert not page.tags & {"img", "script"}


RNG = np.random.default_rng(5)
FAR = np.vstack([blobs(), [[1.7e308, -1.7e308]]])
PACIFIC = RNG.normal(0, 0.1, (300, 2)) + np.repeat([[-17, 179.9], [-19, -178]], 150, axis=0)
SHAPES = {
    "no rows": (np.empty((0, 2)), DBSCAN, "No clusters in 0 points"),
    "one row": (np.full((1, 5), 1e15), DBSCAN, "No clusters in 1 point"),
    "coinciding": (np.ones((9, 3)), {"name": "grid-gradient"}, "in 9 points"),
    "one column": (blobs(dims=1), {"name": "curd"}, "against the row number"),
    "three columns": (blobs(dims=3), {"name": "grid-gradient"}, "layers along column 2"),
    "directions": (blobs(300, 6), DBSCAN | {"metric": "cosine", "eps": 0.002}, "as directions"),
    "fill value": (FAR, DBSCAN, "edge of the frame: 1 far point."),
    "map": (PACIFIC, DBSCAN | {"metric": "geographic", "eps": 2e4}, "20,000 m eps"),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
def test_any_shape_of_input(tmp_path, shape):
    points, method, expected = SHAPES[shape]
    path = job(tmp_path, points, "hierarchy=true", **method)
    page, count = page_of(path), read_result(path).count
    assert expected in page.text
    assert not re.search(r"\bnan\b", page.text)
    if len(points):
        assert page.picture().any() and page.colours() == min(count, len(PALETTE))


@pytest.mark.slow
def test_the_page_stays_small_for_the_largest_results(done, tmp_path):
    """Pixels that cannot be compressed, and all that can be long made long."""
    rng = np.random.default_rng(6)
    rows, count, ranks, leaves = 4_000_000, 1_000_000, 4096, 20_000
    write_points(tmp_path / "large.h5", rng.random((rows, 2), np.float32) * np.float32([4, 3]))
    small = read_result(done)
    corners = np.indices((64, 64)).reshape(2, -1).T / 16
    layout = small.run.layout | {
        "block_lower": corners,
        "block_upper": corners + 1 / 16,
        "block_rank": np.arange(ranks),
        "breakpoints": np.column_stack([np.arange(ranks) % 2, rng.random(ranks)]),
    }
    steps = np.arange(leaves - 1.0)
    chain = np.column_stack([steps + 1, np.r_[0, leaves + steps[:-1]], steps + 1, steps + 2])
    seconds = rng.random((ranks, len(small.run.stages)))
    per_rank = dict.fromkeys(("points", "halo", "threads"), rng.integers(1, 1000, ranks))
    run = replace(small.run, ranks=ranks, seconds=seconds, layout=layout, **per_rank)
    result = with_input(
        small,
        tmp_path / "large.h5",
        count=count,
        labels=rng.integers(count, size=rows),
        clusters=Clusters(rng.zipf(1.5, count), *[rng.random((count, 2)) * [4, 3]] * 3),
        found={"k_distances": np.sort(rng.random(10**6))},
        hierarchy=StoredHierarchy(
            chain, np.arange(leaves), np.arange(21), rng.random((leaves, 21))
        ),
        run=replace(run, warnings=["<" * 10**5] * 100),
    )
    content, warnings = draw_report(result, False, "")
    assert len(content) < 5_000_000 and not warnings
    for text in ("A close-up.", "4,096 blocks", "last merges of 20,000", "up to 64 ranks"):
        assert text in Page(content).text


def test_small_clusters_statistics_and_rows_left_out_are_shown(tmp_path):
    """With no result file, and with a cluster across a periodic edge."""
    rng = np.random.default_rng(0)
    centres = np.r_[[[0, 0]], rng.uniform(0, 1000, (56, 2))]
    points = (np.repeat(centres, 20, axis=0) + rng.uniform(-0.01, 0.01, (1140, 2))) % 1000
    rows = [f"{x},{y},{row % 20}" for row, (x, y) in enumerate(points)]
    (tmp_path / "in.csv").write_text("\n".join(["x,y,<b>", *rows, ",1,1"]))
    job = ["in.csv", "--table", "t.csv", "--report", "r.html", "--eps", 1, "--min-samples", 5]
    keys = ["input.missing=skip", "method.periodic=1000", "output.statistics={<b>: sum}"]
    assert finish(start(tmp_path, *job, *keys)).returncode == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "r.html", "t.csv"]
    page = Page((tmp_path / "r.html").read_bytes())
    assert len(re.findall(r"cluster \d+ · 20 points frame 0\.02\d* wide", page.text)) == 57
    assert "<b>_sum 0 190 1 190" in page.text and "1 with a missing value" in page.text
    assert "57 clusters in 1,140 points" in page.text


def test_memory_does_not_grow_with_the_rows(done, tmp_path):
    def peak(rows):
        path = tmp_path / f"{rows}.h5"
        write_points(path, np.ones((rows, 2), np.float32))
        result = with_input(read_result(done), path, labels=np.broadcast_to(0, rows))
        tracemalloc.start()
        try:
            assert scene.load_scene(result)[0].pictures[0]["count"].max() == rows
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(16_000_000) < peak(2_000_000) + 10_000_000
