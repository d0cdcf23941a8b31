"""What a result file holds, as Python objects. docs/result-format.md describes each field."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

from mpi_cluster.base.arrays import Array, Floats, Ints

FIRST_FORMAT, SECOND_FORMAT, FORMAT_VERSION = 1, 2, 3
DATE_UNIT = "time_unit_since_1970"  # an attribute of whole numbers that are dates
TIME_ZONE = "time_zone"  # another attribute of dates, if they have a zone
ORIGIN = "predicted_from"  # in the /method of a result that holds predicted labels
TEXTS_GROUP = "texts"  # under it, the bytes of each dataset that holds only their spans


class Sliceable(Protocol):
    """An array that stays in its file until it is sliced."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: Any) -> Array: ...


Values = TypeVar("Values", bound=Sliceable)  # a NumPy array, or one left in the file


@dataclass(frozen=True)
class Clusters(Generic[Values]):
    """One row per cluster, in input units."""

    size: Values
    centroid: Values
    lower: Values
    upper: Values
    group: Values | None = None  # the group's value, not its number
    first_time: Values | None = None
    last_time: Values | None = None
    # With `output.shape`, in the unit of eps:
    radius: Values | None = None
    peak_row: Values | None = None
    peak: Values | None = None  # in input units
    area: Values | None = None
    length: Values | None = None
    width: Values | None = None
    heading: Values | None = None
    duration: Values | None = None
    # With `method.overdensity`:
    so_radius: Values | None = None
    so_mass: Values | None = None
    # With `output.tracks`:
    next: Values | None = None
    track: Values | None = None


@dataclass(frozen=True)
class Groups(Generic[Values]):
    """Each input row's group number; and for each number, the group's own value and counts."""

    of_row: Values
    name: Values
    size: Values
    clusters: Values
    noise: Values


@dataclass(frozen=True)
class Sweep(Generic[Values]):
    """One row per listed value. The `values` are attributes too, such as `eps`."""

    key: str  # the method's key that was given the list
    values: dict[str, Array]  # of that key first, and of any that follow from it
    labels: Values
    clusters: Ints
    noise: Ints
    largest: Ints  # the size of the largest cluster

    def __getattr__(self, name: str) -> Array:
        if name not in vars(self).get("values", ()):
            raise AttributeError(name)
        return self.values[name]


@dataclass(frozen=True)
class Members(Generic[Values]):
    """The members of cluster c are `ids[offsets[c]:offsets[c + 1]]`."""

    offsets: Values
    ids: Values


@dataclass(frozen=True)
class Attached(Generic[Values]):
    """Particles of another type, which took the labels of the halos."""

    labels: Values
    members: Members[Values] | None


@dataclass(frozen=True)
class StoredCondensedTree(Generic[Values]):
    """One row per cluster of HDBSCAN's hierarchy, selected or not; the root is first."""

    parent: Values
    birth: Values
    death: Values
    size: Values
    stability: Values
    label: Values


@dataclass(frozen=True)
class StoredHierarchy:
    """The FCHO hierarchy."""

    linkage: Floats
    leaves: Ints
    q: Floats
    dimensions: Floats


@dataclass(frozen=True)
class Run:
    """How the job went. Arrays have one row per rank."""

    ranks: int
    io: str
    stages: list[str]
    seconds: Floats  # (ranks, stages)
    cpu_seconds: Floats
    threads: Ints
    points: Ints
    halo: Ints
    bytes_sent: Ints
    peak_memory: Ints  # bytes
    instruction_set: list[str]
    notes: list[str]
    warnings: list[str]
    layout: dict[str, Array]  # histograms, breakpoints and blocks, where the job has them


@dataclass(frozen=True)
class Result(Generic[Values]):
    path: Path
    count: int  # of clusters
    noise: int
    method: dict[str, Any]  # its name, the parameters used, and other scalars that it found
    labels: Values = field(repr=False)
    core: Values | None = field(repr=False)
    clusters: Clusters[Values] = field(repr=False)
    found: dict[str, Values] = field(repr=False)
    automatic: list[str] = field(repr=False)  # the parameters that the method chose
    hierarchy: StoredHierarchy | None = field(repr=False)
    run: Run = field(repr=False)
    version: str = field(repr=False)
    config: dict[str, Any] = field(repr=False)
    column_names: list[str] = field(repr=False)
    fingerprint: str = field(repr=False)  # of the input
    probabilities: Values | None = field(default=None, repr=False)
    outlier_scores: Values | None = field(default=None, repr=False)
    assigned: Values | None = field(default=None, repr=False)  # by `noise: assign`
    condensed_tree: StoredCondensedTree[Values] | None = field(default=None, repr=False)
    left_out: dict[str, int] = field(default_factory=dict)  # rows, by cause
    statistics: dict[str, Values] = field(default_factory=dict, repr=False)  # as z_mean
    members: Members[Values] | None = field(default=None, repr=False)
    groups: Groups[Values] | None = field(default=None, repr=False)
    time_zone: str | None = field(default=None, repr=False)  # of the times, which are in UTC
    zones: dict[str, str] = field(default_factory=dict, repr=False)  # of each column that has one
    sweep: Sweep[Values] | None = field(default=None, repr=False)
    attached: dict[str, Attached[Values]] = field(default_factory=dict, repr=False)

    @property
    def points(self) -> int:
        """The rows that were clustered."""
        return len(self.labels) - sum(self.left_out.values())
