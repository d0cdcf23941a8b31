"""DBSCAN and HDBSCAN from their definitions, over all pairs, sharing no code with the package."""

from itertools import product

import numpy as np

CACHED_PAIRS = 8000  # so many at a time stay in the processor's cache


def reduced_distances(a, b, metric="euclidean", periodic=None):
    """Summed in float64, in column order; Euclidean ones stay squared."""
    a, b = np.asarray(a, np.float64), np.asfortranarray(b, np.float64)
    distances = np.zeros((len(a), len(b)))
    periods = periodic if isinstance(periodic, list) else [periodic] * a.shape[1]
    step = 1 + CACHED_PAIRS // max(len(b), 1)
    with np.errstate(over="ignore"):
        for start, (axis, period) in product(range(0, len(a), step), enumerate(periods)):
            total = distances[start : start + step]
            gap = np.abs(a[start : start + step, axis, None] - b[:, axis])
            if period:
                gap %= period
                gap = np.minimum(gap, period - gap)
            if metric == "chebyshev":
                np.maximum(total, gap, out=total)
            else:
                total += gap * gap if metric == "euclidean" else gap
    return distances


def in_reach(a, b, eps, metric="euclidean", periodic=None):
    return reduced_distances(a, b, metric, periodic) <= (
        eps * eps if metric == "euclidean" else eps
    )


def labels_of_graph(near, min_samples, weights=None):
    core = (near.sum(axis=1) if weights is None else near @ weights) >= min_samples
    labels, count = np.full(len(near), -1), 0
    for seed in np.flatnonzero(core):
        if labels[seed] >= 0:
            continue
        frontier = [seed]
        while len(frontier):
            reached = near[frontier].any(axis=0) & (labels < 0)
            labels[reached] = count
            frontier = np.flatnonzero(reached & core)
        count += 1
    return labels, core


def brute_dbscan(points, eps, min_samples, metric="euclidean", periodic=None, weights=None):
    return labels_of_graph(in_reach(points, points, eps, metric, periodic), min_samples, weights)


def brute_hierarchy(distances, min_samples, least, weights=None):
    """HDBSCAN's condensed tree, top down: its clusters, and each point's last and its exit."""
    n = len(distances)
    weights = np.ones(n) if weights is None else weights
    order = distances.argsort(axis=1)
    enough = weights[order].cumsum(axis=1) >= min_samples
    cores = distances[np.arange(n), order[np.arange(n), enough.argmax(axis=1)]]
    reach = np.maximum(distances, np.maximum.outer(cores, cores))
    # The lowest level at which two points are connected; a point's own is its core distance.
    for via in range(n):
        reach = np.minimum(reach, np.maximum.outer(reach[:, via], reach[via]))
    clusters = [{"parent": None, "birth": np.inf, "rows": np.arange(n), "children": []}]
    last, exits = np.zeros(n, int), np.zeros(n)
    for number, cluster in enumerate(clusters):
        rows, cluster["stability"] = cluster["rows"], 0
        while True:
            among = reach[rows][:, rows]
            level = among.max()
            piece = ((among < level) | np.eye(len(rows), dtype=bool)).argmax(axis=1)  # its first
            mass = np.bincount(piece, weights[rows] * (cores[rows] < level))
            large = np.flatnonzero(mass >= least)
            leaving = rows[piece != large[0]] if len(large) == 1 else rows
            last[leaving], exits[leaving] = number, level
            if weights[leaving].sum():
                birth = cluster["birth"]  # 1 / level - 1 / birth would cancel where they nearly tie
                lived = (birth - level) / birth if birth < np.inf else 1
                life = lived / level if level else np.inf
                cluster["stability"] += weights[leaving].sum() * life
            if len(large) != 1:
                break
            rows = rows[piece == large[0]]
        cluster["death"] = level
        for each in large:
            cluster["children"].append(len(clusters))
            clusters.append(
                {"parent": number, "birth": level, "rows": rows[piece == each], "children": []}
            )
    return clusters, last, exits


def brute_hdbscan(
    distances,
    min_samples,
    min_cluster_size,
    cluster_selection_method="eom",
    cluster_selection_epsilon=0,
    max_cluster_size=None,
    allow_single_cluster=False,
    weights=None,
):
    """Labels, membership strengths and outlier scores, from a matrix of distances."""
    n, epsilon = len(distances), cluster_selection_epsilon
    weights = np.ones(n) if weights is None else weights
    labels, strengths, outliers = np.full(n, -1), np.zeros(n), np.zeros(n)
    if weights.sum() < max(min_samples, min_cluster_size):
        return labels, strengths, outliers
    clusters, last, exits = brute_hierarchy(distances, min_samples, min_cluster_size, weights)
    best, deepest = {}, {}
    for number, cluster in reversed(list(enumerate(clusters))):
        deepest[number] = min([cluster["death"], *(deepest[c] for c in cluster["children"])])
        below = sum(best[child][0] for child in cluster["children"])
        if cluster_selection_method == "leaf":
            wins = not cluster["children"]
        else:
            fits = weights[cluster["rows"]].sum() <= (max_cluster_size or np.inf)
            wins = fits and not below > cluster["stability"] * (1 + 1e-11)
        if wins and (number or allow_single_cluster):
            best[number] = cluster["stability"], [number]
        else:
            best[number] = below, [each for child in cluster["children"] for each in best[child][1]]

    def raised(number):
        if clusters[number]["birth"] >= epsilon:
            return number
        while clusters[parent := clusters[number]["parent"]]["birth"] <= epsilon:
            number = parent
        return parent if parent or allow_single_cluster else number

    def ratio(low, high):
        return np.divide(low, high, out=np.ones(len(high)), where=high > low)

    for number in sorted({raised(each) for each in best[0][1]}, reverse=True):  # the top one last
        cluster = clusters[number]
        rows = cluster["rows"]
        if number == 0:
            labels[:], strengths[:] = -1, 0
            rows = rows[exits <= (epsilon or cluster["death"])]
        labels[rows], strengths[rows] = rows.min(initial=n), ratio(cluster["death"], exits[rows])
    clustered = labels >= 0
    labels[clustered] = np.unique(labels[clustered], return_inverse=True)[1]
    return labels, strengths, 1 - ratio(np.array([deepest[each] for each in last]), exits)
