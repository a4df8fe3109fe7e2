"""What is read from a store with no cluster: the summary, exports, the xarray view, the report."""
