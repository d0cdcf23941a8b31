"""How a text table is laid out, as seen in its first lines: separator, header, decimal mark.

Where the lines can be read in two ways, the user is asked. Whatever is settled here is then
enforced on every row of the file.
"""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from mpi_cluster.errors import UserError
from mpi_cluster.formats.reader import Findings
from mpi_cluster.formats.text.cells import MAYBE_THOUSANDS, is_missing, is_word, looks_numeric

SPACES = " "  # as a separator, any run of blanks
COMMENT_MARKS = ("#", "//", "%")


class Row(NamedTuple):
    line: int  # on which it starts, from 1
    last_line: int
    cells: list[str]


@dataclass(frozen=True)
class TextLayout:
    separator: str
    decimal: str
    named: bool
    names: list[str]  # "0", "1", ... where there is no header
    numeric: list[bool]
    lines_above: int  # the title and the header
    announced: int | None  # the count of points that a .pts file starts with
    sample: list[Row]  # the first rows
    misfit_header: range  # its lines, if a cell added to it would not stand over a new column


def split_rows(
    lines: Iterable[str], separator: str, lines_before: int = 0, strict: bool = False
) -> Iterator[Row]:
    """Every row, blank ones too, with its cells stripped."""
    if separator == SPACES:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    done = lines_before
    try:
        for cells in reader:
            yield Row(done + 1, lines_before + reader.line_num, [cell.strip() for cell in cells])
            done = lines_before + reader.line_num
    except csv.Error as error:
        if strict:
            raise UserError(
                f"Line {done + 1} has a quotation mark that is not closed at the end of its cell "
                f"({error}). Close it or remove it."
            ) from None


def find_layout(head: list[str], decimal: str | None, findings: Findings) -> TextLayout:
    separator = _separator(head)
    rows = [row for row in split_rows(head, separator) if any(row.cells)]
    data = _data_rows(rows)
    if not data:
        raise UserError("No row of numbers was found. Is it a table, with plain numbers in cells?")
    columns = list(zip(*(row.cells for row in data), strict=True))
    numeric = [sum(map(looks_numeric, cells)) >= sum(map(is_word, cells)) for cells in columns]
    places = [place for place, cells in enumerate(columns) if numeric[place] and any(cells)]
    if not places:
        raise UserError("No column holds mostly numbers. Save them plain, without units.")
    first = next((row for row in data if _is_full(row, places)), data[0])
    above = [row for row in rows if row.line < first.line]
    header = _header(above, columns, places) or _index_header(data, places)
    header = header or _header([_split_again(row, separator) for row in above], columns, places)
    announced, misfit = None, range(0)
    if header:
        written = next(row for row in rows if row.line == header.line)
        if written.cells != header.cells and not _is_comment(written):
            misfit = range(header.line, header.last_line + 1)
    if header is None and places != [0] and _has_row_names(head, above, data, separator):
        numeric[0], header = False, above[-1]._replace(cells=["row names", *above[-1].cells])
    if header is None:
        if above and len(columns) > 1 and is_count(above[0]):
            announced = int(above.pop(0).cells[0])
        start = _start_without_header(above, first)
        names = [str(place) for place in range(len(columns))]
        findings.notes.append(f"There is no header: line {start + 1} is the first row of numbers.")
    else:
        start, names = header.last_line, _names(header, columns)
        findings.indices += [] if header.cells[0] else names[:1]
        if header.line > rows[0].line:
            findings.notes.append(
                f"The header is on line {header.line}; the lines above it are left out."
            )
    # An empty column without a name is a trailing separator.
    numeric = [
        numeric[place] and (any(cells) or bool(header and names[place]))
        for place, cells in enumerate(columns)
    ]
    body = [row for row in data if row.line > start]
    decimal = decimal or _decimal_mark(body, places, separator)
    named = header is not None
    return TextLayout(separator, decimal, named, names, numeric, start, announced, body, misfit)


def is_count(row: Row) -> bool:
    return len(row.cells) == 1 and row.cells[0].isdecimal()


def _data_rows(rows: list[Row]) -> list[Row]:
    """The rows with a number in them that are of the commonest width."""
    numbered = [row for row in rows if any(map(looks_numeric, row.cells))]
    widths = Counter(len(row.cells) for row in numbered)
    width = max(widths, key=lambda each: (widths[each], each), default=0)
    return [row for row in numbered if len(row.cells) == width]


def _separator(head: list[str]) -> str:
    """The one that puts the most characters into cells of numbers."""
    cells = {}
    for separator in ("\t", ";", ",", "|", SPACES):
        rows = _data_rows(list(split_rows(head, separator)))
        cells[separator] = [cell for row in rows if len(row.cells) > 1 for cell in row.cells]
    # Blanks occur within text too, so beside another separator they must explain every cell.
    if sum(map(bool, cells.values())) > 1 and any(map(is_word, cells[SPACES])):
        del cells[SPACES]
    return max(cells, key=lambda each: sum(len(c) for c in cells[each] if looks_numeric(c)))


def _is_full(row: Row, places: list[int]) -> bool:
    cells = [row.cells[place] for place in places]
    return not any(map(is_word, cells)) and 2 * sum(map(looks_numeric, cells)) > len(cells)


