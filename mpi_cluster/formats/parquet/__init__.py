"""Parquet, as pandas, Spark and GeoPandas write it."""
