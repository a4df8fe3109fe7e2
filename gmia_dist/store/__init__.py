"""The Zarr store: its layout, its objects, and its one writer."""
