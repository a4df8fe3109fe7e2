"""GMIA signatures of voices, faces and vectors for whole corpora, on Dask and Zarr.

Each name is imported on first use, so that `import gmia_dist` costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.2.0"

if TYPE_CHECKING:
    from gmia_dist.api import enroll as enroll
    from gmia_dist.api import evaluate as evaluate
    from gmia_dist.api import extract as extract
    from gmia_dist.api import run as run
    from gmia_dist.api import scan as scan
    from gmia_dist.api import score as score
    from gmia_dist.comparing.running import compare as compare
    from gmia_dist.errors import GmiaError as GmiaError
    from gmia_dist.estimator import GMIA as GMIA
    from gmia_dist.gallery.asking import Gallery as Gallery
    from gmia_dist.gallery.asking import identify as identify
    from gmia_dist.gallery.asking import verify as verify
    from gmia_dist.gallery.editing import add as add
    from gmia_dist.gallery.editing import remove as remove
    from gmia_dist.matrix import gmia as gmia
    from gmia_dist.matrix import solve as solve
    from gmia_dist.mining.auditing import audit as audit
    from gmia_dist.mining.finding import find as find
    from gmia_dist.mining.grouping import group as group
    from gmia_dist.outputs.export import export as export
    from gmia_dist.outputs.page import report as report
    from gmia_dist.outputs.summary import Summary as Summary
    from gmia_dist.outputs.summary import info as info
    from gmia_dist.outputs.view import open as open
    from gmia_dist.store.check import check as check
    from gmia_dist.tour import demo as demo

_MODULES = {
    "errors": ["GmiaError"],
    "estimator": ["GMIA"],
    "matrix": ["gmia", "solve"],
    "outputs.page": ["report"],
    "gallery.asking": ["Gallery", "identify", "verify"],
    "gallery.editing": ["add", "remove"],
    "outputs.export": ["export"],
    "outputs.summary": ["Summary", "info"],
    "outputs.view": ["open"],
    "api": ["run", "scan", "extract", "enroll", "score", "evaluate"],
    "comparing.running": ["compare"],
    "mining.auditing": ["audit"],
    "mining.finding": ["find"],
    "mining.grouping": ["group"],
    "tour": ["demo"],
    "store.check": ["check"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'gmia_dist' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"gmia_dist.{_HOMES[name]}"), name)
        return globals()[name]


def __dir__() -> list[str]:
    from importlib.util import find_spec

    # `help` fetches every name, and the estimator's needs an extra.
    return sorted(
        name for name in [*_HOMES, "__version__"] if name != "GMIA" or find_spec("sklearn")
    )