def _header(above: list[Row], columns: list[tuple[str, ...]], places: list[int]) -> Row | None:
    """The last row above the numbers that names their columns."""
    named = []
    for row in above:
        cells = row.cells[1:] if len(row.cells) > len(columns) and _is_comment(row) else row.cells
        # A header that is short of a column could be shifted either way.
        if not any(cells[len(columns) :]) and not any(map(any, columns[len(cells) :])):
            cells = (cells + [""] * len(columns))[: len(columns)]
            if _are_names([cells[place] for place in places]):
                named.append(row._replace(cells=cells))
    plain = [row for row in named if not _is_comment(row)]
    if len(plain) > 1 and plain[-2].last_line + 1 == plain[-1].line:
        upper, lower = plain[-2].line, plain[-1].line
        raise UserError(
            f"Lines {upper} and {lower} both look like the header. Leave out the one that is not "
            f"(units, say): --skip-lines {upper} or --skip-lines {lower}."
        )
    return (plain or named)[-1] if named else None


def _split_again(row: Row, separator: str) -> Row:
    """Split a header that is quoted as one cell."""
    if any(row.cells[1:]):
        return row
    return row._replace(cells=next(split_rows([row.cells[0].replace("\n", " ")], separator)).cells)


def _has_row_names(head: list[str], above: list[Row], data: list[Row], separator: str) -> bool:
    """R's write.table starts each row with a name, for which its header has no cell."""
    if not above or len(above[-1].cells) + 1 != len(data[0].cells):
        return False
    if _is_comment(above[-1]) or not _are_names(above[-1].cells):
        return False
    names = [row.cells[0] for row in data]
    lines = [head[row.line - 1] for row in data]
    quoted = all(line[0] == '"' and line.count('"') < 2 * len(data[0].cells) for line in lines)
    counting = separator != "," and names == [str(number + 1) for number in range(len(names))]
    return quoted or (counting and len(names) > 1)


def _are_names(cells: list[str]) -> bool:
    """Some may be blank, as that of pandas' index is, or read like values, as Na and inf do."""
    named = cells[1:] if cells[0] == "" else cells
    numbers = [cell for cell in cells if looks_numeric(cell) and not cell.isalpha()]
    return not numbers and 2 * sum(map(is_word, named)) > len(named)


def _index_header(data: list[Row], places: list[int]) -> Row | None:
    """pandas names unnamed columns 0, 1, 2 ..., which would pass for a point."""
    top, below = data[0], data[1:]
    counted = [place for place in places if looks_numeric(top.cells[place])]
    if [top.cells[place] for place in counted] != [str(n) for n in range(max(len(counted), 2))]:
        return None
    if counted[0] > 0 and 0 in places:  # the index stands before them
        return top
    if below and not any(row.cells[place].isdigit() for row in below for place in counted):
        raise UserError(
            f"Line {top.line} counts 0, 1, ... and may be a header or a point. If it is a header, "
            f"pass --skip-lines {top.line}; if a point, write its 0 as 0.0."
        )
    return None


def _start_without_header(above: list[Row], first: Row) -> int:
    """Only comments may stand above: anything else could be a header that does not fit."""
    for row in above:
        if _is_comment(row):
            continue
        if len(row.cells) == len(first.cells) and any(map(looks_numeric, row.cells)):
            return row.line - 1  # a row with gaps, or one to be refused for a bad cell
        lines = [it.line for it in above if it.line >= row.line and not _is_comment(it)]
        cure = f"Give each column a name, or pass --skip-lines {' '.join(map(str, lines))}"
        if len(row.cells) + 1 == len(first.cells) and len(row.cells) > 1:
            cure = "Give each column a name: one of row names, as R writes it, needs one too"
        raise UserError(
            f"Line {row.line} is neither a row of numbers nor a header for the {len(first.cells)} "
            f"cells of line {first.line}. {cure}. Numbers with decimal commas need semicolons or "
            "tabs between them."
        )
    return first.line - 1


def _is_comment(row: Row) -> bool:
    return row.cells[0].startswith(COMMENT_MARKS) and not is_missing(row.cells[0])


def _names(header: Row, columns: list[tuple[str, ...]]) -> list[str]:
    names = [" ".join(cell.split()) for cell in header.cells]
    names[0] = names[0].lstrip("#/ ") or names[0]
    if any("\ufffd" in name for name in names):
        raise UserError(
            f"The header on line {header.line} is in another encoding. Save the file as UTF-8, or "
            "name its encoding, such as --encoding cp1252."
        )
    return [
        name or (f"column_{place}" if any(columns[place]) else "")
        for place, name in enumerate(names)
    ]


def _decimal_mark(rows: list[Row], places: list[int], separator: str) -> str:
    """The mark that some number proves, or else the one that goes with the separator."""
    usual = "," if separator == ";" else "."
    proofs: Counter[str] = Counter()
    doubts = []
    for row in rows:
        for cell in filter(looks_numeric, (row.cells[place] for place in places)):
            marks = [character for character in cell if character in ".,"]
            if MAYBE_THOUSANDS.fullmatch(cell):
                doubts += [(row.line, cell)] if marks[-1] != usual else []
            elif marks:
                proofs[marks[-1]] += 1
    if doubts and not proofs:
        line, cell = doubts[0]
        raise UserError(
            f"{cell} on line {line} may have a decimal mark or a thousands separator. Name the "
            "decimal mark with --decimal, or save the numbers without thousands separators."
        )
    return max(proofs, key=proofs.__getitem__, default=usual)
