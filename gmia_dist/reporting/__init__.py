"""The HTML report, and the plots of it and of a sweep. They need the extra `plot`."""

import os
from pathlib import Path, PurePath

from gmia_dist.locations import is_url


def name_of(store: str | os.PathLike[str]) -> str:
    """What files made from a store are named after: `calls` for `s3://bucket/calls.zarr`."""
    location = os.fspath(store)
    path = PurePath(location) if is_url(location) else Path(location).expanduser().resolve()
    return path.name.removesuffix(".zarr") or "store"
