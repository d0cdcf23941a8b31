"""Running all trials and writing down what came of them, however many fail."""

import shutil
import sys
from contextlib import closing
from pathlib import Path

from mpi_cluster.scaling.measures import Measurement, Outcomes, by_study, disagreeing
from mpi_cluster.scaling.plots import draw_study
from mpi_cluster.scaling.runners import Runner
from mpi_cluster.scaling.tables import study_text, write_runs
from mpi_cluster.scaling.trials import Campaign, Trial, prepare


def run_campaign(campaign: Campaign, runner: Runner) -> bool:
    """Whether every trial succeeded, and like trials gave like labels."""
    trials = prepare(campaign)
    outcomes: Outcomes = {}
    print(f"Running {len(trials)} jobs, with their logs in {campaign.folder}/runs", file=sys.stderr)
    try:
        with closing(runner.run(trials)) as ended:
            for trial in ended:
                outcomes[trial] = measure = _collect(trial)
                write_runs(campaign.folder / "runs.csv", outcomes, runner.unit)
                outcome = f"{measure.seconds:.3f} s" if measure else f"failed: {_cause(trial)}"
                print(f"[{len(outcomes)}/{len(trials)}] {trial.name}: {outcome}", file=sys.stderr)
    finally:
        shutil.rmtree(campaign.folder / "inputs", ignore_errors=True)
        _publish(campaign.folder, outcomes, runner)
    return all(outcomes.values()) and not disagreeing(outcomes)


def _collect(trial: Trial) -> Measurement | None:
    """A result appears whole or not at all. Once measured it goes, for there are many."""
    if not trial.file(".h5").exists():
        return None
    measure = Measurement.of(trial)
    trial.file(".h5").unlink()
    return measure


def _cause(trial: Trial) -> str:
    log = trial.file(".log")
    lines = log.read_text(errors="replace").strip().splitlines() if log.exists() else []
    return next((line for line in lines if "error" in line), lines[-1] if lines else "no output")


def _publish(folder: Path, outcomes: Outcomes, runner: Runner) -> None:
    parts, fewest = [], min((trial.count for trial in outcomes), default=0)
    for study, cases in by_study(outcomes).items():
        parts.append(study_text(cases, runner.unit, runner.cores))
        draw_study(folder / f"{study}.png", cases, runner.unit, runner.cores)
    bases = [it.seconds for trial, it in outcomes.items() if it and trial.count == fewest]
    if bases and max(bases) < 1:
        parts.append(
            f"The jobs take under a second on the fewest {runner.unit}, too little to gain by "
            "more. Use a larger input, or tile this one with --sizes 1e7."
        )
    if different := [trial.name for trial in disagreeing(outcomes)]:
        parts.append(f"FAULT: the labels differ from the first run's in {', '.join(different)}.")
    elif parts:
        parts.append("All runs on the same points and parameters gave the same labels.")
    if failed := [trial.name for trial, measure in outcomes.items() if measure is None]:
        parts.append(f"Failed, with their logs in runs/: {', '.join(failed)}.")
    text = "\n\n".join(parts) + "\n"
    (folder / "tables.md").write_text(text)
    print(f"{text}\nThe tables, plots and runs.csv are in {folder}")
