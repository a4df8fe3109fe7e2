"""Which method to use and how to cut the matrix, settled before any work starts."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gmia_dist.errors import ClusterError
from gmia_dist.solvers.lambdas import Lambda
from gmia_dist.solvers.sketch import RANK, sketch_rank
from gmia_dist.solvers.sweeps import KEPT_BYTES, SUBSET_ROWS

SMALL_CELLS = 2**24  # a problem of at most so many values...
SMALL_FLOPS = 5e9  # ...and so much work in its Gram matrix is one step for one core
GRAM_COPIES = 6  # alive at once, while partial sums are added or the matrix is factored

# The time to go over one value, in float32 operations of a matrix product.
MEMORY_PASS_FLOPS = 20
STORAGE_PASS_FLOPS = 500
TAIL_SHARE = 0.05  # eigenvalue k of log spectra is about this share of trace / k
CG_PASSES_PER_ROOT = 6  # of the condition number that is left after preconditioning
SUBSET_PASSES_SHARE = 0.6  # of those of cg
SUBSET_LAMBDA = 0.05  # relative, under which that may not hold
SUBSET_THREADS = 16  # beyond which they would wait for the client, which combines every move
POSITIVE_PASSES = 30  # to find the positive rule's lambda by iteration, and solve at it
DIRECT_PREFERENCE = 2.5  # the exact answer in one pass may cost this many times the estimate for cg

RESIDENT_SHARE = 0.5  # of the workers' room that a matrix may fill between passes
BLOCKS_IN_ROOM = 4  # a block is read, decoded and converted, and its result is kept
BLOCK_BYTES = (4 * 2**20, 256 * 2**20)  # the least worth a task, and the most worth having
BLOCKS_PER_THREAD = 4


@dataclass(frozen=True)
class Resources:
    """Where a solve runs."""

    room: float  # bytes that one task may use
    threads: int  # tasks that run at once
    advice: str  # how to get more memory

    def holds(self, nbytes: int) -> bool:
        """Whether a matrix can stay in memory between passes."""
        return nbytes <= RESIDENT_SHARE * self.room * self.threads

    def require(self, nbytes: float, step: str, remedy: str) -> None:
        """Refuse a step that would run out of memory."""
        if nbytes > self.room:
            raise ClusterError(
                f"{step} needs {nbytes / 1e6:,.0f} MB of memory, and {self.room / 1e6:,.0f} MB "
                f"can be used for it. {remedy}, or {self.advice}."
            )


def is_small(shape: Sequence[int]) -> bool:
    """Whether each problem of a matrix or stack is best solved whole, by one core."""
    rows, columns = shape[-2:]
    return rows * columns <= SMALL_CELLS and rows * columns * min(rows, columns) <= SMALL_FLOPS


def gram_bytes(shape: Sequence[int]) -> int:
    """The memory that `direct` needs."""
    return GRAM_COPIES * 8 * min(shape) ** 2


def choose_method(
    shape: tuple[int, int],
    rule: Lambda,
    resources: Resources,
    resident: bool,
    peek: Callable[[], float],
    column_rereads: float = 1,
) -> str:
    """`direct` where it fits and costs little more than the cheaper iteration is likely to.

    `peek` gives the mean squared row length, if it matters. `column_rereads` is how often the data
    is read when it is taken by blocks of columns.
    """
    rows, columns = shape
    fits = gram_bytes(shape) <= resources.room
    if rule.value == math.inf or (fits and is_small(shape)):
        return "direct"
    read = MEMORY_PASS_FLOPS if resident else STORAGE_PASS_FLOPS
    direct = 2 * min(shape) * (1 + min(shape) / max(shape) / 3)
    direct += read * (1 if rows > columns else 2 * column_rereads)
    rank = sketch_rank(shape, resources.room)
    if rule.rule == "positive":
        passes, suits_subsets = float(POSITIVE_PASSES), False
    elif rule.value == 0:
        return "direct" if fits else "cg"
    else:
        stiffness = (peek() if rule.rule == "absolute" else 1) / rule.value
        passes = CG_PASSES_PER_ROOT * math.sqrt(1 + TAIL_SHARE * rows * stiffness / rank)
        suits_subsets = stiffness * SUBSET_LAMBDA <= 1 and rank >= RANK // 4
    costs = {"direct": direct / DIRECT_PREFERENCE} if fits else {}
    costs["cg"] = 2 * rank + passes * read
    if suits_subsets and not resident and resources.threads <= SUBSET_THREADS:
        factors, remade = 2 * rank + SUBSET_ROWS, max(1 - KEPT_BYTES / (4 * rows * SUBSET_ROWS), 0)
        sweep = read + 3 * MEMORY_PASS_FLOPS + remade * factors
        costs["subset"] = 2 * rank + factors + SUBSET_PASSES_SHARE * passes * sweep
    return min(costs, key=costs.__getitem__)


def largest_block(room: float) -> float:
    """In bytes."""
    return min(room / BLOCKS_IN_ROOM, BLOCK_BYTES[1])


def lay_out(chunks: Sequence[int], row_bytes: int, room: float, tasks: int) -> list[int]:
    """Join small chunks into blocks. Split a chunk, and so read it twice, only if need be."""
    largest = largest_block(room)
    wanted = min(max(sum(chunks) * row_bytes / tasks, BLOCK_BYTES[0]), largest / 2)
    lengths: list[int] = []
    for chunk in filter(None, chunks):
        parts = -(-chunk // max(int(largest / row_bytes), 1))
        if parts == 1 and lengths and (lengths[-1] + chunk) * row_bytes <= wanted:
            lengths[-1] += chunk
        else:
            lengths += [(chunk + part) // parts for part in range(parts)]
    return lengths


def visits_at_once(visits: int, threads: int) -> int:
    """Some spare ones keep the threads busy, if that leaves them an eighth of a sweep."""
    return min(max(visits // 8, threads), math.ceil(1.5 * threads))
