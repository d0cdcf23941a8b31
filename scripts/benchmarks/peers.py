"""The headline: one in-memory fit of each workload and real set, beside both peers."""

from itertools import chain
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from scenes.workloads import WORKLOADS

from benchmarks.harness import Bench, Rows, beside, figure
from benchmarks.verify import fault_in

MEAN_COLUMNS = 10  # the most of a set that counts in the mean
KD_TREE_COLUMNS = 15  # above this scikit-learn turns to brute force, which is not exact


def peers(bench: Bench) -> Rows:
    ratios: dict[str, dict[str, float]] = {"dbscan": {}, "scikit-learn": {}}
    narrow = []
    for case in chain(map(bench.workload, WORKLOADS), bench.real_sets()):
        seconds, model = bench.time(case.fit)
        rivals = {"dbscan": bench.peer("dbscan", case), "scikit-learn": bench.peer("sklearn", case)}
        count, dims = case.points.shape
        row = {"set": case.name, "points": f"{count:,}", "columns": str(dims)}
        row["ours (s)"] = figure(seconds)
        for name, theirs in rivals.items():
            row |= beside(seconds, theirs, name)
            if theirs:
                ratios[name][case.name] = theirs[0] / seconds
        if dims <= MEAN_COLUMNS:
            narrow.append(case.name)
        reference = rivals["scikit-learn"]
        if reference and np.array_equal(reference[1], model.labels_):
            row["labels"] = "equal"
        elif reference and dims <= KD_TREE_COLUMNS and case.keys.get("metric") != "cosine":
            row["labels"] = bench.verdict("not scikit-learn's", "")
        else:
            row["labels"] = bench.verdict(fault_in(model, case.points), "sampled")
        yield row
    means = {
        f"x {name}": figure(geometric_mean(found[each] for each in narrow if each in found))
        for name, found in ratios.items()
        if found.keys() & narrow
    }
    yield {"set": f"geometric mean, to {MEAN_COLUMNS} columns", **means}
    if bench.plot:
        _draw(ratios, bench.plot)


def _draw(ratios: dict[str, dict[str, float]], path: Path) -> None:
    from matplotlib.figure import Figure

    sets = list(ratios["dbscan"] | ratios["scikit-learn"])
    picture = Figure(figsize=(7.5, 1.2 + 0.36 * len(sets)), layout="constrained")
    axes = picture.subplots()
    for offset, (name, found) in zip((-0.2, 0.2), ratios.items(), strict=True):
        places = [sets.index(each) + offset for each in found]
        bars = axes.barh(places, list(found.values()), 0.38, label=f"beside {name}")
        axes.bar_label(bars, fmt="%.0f", padding=2, fontsize=8)
    axes.set_yticks(range(len(sets)), sets, parse_math=False)
    axes.set(xscale="log", xlim=(1, None), xlabel="Times faster")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    picture.legend(loc="outside upper center", ncols=2, frameon=False)
    picture.savefig(path, dpi=110)


SUITES = {"peers": peers}
