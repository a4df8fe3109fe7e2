"""The options of the commands that write a store, named as on the command line."""

from collections.abc import Mapping, Sequence
from typing import Any

from gmia_dist.cluster import ClusterOptions, check_options
from gmia_dist.locations import Location


class StageOptions(ClusterOptions, total=False):
    config: Location | None  # a TOML file of settings
    settings: Mapping[str, Any] | None  # as with --set, such as {"lam": "inf"}


class LabelOptions(StageOptions, total=False):
    label_pattern: str | None
    labels: Location | None
    exclude: Sequence[str]


class ScanOptions(LabelOptions, total=False):
    preset: str | None
    trials: Location | None
    add: bool
    replace: bool
    forget: Sequence[str]  # of `presets.FORGETTABLE`


class AddOptions(StageOptions, total=False):
    preset: str | None


class RunOptions(ScanOptions, total=False):
    keep_model: bool | None
    protocol: str | None
    background: Location | None
    strict: bool


def checked(options: StageOptions, kind: type) -> RunOptions:
    """Refuse names that are not among those of `kind`, and a cluster that cannot be."""
    if unknown := options.keys() - kind.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    check_options(options)
    return RunOptions(**options)
