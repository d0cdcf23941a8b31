"""From what the user asks for, to the list of jobs to run."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from mpi_cluster.command.config import load_config
from mpi_cluster.command.settings import Config, OutputSettings
from mpi_cluster.errors import UserError
from mpi_cluster.formats.survey import survey_input
from mpi_cluster.scaling.tiling import points_in, require_tileable, tiled

STRONG, WEAK = "strong", "weak"


@dataclass(frozen=True)
class Request:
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


def prepare(request: Request) -> list[Trial]:
    """Check the request, then write each trial's config and any tiled input."""
    base = load_config(request.config, request.overrides)
    source = survey_input(base.input)
    swept = {
        (key, value): _with_parameter(request, key, value)
        for key in ("eps", "min_samples")
        for value in request.sweeps[key]
    }
    if request.weak or request.sweeps["points"]:
        require_tileable(base, source)
    points = points_in(source) if request.weak else 0
    folder = request.folder.absolute()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{request.folder} is not empty. Name a new folder with -o.")
    (folder / "runs").mkdir(parents=True)

    def cases(count: int) -> Iterator[tuple[str, float | None, Config]]:
        yield STRONG, None, base
        if request.weak:
            yield WEAK, None, tiled(base, source, points * count // request.counts[0], folder)
        for rows in dict.fromkeys(request.sweeps["points"]):
            yield "points", rows, tiled(base, source, int(rows), folder)
        for (key, value), config in swept.items():
            yield key, value, config

    trials = []
    for repeat in range(1, request.repeats + 1):  # outermost, so that drift falls on all alike
        for count in request.counts:
            for study, value, config in cases(count):
                trials.append(Trial(study, value, count, repeat, folder))
                _write_config(trials[-1], config, request.threads)
    return trials


def _with_parameter(request: Request, key: str, value: float) -> Config:
    others = [each for each in request.overrides if each.partition("=")[0] != f"method.{key}"]
    return load_config(request.config, [*others, f"method.{key}={value}"])


def _write_config(trial: Trial, config: Config, threads: int) -> None:
    output = OutputSettings(str(trial.file(".h5")))
    config = replace(config, output=output, parallel=replace(config.parallel, threads=threads))
    trial.file(".yaml").write_text(config.to_yaml(), encoding="utf-8")
