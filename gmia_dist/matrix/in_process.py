"""Solving a NumPy array in this process."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property

from gmia_dist.matrix import plan
from gmia_dist.solvers.blocks import ArrayBlocks, Blocks, own_threads
from gmia_dist.solvers.lambdas import Lambda
from gmia_dist.solvers.small import solve_stack
from gmia_dist.solvers.solution import Array, Solution

FREE_SHARE = 0.8  # of the machine's free memory
GROUP_SUBSETS = 4  # in a group of rows that is shuffled and factored as one job...
GROUP_BLOCKS = 64  # ...and the runs of rows that it is drawn from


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
        rows, columns = matrix.shape
        return plan.choose_method(
            (rows, columns),
            rule,
            self.resources.room,
            resident=True,
            peek=lambda: float(plan.mean_square(matrix)),
        )

    @contextmanager
    def blocks(
        self, matrix: Array, method: str, subset_size: int, advance: Callable[[float], None]
    ) -> Iterator[tuple[Blocks, int]]:
        if method == "direct":
            yield ArrayBlocks(matrix), 1
            return
        with own_threads() as threads:
            block_rows = None if method == "cg" else -(-GROUP_SUBSETS * subset_size // GROUP_BLOCKS)
            yield ArrayBlocks(matrix, block_rows, threads), GROUP_BLOCKS
