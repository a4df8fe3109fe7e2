"""Graphs of tasks, run on a cluster or, if too small to repay one, on this process's threads."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from gmia_dist.cluster import ClusterOptions, connect, is_local
from gmia_dist.errors import ClusterError
from gmia_dist.progress import progress

if TYPE_CHECKING:
    from distributed import Client, Future

SMALL_BYTES = 256 << 20  # of work that is done about as soon as a cluster has started


class Task:
    """A call, shown on the dashboard under `name`. Tasks among its arguments become results."""

    def __init__(self, name: str, function: Callable[..., Any], *args: object) -> None:
        self.key, self.function, self.args = f"{name}-{os.urandom(16).hex()}", function, args
        self.needs = [arg for arg in args if isinstance(arg, Task)]
        self.gpu = False  # whether it goes to the workers with the resource GPU, if there are any

    def call(self) -> Callable[..., Any]:
        """The call as a function of the results of `needs`."""
        return partial(_call, self.function, [... if isinstance(a, Task) else a for a in self.args])


def _call(function: Callable[..., Any], args: list[object], *results: object) -> Any:
    found = iter(results)
    return function(*(next(found) if arg is ... else arg for arg in args))


class Runner(ExitStack):
    """Runs graphs while it is entered. A cluster of our own starts when it is first needed."""

    def __init__(self, options: ClusterOptions) -> None:
        super().__init__()
        self.options = options
        self.first: tuple[Any, ...] = ()  # the arguments of a `check` before the first task
        self._client: Client | None = None
        self._limited: object = None
        self.in_process = all(options.get(name) is None for name in ClusterOptions.__annotations__)

    def expect(self, size: float) -> None:
        """Use workers from now on, if so many bytes are to be worked through."""
        self.in_process &= size <= SMALL_BYTES

    @property
    def client(self) -> "Client":
        if self._client is None:
            ways: Any = {name: self.options.get(name) for name in ClusterOptions.__annotations__}
            self.in_process, self._client = False, self.enter_context(connect(**ways))
        return self._client

    @property
    def threads(self) -> int:
        from dask.system import CPU_COUNT

        return int(CPU_COUNT if self.in_process else max(1, sum(self.client.nthreads().values())))

    def check(self, action: str, attempt: Callable[..., None], *args: object) -> None:
        """Fail, naming the workers, unless `attempt` succeeds on all of somebody else's."""
        if not is_local(self.options):
            from gmia_dist.cluster.joined import check_access

            check_access(self.client, action, attempt, *args)

    def run(self, description: str, tasks: Sequence[Task]) -> list[Any]:
        """The results, in order."""
        results = dict(self.results(description, tasks))
        return [results[number] for number in range(len(tasks))]

    def results(
        self, description: str, tasks: Sequence[Task], may_crash: bool = False
    ) -> Iterator[tuple[int, Any]]:
        """Each task's number and result. With `may_crash`, it is None if its workers die."""
        if not tasks:
            return
        first, self.first = self.first, ()
        if first:
            self.check(*first)
        with progress(description, len(tasks)) as advance:
            if self.in_process:
                yield from enumerate(self._run_here(tasks, advance))
                return
            from distributed import KilledWorker

            from gmia_dist.cluster.waiting import completed

            with self.submitted(tasks) as futures:
                numbers = {future.key: number for number, future in enumerate(futures)}
                for future in completed(self.client, futures):
                    advance()
                    died = future.status == "error" and isinstance(future.exception(), KilledWorker)
                    yield numbers[future.key], None if died and may_crash else future.result()

    @contextmanager
    def submitted(self, tasks: Sequence[Task]) -> Iterator[list["Future[Any]"]]:
        """The tasks' futures. Any that is unfinished at the end is cancelled."""
        from distributed import KilledWorker

        client, futures = self.client, dict[Task, Any]()
        workers = client.scheduler_info(n_workers=-1)["workers"] if tasks[0].gpu else {}
        gpu = {"GPU": 1} if any("GPU" in each["resources"] for each in workers.values()) else None
        for task in _in_order(tasks):
            needs = [futures[each] for each in task.needs]
            futures[task] = client.submit(task.call(), *needs, key=task.key, resources=gpu)
        wanted, futures = [futures[task] for task in tasks], {}  # Dask frees the rest once used
        needs.clear()
        try:
            yield wanted
        except KilledWorker as error:
            raise ClusterError(
                f"workers keep dying in the task {error.task}, most likely for lack of memory. "
                "Run the same command with fewer --workers or a higher --memory-limit; it resumes."
            ) from error
        except CancelledError as error:
            raise ClusterError(
                "the cluster went away or cancelled our tasks. The same command resumes the work."
            ) from error
        finally:
            if client.status == "running" and not all(future.done() for future in wanted):
                client.cancel(wanted)

    def _run_here(self, tasks: Sequence[Task], advance: Callable[[], None]) -> list[Any]:
        from dask.threaded import get
        from threadpoolctl import threadpool_limits

        if not self._limited:  # BLAS cannot spread small products, so each thread runs its own
            self._limited = self.enter_context(threadpool_limits(1))

        def counted(result: object) -> object:
            advance()
            return result

        graph = {t.key: (t.call(), *(each.key for each in t.needs)) for t in _in_order(tasks)}
        graph |= {task.key: (counted, graph[task.key]) for task in tasks}
        # Leaving the pool waits for the running tasks, so that none outlives the store's lock.
        with ThreadPoolExecutor(self.threads) as pool:
            return list(get(graph, [task.key for task in tasks], pool=pool))


def _in_order(tasks: Sequence[Task], seen: set[Task] | None = None) -> Iterator[Task]:
    """These tasks and those that they need, each after its own needs."""
    seen = set() if seen is None else seen
    for task in tasks:
        if task not in seen:
            seen.add(task)
            yield from _in_order(task.needs, seen)
            yield task
