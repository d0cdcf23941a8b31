"""The vector routines for AVX-512."""

include "routines.pxi"
