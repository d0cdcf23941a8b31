"""`min_duration`, against scikit-learn with the weights that pandas works out."""

import numpy as np
import pandas as pd
import pytest
from jobs import job, on_rank_0, refused_at_once
from sklearn.cluster import DBSCAN as Theirs
from support import fit

from mpi_cluster import DBSCAN
from mpi_cluster.methods.dbscan.method import Dbscan

START = np.datetime64("2024-05-01T06:00", "s")


@pytest.mark.parametrize("unit", ["whole", "fractions", "dates"])
@pytest.mark.parametrize("grouped", [False, True])
def test_a_row_weighs_the_time_until_the_next(comm, unit, grouped):
    rng = np.random.default_rng(0)
    points, seconds = rng.integers(7, size=(500, 2)) * 1.0, rng.integers(900, size=500) // 2 * 2
    groups, least = rng.integers(4, size=500) * grouped, 30 if grouped else 18
    frame = pd.DataFrame({"group": groups, "time": seconds}).sort_values("time", kind="stable")
    waits = -frame.groupby("group").time.diff(-1).sort_index().fillna(0)
    apart = (groups[:, None] != groups) | (np.abs(seconds[:, None] - seconds) > 24)
    gaps = np.linalg.norm(points[:, None] - points, axis=2) + 99 * apart
    theirs = Theirs(2, min_samples=least, metric="precomputed")
    theirs.fit(gaps, sample_weight=waits.clip(upper=24))
    times, window, least = {
        "whole": (seconds, 24, least),
        "fractions": (seconds / 16, 1.5, least / 16),
        "dates": ((START + seconds).astype("M8[ns]"), "0.4 min", least),
    }[unit]
    method = Dbscan(eps=2, time_eps=window, min_duration=least)
    found = fit(method, points, comm, times=times, groups=groups if grouped else None)
    assert found.count > 5 and found.labels.tolist() == theirs.labels_.tolist()
    assert np.flatnonzero(found.core).tolist() == theirs.core_sample_indices_.tolist()


def logged_days(seed, users=3, stays=6):
    """A fix a second on the move, and a few in all at rest. Also each true stay's times."""
    rng, fixes, truth = np.random.default_rng(seed), [], []
    for user in range(users):
        place, now = np.zeros(2), 0
        for _ in range(stays):
            waits = rng.integers(300, 1200, rng.integers(3, 7))
            times = now + np.append(0, waits.cumsum())
            fixes += [(user, time, *(place + rng.normal(0, 6, 2))) for time in times]
            truth.append((user, now, now := times[-1]))
            heading, speed = rng.uniform(0, 2 * np.pi), rng.choice([1.4, 4, 12])
            for _ in range(rng.integers(300, 600)):
                place, now = place + speed * np.array([np.cos(heading), np.sin(heading)]), now + 1
                fixes.append((user, now, *(place + rng.normal(0, 3, 2))))
            now += 1
    user, time, north, east = np.array(fixes).T
    columns = {"user": user.astype(int), "timestamp": START + time.astype(int)}
    degrees = {"latitude": 40 + north / 111_195, "longitude": 116 + east / 85_180}
    return pd.DataFrame(columns | degrees), truth


def test_the_recipe_finds_stays_that_have_few_fixes(comm, shared_folder):
    frame, truth = logged_days(1)
    on_rank_0(comm, frame.to_csv, "tracks.csv", index=False)
    summary = job(
        "tracks.csv --table stays.csv --columns latitude longitude --metric geographic --eps 50 "
        "--min-duration 10 min --group user --time timestamp --time-eps 30min output.shape=true",
        comm,
    )
    assert comm.rank or ("min_duration 10 min" in summary and "min_samples" not in summary)
    stays = pd.read_csv("stays.csv", parse_dates=["first_time"])
    users, firsts, lasts = np.array(truth).T
    assert stays.group.tolist() == users.tolist() and stays.length.max() < 250
    assert np.abs((stays.first_time - START).dt.total_seconds() - firsts).max() < 120
    assert np.abs(stays.duration - (lasts - firsts)).max() < 240
    model = DBSCAN(50, metric="geographic", time_eps=1800, min_duration=pd.Timedelta("10min"))
    model.fit(frame[["latitude", "longitude"]], groups=frame.user, times=frame.timestamp)
    assert model.clusters_.duration.tolist() == stays.duration.tolist()


@pytest.mark.parametrize(
    ("keys", "told"),
    [
        ("--eps 1", "needs a time"),
        ("--time t --time-eps 9", "needs eps"),
        ("--eps 1 --time t --time-eps 9 --min-samples 3", "place of min_samples"),
        ("--eps 1 --time t --time-eps 9 input.weights=t", "place of the weights"),
        ("--eps 1 --time t --time-eps 1", "can never weigh"),
        ("--eps 1 --time t --time-eps 9 method.min_duration=5min", "plain numbers"),
    ],
)
def test_refusals(folder, keys, told):
    (folder / "in.csv").write_text("x,t\n0,1\n0,2\n")
    least = "" if "min_duration" in keys else "--min-duration 5"
    assert told in refused_at_once(f"in.csv -o out.h5 --columns x {least} {keys}")
