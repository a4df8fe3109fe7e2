"""One command's hold on a store and a cluster. It publishes all of its results, or none."""

import uuid
from collections.abc import Callable
from contextlib import ExitStack
from copy import deepcopy
from typing import Any, Self

from gmia_dist.cluster import ClusterOptions, is_local
from gmia_dist.cluster.tasks import Runner, Task
from gmia_dist.scoring.backend import Backend
from gmia_dist.scoring.method import Method
from gmia_dist.settings import Settings
from gmia_dist.store.index import Index
from gmia_dist.store.layout import LOCKS, State
from gmia_dist.store.lock import BusyError, Lock
from gmia_dist.store.store import Store, fingerprint


class Job(ExitStack):
    """Holds the store's lock while entered. `state` is what `commit` will publish."""

    def __init__(
        self, store: Store, seen: State | None, settings: Settings, cluster: ClusterOptions
    ) -> None:
        super().__init__()
        self.store, self.settings, self.seen = store, settings, seen or State()
        self.state = deepcopy(self.seen)
        self.state.settings = settings.to_dict()
        self.runner = Runner(cluster)
        self.strict = False  # fail if a recording is skipped
        self.confirmed = False  # that much of what the store holds may go
        self.attempt = ""  # enters keys, so that under a new one nothing stored is used again
        self._lock = Lock(store)
        self._pending: dict[str, Task] = {}
        self._indexes: dict[str, Index] = {}

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.callback(self.runner.close)
            if not is_local(self.runner.options):  # fail before anything is written
                self.runner.client  # noqa: B018
            stack.enter_context(self._lock)
            stack.enter_context(self.runner)  # so that our workers stop before the lock goes
            if (state := self.store.state_or_none()) is None:
                self.store.publish(state := State())
            if state != self.seen:
                raise BusyError(f"{self.store.url}: another writer just changed it. Run again.")
            self.runner.in_process &= not self._lock.after_crash  # a file may kill its decoder
            action = f"write the store {self.store.url}"
            self.runner.first = (action, _try_store, self.store, self._lock.path)
            self.push(stack.pop_all())
        return self

    @property
    def backend(self) -> Backend:
        return self.settings.front_end.backend()

    def index(self, result: str = "index") -> Index:
        """The index that the job's state names."""
        path = self.state.published[result]
        if result not in self._indexes or self._indexes[result].path != path:
            self._indexes[result] = Index(self.store, path)
        return self._indexes[result]

    def key(self, method: Method, *inputs: object) -> str:
        """The key of what a method makes of these inputs."""
        return fingerprint(type(method).__name__, method, Backend.version, self.attempt, inputs)

    def make(self, name: str, path: str, function: Callable[..., object], *args: object) -> None:
        """Have `wait` run `function(store, path, *args)`, unless that object is there already."""
        if path not in self._pending and not self.store.is_whole(path):
            self._pending[path] = Task(name, function, self.store, path, *args)

    def wait(self, description: str, *others: Task) -> list[Any]:
        """Make the objects that `make` was asked for, in one graph. Gives the `others`' results."""
        return self.runner.run(description, [*others, *self.abandon()])[: len(others)]

    def abandon(self) -> list[Task]:
        tasks, self._pending = list(self._pending.values()), {}
        return tasks

    def commit(self) -> None:
        self._lock.confirm()
        if self.state != self.seen or self.store.migrated:
            self.store.publish(self.state)


def _try_store(store: Store, lock: str) -> None:
    if store.read(lock) is None:
        raise FileNotFoundError("it does not see the store that the client sees")
    store.write(trial := f"{LOCKS}/{uuid.uuid4().hex}.trial", b"")
    store.remove_file(trial)
