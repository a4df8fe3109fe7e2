"""Kill `run` at random moments, and compare what each resume ends with to an undisturbed run.

python -m tests.benchmarks.kills [KILLS]
"""

import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

import gmia_dist
from gmia_dist.cluster import connect
from gmia_dist.synthetic.voices import write_voices
from tests.corpora import COMMAND, assert_same_results, command

WAYS = ["client", "everything", "worker", "ctrl-c"]


def disturb(source, store, delay, way):
    """Whether the run was still going when it was hit."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([*COMMAND, "run", source, store], start_new_session=True, **quiet)
    with suppress(subprocess.TimeoutExpired):
        assert process.wait(delay) == 0
        return False
    family = psutil.Process(process.pid).children(recursive=True)
    with suppress(ProcessLookupError, psutil.NoSuchProcess):
        if way == "worker" and len(family) > 2:
            family[-1].kill()
        elif way in ("client", "worker"):
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGINT if way == "ctrl-c" else signal.SIGKILL)
    process.wait(120)
    _, alive = psutil.wait_procs(family, timeout=5)
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in alive), alive
    return True


def main(folder, kills, client):
    """The corpus alternates between two states, so that every run has something to change."""
    rng, corpus, store = random.Random(0), folder / "corpus", folder / "s.zarr"
    write_voices(corpus, 8, 5, seconds=1.5)
    here, away = corpus / "speaker07", folder / "away"
    start = time.perf_counter()
    command("run", corpus, folder / "with.zarr").check_returncode()
    longest = time.perf_counter() - start
    here.rename(away)
    command("run", corpus, folder / "without.zarr").check_returncode()
    hits = Counter()
    while hits.total() < kills:
        here.rename(away) if here.exists() else away.rename(here)
        if rng.random() < 0.3:
            shutil.rmtree(store, ignore_errors=True)
        for way in rng.choices(WAYS, k=rng.randint(1, 3)):
            hits[way] += disturb(corpus, store, rng.uniform(0.35, 1) * longest, way)
            if (store / "zarr.json").exists():  # what is published is whole, bar the copy
                assert set(gmia_dist.check(store).damaged) <= {"signatures"}
        gmia_dist.run(corpus, store, client=client)
        assert_same_results(store, folder / ("with.zarr" if here.exists() else "without.zarr"))
    print(f"{hits.total()} kills, no wrong result and no process left: {dict(hits)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, connect() as cluster:
        main(Path(scratch), int(sys.argv[1]) if len(sys.argv) > 1 else 100, cluster)
