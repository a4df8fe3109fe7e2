"""A matrix as blocks of rows: all that a solver knows of where the data is."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gmia_dist.solvers.solution import Array

CACHE_BYTES = 4 * 2**20  # a tile this large is still in the processor's cache for a second product
CACHE_ROWS = range(8, 4097)  # fewer waste calls; more lose digits in a float32 sum
VISITS_PER_THREAD = 16  # in a sweep, so that those which run at once are few of them

Terms = tuple[Any, ...]
PerRow = Array | float  # a value for each row, or one for all
Visit = tuple[list[int], Callable[[Any, list[Any]], Terms]]  # some blocks, and what to do with them


def add(left: Terms, right: Terms) -> Terms:
    """Add term by term. Lists join, which is how a pass returns something for every row."""
    return tuple(a + b for a, b in zip(left, right, strict=True))


def float_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type of the result for data of this type."""
    return np.dtype(np.float32 if dtype.kind == "f" and dtype.itemsize <= 4 else np.float64)


def take(values: PerRow, rows: slice | Array) -> PerRow:
    """The values of some rows."""
    return values[rows] if isinstance(values, np.ndarray) else values


@dataclass(frozen=True)
class Pass:
    """One pass over a matrix: `kernel(tile, its values)` on every tile, joined by `combine`."""

    kernel: Callable[[Array, Any], Terms]
    dtype: DTypeLike = np.float64  # in which the kernel gets its tile
    tile_rows: int | None = None  # by default, what stays in cache
    combine: Callable[[Terms, Terms], Terms] = add

    def over(self, blocks: Iterable[Any], values: Iterable[PerRow]) -> Terms:
        """Run over some blocks, holding one at a time. `np.asarray` reads a block."""
        return self.join(map(self._over_block, blocks, values))

    def join(self, terms: Iterable[Terms]) -> Terms:
        """Combine the results of consecutive parts of the matrix."""
        return reduce(self.combine, terms)

    def _over_block(self, block: Any, values: PerRow) -> Terms:
        rows = np.asarray(block)
        cached = CACHE_BYTES // (rows.shape[1] * np.dtype(self.dtype).itemsize)
        step = self.tile_rows or min(max(cached, CACHE_ROWS[0]), CACHE_ROWS[-1])
        tiles = (slice(start, start + step) for start in range(0, len(rows), step))
        return self.join(
            self.kernel(rows[tile].astype(self.dtype, copy=False), take(values, tile))
            for tile in tiles
        )


class Blocks(ABC):
    """The rows of an (N, D) matrix in consecutive blocks, in memory or on a cluster."""

    shape: tuple[int, int]
    dtype: np.dtype[Any]  # float32 or float64, whatever is stored
    spans: Sequence[slice]  # the rows of each block
    room: float = np.inf  # bytes that one task may use
    resident: bool = True  # whether the blocks stay in memory between passes
    per_visit: int = 1  # blocks
    passes: int = 0

    @abstractmethod
    def run(self, work: Pass, values: PerRow = 1.0) -> Terms:
        """Make one pass, in parallel, reading each block once."""

    @abstractmethod
    def in_turn(self, shared: Any, visits: Iterable[Visit], serial: bool) -> Iterator[Terms]:
        """Make one pass, yielding `function(shared, blocks)` for each visit in order.

        Unless `serial`, visits are drawn a fixed number ahead of the results, and run in parallel.
        """

    @abstractmethod
    def transposed(self) -> "Blocks":
        """The columns, as blocks of rows."""


def cut(length: int, step: int) -> list[slice]:
    """Consecutive spans of at most `step` rows."""
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


class ArrayBlocks(Blocks):
    """A matrix in this process. With one thread, BLAS keeps its own threads."""

    def __init__(self, matrix: Array, block_rows: int | None = None, threads: int = 1) -> None:
        self.matrix = matrix
        self.shape = (len(matrix), matrix.shape[1])
        self.dtype = float_type(matrix.dtype)
        self.spans = cut(len(matrix), block_rows or -(-len(matrix) // threads))
        self.threads = threads
        self.per_visit = len(self.spans) // (VISITS_PER_THREAD * threads) or 1

    def run(self, work: Pass, values: PerRow = 1.0) -> Terms:
        self.passes += 1
        shares = cut(len(self.matrix), -(-len(self.matrix) // self.threads))

        def over(share: slice) -> Terms:
            return work.over([self.matrix[share]], [take(values, share)])

        if len(shares) == 1:
            return over(shares[0])
        with ThreadPoolExecutor(self.threads) as pool:
            return work.join(pool.map(over, shares))

    def in_turn(self, shared: Any, visits: Iterable[Visit], serial: bool) -> Iterator[Terms]:
        self.passes += 1
        with ThreadPoolExecutor(self.threads) as pool:
            begun = (
                pool.submit(visit, shared, [self.matrix[self.spans[block]] for block in some])
                for some, visit in visits
            )
            for future in ahead(begun, 1 if serial else self.threads):
                yield future.result()

    def transposed(self) -> Blocks:
        return ArrayBlocks(self.matrix.T, threads=self.threads)


def ahead(items: Iterable[Any], count: int) -> Iterator[Any]:
    """Yield the items, having drawn `count` of them at any time."""
    drawn: deque[Any] = deque()
    for item in items:
        drawn.append(item)
        if len(drawn) == count:
            yield drawn.popleft()
    while drawn:
        yield drawn.popleft()


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def own_threads() -> Iterator[int]:
    """Take over the threads that BLAS is allowed, and yield their number.

    BLAS cannot spread small products over threads, but it can run one on each thread of ours.
    """
    threads = min((library["num_threads"] for library in _blas().info()), default=1)
    with _blas().limit(limits=1):
        yield threads
