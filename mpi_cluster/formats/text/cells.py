"""What one cell of a text table says."""

import re

from mpi_cluster.base.texts import MISSING_WORDS

WHOLE = re.compile(r"[-+]?\d{1,39}")  # up to 128 bits
# Wider than what is read: a column of these is meant as numbers, and must not pass for text.
NUMBER_LIKE = re.compile(
    r"[-+\u2212(]?[$€£]?(\d+([.,' \u00a0\u202f]\d{3})*([.,]\d*)?|[.,]\d+|inf(inity)?)"
    r"([ed][-+\u2212]?\d+)?[-)%]?",
    re.IGNORECASE,
)
MAYBE_THOUSANDS = re.compile(r"[-+\u2212]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*")


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING_WORDS


def looks_numeric(cell: str) -> bool:
    return NUMBER_LIKE.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    return not is_missing(cell) and not looks_numeric(cell)


def parse_number(cell: str, decimal: str) -> int | float:
    """The cell's value, NaN if it is missing. Raises `ValueError` for anything else."""
    if is_missing(cell):
        return float("nan")
    plain = cell.replace("\u2212", "-")
    if WHOLE.fullmatch(plain) and abs(int(plain)) < 2**63:
        return int(plain)
    if "_" in plain or ("." if decimal == "," else ",") in plain:
        raise ValueError(cell)
    return float(plain.replace(",", "."))
