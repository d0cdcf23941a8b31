"""The lines of a text file, in batches."""

import codecs
import io
import re
from collections.abc import Iterator, Sequence
from typing import TextIO

from mpi_cluster.errors import UserError
from mpi_cluster.pipeline import MAX_COLUMNS

# The layout is found from this much text, or from more if that is needed to get past a title.
HEAD_CHARACTERS, HEAD_LINES = 1 << 16, 200
MOST_HEAD_CHARACTERS = 1 << 20  # since it is split in Python, once for each separator
CONTROL_CODES = re.compile("[\0-\x08\x0e-\x19\x1c-\x1f]")
MAX_LINE = 256 * MAX_COLUMNS  # characters: a file with no line ends is not read whole


def codec(encoding: str) -> str:
    try:
        "".encode(encoding)
        name = codecs.lookup(encoding).name
    except LookupError:
        raise UserError(f"--encoding {encoding} is unknown. Try cp1252 or utf-16.") from None
    return "utf-8-sig" if name == "utf-8" else name


class LineSource:
    """The file's lines, each ended by a newline, with the skipped ones made blank."""

    def __init__(self, file: TextIO, skipped: Sequence[int], done: int = 0) -> None:
        self._file, self._skipped = file, skipped
        self.done = done

    def take(self, characters: int) -> str:
        """At least so many characters and one line, if there are any, in whole lines."""
        text, rest = self._file.read(characters), self._file.readline(MAX_LINE)
        if len(rest) == MAX_LINE:
            raise UserError(f"A line is over {MAX_LINE:,} characters long. Is this a table?")
        text += rest
        if text and not text.endswith("\n"):
            text += "\n"
        before, self.done = self.done, self.done + text.count("\n")
        if skipped := [line for line in self._skipped if before < line <= self.done]:
            lines = text.split("\n")
            for line in skipped:
                lines[line - before - 1] = ""
            text = "\n".join(lines)
        return text

    def position(self) -> int:
        return self._file.tell()

    def one_by_one(self) -> Iterator[str]:
        return iter(lambda: self.take(0), "")

    def head(self) -> list[str]:
        """Enough lines to get past a title, however wide the rows."""
        text = self.take(HEAD_CHARACTERS)
        while self.done < HEAD_LINES and len(text) < MOST_HEAD_CHARACTERS:
            if not (more := self.take(HEAD_CHARACTERS)):
                break
            text += more
        _require_text(text)
        lines = list(io.StringIO(text))
        if any(max(len(line.split()), *map(line.count, ",;|\t")) > MAX_COLUMNS for line in lines):
            raise UserError(f"A line has over {MAX_COLUMNS:,} cells. Write one point on each line.")
        return lines


def _require_text(head: str) -> None:
    """Binary data is full of control codes. UTF-16, read as UTF-8, has a null after each digit."""
    if len(CONTROL_CODES.findall(head[:HEAD_CHARACTERS])) <= min(len(head), HEAD_CHARACTERS) // 100:
        return
    if re.search("([\t\n\r -~]\0){6}", head[:200]):
        raise UserError(
            'This is not UTF-8 text. For a spreadsheet\'s "Unicode text", pass --encoding utf-16.'
        )
    raise UserError(
        "This is a binary file, of a format that mpi-cluster does not read. Load it with the "
        "library that wrote it, and save its points as Parquet, HDF5 or .npy."
    )
