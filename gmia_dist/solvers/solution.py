"""What every solver returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Solution:
    """The GMIA vector of a problem, or of each problem of a stack.

    Attributes
    ----------
    vector : (..., D) array
        The paper's w. At infinite lambda, where w vanishes, it is the mean row.
    lam : float, or (...) array for a stack
        The absolute lambda that was used.
    method : str
        The method that was used.
    passes : int
        How many times the method went over the matrix.
    residuals : tuple of float
        An iterative method's estimate of its relative error, after each step.
    converged : bool
        Whether `vector` is GMIA(lambda). Only the method "literal" returns without that.
    """

    vector: Array
    lam: Any
    method: str = "direct"
    passes: int = 1
    residuals: tuple[float, ...] = ()
    converged: bool = True

    @property
    def signature(self) -> Array:
        """`vector` scaled to length 1. A zero vector stays zero."""
        wide = self.vector.astype(np.float64, copy=False)
        lengths = np.sqrt(np.vecdot(wide, wide))[..., None]
        return (wide / np.where(lengths > 0, lengths, 1)).astype(self.vector.dtype, copy=False)
