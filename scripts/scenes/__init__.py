"""Generators of synthetic point sets, for the tests, the benchmark and the papers' experiments."""
