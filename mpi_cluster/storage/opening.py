"""Opening an HDF5 file to read, even one that this process already has open."""

from itertools import product
from pathlib import Path

import h5py

# No lock comes first, since locks fail on NFS and Lustre. But HDF5 opens a file a second time in
# one process only with the settings of the first time, and has no way to ask for them.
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
