"""Reading a store with no cluster: summaries, decisions, exports and the xarray view."""
