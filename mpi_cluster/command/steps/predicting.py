"""`mpi-cluster predict`: a stored result labels the rows, in place of a clustering of their own."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mpi_cluster import pipeline
from mpi_cluster.base.arrays import LEFT_OUT, NOISE, Array, Floats, Ints, even_starts, label_type
from mpi_cluster.base.run_log import RunLog
from mpi_cluster.base.wording import counted
from mpi_cluster.clusters.clustering import ASSIGNED, Clustering
from mpi_cluster.clusters.origins import origins_of
from mpi_cluster.clusters.prediction import Fit, Prediction
from mpi_cluster.clusters.table import ClusterTable
from mpi_cluster.command.grouping import output_names
from mpi_cluster.command.outcome import Outcome
from mpi_cluster.command.reading import Share, read_share
from mpi_cluster.command.steps.base import Step
from mpi_cluster.errors import UserError
from mpi_cluster.formats.files import checksum
from mpi_cluster.methods.base import Method
from mpi_cluster.parallel.file_access import FileAccess
from mpi_cluster.parallel.route import Route, fetch
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.groups import UNKNOWN, Coded, Groups
from mpi_cluster.storage.contents import ORIGIN
from mpi_cluster.storage.result import DatasetShapes, read_rows
from mpi_cluster.storage.writer import storable
from mpi_cluster.tables.screening import Screening

STORED = "stored clusters"  # the table in which `clustering` leaves their groups for `run`


@dataclass(frozen=True)
class PredictStep(Step):
    result: Path
    screening: Screening  # of the result's own input
    count: int  # of its clusters
    values: dict[str, Any]  # its /method
    datasets: DatasetShapes
    stamps: dict[str, int]  # of the result and of that input's files, as they were surveyed
    notes: list[str]

    @property
    def files(self) -> list[str]:
        return [*self.stamps, *self.screening.source.readers]

    def is_seen(self) -> bool:
        """Whether this process has the files that were surveyed."""
        try:
            return all(checksum(path, False) == stamp for path, stamp in self.stamps.items())
        except OSError:
            return False

    def clustering(self, share: Share, method: Method, scale: Floats | None) -> Clustering:
        """With the stored clusters' numbers, of which some may get no row. Collective."""
        cloud = pipeline.checked(share.cloud, scale)
        labels = np.full(len(cloud.points), NOISE, label_type(self.count))
        found = Clustering(labels, self.count, facts={ORIGIN: storable(str(self.result))})
        if not self.count:
            return found
        with cloud.log.stage("read the fit"):
            fitted, fit = self._fit(share, method, scale)
            groups = _matched_groups(fitted, share)
            if fitted.groups:
                owners = origins_of(fit.cloud, fit.labels, self.count)["group"]
                names = output_names(fitted.source, fitted.groups.names_of(cloud.comm, owners))
                found.tables[STORED] = {"group": names}
            del fitted
        with cloud.log.stage("predict"):
            if cloud.total and cloud.columns:
                self._label_apart(method, fit, cloud, groups, labels)
            elif cloud.total:
                labels[:] = Prediction(method.rule, fit).labels_of(cloud)
        return found

    def place_empty(self, access: FileAccess, table: ClusterTable) -> None:
        """A cluster with no new row stays at its stored centre. Collective."""
        empty, centres = table.size == 0, self._slice(access, "clusters/centroid")
        for column in (table.centroid, table.lower, table.upper):
            column[empty] = centres[empty]

    def run(self, outcome: Outcome) -> None:
        """Each cluster keeps its group."""
        outcome.origins.update(outcome.clustering.tables.pop(STORED, {}))

    def _fit(self, beside: Share, method: Method, scale: Floats | None) -> tuple[Share, Fit]:
        access, cloud = beside.access, beside.cloud
        share = read_share(self.screening, access, RunLog(), cloud.threads)
        labels = self._slice(access, "labels")
        kept = np.ones(len(labels), bool) if share.kept.mask is None else share.kept.mask
        faulty = access.proxy == access.comm.rank and not self.is_seen()
        if cloud.comm.total(faulty or not np.array_equal(kept, labels != LEFT_OUT)):
            raise UserError(
                f"{self.result} no longer fits its input: one has just changed, or other rows are "
                "now left out. Cluster that input again."
            )
        by_row = {
            name: share.kept.only(self._slice(access, name))
            for name in ("core", ASSIGNED)
            if name in self.datasets
        }
        labels = share.kept.only(labels)
        if ASSIGNED in by_row:
            labels[by_row[ASSIGNED]] = NOISE
        tables = {name: self._slice(access, name) for name in method.rule_tables or ()}
        fitted, space = pipeline.checked(share.cloud, scale), method.space(cloud.dims).scaled(scale)
        return share, Fit(fitted, space, labels, self.values, by_row.get("core"), tables)

    def _label_apart(
        self, method: Method, fit: Fit, cloud: Cloud, groups: Ints | None, labels: Array
    ) -> None:
        """Fill in the `labels` of points with groups or times."""
        asked = np.arange(len(labels)) if groups is None else np.flatnonzero(groups != UNKNOWN)
        if strangers := cloud.total - cloud.comm.total(len(asked)):
            cloud.log.warn(
                f"{self.result.name} has no such group as that of {counted(strangers, 'row')}. "
                "Such rows are noise."
            )
        fit.space.embed(cloud, lazily=True)  # refuses a faulty row by its own number
        both = _joined(fit.cloud, replace(cloud, groups=groups), asked)
        held = len(fit.labels)
        embedded, space = method.measured(both, Clustering(fit.labels, 0, chosen=self.values))
        fitted, asker = (
            replace(
                embedded.bare_part(rows), groups=None if both.groups is None else both.groups[rows]
            )
            for rows in np.split(np.arange(len(both.points)), [held])
        )
        del both, embedded
        fitted = replace(fitted, weights=fit.cloud.weights, heights=fit.cloud.heights)
        prediction = Prediction(method.rule, replace(fit, cloud=fitted, space=space), embedded=True)
        labels[asked] = prediction.labels_of(asker, embedded=True)

    def _slice(self, access: FileAccess, name: str) -> Array:
        """This rank's rows of one of the result's datasets. Collective."""
        (rows, *width), dtype = self.datasets[name]
        return access.deal(
            even_starts(rows, access.comm.size),
            lambda start, stop: {name: read_rows(self.result, name, start, stop)},
            lambda count: {name: np.empty((count, *width), dtype)},
        )[name]


