"""What the parsers of all commands share."""

import argparse
import re
from typing import NoReturn

from mpi_cluster.base.exits import MISTAKE, print_error
from mpi_cluster.base.version import VERSION


class CommandParser(argparse.ArgumentParser):
    """It takes --version, and words a mistake like any other error."""

    def __init__(
        self, program: str, description: str, usage: str | None = None, epilog: str | None = None
    ) -> None:
        super().__init__(
            program, usage, description, epilog, [], argparse.RawDescriptionHelpFormatter
        )
        self.add_argument("--version", action="version", version=f"mpi-cluster {VERSION}")

    def error(self, message: str) -> NoReturn:
        print_error(f"{message}. See {self.prog} --help.")
        self.exit(MISTAKE)


def index_or_name(word: str) -> int | str:
    """Of a column. 007 is a name."""
    return int(word) if re.fullmatch("0|[1-9][0-9]*", word) else word
