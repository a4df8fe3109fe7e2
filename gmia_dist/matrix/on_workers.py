"""Solving a Dask or stored array on a cluster."""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

import numpy as np
import psutil
from dask import delayed
from distributed import Client, KilledWorker

from gmia_dist.cluster import connect
from gmia_dist.cluster.waiting import result
from gmia_dist.errors import ClusterError
from gmia_dist.matrix import plan
from gmia_dist.matrix.cluster_blocks import ClusterBlocks
from gmia_dist.matrix.in_process import FREE_SHARE
from gmia_dist.matrix.sources import Matrix, Stored, as_dask, chunk_lengths, mean_square
from gmia_dist.solvers.blocks import VISITS_PER_THREAD, Blocks
from gmia_dist.solvers.lambdas import Lambda
from gmia_dist.solvers.small import solve_stack
from gmia_dist.solvers.solution import Solution

USABLE_SHARE = 0.7  # of a worker's limit: Dask pauses a worker at 0.8, and restarts it at 0.95
IDLE_WORKER_BYTES = 130e6  # Python, with Dask, Zarr and SciPy imported
LEAST_SHARE = 0.1  # of a worker's limit, taken as usable however low that is


@contextmanager
def on_cluster(matrix: Matrix, arguments: Mapping[str, Any]) -> Iterator["Cluster"]:
    """Connect, and report the cluster's failures in our terms."""
    with connect(**arguments) as client, warnings.catch_warnings():
        # A vector of millions of values has to travel in the graph, to outlive any one worker.
        warnings.filterwarnings("ignore", "Sending large graph")
        if isinstance(matrix, Stored):
            client.subscribe_topic(matrix.key, matrix.warn_of_gaps)
        try:
            yield Cluster(client)
        except (KilledWorker, CancelledError) as error:
            raise ClusterError(
                f"the cluster lost part of the solve: {error}\nIf workers ran out of memory, give "
                "them more, or store the matrix in smaller chunks."
            ) from error
        if isinstance(matrix, Stored):
            client.unsubscribe_topic(matrix.key)


class Cluster:
    """The workers of a client, as they are when the solve starts."""

    def __init__(self, client: Client) -> None:
        self.client = client
        workers = list(client.scheduler_info(n_workers=-1)["workers"].values())
        here = psutil.virtual_memory()
        rooms = []
        for worker in workers:
            limit = worker["memory_limit"] or here.total / len(workers)
            usable = max(USABLE_SHARE * limit - IDLE_WORKER_BYTES, LEAST_SHARE * limit)
            rooms.append(usable / worker["nthreads"])
        self.resources = plan.Resources(
            min(*rooms, FREE_SHARE * here.total),  # the result of a pass comes to this process
            sum(worker["nthreads"] for worker in workers),
            "give each worker more memory (--memory-limit)",
        )

    def solve_small(self, stack: Matrix, rule: Lambda) -> Solution | None:
        *lead, rows, columns = stack.shape
        problem_bytes = rows * columns * stack.dtype.itemsize
        room, threads = self.resources.room, self.resources.threads
        needed = plan.BLOCKS_IN_ROOM * problem_bytes + plan.gram_bytes((rows, columns))
        if not lead or needed > room:
            return None
        problems = as_dask(stack).rechunk({-2: -1, -1: -1}).reshape(-1, rows, columns)
        tasks = plan.BLOCKS_PER_THREAD * threads
        lengths = plan.lay_out(problems.chunks[0], problem_bytes, room, tasks)
        batches = problems.rechunk((tuple(lengths), -1, -1)).to_delayed().ravel()
        solving = [delayed(solve_stack)(batch, rule) for batch in batches]
        solved = [result(self.client, future) for future in self.client.compute(solving)]
        return Solution(
            np.concatenate([solution.vector for solution in solved]).reshape(*lead, columns),
            np.concatenate([solution.lam for solution in solved]).reshape(lead),
        )

    def choose_method(self, matrix: Matrix, rule: Lambda) -> str:
        def peek() -> float:
            stored = isinstance(matrix, Stored)
            task = (delayed(mean_square) if stored else mean_square)(matrix)
            return float(result(self.client, self.client.compute(task)))

        self._require_chunk(matrix)
        room, resident = self.resources.room, self.resources.holds(matrix.nbytes)
        band = max(chunk_lengths(matrix, 1)) * matrix.shape[0] * matrix.dtype.itemsize
        rereads = 1 if resident else math.ceil(band / plan.largest_block(room))
        return plan.choose_method(matrix.shape, rule, self.resources, resident, peek, rereads)

    @contextmanager
    def blocks(
        self, matrix: Matrix, method: str, subset_size: int, advance: Callable[[float], None]
    ) -> Iterator[Blocks]:
        resources = self.resources
        self._require_chunk(matrix)
        rows, columns = matrix.shape
        one_pass = method == "direct" and rows > columns
        # The share of the whole that a pass is. An iterative method reports its own progress.
        weight = 1 if one_pass else 0.5 if method == "direct" else 0
        yield ClusterBlocks(
            self.client,
            matrix,
            resources,
            resident=not one_pass and resources.holds(matrix.nbytes),
            per_thread=VISITS_PER_THREAD
            if method in ("subset", "literal")
            else plan.BLOCKS_PER_THREAD,
            advance=lambda share: advance(share * weight),
        )

    def _require_chunk(self, matrix: Matrix) -> None:
        if isinstance(matrix, Stored):
            chunk = math.prod(map(min, matrix.chunk, matrix.shape)) * matrix.dtype.itemsize
            self.resources.require(
                2 * chunk, "decoding one chunk", "Store the matrix in smaller chunks"
            )
