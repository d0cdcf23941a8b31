# Sourced by each job. A job can be run by itself, after `make demo lint`.
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
export PATH=$root/.venv/bin:$PATH MAKEFLAGS="--silent --no-print-directory"
export PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1
unset PYTHONDONTWRITEBYTECODE

# Usage: quietly COMMAND... Shows its output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || { echo "$output" >&2 && false; }
}

# Usage: from_conda_forge FOLDER PACKAGE...
from_conda_forge() {
    quietly micromamba create --yes --override-channels --channel conda-forge --prefix "$@"
}

# Usage: repeat_demo VENV MPIRUN. What is installed there must give the labels of `make demo`.
repeat_demo() (
    cd "$(mktemp -d -p "$scratch")"
    "$2" -n 2 "$1/bin/mpi-cluster" run "$root/config.yaml" --quiet \
        output.path=result.h5 output.report=report.html
    test -s report.html
    "$1/bin/python" -c 'import sys
from mpi_cluster import read_result
ours, demo = (read_result(path).labels for path in sys.argv[1:])
assert (ours == demo).all()' result.h5 "$root/out/result.h5"
)

# What pyproject.toml asks for to build, run and test the package, with its extras: one a line.
requirements() {
    python -c 'import tomllib
declared = tomllib.load(open("pyproject.toml", "rb"))
extras = declared["project"]["optional-dependencies"]
print(*declared["build-system"]["requires"], *declared["project"]["dependencies"],
      *extras["astro"], *extras["convert"], *extras["explore"], *extras["mpich"],
      *(r for r in extras["dev"] if r.startswith(("pytest", "shapely", "geopandas"))),
      sep="\n")'
}
