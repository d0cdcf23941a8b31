"""What a trial's result says about its time, and the summary of repeated trials."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np

from mpi_cluster.formats.reader import row_ranges
from mpi_cluster.scaling.trials import WEAK, Trial
from mpi_cluster.storage.contents import Sliceable
from mpi_cluster.storage.result import open_result

BANDWIDTH = 1.25e9  # bytes a second that a projection allows each rank: 10 Gbit/s


@dataclass(frozen=True)
class Measurement:
    ranks: int
    threads: int
    points: int
    clusters: int
    labels: str  # a digest
    stages: dict[str, float]  # seconds, on the rank that took longest
    cpu_seconds: float  # summed over the stages, each on its busiest rank
    bytes_sent: int  # by the rank that sent most
    peak_memory: int

    @classmethod
    def of(cls, trial: Trial) -> "Measurement":
        with open_result(trial.file(".h5")) as result:
            run = result.run
            slowest = run.seconds[run.seconds.sum(axis=1).argmax()]
            return cls(
                run.ranks,
                int(run.threads.max()),
                result.points,
                result.count,
                _digest(result.labels),
                dict(zip(run.stages, slowest.tolist(), strict=True)),
                float(run.cpu_seconds.max(axis=0).sum()),
                int(run.bytes_sent.max()),
                int(run.peak_memory.max()),
            )

    @property
    def seconds(self) -> float:
        return sum(self.stages.values())

    @property
    def projected_seconds(self) -> float:
        """If each thread had a core of its own."""
        return self.cpu_seconds / self.threads + self.bytes_sent / BANDWIDTH


Outcomes = dict[Trial, Measurement | None]  # None for a trial that failed


@dataclass(frozen=True)
class Case:
    """The repeats of one trial that succeeded, quickest first."""

    study: str
    value: float | None
    count: int
    repeats: list[Measurement]

    @property
    def median(self) -> Measurement:
        """Of an even number, the times are the mean of the middle two runs'."""
        low, high = (self.repeats[(len(self.repeats) - back) // 2] for back in (1, 0))
        stages = {
            name: (low.stages.get(name, 0) + high.stages.get(name, 0)) / 2
            for name in low.stages | high.stages
        }
        return replace(low, stages=stages, cpu_seconds=(low.cpu_seconds + high.cpu_seconds) / 2)

    def crowds(self, cores: int | None) -> bool:
        return cores is not None and self.median.ranks * self.median.threads > cores

    def base_among(self, study: list["Case"]) -> "Case":
        """The same job on the fewest ranks."""
        return next(case for case in study if case.value == self.value)

    def speedup(self, base: "Case", projected: bool = False) -> float:
        """In weak scaling it is scaled by the growth of the work."""
        growth = self.count / base.count if self.study == WEAK else 1
        if projected:
            return growth * base.median.projected_seconds / self.median.projected_seconds
        return growth * base.median.seconds / self.median.seconds

    def efficiency(self, base: "Case", projected: bool = False) -> float:
        return self.speedup(base, projected) * base.count / self.count


def by_study(outcomes: Outcomes) -> dict[str, list[Case]]:
    """Each study's cases, by value and then by count."""
    repeats: dict[tuple[str, float | None, int], list[Measurement]] = {}
    for trial in sorted(outcomes, key=lambda trial: (trial.value or 0, trial.count)):
        if measure := outcomes[trial]:
            repeats.setdefault((trial.study, trial.value, trial.count), []).append(measure)
    studies: dict[str, list[Case]] = {}
    for (study, value, count), measures in repeats.items():
        measures.sort(key=lambda measure: measure.seconds)
        studies.setdefault(study, []).append(Case(study, value, count, measures))
    return studies


def disagreeing(outcomes: Outcomes) -> list[Trial]:
    """The trials whose labels differ from an earlier one's on the same points and parameters."""
    first: dict[tuple[str, float | None], str] = {}
    return [
        trial
        for trial, measure in outcomes.items()
        if measure and first.setdefault(_job_of(trial), measure.labels) != measure.labels
    ]


def _job_of(trial: Trial) -> tuple[str, float | None]:
    return trial.study, trial.count if trial.study == WEAK else trial.value


def _digest(labels: Sliceable) -> str:
    digest = hashlib.sha256()
    for start, stop in row_ranges(len(labels), 8):
        digest.update(labels[start:stop].astype(np.int64).tobytes())
    return digest.hexdigest()[:16]
