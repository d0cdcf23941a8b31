"""One picture for each study."""

from itertools import groupby
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from mpi_cluster.scaling.measures import Case
from mpi_cluster.scaling.tables import study_title


def draw_study(path: Path, cases: list[Case], unit: str, cores: int | None) -> None:
    crowded = any(case.crowds(cores) for case in cases)
    figure = Figure((14, 4.4), layout="constrained")
    warning = f"\n(some runs have more ranks or threads than the {cores} cores)" if crowded else ""
    figure.suptitle(study_title(cases[0].study) + warning)
    speedup, efficiency, time = figure.subplots(1, 3)
    _gains(speedup, efficiency, cases, crowded)
    _scales(speedup, efficiency, sorted({case.count for case in cases}), unit)
    (_stages if cases[0].value is None else _sweep)(time, cases, unit)
    figure.savefig(path, dpi=130)


def _gains(speedup: Axes, efficiency: Axes, cases: list[Case], crowded: bool) -> None:
    """A line for each swept value."""
    for place, (value, runs) in enumerate(groupby(cases, lambda case: case.value)):
        line = list(runs)
        base, counts = line[0], [case.count for case in line]
        name = "" if value is None else f"{base.study} {value:,}, "
        for projected in [False, True] if crowded else [False]:
            style, how = (f"C{place}s--", "projected") if projected else (f"C{place}o-", "measured")
            gains = [case.speedup(base, projected) for case in line]
            speedup.plot(counts, gains, style, label=name + how)
            efficiency.plot(counts, [case.efficiency(base, projected) for case in line], style)


def _scales(speedup: Axes, efficiency: Axes, counts: list[int], unit: str) -> None:
    ideal = np.divide(counts, counts[0])
    speedup.plot(counts, ideal, ":", color="grey", label="ideal")
    speedup.set(yscale="log", ylabel="speedup")
    low = speedup.get_ylim()[0]  # ranks may slow a small job down
    speedup.set_yticks([*0.5 ** np.arange(1, -np.log2(low)), *ideal])
    speedup.yaxis.set_major_formatter("{x:.4g}")
    speedup.legend()
    efficiency.axhline(1, linestyle=":", color="grey")
    efficiency.set(ylim=(0, None), ylabel="efficiency")
    efficiency.yaxis.set_major_formatter(PercentFormatter(1))
    for axes in (speedup, efficiency):
        axes.set(xscale="log", xlabel=unit)
        axes.set_xticks(counts, list(map(str, counts)))
        axes.minorticks_off()


def _stages(axes: Axes, cases: list[Case], unit: str) -> None:
    names = dict.fromkeys(name for case in reversed(cases) for name in case.median.stages)
    labels, bottom = [str(case.count) for case in cases], np.zeros(len(cases))
    for place, name in enumerate(names):
        seconds = [case.median.stages.get(name, 0.0) for case in cases]
        axes.bar(labels, seconds, bottom=bottom, label=name, color=colormaps["tab20"](place % 20))
        bottom += seconds
    axes.set(xlabel=unit, ylabel="seconds, on the slowest rank")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize="small", reverse=True)


def _sweep(axes: Axes, cases: list[Case], unit: str) -> None:
    study = cases[0].study
    for count in sorted({case.count for case in cases}):
        line = [case for case in cases if case.count == count]
        values = [case.median.points if study == "points" else case.value for case in line]
        axes.plot(np.array(values), [case.median.seconds for case in line], "o-", label=str(count))
    axes.set(xlabel=study, ylabel="seconds", ylim=(0, None))
    axes.legend(title=unit)
