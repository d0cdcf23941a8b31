"""The papers' experiments, one module a paper.

A module has `PAPER`, its citation, and `run(data)`, which yields rows. `data` is the folder of
third-party sets, or None; an experiment that needs a missing set yields a row that says so.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    experiment: str
    paper: str  # the paper's figure or claim
    ours: str  # as measured by this run
    reproduced: bool | None  # by a test of the measurement; None where it could not be run
    remark: str = ""
