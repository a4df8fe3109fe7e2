"""Sees which recordings a process opens, and fills its disk on request, through an audit hook."""

import errno
import os
import sys
from contextlib import contextmanager
from functools import cache

opened = []
refused = {}
writes_left = [None]


def _hook(event, arguments):
    if event == "open" and str(arguments[0]).endswith(".npy"):
        if code := refused.get(str(arguments[0])):
            raise OSError(code, os.strerror(code))
        opened.append(str(arguments[0]))
    elif event == "os.rename" and writes_left[0] is not None and ".zarr" in str(arguments[0]):
        if writes_left[0] <= 0:
            raise OSError(errno.ENOSPC, "No space left on device")
        writes_left[0] -= 1


@cache
def _install():
    sys.addaudithook(_hook)


def _take_opened():
    _install()
    taken, opened[:] = list(opened), []
    return taken


def _allow(writes):
    _install()
    writes_left[0] = writes


def decoded(client=None):
    """The recordings that workers, or else this process, opened since the last call."""
    found = client.run(_take_opened).values() if client else [_take_opened()]
    return sorted({path for paths in found for path in paths})


@contextmanager
def unreadable(paths, code=errno.EACCES):
    """Fail this process's attempts to open these files, even as root."""
    _install()
    refused.update(dict.fromkeys(map(str, paths), code))
    try:
        yield
    finally:
        refused.clear()


@contextmanager
def full_disk(client, here=None, on_workers=None):
    """Fail every write to a store after so many, in this process and in each worker."""
    _allow(here)
    client and client.run(_allow, on_workers)
    try:
        yield
    finally:
        _allow(None)
        client and client.run(_allow, None)
