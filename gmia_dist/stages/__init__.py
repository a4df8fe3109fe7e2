"""Scan, extract, enroll, score and evaluate, as Dask graphs over a store."""
