"""Dask as a user starts it: `dask scheduler` and `dask worker` processes, all on loopback."""

import json
import os
import subprocess
import sys
import time
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from click.testing import CliRunner
from distributed import Client

import gmia_dist
from gmia_dist.cli import main

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class Cluster:
    """A scheduler and its workers, in a folder of their own. `wrapper` goes before a command."""

    def __init__(self, folder, wrapper=(), security=None):
        self.folder, self.file = folder, folder / "scheduler.json"
        self.processes, self.workers = [], {}
        self._wrapper, self._security = wrapper, security

    def __enter__(self):
        try:
            self.scheduler = self._start(self._wrapper, {}, "scheduler", "--port", "0")
            until(lambda: self.file.exists() and self.file.read_text().endswith("}"))
            self.address = json.loads(self.file.read_text())["address"]
            self.client = Client(self.address, security=self._security, set_as_default=False)
        except BaseException:
            self._kill()
            raise
        return self

    def __exit__(self, *_):
        try:
            self.client.close()
        finally:
            self._kill()

    def add_worker(self, *options, wrapper=(), **environment):
        """Start a worker, and return its address once it has joined."""
        before = set(self.client.nthreads())
        arguments = ["worker", "--no-nanny", "--nthreads", "1", *options]
        process = self._start(wrapper, environment, *arguments)
        (address,) = until(lambda: set(self.client.nthreads()) - before)
        self.workers[address] = process
        return address

    def kill_worker(self, address):
        self.workers.pop(address).kill()
        until(lambda: address not in self.client.nthreads())

    def tasks(self):
        """The keys that the scheduler holds."""
        return self.client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.tasks))

    def _start(self, wrapper, environment, *arguments):
        dask = [sys.executable, "-m", "dask", *arguments, "--scheduler-file", self.file, *LOOPBACK]
        with (self.folder / f"{len(self.processes)}.log").open("w") as log:
            process = subprocess.Popen(
                [*wrapper, *dask],
                cwd=self.folder,
                env={**os.environ, **ONE_THREAD, **environment},
                stdout=log,
                stderr=log,
            )
        self.processes.append(process)
        return process

    def _kill(self):
        for process in self.processes:
            process.kill()
            process.wait()


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


def command(*arguments, status=0):
    """Run `gmia-dist` in this process. A traceback fails the test."""
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def assert_same_results(store, expected):
    ours, theirs = (gmia_dist.open(each)["signature"] for each in (store, expected))
    ours, theirs = (each.compute(scheduler="sync") for each in (ours, theirs))
    assert ours["label"].values.tolist() == theirs["label"].values.tolist()
    np.testing.assert_allclose(ours, theirs, atol=1e-5)
    ours, theirs = _scores(store), _scores(expected)
    np.testing.assert_array_equal(ours.index, theirs.index)
    np.testing.assert_allclose(ours, theirs, atol=1e-3)
    np.testing.assert_allclose(gmia_dist.info(store).eer, gmia_dist.info(expected).eer)


def _scores(store):
    with TemporaryDirectory() as folder:
        gmia_dist.export(store, "scores", f"{folder}/scores.csv")
        return pd.read_csv(f"{folder}/scores.csv", index_col=["probe", "label"]).sort_index()
