"""Builds each pyx/FOLDER/NAME.pyx as mpi_cluster.kernels.FOLDER.NAME.

MPI_CLUSTER_OPENMP=0 builds without threads. MPI_CLUSTER_CHECKED=1 adds bounds checks and
AddressSanitizer.
"""

import os
import platform
import shlex
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

PACKAGE = "mpi_cluster.kernels"
SOURCES = Path("pyx")
CHECKED = os.environ.get("MPI_CLUSTER_CHECKED") == "1"
GENERATED = Path("build", "cython-checked" if CHECKED else "cython")
JOBS = min(os.cpu_count() or 1, 8)

# A fused multiply-add rounds differently, and labels must not depend on the processor.
FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-wrapv"]
SANITIZER = ["-O1", "-g1", "-fsanitize=address"] if CHECKED else []
AVX2 = ["-mavx2", "-mfma", "-mbmi", "-mbmi2", "-mpopcnt"]
INSTRUCTION_SETS = {
    "avx2": AVX2,
    "avx512": [*AVX2, "-mavx512f", "-mavx512vl", "-mavx512dq", "-mavx512bw"],
}


def compiler_accepts(flags: list[str]) -> bool:
    compiler = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC"))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "probe.c").write_text("int main(void) { return 0; }")
        probe = subprocess.run([*compiler, *flags, "probe.c"], cwd=folder, capture_output=True)
    return probe.returncode == 0


def extension_flags(name: str) -> list[str]:
    """What only this module needs. Elsewhere than x86, the vector modules equal the baseline."""
    if name == "base.jobs" and os.environ.get("MPI_CLUSTER_OPENMP") != "0":
        wanted = ["-fopenmp"]
    elif platform.machine() == "x86_64":
        wanted = INSTRUCTION_SETS.get(name.rpartition("_")[2], [])
    else:
        wanted = []
    return wanted if wanted and compiler_accepts(wanted) else []


def extension(name: str, sources: list[str]) -> Extension:
    flags = extension_flags(name) + SANITIZER
    return Extension(
        f"{PACKAGE}.{name}",
        sources,
        include_dirs=[str(SOURCES / "simd")],
        extra_compile_args=FLAGS + flags,
        extra_link_args=flags,
    )


def extensions() -> list[Extension]:
    # Cython looks for a package's declarations in folders named after the package.
    declarations = GENERATED.joinpath(*PACKAGE.split("."))
    for path in SOURCES.glob("*/*.pxd"):
        (declarations / path.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy2(path, declarations / path.parent.name)
    kernels = [
        extension(f"{path.parent.name}.{path.stem}", [str(path)])
        for path in sorted(SOURCES.glob("*/*.pyx"))
    ]
    modules: list[Extension] = cythonize(
        [extension("_cython", []), *kernels],
        build_dir=str(GENERATED),
        include_path=[str(GENERATED)],
        shared_utility_qualified_name=f"{PACKAGE}._cython",
        compiler_directives={
            "language_level": 3,
            "boundscheck": CHECKED,
            "initializedcheck": CHECKED,
            "wraparound": False,
            "cdivision": True,
            "auto_pickle": False,
            "binding": False,
        },
    )
    return modules


if __name__ == "__main__":
    setup(
        ext_modules=extensions(),
        options={
            "build": {"build_base": "build/checked" if CHECKED else "build"},
            "build_ext": {"parallel": JOBS},
        },
    )
