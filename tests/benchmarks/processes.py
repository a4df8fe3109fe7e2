"""Timing whole processes, and watching their memory."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

SAMPLE_S = 0.25


class Timing(NamedTuple):
    seconds: float
    busy: float  # core-seconds of the whole machine
    client_mb: float
    worker_mb: float  # of the largest other process
    output: str

    @property
    def json(self):
        return json.loads(self.output)


def timed(*command):
    own, workers, ended = [0], [0], threading.Event()

    def watch():
        while not ended.wait(SAMPLE_S):
            with suppress(psutil.Error):
                own.append(psutil.Process(process.pid).memory_info().rss)
                family = psutil.Process(process.pid).children(recursive=True)
                workers.extend(each.memory_info().rss for each in family)

    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        busy, start = _busy(), time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=errors)
        threading.Thread(target=watch, daemon=True).start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds, busy = time.perf_counter() - start, _busy() - busy
        ended.set()
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0), errors.seek(0)
        if process.returncode:
            raise SystemExit(f"{command} failed:\n{errors.read()}")
        # The kernel's peak is that of the largest of the family.
        client = max(own) / 2**20 if max(workers) else usage.ru_maxrss / 1024
        return Timing(seconds, busy, client, max(workers) / 2**20, output.read())


def _busy():
    times = psutil.cpu_times()
    return times.user + times.system + times.nice


def ours(*arguments):
    return timed(Path(sys.executable).with_name("gmia-dist"), *arguments)


def peer(*arguments):
    """Run one of peers.py, by the Python that GMIA_PEERS names, or else by this one."""
    python = os.environ.get("GMIA_PEERS", sys.executable)
    return timed(python, Path(__file__).with_name("peers.py"), *arguments)


def median(measure, repeats=5):
    return sorted(measure() for _ in range(repeats))[repeats // 2]


def fresh(path):
    shutil.rmtree(path, ignore_errors=True)
    return path


def report(what, seconds, target="", **peers):
    """Print our time, and how many times as fast that is as each peer's."""
    ratios = [f"{name} {theirs:.2f} s: {theirs / seconds:.2f}x" for name, theirs in peers.items()]
    goal = f" (target: {target})" if target else ""
    print("; ".join([f"{what}: {seconds:.2f} s", *ratios]) + goal, flush=True)
