"""The ways to name lambda."""

import math
from typing import Any, NamedTuple

from gmia_dist.errors import InputError


class Lambda(NamedTuple):
    """A rule for lambda: "absolute" or "relative" with its value, or "positive"."""

    rule: str
    value: float = 0.0

    def absolute(self, mean_square: Any) -> Any:
        """Lambda for data of this mean squared row length. For "positive", its lower limit."""
        return self.value * mean_square if self.rule == "relative" else self.value


def parse_lambda(lam: float | str) -> Lambda:
    """Read a number from 0 to "inf", "relative:X" or "positive"."""
    if isinstance(lam, str) and lam == "positive":
        return Lambda("positive")
    relative = isinstance(lam, str) and lam.startswith("relative:")
    try:
        value = float(lam.removeprefix("relative:") if isinstance(lam, str) else lam)
    except (TypeError, ValueError):
        value = math.nan
    if isinstance(lam, bool) or not value >= 0:
        raise InputError(
            f"lambda cannot be {lam!r}. Give a number from 0 up, 'inf' (the mean), 'relative:X' "
            "(X times the mean squared row length) or 'positive' (the smallest lambda that makes "
            "all weights positive)."
        )
    return Lambda("relative" if relative and value < math.inf else "absolute", value)
