"""From what the user asks for, to the list of jobs to run."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from mpi_cluster.command.config import load_config
from mpi_cluster.command.plan import Plan
from mpi_cluster.command.settings import Config, OutputSettings
from mpi_cluster.errors import UserError
from mpi_cluster.scaling.tiling import points_in, require_tileable, tiled
from mpi_cluster.tables.source import Source

STRONG, WEAK = "strong", "weak"
PARAMETERS = ("eps", "min_samples")  # that can be swept, as the number of points can


@dataclass(frozen=True)
class Campaign:
    config: str
    overrides: list[str]
    counts: list[int]  # of ranks or nodes, ascending
    threads: int
    repeats: int
    weak: bool
    sweeps: dict[str, list[float]]  # the values to try for points, eps and min_samples
    folder: Path


@dataclass(frozen=True)
class Trial:
    """One run of the main command."""

    study: str  # STRONG, WEAK, or the name of what is swept
    value: float | None  # of what is swept
    count: int
    repeat: int
    folder: Path

    @property
    def name(self) -> str:
        value = "" if self.value is None else f"-{self.value}"
        return f"{self.study}{value}-on-{self.count}-run-{self.repeat}"

    def file(self, suffix: str) -> Path:
        """Its config (.yaml), its result (.h5) or its output (.log)."""
        return self.folder / "runs" / f"{self.name}{suffix}"


def prepare(campaign: Campaign) -> list[Trial]:
    """Check the request, then write each trial's config and any tiled input."""
    folder = campaign.folder.absolute()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{campaign.folder} is not empty. Name a new folder with -o.")
    base, source = _planned(campaign, {})
    swept = {
        (key, value): _planned(campaign, {f"method.{key}": value})[0]
        for key in PARAMETERS
        for value in campaign.sweeps[key]
    }
    if campaign.weak or campaign.sweeps["points"]:
        require_tileable(base, source)
    points = points_in(source) if campaign.weak else 0
    (folder / "runs").mkdir(parents=True)

    def cases(count: int) -> Iterator[tuple[str, float | None, Config]]:
        yield STRONG, None, base
        if campaign.weak:
            yield WEAK, None, tiled(base, source, points * count // campaign.counts[0], folder)
        for rows in dict.fromkeys(campaign.sweeps["points"]):
            yield "points", rows, tiled(base, source, int(rows), folder)
        for (key, value), config in swept.items():
            yield key, value, config

    trials = []
    for repeat in range(1, campaign.repeats + 1):  # outermost, so that drift falls on all alike
        for count in campaign.counts:
            for study, value, config in cases(count):
                trials.append(Trial(study, value, count, repeat, folder))
                _write_config(trials[-1], config, campaign.threads)
    return trials


def _planned(campaign: Campaign, keys: dict[str, float]) -> tuple[Config, Source]:
    """The checked job with these keys, and with the campaign's output in place of the user's."""
    own = {"output": {"path": str(campaign.folder / "result.h5")}, **keys}
    kept = [each for each in campaign.overrides if each.partition("=")[0].strip() not in own]
    overrides = [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in own.items()]
    config = load_config(campaign.config, kept + overrides)
    plan = Plan.survey(config, campaign.config, None)
    # A plan moves the scale of angles from its config to its source, and a trial needs it back.
    return replace(plan.config, input=config.input), plan.source


def _write_config(trial: Trial, config: Config, threads: int) -> None:
    output = OutputSettings(str(trial.file(".h5")))
    config = replace(config, output=output, parallel=replace(config.parallel, threads=threads))
    trial.file(".yaml").write_text(config.to_yaml(), encoding="utf-8")
