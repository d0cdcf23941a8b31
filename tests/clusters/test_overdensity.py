"""Spherical overdensities, against every particle's distance."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from jobs import job, on_rank_0, refused_at_once
from simulated_ranks import simulate
from support import my_rows, spread

from mpi_cluster import read_result
from mpi_cluster.clusters.overdensity import overdense_spheres
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.points.space import Space

BOX = 20.0
SPACE = Space(periods=(BOX,) * 3)


def halos(rows, seed):
    """One is across the box's corner, and a small one lies within a large one's sphere."""
    rng = np.random.default_rng(seed)
    centres = np.array([[0, 0, 0], [9, 9, 9], [10, 9, 9], [3, 15, 19.9]])
    offsets = rng.normal(size=(rows, 3)) * rng.random((rows, 1)) * 0.3
    points = centres[rng.choice(4, rows, p=[0.3, 0.6, 0.03, 0.07])] + offsets
    points[::3] = rng.uniform(0, BOX, (len(points[::3]), 3))
    return points % BOX


def brute_sphere(points, masses, centre, contrast):
    gaps = np.abs(points - centre)
    gaps = np.linalg.norm(np.minimum(gaps, BOX - gaps), axis=1)
    order, density = gaps.argsort(), contrast * masses.sum() / BOX**3 * 4 / 3 * np.pi
    within = masses[order].cumsum()
    mass = within[within >= density * gaps[order] ** 3].max()
    return np.cbrt(mass / density), mass


def spheres(comm, points, masses, groups, centres, contrast):
    cloud = spread(points, comm, weights=masses, groups=groups)
    found = overdense_spheres(cloud, SPACE, my_rows(centres, comm), BOX**3, contrast)
    return comm.concatenate(np.column_stack(found))


@pytest.mark.parametrize(
    ("varied", "grouped", "contrast"), [(False, False, 200), (True, True, 200), (True, False, 3)]
)
def test_spheres_are_the_largest(comm, varied, grouped, contrast):
    points, rng = halos(6000, 0), np.random.default_rng(1)
    masses = rng.uniform(0, 3, 6000) if varied else np.full(6000, 0.3)
    groups, centres = rng.integers(3, size=6000) * grouped, np.arange(0, 6000, 101)
    case = points, masses, groups if grouped else None, centres, contrast
    found = spheres(comm, *case)
    for row, sphere in zip(centres, found, strict=True):
        own = groups == groups[row]
        assert sphere == pytest.approx(
            brute_sphere(points[own], masses[own], points[row], contrast)
        )
    if comm.size == 1:
        np.testing.assert_equal(simulate(8, lambda comm, _: spheres(comm, *case))[0].value, found)


def write_snapshot(dark, gas, masses):
    with h5py.File("snap.hdf5", "w") as file:
        file.create_group("Header").attrs.update(BoxSize=BOX, MassTable=[0, 2.5, 0, 0, 0, 0])
        file["PartType1/Coordinates"], file["PartType0/Coordinates"] = dark, gas
        file["PartType0/Masses"], file["PartType0/Heat"] = masses, masses * 2


@pytest.mark.parametrize("attach", [False, True])
def test_a_catalogue_counts_all_that_it_reads(comm, shared_folder, attach):
    dark, gas, masses = halos(3000, 2), halos(900, 3), np.linspace(0.1, 1, 900)
    on_rank_0(comm, write_snapshot, dark, gas, masses)
    more = "method.attach=PartType0/Coordinates 'output.statistics={Heat: at_peak}'" * attach
    job(f"snap.hdf5 -o out.h5 --method fof method.overdensity=200 output.shape=true {more}", comm)
    result, every = read_result("out.h5"), (dark, np.full(3000, 2.5))
    if attach:
        every = np.vstack([dark, gas]), np.append(every[1], masses)
        labels = result.attached["PartType0"].labels
        for label, heat in enumerate(result.statistics["PartType0_Heat_at_peak"]):
            assert heat in masses[labels == label] * 2
    expected = [brute_sphere(*every, peak, 200) for peak in result.clusters.peak]
    assert result.count >= 3
    np.testing.assert_allclose(np.c_[result.clusters.so_radius, result.clusters.so_mass], expected)


def test_points_without_masses_are_counted(folder):
    np.save("points.npy", points := halos(2000, 4))
    line = "points.npy -o out.h5 --method fof method.overdensity=200 output.shape=true"
    assert "mean density of a whole box" in refused_at_once(f"{line} --eps 0.2")
    assert "so_mass counts particles" in job(f"{line} method.periodic={BOX}", Comm())
    clusters = read_result(Path("out.h5")).clusters
    counts = [brute_sphere(points, np.ones(2000), peak, 200)[1] for peak in clusters.peak]
    assert clusters.so_mass.tolist() == counts
