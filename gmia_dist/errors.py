"""The errors that users meet. Any other exception is a bug of ours."""

from importlib import import_module
from types import ModuleType


class GmiaError(Exception):
    """The work cannot be done. The message says what was wrong, where, and what to do next."""


class InputError(GmiaError, ValueError):
    """A corpus, list, matrix or setting cannot be used as given."""


class StoreError(GmiaError):
    """A store is absent, foreign, locked, damaged or too new."""


class ClusterError(GmiaError):
    """A cluster cannot be reached, or cannot do the job."""


class ConvergenceError(GmiaError):
    """An iterative method cannot reach its tolerance."""


class MissingExtraError(GmiaError, ImportError):
    """An optional dependency is not installed."""


class UnusableError(GmiaError):
    """One recording gives no segments. The message is the cause, without the file's name."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"this needs the '{extra}' extra. In the gmia-dist folder, run: "
            f'pip install ".[{extra}]"'
        ) from error
