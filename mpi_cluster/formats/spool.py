"""What was costly to decode, kept on disk until a labelled copy needs it again."""

import os
import shutil
import tempfile
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path
from typing import IO

import numpy as np

from mpi_cluster.base.arrays import Array

ROOM_TO_SPARE = 4  # times what it holds must stay free, since the copy goes to the same disk


class Spool:
    """A cache in a file that has no name, so none is left behind.

    It keeps what there is room for.
    """

    def __init__(self, folder: Path) -> None:
        self._folder, self._size = folder, 0
        self._file: IO[bytes] | None = None
        self._places: dict[Hashable, tuple[int, int]] = {}  # length and offset

    def keep(self, key: Hashable, records: Array) -> None:
        room = shutil.disk_usage(self._folder).free > ROOM_TO_SPARE * (self._size + records.nbytes)
        if key in self._places or not room:
            return
        with suppress(OSError):  # such as a quota
            self._file = self._file or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
            content = records.view(np.uint8).data
            if os.pwrite(self._file.fileno(), content, self._size) == len(content):
                self._places[key] = len(content), self._size
                self._size += len(content)

    def fetch(self, key: Hashable) -> bytes | None:
        if self._file is None or key not in self._places:
            return None
        return os.pread(self._file.fileno(), *self._places[key])

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
        self._file = None