def _joined(fitted: Cloud, new: Cloud, rows: Ints) -> Cloud:
    """Each rank's fitted points, and then some of its new ones."""
    columns: dict[str, Any] = {
        name: np.concatenate([getattr(fitted, name), getattr(new, name)[rows]])
        for name in ("points", "groups", "times")
        if getattr(new, name) is not None
    }
    return replace(new, starts=new.comm.starts(len(columns["points"])), **columns)


def _matched_groups(fitted: Share, new: Share) -> Ints | None:
    """For each new point, the fitted group of the same name, or UNKNOWN. Collective."""
    if fitted.groups is None or new.groups is None or new.cloud.groups is None:
        return None
    comm = new.cloud.comm
    theirs, ours = (
        output_names(fitted.source, fitted.groups.names),
        output_names(new.source, new.groups.names),
    )
    if {theirs.dtype.kind, ours.dtype.kind} & set("SO"):  # the other file may have only numbers
        theirs, ours = (it if it.dtype == object else it.astype("S") for it in (theirs, ours))
    known, places = Groups.of(comm, Coded(theirs, np.arange(len(theirs))))
    route = Route.to_holders(comm, known.starts, places)
    numbers = np.empty(len(known.names), np.int64)
    own = fitted.groups.starts[comm.rank] + np.arange(len(theirs))
    numbers[route.forward(places) - known.starts[comm.rank]] = route.forward(own)
    found = known.numbers_of(comm, Coded(ours, np.arange(len(ours))))
    found = np.where(found == UNKNOWN, UNKNOWN, fetch(comm, known.starts, found, numbers))
    return fetch(comm, new.groups.starts, new.cloud.groups, found)
