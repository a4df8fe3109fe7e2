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
from gmia_dist.solvers.blocks import Blocks, Pass, PerRow, Terms, ahead, cut, float_type, take

logger = logging.getLogger("gmia_dist")

FAN_IN = 3  # results that one task adds up
TASK_BYTES = 2**29  # the most of a stored matrix that one task reads, a block at a time
WAVE_TASKS = 32  # for each thread, in one graph
WASTEFUL_REREADS = 4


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
        for_subsets: bool = False,
        axis: int = 0,
    ) -> None:
        self.client, self.resources, self.advance = client, resources, advance
        self.shape = (matrix.shape[axis], matrix.shape[1 - axis])
        self.dtype, self.resident = float_type(matrix.dtype), resident
        self.room = resources.room - resident * matrix.nbytes / resources.threads

        chunks = chunk_lengths(matrix, axis)
        row_bytes = self.shape[1] * matrix.dtype.itemsize
        lengths, self.per_group = plan.lay_out(
            chunks, row_bytes, self.room, resources.threads, for_subsets
        )
        ends = list(itertools.accumulate(lengths, initial=0))
        self.spans = [slice(*span) for span in itertools.pairwise(ends)]

        self.per_task = 1
        self.handles: list[Any]
        if isinstance(matrix, Stored) and not resident:
            self.handles = [Slab(matrix, axis, span) for span in self.spans]
            even = len(lengths) // (plan.BLOCKS_PER_THREAD * resources.threads)
            self.per_task = max(1, min(even, TASK_BYTES // (max(lengths) * row_bytes)))
        else:
            whole = [self.shape[1]]
            matrix = as_dask(matrix, [whole, lengths] if axis else [lengths, whole])
            if resident:
                matrix = client.persist(matrix)
            self.handles = list((matrix.T if axis else matrix).to_delayed().ravel())
        self.matrix, self.axis = matrix, axis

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

    def in_turn(
        self, jobs: Iterable[tuple[Sequence[int], Callable[[list[Any]], Any]]]
    ) -> Iterator[Callable[..., Any]]:
        # Each thread prepares one job, takes that job's step, and only then gets another job.
        # So no step waits behind a preparation, and no thread holds two groups of rows.
        self.passes += 1
        turns = (
            _Turn(self.client, number, prepare, [self.handles[block] for block in blocks])
            for number, (blocks, prepare) in enumerate(jobs)
        )
        gc.collect()  # finished tasks hold their vectors in cycles, which would pile up for long
        yield from ahead(turns, len(_lanes(self.client)))

    def transposed(self) -> Blocks:
        return ClusterBlocks(
            self.client, self.matrix, self.resources, resident=False, advance=self.advance, axis=1
        )


def _join(combine: Callable[[Terms, Terms], Terms], terms: list[Terms]) -> Terms:
    return reduce(combine, terms)


def _lanes(client: Client) -> list[str | None]:
    """The worker of each thread that the cluster has now."""
    return [worker for worker, count in client.nthreads().items() for _ in range(count)] or [None]


class _Turn:
    """A job being prepared on a worker. Calling it takes its step there, and frees its rows."""

    def __init__(
        self, client: Client, number: int, prepare: Callable[..., Any], handles: list[Any]
    ) -> None:
        self.client, self.number, self.prepare, self.handles = client, number, prepare, handles
        self._begin()

    def _begin(self) -> None:
        lanes = _lanes(self.client)
        self.worker = lanes[self.number % len(lanes)]
        self.where = {"workers": [self.worker], "allow_other_workers": True} if self.worker else {}
        self.prepared = self.client.compute(delayed(self.prepare)(self.handles), **self.where)

    def __call__(self, function: Callable[..., Any], *args: Any) -> Any:
        while True:
            step = self.client.submit(function, self.prepared, *args, pure=False, **self.where)
            try:
                taken = result(self.client, step, self.worker)
            except WorkerLeftError:
                del step
                self._begin()
            else:
                del self.prepared
                return taken
