"""One command's hold on a store and a cluster. It publishes all of its results, or none."""

import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from typing import TYPE_CHECKING, Any

from gmia_dist.cluster import ClusterOptions, connect, is_local
from gmia_dist.cluster.joined import check_access
from gmia_dist.errors import ClusterError, StoreError
from gmia_dist.frontends.base import Method
from gmia_dist.progress import progress
from gmia_dist.settings import Settings
from gmia_dist.stages import tasks
from gmia_dist.store.freshness import inputs_of
from gmia_dist.store.layout import State
from gmia_dist.store.lock import Lock
from gmia_dist.store.store import Store, fingerprint

if TYPE_CHECKING:
    from distributed import Client, Future

# The kinds of object that each stage writes. A command leaves those of later stages alone: they
# may be the unfinished work of an interrupted run.
WRITES = {
    "scan": ["recordings", "trials"],
    "extract": ["index", "parts"],
    "enroll": ["galleries", "drafts", "models"],
    "score": ["scores", "blocks"],
    "evaluate": ["metrics"],
}


class Job:
    """Holds the store's lock while entered. The cluster starts when a task first needs it."""

    def __init__(
        self, store: Store, seen: State | None, settings: Settings, cluster: ClusterOptions
    ) -> None:
        self.store, self.settings = store, settings
        self.state = deepcopy(seen or State())
        self.state.settings = settings.to_dict()
        self.salt = ""  # goes into keys, so that another value reuses nothing
        self._seen = seen or State()
        self._cluster = cluster
        self._client: Client | None = None
        self._checked = is_local(cluster) and store.local
        self._pending: dict[str, Future[Any]] = {}
        self._begun: dict[str, set[str]] = {}  # kind: its objects, complete or not
        self._stack = ExitStack()
        self._lock = Lock(store)

    def __enter__(self) -> "Job":
        with ExitStack() as stack:
            if not is_local(self._cluster):  # fail before anything is written
                self._client = stack.enter_context(connect(**self._cluster))
            stack.enter_context(self._lock)
            if self.store.prepare() != self._seen:
                raise StoreError(f"{self.store.url}: another writer just changed it. Run again.")
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *failure: Any) -> None:
        self._stack.callback(self._cancel)
        self._stack.__exit__(*failure)

    def _cancel(self) -> None:
        if self._client and self._pending and self._client.status == "running":
            self._client.cancel(list(self._pending.values()))

    @property
    def client(self) -> "Client":
        if self._client is None:
            self._client = self._stack.enter_context(connect(**self._cluster))
        if not self._checked:
            self._checked = True
            self.check_workers(
                f"write the store {self.store.url}", tasks.try_store, self.store, self._lock.path
            )
        return self._client

    def check_workers(self, action: str, attempt: Callable[..., None], *args: object) -> None:
        """Fail, naming the workers, unless `attempt` succeeds on all of them."""
        if not (is_local(self._cluster) and self.store.local):
            check_access(self.client, action, attempt, *args)

    def submit(self, name: str, function: Callable[..., Any], *args: object) -> "Future[Any]":
        """Start a task, which the dashboard shows under `name`."""
        future = self.client.submit(function, *args, key=f"{name}-{uuid.uuid4().hex}")
        self._pending[str(future.key)] = future
        return future

    def make(
        self,
        name: str,
        path: str,
        function: Callable[..., None],
        *args: object,
        after: Iterable[str] = (),
    ) -> str:
        """Have `function(store, path, *args)` write an object, unless it is there already.

        The task waits for the objects in `after`. Returns the path.
        """
        kind = path.partition("/")[0]
        if kind not in self._begun:  # one listing, in place of a round trip for each task
            self._begun[kind] = set(self.store.objects(kind))
        if path not in self._pending and not (path in self._begun[kind] and self.store.has(path)):
            self._begun[kind].add(path)
            earlier = [self._pending[needed] for needed in after if needed in self._pending]
            future = self.submit(name, tasks.make, earlier, function, self.store, path, *args)
            self._pending[path] = self._pending.pop(str(future.key))
        return path

    def finished(self, description: str, futures: Sequence["Future[Any]"]) -> Iterator[Any]:
        """Yield each future as it ends, well or badly."""
        from gmia_dist.cluster.waiting import completed

        with progress(description, len(futures)) as advance:
            for future in completed(self.client, futures):
                self._pending.pop(str(future.key), None)
                advance()
                yield future

    def results(self, description: str, futures: Sequence["Future[Any]"]) -> list[Any]:
        """The results of these tasks, in order. The first failure ends the wait."""
        for future in self.finished(description, futures):
            if future.status != "finished":
                result_of(future)
        with _cluster_failures():
            return list(self.client.gather(futures))

    def wait(self, description: str, *paths: str) -> None:
        """Wait until these objects are written, or with none named, all that are under way."""
        waited = [path for path in paths or self._pending if path in self._pending]
        if waited:
            self.results(description, [self._pending[path] for path in waited])
        for path in waited:
            self._pending.pop(path, None)

    def settle(self) -> None:
        """Let the tasks that are under way end, well or badly, and forget them."""
        if self._pending:
            list(self.finished("finish", list(self._pending.values())))
        self._pending.clear()

    def key_of(self, method: Method) -> str:
        """What a method adds to the key of an object that it makes."""
        return fingerprint(type(method).__name__, method, self.salt)

    def record(self, result: str, path: str) -> None:
        """Note a finished result, for `commit` to publish."""
        self.state.published[result] = path
        self.state.inputs[result] = inputs_of(self.state, result)

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        before, began = dict(self.state.published), time.perf_counter()
        yield
        if self.state.published != before:
            self.state.seconds[stage] = round(time.perf_counter() - began, 3)

    def commit(self) -> None:
        self._lock.confirm()
        if self.state != self._seen:
            self.store.publish(self.state)

    def tidy(self, last_stage: str) -> None:
        """Delete what the stages up to this one wrote, and nothing published needs any more."""
        stages = list(WRITES)[: list(WRITES).index(last_stage) + 1]
        self.store.sweep(self.state, [kind for stage in stages for kind in WRITES[stage]])


def result_of(future: "Future[Any]") -> Any:
    with _cluster_failures():
        return future.result()


@contextmanager
def _cluster_failures() -> Iterator[None]:
    from concurrent.futures import CancelledError

    from distributed import KilledWorker

    try:
        yield
    except KilledWorker as error:
        raise ClusterError(
            f"workers keep dying in the task {error.task}, most likely for lack of memory. "
            "Run the same command with fewer --workers or a higher --memory-limit; it resumes."
        ) from error
    except CancelledError as error:
        raise ClusterError(
            "the cluster went away or cancelled our tasks. The same command resumes the work."
        ) from error
