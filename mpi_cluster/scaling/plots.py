"""One picture for each study."""

from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from mpi_cluster.scaling.measures import Case
from mpi_cluster.scaling.tables import title


def draw(path: Path, cases: list[Case], unit: str, cores: int | None) -> None:
    sweep = cases[0].value is not None
    crowded = any(case.crowds(cores) for case in cases)
    figure = Figure((6.5 if sweep else 14, 4.4), layout="constrained")
    warning = f"\n(some runs have more ranks or threads than the {cores} cores)" if crowded else ""
    figure.suptitle(title(cases[0].study) + warning)
    if sweep:
        _sweep(figure.add_subplot(), cases, unit)
    else:
        speedup, efficiency, stages = figure.subplots(1, 3)
        _gains(speedup, efficiency, cases, crowded)
        _stages(stages, cases)
        for axes in figure.axes:
            axes.set_xlabel(unit)
    figure.savefig(path, dpi=130)


def _gains(speedup: Axes, efficiency: Axes, cases: list[Case], crowded: bool) -> None:
    base, counts = cases[0], [case.count for case in cases]
    speedup.plot(counts, np.divide(counts, base.count), ":", color="grey", label="ideal")
    efficiency.axhline(1, linestyle=":", color="grey")
    for projected in [False, True] if crowded else [False]:
        style, label = ("s--", "projected") if projected else ("o-", "measured")
        speedup.plot(counts, [case.speedup(base, projected) for case in cases], style, label=label)
        efficiency.plot(counts, [case.efficiency(base, projected) for case in cases], style)
    speedup.set_yscale("log", base=2)
    speedup.yaxis.set_major_formatter("{x:g}")
    speedup.set_ylabel("speedup")
    speedup.legend()
    efficiency.set_ylim(bottom=0)
    efficiency.yaxis.set_major_formatter(PercentFormatter(1))
    efficiency.set_ylabel("efficiency")
    for axes in (speedup, efficiency):
        axes.set_xscale("log", base=2)
        axes.set_xticks(counts, list(map(str, counts)))
        axes.minorticks_off()


def _stages(axes: Axes, cases: list[Case]) -> None:
    names = dict.fromkeys(name for case in reversed(cases) for name in case.median.stages)
    labels, bottom = [str(case.count) for case in cases], np.zeros(len(cases))
    for place, name in enumerate(names):
        seconds = [case.median.stages.get(name, 0.0) for case in cases]
        axes.bar(labels, seconds, bottom=bottom, label=name, color=colormaps["tab20"](place % 20))
        bottom += seconds
    axes.set_ylabel("seconds, on the slowest rank")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize="small", reverse=True)


def _sweep(axes: Axes, cases: list[Case], unit: str) -> None:
    study = cases[0].study
    for count in sorted({case.count for case in cases}):
        line = [case for case in cases if case.count == count]
        values = [case.median.points if study == "points" else case.value for case in line]
        axes.plot(np.array(values), [case.median.seconds for case in line], "o-", label=str(count))
    axes.set(xlabel=study, ylabel="seconds", ylim=(0, None))
    axes.legend(title=unit)
