"""Opening HDF5 files, with the settings that shared file systems need."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import product
from pathlib import Path

import h5py

# Reading takes no lock, since locks fail on NFS and Lustre. But if this process has the file open
# already, HDF5 demands the same settings again, and cannot be asked for them. So all are tried.
LOCKING, SWMR = (False, None, True, "best-effort"), (False, True)
OTHER_SETTINGS = ("flag values don't match", "not the same for file that is already open")


def open_to_read(path: str | Path) -> h5py.File:
    for locking, swmr in product(LOCKING, SWMR):
        try:
            return h5py.File(path, "r", locking=locking, swmr=swmr)
        except OSError as error:
            if not any(words in str(error) for words in OTHER_SETTINGS):
                raise
            mismatch = error
    raise mismatch


@contextmanager
def open_to_write(path: Path, mode: str) -> Iterator[h5py.File]:
    # With no chunk cache, memory does not grow with the columns, and a full disk shows at once.
    file = h5py.File(path, mode, locking=False, track_order=mode == "w", rdcc_nbytes=0)
    try:
        yield file
        file.close()
    except BaseException as error:
        with suppress(OSError, RuntimeError):
            file.close()
        if isinstance(error, OSError) and error.errno:  # HDF5's own words run to a paragraph
            raise OSError(error.errno, os.strerror(error.errno)) from None
        raise
