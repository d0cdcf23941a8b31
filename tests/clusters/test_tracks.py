"""Tracks and modes, against plain loops."""

from collections import Counter

import numpy as np
import pytest
from simulated_ranks import simulate
from support import my_rows, spread

from mpi_cluster.clusters.pair_counts import modes
from mpi_cluster.clusters.tracks import flows_by_identifier, flows_by_position, tracks_of
from mpi_cluster.points.space import Space

CASES = {  # the space, the columns, the lattice's step and the distance
    "open": (Space(), 2, 1, 2),
    "periodic": (Space("manhattan", (12, 12)), 2, 1, 1),
    "date line": (Space("geographic"), 2, None, 150_000),
    "wide": (Space(), 16, 1, 14),
}


def frames(seed, dims, step):
    """Group 3 has no clusters. Identifiers repeat, even within a group."""
    rng = np.random.default_rng(seed)
    groups, points = rng.integers(9, size=900), rng.uniform(0, 12, (900, dims))
    groups = groups if step else np.sort(groups)
    keys = groups * 9 + (points[:, :2] + groups[:, None]) % 12 // 4 @ [1, 3]
    noise, labels = (rng.random(900) < 0.2) | (groups == 3), np.full(900, -1)
    codes = np.unique(keys[~noise], return_inverse=True)[1]
    labels[~noise] = rng.permutation(codes.max() + 1)[codes]
    points = points // step if step else (points + np.array([0, 354])) % 360 - [0, 180]
    return points, groups, labels, rng.integers(100, size=900)


def distances(space, one, others):
    if space.metric == "geographic":
        (north, east), (norths, easts) = np.radians(one), np.radians(others).T
        cosines = np.sin(north) * np.sin(norths)
        return 6_371_008.8 * np.arccos(
            cosines + np.cos(north) * np.cos(norths) * np.cos(easts - east)
        )
    gaps = np.abs(others - one)
    return np.minimum(gaps, 12 - gaps).sum(axis=1) if space.periods else np.sqrt((gaps**2).sum(1))


def brute_tracks(groups, labels, gaps_of, limit):
    flows = Counter()
    for row in np.flatnonzero(labels >= 0):
        rows = np.flatnonzero((groups == groups[row] + 1) & (labels >= 0))
        if len(rows) and (gaps := gaps_of(row, rows)).min() <= limit:
            flows[labels[row], labels[rows[gaps.argmin()]]] += 1
    following, before = {}, {}
    for (giver, taker), _ in sorted(flows.items(), key=lambda it: (-it[1], it[0])):
        if giver not in following:
            following[giver] = taker
            before.setdefault(taker, giver)
    clusters = range(labels.max() + 1)
    heads = [cluster for cluster in clusters if cluster not in before]

    def track(cluster):
        return track(before[cluster]) if cluster in before else heads.index(cluster)

    return {"next": [following.get(c, -1) for c in clusters], "track": list(map(track, clusters))}


def tracks(comm, case):
    space, dims, step, distance = CASES.get(case, CASES["open"])
    points, groups, labels, ids = frames(0, dims, step)
    cloud, own = spread(points, comm, groups=groups), my_rows(labels, comm)
    if case in CASES:
        flows = flows_by_position(cloud, own, space, distance)
    else:
        names = {"close": ids, "far": ids.astype("u8") << 57, "fractions": ids / 7}[case]
        flows = flows_by_identifier(cloud, own, my_rows(names, comm))
    found = tracks_of(cloud, labels.max() + 1, flows)
    return {name: comm.concatenate(column).tolist() for name, column in found.items()}


def expected(case):
    space, dims, step, distance = CASES.get(case, CASES["open"])
    points, groups, labels, ids = frames(0, dims, step)
    if case not in CASES:
        return brute_tracks(groups, labels, lambda row, rows: ids[rows] != ids[row], 0)
    return brute_tracks(
        groups, labels, lambda a, b: distances(space, points[a], points[b]), distance
    )


@pytest.mark.parametrize("case", [*CASES, "close", "far", "fractions"])
def test_tracks_are_those_of_a_loop(comm, monkeypatch, case):
    monkeypatch.setattr(
        "mpi_cluster.clusters.tracks.BATCH_ROWS", {"periodic": 150, "wide": 300}.get(case, 1)
    )
    found = tracks(comm, case)
    assert found == expected(case) and max(Counter(found["track"]).values()) > 3


@pytest.mark.parametrize("case", ["periodic", "date line", "far"])
def test_tracks_on_eight_ranks(case):
    assert simulate(8, lambda comm, _: tracks(comm, case))[0].value == expected(case)


@pytest.mark.parametrize("dtype", ["i1", "u8", "i8", "f4", "M8[s]"])
def test_the_mode_is_the_lowest_of_the_commonest(comm, dtype):
    rng = np.random.default_rng(3)
    labels, values = rng.integers(-1, 40, 300), rng.integers(-3, 3, 300)
    values = (values + (values % 2 << 62) * (dtype == "i8")).astype(dtype)
    cloud = spread(np.zeros((300, 1)), comm)
    found, filled = map(
        comm.concatenate, modes(cloud, my_rows(labels, comm), 41, my_rows(values, comm))
    )
    assert found.dtype == dtype and filled.tolist() == [True] * 40 + [False]
    for label in range(40):
        distinct, counts = np.unique(values[labels == label], return_counts=True)
        assert found[label] == distinct[counts.argmax()]
