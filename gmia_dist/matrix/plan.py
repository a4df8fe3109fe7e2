"""Which method to use and how to cut the matrix, settled before any work starts."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from gmia_dist.errors import ClusterError
from gmia_dist.solvers.cg import sketch_rank
from gmia_dist.solvers.lambdas import Lambda

SMALL_CELLS = 2**24  # a problem of at most so many values...
SMALL_FLOPS = 5e9  # ...and so much work in its Gram matrix is one step for one core
GRAM_COPIES = 6  # alive at once, while partial sums are added or the matrix is factored

# The time to go over one value, in float32 operations of a matrix product.
MEMORY_PASS_FLOPS = 20
STORAGE_PASS_FLOPS = 200
TAIL_SHARE = 0.05  # eigenvalue k of log spectra is about this share of trace / k
CG_PASSES_PER_ROOT = 6  # of the condition number that is left after preconditioning
POSITIVE_PASSES = 30  # to find the positive rule's lambda by iteration, and solve at it
PEEK = (slice(16), slice(2**14))  # the corner that is read to learn the scale of the data
DIRECT_PREFERENCE = 2.5  # the exact answer in one pass may cost this many times the estimate for cg

RESIDENT_SHARE = 0.5  # of the workers' room that a matrix may fill between passes
BLOCKS_IN_ROOM = 4  # a block is read, decoded and converted, and its result is kept
BLOCK_BYTES = (4 * 2**20, 256 * 2**20)  # the least worth a task, and the most worth having
BLOCKS_PER_THREAD = 4
GROUP_SHARE = 0.4  # of the room, for a group of rows being shuffled into subsets
GROUP_BYTES = 128 * 2**20
BLOCKS_PER_GROUP = (3, 16)  # with fewer, rows mix too slowly; more do not help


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


def mean_square(matrix: Any) -> Any:
    """A rough mean squared row length of a NumPy or Dask array."""
    return (matrix[PEEK].astype(float) ** 2).mean() * matrix.shape[1]


def choose_method(
    shape: tuple[int, int],
    rule: Lambda,
    room: float,
    resident: bool,
    peek: Callable[[], float],
    column_rereads: float = 1,
) -> str:
    """`direct` where it fits and costs little more than `cg` is likely to.

    `peek` gives the mean squared row length, if it matters. `column_rereads` is how often the data
    is read when it is taken by blocks of columns.
    """
    rows, columns = shape
    if rule.value == math.inf:
        return "direct"
    if gram_bytes(shape) > room:
        return "cg"
    if is_small(shape):
        return "direct"
    read = MEMORY_PASS_FLOPS if resident else STORAGE_PASS_FLOPS
    direct = 2 * min(shape) * (1 + min(shape) / max(shape) / 3)
    direct += read * (1 if rows > columns else 2 * column_rereads)
    rank = sketch_rank(shape, room)
    if rule.rule == "positive":
        passes: float = POSITIVE_PASSES
    elif rule.value == 0 or direct <= DIRECT_PREFERENCE * 2 * rank:
        return "direct"
    else:
        scale = peek() if rule.rule == "absolute" else 1
        passes = CG_PASSES_PER_ROOT * math.sqrt(1 + TAIL_SHARE * rows * scale / rank / rule.value)
    return "cg" if DIRECT_PREFERENCE * (2 * rank + passes * read) < direct else "direct"


def largest_block(room: float) -> float:
    """In bytes."""
    return min(room / BLOCKS_IN_ROOM, BLOCK_BYTES[1])


class Layout(NamedTuple):
    """How a matrix is cut along one axis."""

    lengths: list[int]
    blocks_per_group: int = 1


def lay_out(
    chunks: Sequence[int], row_bytes: int, room: float, threads: int, for_subsets: bool = False
) -> Layout:
    """Join small chunks into blocks. Split a chunk, and so read it twice, only if need be."""
    share = sum(chunks) * row_bytes / (BLOCKS_PER_THREAD * threads)
    if for_subsets:
        group = min(
            GROUP_SHARE * room, max(GROUP_BYTES, BLOCKS_PER_GROUP[0] * max(chunks) * row_bytes)
        )
        largest = group / BLOCKS_PER_GROUP[0]
        wanted = group / BLOCKS_PER_GROUP[1]
    else:
        largest = largest_block(room)
        wanted = min(max(share, BLOCK_BYTES[0]), largest / 2)
    lengths: list[int] = []
    for chunk in filter(None, chunks):
        parts = -(-chunk // max(int(largest / row_bytes), 1))
        if parts == 1 and lengths and (lengths[-1] + chunk) * row_bytes <= wanted:
            lengths[-1] += chunk
        else:
            lengths += [(chunk + part) // parts for part in range(parts)]
    if not for_subsets:
        return Layout(lengths)
    return Layout(lengths, max(int(group / (max(lengths) * row_bytes)), BLOCKS_PER_GROUP[0]))
