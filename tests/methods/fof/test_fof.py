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


def attached(gas, dark, labels, reach=1):
    reduced = reduced_distances(gas, dark, periodic=BOX)
    near = reduced.min(axis=1) <= (reach * length_of(len(dark))) ** 2
    return np.where(near, labels[reduced.argmin(axis=1)], -1)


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
        "'parts.*.hdf5' --group file": "halos would be cut",
        "'parts.*.hdf5' --group file --eps 1": "halos would be cut",
        "snap.0.hdf5 --eps 1 --linking 0.2": "Keep one",
        "none.0.hdf5": "Set method.periodic",
        "zero.0.hdf5": "Set method.periodic",
        "snap.0.hdf5 method.attach=PartType1": "is input.dataset",
        "snap.0.hdf5 method.attach=PartType0/Coords": "method.attach: ",
        "snap.0.hdf5 input.weights=Masses": "takes no weights",
        "snap.0.hdf5 method.attach=PartType0 output.statistics.Mass=sum": "named Mass",
    }.items():
        assert words in refused_at_once(f"{line} {FOF}")
    for line, words in {
        "small.0.hdf5": "own unit",
        "snap.0.hdf5 --linking 3": "over half",
        "snap.0.hdf5 --eps 9": "more than half",
        "snap.0.hdf5 method.attach=PartType0 method.attach_reach=20": "attach_reach",
    }.items():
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


def test_gas_nearest_to_a_particle_in_no_halo_is_in_none(comm, shared_folder):
    halo, lone = [[x / 8, 1, 1] for x in range(8)], [2.125, 1, 1]
    gas = np.array([[x, 1, 1] for x in (1.25, 1.5, 1.75, 15.25, 14)])
    write(comm, "snap", 1, np.array([*halo, lone]), gas)
    for reach, expected in (1, [0, 0, -1, 0, -1]), (4, [0, 0, -1, 0, 0]), (0.5, [0] + [-1] * 4):
        keys = f"--eps 1 method.attach=PartType0 method.attach_reach={reach} --overwrite"
        job(f"snap.0.hdf5 {FOF} {keys}", comm)
        assert read_result("out.h5").attached["PartType0"].labels.tolist() == expected
        comm.total(0)


@pytest.mark.parametrize("box", [BOX, None])
def test_a_length_in_place_of_the_spacing(comm, shared_folder, box):
    write(comm, "snap", 2, dark := particles(600, 6), box=box)
    job(f"snap.0.hdf5 {FOF} --eps 0.3 0.5 --report out.html", comm)  # a cut-out will do
    result = read_result("out.h5")
    for labels, eps in zip(result.sweep.labels, [0.3, 0.5], strict=True):
        expected = by_first_row(brute_apart(dark[:300], eps, 1, periodic=box), 8)
        assert np.array_equal(labels, expected) and expected.max() > 1
    assert result.sweep.eps.tolist() == [0.3, 0.5] and "linking" not in result.method


def write_zoom(comm, masses, table=False, code=b"GADGET"):
    """8,000 fine particles in a cube of side 10, in a box of 80. `masses` has each type's."""
    if comm.rank != 0:
        return
    rng = np.random.default_rng(0)
    with h5py.File("zoom.hdf5", "w") as file:
        header = file.create_group("Header").attrs
        header.update(BoxSize=80, Code=code, MassTable=np.zeros(7))
        header["NumPart_Total"] = [len(masses.get(kind, ())) for kind in range(7)]
        for kind, each in masses.items():
            file[f"PartType{kind}/Coordinates"] = rng.uniform(35, 45, (len(each), 3))
            if not table and np.isfinite(each).all():
                file[f"PartType{kind}/Masses"] = each
        if table:
            header["MassTable"] = [masses.get(kind, [0])[0] for kind in range(7)]


FINE, COARSE = np.ones(8000), np.full(511, 8000.0)


@pytest.mark.parametrize(
    ("masses", "options", "length"),
    [
        ({1: FINE, 2: COARSE}, {}, 0.1),
        ({1: FINE, 2: COARSE}, {"table": True}, 0.1),
        ({1: FINE, 2: np.full(56, 1000.0), 3: COARSE[:4], 5: COARSE[:500]}, {}, 0.1),
        ({0: FINE[:7000] / 6, 1: FINE * 5 / 6, 2: COARSE, 4: FINE[:999] / 6, 5: [1 / 6]}, {}, 0.1),
        ({0: np.append(FINE, COARSE) / 6, 1: FINE * 5 / 6, 2: COARSE * 5 / 6}, {}, 0.1),
        ({0: FINE / 5, 1: FINE, 4: FINE, 5: [3.0], 6: FINE / 50}, {}, 0.8),
        ({1: FINE, 3: [3.0]}, {"code": b"SWIFT"}, 0.8),
    ],
    ids=["zoom", "table", "levels", "baryons", "coarse gas", "full box", "sinks"],
)
def test_the_spacing_of_a_zoom_is_that_of_its_masses(comm, shared_folder, masses, options, length):
    write_zoom(comm, masses, **options)
    job(f"zoom.hdf5 {FOF}", comm)
    found = read_result("out.h5").method["eps"]
    assert found == (0.8 if length == 0.8 else pytest.approx(length, rel=1e-12))


def test_a_zoom_without_masses_needs_a_length(folder):
    write_zoom(Comm(), {1: FINE, 2: COARSE * np.nan})
    assert "method.eps" in refused_at_once(f"zoom.hdf5 {FOF}")


@pytest.mark.parametrize("stars", ["two types", "no totals", "empty group", "empty datasets"])
def test_a_snapshot_without_stars(comm, shared_folder, stars):
    write(comm, "snap", 1, dark := particles(500, 7), dark)
    if comm.rank == 0:
        with h5py.File("snap.0.hdf5", "a") as file:
            if stars == "two types":  # as Gadget-4 can be built
                file["Header"].attrs["NumPart_Total"] = [500, 500]
            elif stars == "no totals":
                del file["Header"].attrs["NumPart_Total"]
            else:
                group = file.create_group("PartType4")
                group.update({"Coordinates": np.empty((0, 3))} if "datasets" in stars else {})
    wanted = "'output.statistics={Masses: [sum], Velocities: [mean]}' output.members=ParticleIDs"
    types = "'method.attach=[PartType0/Coordinates, PartType4/Coordinates]'"
    assert "no PartType4 to attach" in job(f"snap.0.hdf5 {FOF} {wanted} {types}", comm)
    result = read_result("out.h5")
    assert result.count > 2 and not result.statistics["PartType4_size"].any()
