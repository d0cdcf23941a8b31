"""Which instruction set the kernels use: chosen where the job runs, not where it was built."""

import os
from importlib import import_module

from mpi_cluster.errors import UserError

cdef extern from *:
    """
    #ifdef __x86_64__
    #define has(feature) __builtin_cpu_supports(feature)
    #else
    #define has(feature) 0
    #endif
    #define HAS_AVX2 (has("avx2") && has("fma") && has("bmi2"))
    #define HAS_AVX512 (has("avx512vl") && has("avx512dq") && has("avx512bw"))
    """
    const bint HAS_AVX2, HAS_AVX512


def instruction_sets():
    """Those that this processor runs, slowest first."""
    return ["baseline", "avx2", "avx512"][:1 + HAS_AVX2 + (HAS_AVX2 and HAS_AVX512)]


def instruction_set():
    """The fastest, unless MPI_CLUSTER_ISA names another."""
    usable = instruction_sets()
    name = os.environ.get("MPI_CLUSTER_ISA") or usable[len(usable) - 1]
    if name not in usable:
        raise UserError(f"MPI_CLUSTER_ISA is {name!r}; this processor runs {', '.join(usable)}.")
    return name


def vector_module():
    return import_module(f"mpi_cluster.kernels.simd.routines_{instruction_set()}")
