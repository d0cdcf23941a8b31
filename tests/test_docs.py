"""The examples in the docs run, and their links lead somewhere."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import h5py
import laspy
import numpy as np
import pandas as pd
import pytest
from commands import PATIENCE, PERMISSIONS, ROOT, blobs, mpirun

from mpi_cluster.command.config import load_config
from mpi_cluster.storage.result import read_result

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def follow(page, folder, languages=("python", "sh")):
    """Save each block that starts with a file's name, and run the others in turn."""
    names = {}
    for language, text in blocks(page):
        if saved := re.match(r"# (\w+\.(?:py|yaml))\n", text):
            (folder / saved[1]).write_text(text)
        elif language == "python":
            exec(text, names)
        elif language in languages:
            for line in text.replace("\\\n", "").splitlines():
                programs = {"python": sys.executable, "mpirun": mpirun()}
                words = shlex.split(line.replace("mpi-cluster", "python -m mpi_cluster"), True)
                command = [programs.get(word, word) for word in words]
                done = subprocess.run(
                    command, env=os.environ | PERMISSIONS, capture_output=True, timeout=PATIENCE
                )
                assert done.returncode == 0, done.stderr


def write_scans():
    """Blobs that stand on level ground: whole, in tiles, and in two frames."""
    ground = np.random.default_rng(0).uniform(-10, 170, (5000, 3)) * [1, 1, 0]
    scan = laspy.create(point_format=3)
    scan.x, scan.y, scan.z = (np.concatenate([5 * blobs(3000, 3) + [0, 0, 30], ground]) + 430).T
    scan.classification = np.repeat([1, 2], [4000, 4000])  # some ground is unclassified
    Path("survey").mkdir()
    Path("frames").mkdir()
    for name in ("scan", "forest", "frames/0", "frames/1"):
        scan.write(f"{name}.laz")
    for tile, rows in enumerate(np.split(np.arange(8000), [1000, 5000])):
        laspy.LasData(scan.header, scan.points[rows]).write(f"survey/{tile}.laz")


def write_snapshots():
    """One in two parts, and two epochs of one file each."""
    ids, points = np.arange(3000), blobs(3000, 3) / 10 - 1
    header = {"BoxSize": 32, "NumPart_Total": [3000, 3000, 0, 0, 0], "MassTable": [1, 5]}
    for name, rows in {".0": ids[:1500], ".1": ids[1500:], "_000": ids, "_001": ids[::-1]}.items():
        with h5py.File(f"snap{name}.hdf5", "w") as file:
            file.create_group("Header").attrs.update(header)
            for kind in ("PartType0", "PartType1"):
                file.create_group(kind).update(
                    Coordinates=points[rows] % 32, Velocities=points[rows], ParticleIDs=rows
                )


@pytest.mark.slow
def test_recipes(folder):
    write_scans()
    write_snapshots()
    points = blobs(3000, 3)
    lines = [f"stop;{52 + x / 1000:.6f};{13 + y / 1000:.6f}" for x, y, _ in points]
    (folder / "visits.csv").write_text(
        "\n".join(["name;latitude;longitude", ";;", *lines]).replace(".", ",")
    )
    fixes = [f"ann,2024-05-1{n // 20}T08:{n % 20:02}+02:00,52.5,13.4" for n in range(60)]
    (folder / "tracks.csv").write_text("\n".join(["user,timestamp,latitude,longitude", *fixes]))
    with h5py.File("locs.hdf5", "w") as file:
        file["locs"] = np.rec.fromarrays(
            [*(points * [0.2, 0.2, 26]).T, *np.ones((2, 3000), int)], names="x,y,z,frame,photons"
        )
    np.save("embeddings.npy", vectors := blobs(500, 64) - 15)
    posts = {"embedding": list(vectors), "text": [f"post{n}" for n in range(500)], "author": "ann"}
    pd.DataFrame(posts).to_parquet("posts.parquet")

    follow(ROOT / "docs" / "recipes.md", folder)
    for name in ("objects", "halos", "clusters"):
        assert 6 <= len(pd.read_csv(f"out/{name}.csv")) <= 12
    for name, single in (("tree", "halos"), ("frames", "objects")):
        tracks = pd.read_csv(f"out/{name}.csv").track.value_counts()
        assert tracks.tolist() == [2] * len(pd.read_csv(f"out/{single}.csv"))
    assert 6 <= len(json.loads((folder / "out/places.geojson").read_text())["features"]) <= 12
    assert np.array_equal(laspy.read("out/labelled.laz").cluster == -2, np.arange(8000) >= 3000)
    assert {"z_max", "area"} <= set(pd.read_csv("out/crowns.csv"))
    tiles = [laspy.read(f"out/survey/{tile}.laz").cluster for tile in range(3)]
    assert np.array_equal(np.concatenate(tiles), laspy.read("out/labelled.laz").cluster)
    assert (folder / "out/visits.csv").read_text().startswith("name;latitude;longitude;cluster\n")
    halos = read_result("out/halos.h5")
    assert halos.statistics["Masses_sum"].sum() == 5 * len(halos.members.ids) > 10_000
    assert np.array_equal(halos.attached["PartType0"].labels, halos.labels)
    assert len(json.loads((folder / "out/stays.geojson").read_text())["features"]) == 3
    assert pd.read_csv("out/topics.csv").text_at_peak.tolist() == [
        f"post{row}" for row in pd.read_csv("out/rows.csv").peak_row
    ]
    with h5py.File("out/locs.hdf5") as file:
        assert file["locs"]["cluster"].max() >= 5


@pytest.mark.slow
def test_guide(folder):
    (folder / "data").symlink_to(ROOT / "data")
    follow(ROOT / "docs" / "guide.md", folder)
    assert read_result("out/job.h5").count == 10


def test_prediction_page(folder):
    for month, points in zip(("january", "february"), np.split(blobs(), 2), strict=True):
        np.savetxt(f"{month}.csv", points, delimiter=",", header="x,y", comments="")
    follow(ROOT / "docs" / "predict.md", folder)
    assert np.loadtxt("counts.csv", delimiter=",", skiprows=1)[:, 1].sum() > 1400


def test_python_page(folder):
    follow(ROOT / "docs" / "python.md", folder)
    assert (folder / "spread.py").exists()


@pytest.mark.slow
def test_examples_that_start_from_the_demo(folder):
    job = [ROOT / "config.yaml", "output={path: out/result.h5}"]
    subprocess.run([sys.executable, "-m", "mpi_cluster.run", *job], check=True, capture_output=True)
    for name in ("README.md", "docs/result-format.md", "docs/papers.md"):
        follow(ROOT / name, folder, ["python"])
    follow(ROOT / "docs" / "report.md", folder)
    assert (folder / "picture.png").stat().st_size > 10_000
    follow(ROOT / "docs" / "explorer.md", folder)
    assert (folder / "page.html").stat().st_size > 1_000_000


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_configs_load_and_links_resolve(page, tmp_path):
    for language, text in blocks(page):
        if language == "yaml":
            (tmp_path / "example.yaml").write_text(text)
            assert load_config(str(tmp_path / "example.yaml"), []).output.path.endswith(".h5")
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
