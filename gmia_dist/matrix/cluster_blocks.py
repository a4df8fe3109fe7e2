"""The blocks of a matrix on a Dask cluster.

Every task follows from the source and from values in its own graph, so Dask can redo whatever a
lost worker held, and sums are taken in a fixed order, so the answer stays the same.
"""

import gc
import itertools
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from typing import Any

from dask import delayed
from distributed import Client

from gmia_dist.cluster.waiting import WorkerLeftError, result
from gmia_dist.matrix import plan
from gmia_dist.matrix.sources import Matrix, Slab, Stored, as_dask, chunk_lengths
from gmia_dist.solvers.blocks import (
    Blocks,
    Pass,
    PerRow,
    Terms,
    Visit,
    ahead,
    cut,
    float_type,
    own_threads,
    take,
)

logger = logging.getLogger("gmia_dist")

FAN_IN = 3  # results that one task adds up
TASK_BYTES = 2**29  # the most of a stored matrix that one task reads, a block at a time
WAVE_TASKS = 32  # for each thread, in one graph
WASTEFUL_REREADS = 4
FULL_COLLECTION_VISITS = 48


class ClusterBlocks(Blocks):
    """The rows (axis 0) or columns (axis 1) of a Dask or stored array.

    If `resident`, they are read once and kept by the workers. If not, each pass reads them again.
    """

    def __init__(
        self,
        client: Client,
        matrix: Matrix,
        resources: plan.Resources,
        *,
        resident: bool,
        advance: Callable[[float], None],
        per_thread: int = plan.BLOCKS_PER_THREAD,
        axis: int = 0,
    ) -> None:
        self.client, self.resources, self.advance = client, resources, advance
        self.shape = (matrix.shape[axis], matrix.shape[1 - axis])
        self.dtype, self.resident = float_type(matrix.dtype), resident
        self.room = resources.room - resident * matrix.nbytes / resources.threads

        chunks = chunk_lengths(matrix, axis)
        row_bytes = self.shape[1] * matrix.dtype.itemsize
        tasks = per_thread * resources.threads
        lengths = plan.lay_out(chunks, row_bytes, self.room, tasks)
        ends = list(itertools.accumulate(lengths, initial=0))
        self.spans = [slice(*span) for span in itertools.pairwise(ends)]

        self.per_task = 1
        self.handles: list[Any]
        if isinstance(matrix, Stored) and not resident:
            self.handles = [Slab(matrix, axis, span) for span in self.spans]
            most = TASK_BYTES // (max(lengths) * row_bytes)
            even = len(lengths) // (plan.BLOCKS_PER_THREAD * resources.threads)
            self.per_task = min(even, most) or 1
            self.per_visit = min(len(lengths) // tasks, most) or 1
        else:
            whole = [self.shape[1]]
            matrix = as_dask(matrix, [whole, lengths] if axis else [lengths, whole])
            if resident:
                matrix = client.persist(matrix)
            self.handles = list((matrix.T if axis else matrix).to_delayed().ravel())
        self.matrix, self.axis = matrix, axis
        self.shared: tuple[Any, Any] = None, None

    def _warn_of_rereads(self) -> None:
        longest = max(span.stop - span.start for span in self.spans)
        rereads = min(self.matrix.chunk[self.axis], self.shape[0]) / longest
        if rereads > WASTEFUL_REREADS:
            logger.warning(
                f"{self.matrix.name} has chunks of shape {self.matrix.chunk}, so each is read "
                f"{rereads:.0f} times a pass. Chunks of at most {longest} "
                f"{('rows', 'columns')[self.axis]} would be faster."
            )

    def run(self, work: Pass, values: PerRow = 1.0) -> Terms:
        if not self.passes and isinstance(self.matrix, Stored):
            self._warn_of_rereads()
        self.passes += 1
        tasks = cut(len(self.spans), self.per_task)
        waves = cut(len(tasks), WAVE_TASKS * self.resources.threads)
        return work.join(self._run_wave(work, values, tasks[wave]) for wave in waves)

    def _run_wave(self, work: Pass, values: PerRow, tasks: Sequence[slice]) -> Terms:
        shared = delayed(work, traverse=False)  # one key, so each worker gets the vectors once
        terms = [
            delayed(Pass.over)(
                shared, self.handles[task], [take(values, s) for s in self.spans[task]]
            )
            for task in tasks
        ]
        join = delayed(partial(_join, work.combine), name="join", pure=False)
        while len(terms) > 1:
            terms = [join(terms[some]) for some in cut(len(terms), FAN_IN)]
        total = result(self.client, self.client.compute(terms[0]))
        self.advance(sum(task.stop - task.start for task in tasks) / len(self.spans))
        return total

    def in_turn(self, shared: Any, visits: Iterable[Visit], serial: bool) -> Iterator[Terms]:
        self.passes += 1
        if self.shared[0] is not shared:  # each worker fetches it once, and not once a pass
            self.shared = shared, self.client.compute(delayed(shared, traverse=False))
        lanes = _lanes(self.client)

        def begin(some: list[int], visit: Callable[..., Terms]) -> tuple[Any, str | None, Visit]:
            # Left to itself, Dask sends every task to the one worker that holds what they share.
            worker = None if self.resident else next(lanes)
            where = {"workers": [worker], "allow_other_workers": True} if worker else {}
            rows = [self.handles[block] for block in some]
            rows = rows if isinstance(rows[0], Slab) else self.client.compute(rows, **where)
            future = self.client.submit(visit, self.shared[1], rows, pure=False, **where)
            return future, worker, (some, visit)

        count = (
            1
            if serial
            else plan.visits_at_once(len(self.spans) // self.per_visit, self.resources.threads)
        )
        with own_threads():  # idle threads of BLAS would spin, on cores that workers may need
            begun = ahead(itertools.starmap(begin, visits), count)
            for number, (future, worker, visit) in enumerate(begun):
                # Dask holds what it has sent in cycles. They are freed while the workers are busy.
                gc.collect(1 if number % FULL_COLLECTION_VISITS else 2)
                while True:
                    try:
                        yield result(self.client, future, worker)
                        break
                    except WorkerLeftError:
                        lanes = _lanes(self.client)
                        future, worker, _ = begin(*visit)

    def transposed(self) -> Blocks:
        return ClusterBlocks(
            self.client, self.matrix, self.resources, resident=False, advance=self.advance, axis=1
        )


def _join(combine: Callable[[Terms, Terms], Terms], terms: list[Terms]) -> Terms:
    return reduce(combine, terms)


def _lanes(client: Client) -> Iterator[str | None]:
    """The worker of each thread that the cluster has now, over and over."""
    workers = [worker for worker, count in client.nthreads().items() for _ in range(count)]
    return itertools.cycle(workers or [None])
