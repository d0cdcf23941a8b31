"""Halo catalogues from snapshots, against all pairs."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from apart import brute_apart, by_first_row, each_alone
from jobs import job, refused_at_once
from reference import reduced_distances

from mpi_cluster import read_result
from mpi_cluster.errors import UserError
from mpi_cluster.parallel.comm import Comm

BOX, MASS = 16, 0.25
FOF = "-o out.h5 --method fof method.min_cluster_size=8"


def particles(rows, seed):
    """On a lattice, so that many are equally near. One halo lies across the box's corner."""
    rng = np.random.default_rng(seed)
    centres = np.array([[0, 0, 0], [5, 5, 5], [6.5, 5, 5], [3, 12, 8], [11, 2, 15.9]])
    points = centres[rng.integers(5, size=rows)] + rng.normal(0, 0.35, (rows, 3))
    points[::3] = rng.uniform(0, BOX, (len(points[::3]), 3))
    return (points * 8).round() / 8 % BOX


def write(comm, name, parts, dark, gas=None, time=1.0, box=BOX):
    """Gas has masses, and is not in the first of several parts. There are no stars."""
    types = {1: dark} | ({} if gas is None else {0: gas})
    for part in range(parts if comm.rank == 0 else 0):
        with h5py.File(f"{name}.{part}.hdf5", "w") as file:
            header = file.create_group("Header").attrs
            header.update(Time=time, NumFilesPerSnapshot=parts, MassTable=[0, MASS, 0, 0, 0, 0])
            header["NumPart_Total"] = [len(types.get(kind, ())) for kind in range(6)]
            header.update({} if box is None else {"BoxSize": box})
            for kind, points in types.items():
                skipped = int(kind == 0 and parts > 1)
                if part >= skipped:
                    rows = np.array_split(np.arange(len(points)), parts - skipped)[part - skipped]
                    columns = {
                        "Coordinates": points[rows].astype("f4"),
                        "ParticleIDs": 2**60 + rows,
                    }
                    columns |= {"Velocities": points[rows] ** 2} | (
                        {} if kind else {"Masses": rows}
                    )
                    file.create_group(f"PartType{kind}").update(columns)


def length_of(rows, linking=0.2):
    return linking * BOX / np.cbrt(rows)


def halos(points, linking=0.2, periodic=BOX):
    links = brute_apart(points, length_of(len(points), linking), 1, periodic=periodic)
    return by_first_row(links, 8)


def attached(gas, dark, labels):
    reduced = reduced_distances(gas, dark[labels >= 0], periodic=BOX)
    nearest = labels[labels >= 0][reduced.argmin(axis=1)]
    return np.where(reduced.min(axis=1) <= length_of(len(dark)) ** 2, nearest, -1)


@pytest.mark.parametrize("io", ["root", "all"])
def test_a_catalogue_from_a_snapshot_in_parts(comm, shared_folder, io):
    dark, gas = particles(700, 1), particles(700, 2)
    write(comm, "snap", 3, dark, gas)
    wanted = "'output.statistics={Masses: [sum], Velocities: [mean], PartType0/ParticleIDs: [max]}'"
    more = f"{wanted} output.average_by=Masses output.members=ParticleIDs parallel.io={io}"
    types = "'method.attach=[PartType0/Coordinates, PartType4]'"
    job(f"'snap.*.hdf5' {FOF} --table out.csv {types} {more}", comm)
    result, labels = read_result("out.h5"), halos(dark)
    others, found = attached(gas, dark, labels), result.statistics
    assert np.array_equal(result.labels, labels) and result.count >= 4
    assert np.array_equal(result.attached["PartType0"].labels, others)
    assert len(result.attached["PartType4"].labels) == found["PartType4_size"].sum() == 0
    assert np.array_equal(found["Masses_sum"], MASS * result.clusters.size)
    assert "ParticleIDs_max" not in found and "PartType0_size" in Path("out.csv").read_text()
    for halo in range(result.count):
        own, rows = np.flatnonzero(labels == halo), np.flatnonzero(others == halo)
        for members, each in (result.members, own), (result.attached["PartType0"].members, rows):
            assert np.array_equal(members.ids[slice(*members.offsets[halo:][:2])], 2**60 + each)
        assert found["Velocities_mean"][halo] == pytest.approx((dark[own] ** 2).mean(axis=0))
        told = [found[f"PartType0_{name}"][halo] for name in ("size", "Masses_sum")]
        assert told == [len(rows), rows.sum()]
        mean = np.average(gas[rows] ** 2, axis=0, weights=rows)
        assert found["PartType0_Velocities_mean"][halo] == pytest.approx(mean)
    if comm.rank == 0:
        Path("again.yaml").write_text(h5py.File("out.h5").attrs["config"])
    comm.total(0)
    job("again.yaml -o again.h5", comm)
    assert np.array_equal(read_result("again.h5").attached["PartType0"].labels, others)


