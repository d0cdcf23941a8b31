"""Telling a text table's footer, such as export details, from last rows that are only faulty."""

from itertools import dropwhile, takewhile

from mpi_cluster.formats.text.cells import is_word, looks_numeric
from mpi_cluster.formats.text.layout import SPACES, TextLayout, split_rows


def footer_length(tail: list[str], layout: TextLayout) -> int:
    """How many of a file's last lines are details, with any blank lines among and below them."""
    places = [place for place, numeric in enumerate(layout.numeric) if numeric]

    def cells_of(line: str) -> list[str]:
        return next((row.cells for row in split_rows([line], layout.separator)), [])

    def numbers(cells: list[str]) -> int:
        return sum(looks_numeric(cells[place]) for place in places if place < len(cells))

    def may_be_detail(line: str) -> bool:
        cells = cells_of(line)
        if line.count('"') % 2:  # the end of a cell of several lines
            return False
        first = next(filter(None, cells), "")
        return not first or (is_word(first) and 2 * numbers(cells) <= len(places))

    def fits_the_table(cells: list[str]) -> bool:
        return len(cells) == len(layout.names) and not any(is_word(cells[p]) for p in places)

    def is_plainly_detail(line: str) -> bool:
        cells = cells_of(line)
        label = next(filter(None, cells), "")
        text = " ".join(cells) if layout.separator == SPACES else label
        phrase = label[:1].isalpha() and (":" in text or (" " in text and not numbers(cells)))
        return not label or (phrase and not fits_the_table(cells))

    # Of the last lines that could be details, those below a blank line are. Those above it must
    # plainly be, or else they are rows, whose faults are then refused.
    length = len(list(takewhile(may_be_detail, reversed(tail))))
    if length == len(tail):
        return 0
    # A blank line sets details apart, unless the rows too are set apart so.
    spaced = not all(any(cells_of(line)) for line in tail[: len(tail) - length][-2:])
    apart = list(dropwhile(any, map(cells_of, tail[len(tail) - length :])))
    if spaced or all(fits_the_table(cells) and numbers(cells) for cells in apart if any(cells)):
        apart = []
    above = tail[len(tail) - length : len(tail) - len(apart)]
    length = len(apart) + len(list(takewhile(is_plainly_detail, reversed(above))))
    return len(list(dropwhile(lambda line: not any(cells_of(line)), tail[len(tail) - length :])))
