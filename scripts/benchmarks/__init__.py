"""The suites of scripts/benchmark.py. Each yields the rows of one table."""
