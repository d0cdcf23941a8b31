"""The results that releases stored, each beside an input that fits its labels."""

import shutil
from pathlib import Path

import h5py
import numpy as np

from mpi_cluster.formats.settings import InputSettings
from mpi_cluster.storage.result import read_result
from mpi_cluster.tables.fingerprints import fingerprint_of
from mpi_cluster.tables.source import Source

ROWS = "x,y,mass\n0,0,1\n5,5,0\n1,0,3\n9,0,4\n9,1,5\n20,20,6\n,1,7\n"


def released(version):
    """Writes old.h5 in the working folder, and returns the name of its input, which has moved."""
    shutil.copy(Path(__file__).parents[1] / f"format-{version}.h5", "old.h5")
    result, name = read_result("old.h5"), {1: "points.h5", 2: "in.csv"}[version]
    if version == 1:
        centres = np.vstack([result.clusters.centroid, [50, 50]])[result.labels]
        with h5py.File(name, "w") as file:
            file["points"] = centres + np.random.default_rng(0).uniform(-0.1, 0.1, centres.shape)
    else:
        Path(name).write_text(ROWS)
    source = Source.survey(InputSettings(**result.config["input"] | {"path": name}))
    with h5py.File("old.h5", "a") as file:
        file["input"].attrs["fingerprint"] = fingerprint_of(source)
    return name
