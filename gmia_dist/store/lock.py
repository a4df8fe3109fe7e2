"""One writer at a time, on any file system.

A writer announces itself with a file of its own, then looks for others. Of two that start together
at least one sees the other, so this needs no atomic create, which object stores may lack.
"""

import random
import socket
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path

import msgspec
import psutil

from gmia_dist.errors import StoreError
from gmia_dist.store.layout import LOCKS
from gmia_dist.store.store import Store

LEASE_S = 60.0  # how long a writer on another host counts as alive after it was last heard from
_ATTEMPTS = 3  # two that start together both step back, and try again


class BusyError(StoreError):
    """Another writer has the store, or just had it."""


class Claim(msgspec.Struct):
    host: str
    pid: int
    started: float  # when that process began, since pids are reused
    expires: float

    def is_alive(self) -> bool:
        if self.host != socket.gethostname():
            return time.time() < self.expires
        try:
            process = psutil.Process(self.pid)
            same = abs(process.create_time() - self.started) < 2
            return bool(same and process.status() != psutil.STATUS_ZOMBIE)
        except psutil.NoSuchProcess:
            return False


class Lock:
    """Holds a store for writing while it is entered."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.path = f"{LOCKS}/{uuid.uuid4().hex}.lock"
        self.after_crash = False  # whether the last writer died with the lock in hand
        self._released = threading.Event()
        self._heartbeat = threading.Thread(target=self._keep, daemon=True)

    def __enter__(self) -> "Lock":
        attempts = _ATTEMPTS
        self._announce()
        while rival := self._rival():
            self.store.remove_file(self.path)
            if not (attempts := attempts - 1):
                raise BusyError(
                    f"{self.store.url} is locked by another writer: process {rival.pid} on "
                    f"{rival.host}. Wait for it to finish. If it has died on another host, its "
                    f"lock ends within {LEASE_S:.0f} s."
                )
            time.sleep(random.uniform(0, 0.1))
            self._announce()
        self._heartbeat.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._released.set()
        self._heartbeat.join()
        self.store.remove_file(self.path)
        if self.store.local:
            with suppress(OSError):  # not empty: the next writer is there already
                Path(self.store.url, LOCKS).rmdir()

    def confirm(self) -> None:
        """Fail if we were silent for so long that another writer took over."""
        if self.store.read(self.path) is None:
            raise StoreError(
                f"{self.store.url}: this writer's lock is gone, so it publishes nothing. "
                "Run the same command again."
            )

    def _announce(self) -> None:
        me = psutil.Process()
        claim = Claim(socket.gethostname(), me.pid, me.create_time(), time.time() + LEASE_S)
        with suppress(StoreError):  # a writer that leaves may take the folder from under us
            return self.store.write(self.path, msgspec.json.encode(claim))
        return self.store.write(self.path, msgspec.json.encode(claim))

    def _keep(self) -> None:
        while not self._released.wait(LEASE_S / 6):
            with suppress(StoreError):  # if it lasts, `confirm` stops the writer
                self.confirm()
                self._announce()

    def _rival(self) -> Claim | None:
        for path in self.store.objects(LOCKS):
            if path == self.path or not path.endswith(".lock"):
                continue
            if (content := self.store.read(path)) is None:  # released meanwhile
                continue
            with suppress(ValueError):
                if (claim := msgspec.json.decode(content, type=Claim)).is_alive():
                    return claim
            self.after_crash = True
            self.store.remove_file(path)
        return None