def test_each_epoch_has_the_halos_that_it_has_alone(comm, shared_folder):
    sizes = [500, 150, 500, 300]
    dark = [particles(rows, seed) for seed, rows in enumerate(sizes)]
    gas = [particles(200, 10 + seed) for seed in range(4)]
    for epoch in range(4):
        write(comm, f"snap{epoch}", 1, dark[epoch], gas[epoch], time=epoch)
    line = f"'snap*.hdf5' {FOF} --linking 0.2 0.3 method.attach=PartType0"
    with pytest.raises(UserError, match="more than one snapshot"):
        job(line, comm)
    job(f"{line} --group file", comm)
    result, files, points = read_result("out.h5"), np.repeat(range(4), sizes), np.vstack(dark)
    for row, linking in enumerate([0.2, 0.3]):
        expected = each_alone(files, lambda rows, b=linking: halos(points[rows], b))
        assert np.array_equal(result.sweep.labels[row], expected)
    assert result.sweep.eps == pytest.approx(length_of(500, result.sweep.linking))
    others = [attached(gas[n], dark[n], result.labels[files == n]) for n in range(4)]
    assert np.array_equal(result.attached["PartType0"].labels, np.concatenate(others))
    assert set(result.clusters.group) == {f"snap{epoch}.0.hdf5" for epoch in range(4)}


@pytest.mark.parametrize(
    ("box", "keys", "periodic"),
    [([BOX] * 3, "", BOX), (BOX, "method.periodic=null", None), (None, "method.periodic=16", BOX)],
)
def test_the_box(comm, shared_folder, box, keys, periodic):
    write(comm, "snap", 1, dark := particles(500, 5), box=box)
    job(f"snap.0.hdf5 {FOF} {keys}", comm)
    assert np.array_equal(read_result("out.h5").labels, halos(dark, periodic=periodic))


def test_mistakes(folder):
    dark = particles(100, 5)
    for name, box in ("none", None), ("zero", 0), ("snap", BOX), ("small", BOX / 1000):
        write(Comm(), name, 1, dark, dark, box=box)
    write(Comm(), "parts", 2, dark)
    for line, words in {
        "parts.0.hdf5": "only part of a snapshot",
        "none.0.hdf5": "Set method.periodic",
        "zero.0.hdf5": "Set method.periodic",
        "snap.0.hdf5 method.attach=PartType1": "is input.dataset",
        "snap.0.hdf5 method.attach=PartType0/Coords": "method.attach: ",
        "snap.0.hdf5 input.weights=Masses": "takes no weights",
        "snap.0.hdf5 method.attach=PartType0 output.statistics.Mass=sum": "named Mass",
    }.items():
        assert words in refused_at_once(f"{line} {FOF}")
    for line, words in {"small.0.hdf5": "own unit", "snap.0.hdf5 --linking 3": "over half"}.items():
        with pytest.raises(UserError, match=words):
            job(f"{line} {FOF}")


def test_a_real_snapshot_has_its_stated_counts(comm, shared_folder, datasets):
    with h5py.File(datasets / "real" / "abacus_dm.h5") as file:
        stated, points = dict(file.attrs), file["points"][:]
    write(comm, "snap", 2, points, box=stated["box_size"])
    job("'snap.*.hdf5' -o out.h5 --method fof method.min_cluster_size=2", comm)
    result = read_result("out.h5")
    assert result.method["eps"] == stated["eps"]
    assert (result.count, result.noise) == (
        stated["periodic_n_clusters"],
        stated["periodic_n_noise"],
    )


def test_attached_particles_join_only_their_own_group(comm, shared_folder):
    dark, gas = particles(600, 3), particles(600, 4)
    groups, others = np.arange(600) % 2, np.arange(600) % 3
    write(comm, "snap", 1, dark, gas)
    if comm.rank == 0:
        with h5py.File("snap.0.hdf5", "a") as file:
            file["PartType1/Run"], file["PartType0/Run"] = groups.astype("S1"), others.astype("S9")
    points = "--dataset PartType1 --columns Coordinates method.attach=PartType0/Coordinates"
    job(f"snap.0.hdf5 {FOF} {points} --group PartType1/Run", comm)
    result, expected = read_result("out.h5"), np.full(600, -1)
    for run in (0, 1):
        own = groups == run
        expected[others == run] = attached(gas[others == run], dark[own], result.labels[own])
    assert np.array_equal(result.labels, each_alone(groups, lambda rows: halos(dark[rows])))
    assert np.array_equal(result.attached["PartType0"].labels, expected) and expected.max() > 1
