"""Solving a NumPy array in this process."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial

from gmia_dist.matrix import plan
from gmia_dist.matrix.sources import mean_square
from gmia_dist.solvers.blocks import ArrayBlocks, Blocks, own_threads
from gmia_dist.solvers.lambdas import Lambda
from gmia_dist.solvers.small import solve_stack
from gmia_dist.solvers.solution import Array, Solution

FREE_SHARE = 0.8  # of the machine's free memory


class InProcess:
    """This process, with the threads that BLAS is allowed."""

    @cached_property
    def resources(self) -> plan.Resources:
        import psutil

        free = FREE_SHARE * psutil.virtual_memory().available
        return plan.Resources(free, 1, "use a machine with more free memory")

    def solve_small(self, stack: Array, rule: Lambda) -> Solution:
        return solve_stack(stack, rule, threaded=True)

    def choose_method(self, matrix: Array, rule: Lambda) -> str:
        peek = partial(mean_square, matrix)
        return plan.choose_method(matrix.shape, rule, self.resources, True, peek)

    @contextmanager
    def blocks(
        self, matrix: Array, method: str, subset_size: int, advance: Callable[[float], None]
    ) -> Iterator[Blocks]:
        if method == "direct":
            yield ArrayBlocks(matrix)
            return
        with own_threads() as threads:
            yield ArrayBlocks(matrix, subset_size, threads)
