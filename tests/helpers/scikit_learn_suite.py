"""Running a test file of the installed scikit-learn with our names swapped in.

The run loads this module as a pytest plugin.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

from commands import PATIENCE


def run_their_tests(module, names, *options):
    """The counts by outcome, and the output, of `sklearn.cluster.tests.<module>`."""
    command = [sys.executable, "-P", "-m", "pytest", "-q", "-c", os.devnull]
    command += ["-p", "no:cacheprovider", "-p", __name__]
    command += ["--pyargs", f"sklearn.cluster.tests.{module}", *options]
    path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    env = os.environ | {"PYTHONPATH": path, "SWAPPED_NAMES": " ".join(names)}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE)
    counts = re.findall(r"(\d+) (passed|failed|skipped|error)", done.stdout.splitlines()[-1])
    return {outcome: int(count) for count, outcome in counts}, done.stdout + done.stderr


def pytest_collection_modifyitems(items):
    # Only in the test module: fits that are handed over need the real sklearn.cluster.
    import mpi_cluster

    for module in {item.module for item in items}:
        for name in os.environ["SWAPPED_NAMES"].split():
            assert getattr(module, name).__module__.startswith("sklearn.")
            setattr(module, name, getattr(mpi_cluster, name))
