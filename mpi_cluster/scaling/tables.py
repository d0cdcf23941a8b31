"""The measurements as a CSV file, and as Markdown tables."""

import csv
from dataclasses import asdict, fields
from pathlib import Path

from mpi_cluster.scaling.measures import BANDWIDTH, Case, Measurement, Outcomes
from mpi_cluster.scaling.trials import PARAMETERS, STRONG, WEAK


def write_runs(path: Path, outcomes: Outcomes, unit: str) -> None:
    """One row per run, failed ones too."""
    stages = {name: 0 for each in outcomes.values() if each for name in each.stages}
    figures = [field.name for field in fields(Measurement) if field.name != "stages"]
    names = ["study", "value", unit, "repeat", "status", "seconds", *figures]
    names += [f"seconds_{name}" for name in stages]
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(names)), extrasaction="ignore")
        writer.writeheader()
        for trial, measure in outcomes.items():
            row = {**asdict(trial), unit: trial.count, "status": "ok" if measure else "failed"}
            if measure:
                row |= {**asdict(measure), "seconds": measure.seconds}
                row |= {f"seconds_{name}": seconds for name, seconds in measure.stages.items()}
            writer.writerow(row)


def study_title(study: str) -> str:
    return f"{study.capitalize()} scaling" if study in (STRONG, WEAK) else f"Time against {study}"


def study_text(cases: list[Case], unit: str, cores: int | None) -> str:
    rows = []
    for case in cases:
        base, times = case.base_among(cases), [each.seconds for each in case.repeats]
        share = case.median.seconds / base.median.seconds
        rows.append(
            {
                unit: f"{case.count}{'*' if case.crowds(cores) else ''}",
                **_job(case),
                "time (s)": f"{case.median.seconds:.3f}",
                "range (s)": f"{min(times):.3f} to {max(times):.3f}",
                f"share of the fewest {unit}' time": f"{share:.0%}",
                **_gains(case, base, projected=False),
                "clusters": f"{case.median.clusters:,}",
            }
        )
    parts = [f"## {study_title(cases[0].study)}", markdown_table(rows)]
    if any(case.crowds(cores) for case in cases):
        parts.append(f"\\* Ranks or threads outnumber the {cores} cores here, and so take turns.")
        parts += _projection(cases, unit)
    return "\n\n".join(parts)


def _projection(cases: list[Case], unit: str) -> list[str]:
    rows = [
        {
            unit: str(case.count),
            **({} if case.value is None else _job(case)),
            "CPU time (s)": f"{case.median.cpu_seconds:.3f}",
            "sent (MB)": f"{case.median.bytes_sent / 1e6:.1f}",
            "projected time (s)": f"{case.median.projected_seconds:.3f}",
            **_gains(case, case.base_among(cases), projected=True),
        }
        for case in cases
    ]
    basis = (
        "Projected, not measured: with a core for each thread, from the busiest rank's CPU time "
        f"in each stage and its bytes sent at {BANDWIDTH / 1e9:g} GB/s. It leaves out latency and "
        "waits for storage, and includes any CPU time that MPI spent waiting."
    )
    return [basis, markdown_table(rows)]


def _job(case: Case) -> dict[str, str]:
    parameter = {case.study: str(case.value)} if case.study in PARAMETERS else {}
    return parameter | {"points": f"{case.median.points:,}"}


def _gains(case: Case, base: Case, projected: bool) -> dict[str, str]:
    prefix = "projected " if projected else ""
    return {
        f"{prefix}speedup": f"{case.speedup(base, projected):.2f}",
        f"{prefix}efficiency": f"{case.efficiency(base, projected):.0%}",
    }


def markdown_table(rows: list[dict[str, str]]) -> str:
    widths = [max(len(name), *(len(row[name]) for row in rows)) for name in rows[0]]
    rule = [":".rjust(width, "-") for width in widths]
    lines = [list(rows[0]), rule, *(list(row.values()) for row in rows)]
    return "\n".join(f"| {' | '.join(map(str.rjust, line, widths))} |" for line in lines)
