"""Every command, on a corpus and on one ten times as large: as a process, and as a call in Python.

The calls run in one process that has already imported what they need, as in a notebook.
"""

import json
import logging
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile

from tests.benchmarks import inputs
from tests.benchmarks.processes import fresh, ours, timed

PEOPLE = 100, 1000
FLAGS = {"lam": "--lambda"}


def steps(folder, people):
    """The name, the command, the arguments and the options of each step, in order."""
    home = fresh(folder / "commands")
    home.mkdir()
    store, files = home / "s.zarr", sorted(inputs.audio(folder, "people").glob("*/*"))
    listed = files[: 10 * people]
    roles = ["probe" if path.stem in "89" else "enroll" for path in listed]
    rows = pd.DataFrame({"path": listed, "label": [path.parent.name for path in listed]})
    rows.assign(role=roles, half=np.arange(len(rows)) // 10 % 2).to_csv(home / "m.csv", index=False)
    with soundfile.SoundFile(talk := home / "talk.flac", "w", inputs.RATE, 1) as file:
        for path in listed[9::10]:
            file.write(soundfile.read(path)[0])
    matrix = inputs.once(folder / f"matrix-{people}.npy", partial(_matrix, 50 * people))
    newcomer = sorted(inputs.audio(folder, "twenty").glob("*/*"))[:5]
    return [
        ("`scan`", "scan", [home / "m.csv", store], {}),
        *((f"`{name}`", name, [store], {}) for name in ("extract", "enroll", "score", "evaluate")),
        ("`run`, all five", "run", [home / "m.csv", home / "whole.zarr"], {}),
        ("`run`, with nothing changed", "run", [home / "m.csv", store], {}),
        ("`evaluate --by`", "evaluate", [store], {"by": "half"}),
        *((f"`{name}`", name, [store], {}) for name in ("info", "check")),
        ("`report`", "report", [store], {"output": home / "report.html"}),
        ("`export` of signatures", "export", [store, "signatures", home / "signatures.npz"], {}),
        ("`export` of scores", "export", [store, "scores", home / "scores.csv"], {}),
        ("`compare`", "compare", [store], {}),
        ("`identify`, one file", "identify", [store, listed[9]], {}),
        ("`identify`, a file a person", "identify", [store, listed[9::10]], {}),
        ("`verify`, one file", "verify", [store, listed[9].parent.name, listed[9]], {}),
        ("`find`, 5 s a person", "find", [store, talk], {}),
        ("`audit`", "audit", [store], {}),
        ("`group`", "group", [home / "m.csv", home / "pile.zarr", home / "pile.csv"], {}),
        ("`add`", "add", [store, "new", newcomer], {}),
        ("`remove`", "remove", [store, listed[0].parent.name], {}),
        ("`solve`, 50 rows a person", "solve", [matrix, home / "solved.npy"], {"lam": 1}),
    ]


def _matrix(rows, path):
    with path.open("wb") as file:
        np.save(file, np.random.default_rng(0).random((rows, 4000), np.float32))


def commands(folder):
    columns = {}
    for people in PEOPLE:
        for name, command, arguments, options in steps(folder, people):
            words = [w for each in arguments for w in (each if isinstance(each, list) else [each])]
            words += [
                w
                for option, value in options.items()
                for w in (FLAGS.get(option, f"--{option}"), value)
            ]
            timing = ours(command, *words)
            columns.setdefault(name, []).append(f"{timing.seconds:.2f} s")
            if people == PEOPLE[-1]:
                columns[name].append(f"{timing.client_mb:.0f} MB; {timing.worker_mb:.0f} MB")
            print(people, name, columns[name], file=sys.stderr, flush=True)
    for times in timed(sys.executable, "-m", __name__, folder).json:
        for name, seconds in times.items():
            columns[name].append(f"{seconds:.2f} s")
    for name, cells in columns.items():
        print("|", " | ".join([name, *cells]), "|")


def _calls(folder, people):
    import gmia_dist

    times = {}
    for name, command, arguments, options in steps(folder, people):
        began = time.perf_counter()
        getattr(gmia_dist, command)(*arguments, **options)
        times[name] = time.perf_counter() - began
    return times


if __name__ == "__main__":
    logging.getLogger("gmia_dist").setLevel(logging.ERROR)
    print(json.dumps([_calls(Path(sys.argv[1]), people) for people in (10, *PEOPLE)][1:]))
