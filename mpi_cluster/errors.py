"""The errors, and the one warning, that users are meant to see."""

CHANGED = "It has changed since the job began. Run the job again."  # of an input file


class UserError(ValueError):
    """The user's mistake. Its message names the cause and the cure; commands exit with 2.

    Raise it on every rank alike, or inside `Comm.agreeing`, so that no rank is left waiting.
    """


class RowError(UserError):
    """A fault in one row, counted over all ranks. `fault` goes on from "Row 7"."""

    def __init__(self, row: int, fault: str) -> None:
        super().__init__(int(row), fault)
        self.row, self.fault = int(row), fault

    def __str__(self) -> str:
        return f"Row {self.row} {self.fault}"


class ClusteringWarning(UserWarning):
    """The result is right for the parameters, but probably not what was wanted."""
