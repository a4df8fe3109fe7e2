"""The solvers beside scikit-learn's Ridge and SciPy's LSQR.

    python -m tests.benchmarks.solvers [CASE ...] [--data speech|synthetic] [--lam L] [--scale S]

Cases are one, many, memory, passes, zarr and slow. Speech is cut from the audio under
GMIA_TEST_DATA. Each peer is told the answer, so that it stops at the first iteration within 1e-4;
ours must find that out.
"""

import argparse
import asyncio
import os
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from functools import partial

import numpy as np
import zarr

from gmia_dist import gmia
from gmia_dist.cluster import connect
from tests.benchmarks.inputs import speech

ACCURACY = 1e-4
COLUMNS = 16_000
WORKERS, WORKER_MB = 2, 400
READ_LATENCY_S, READ_BYTES_PER_S = 0.03, 80e6


def pieces(data, rows, columns, step=250):
    """Float32 rows of unit length, `step` at a time."""
    from scipy.fft import rfft

    random = np.random.default_rng(0)
    if data == "speech":
        frames = np.lib.stride_tricks.sliding_window_view(speech(), 2 * columns)
        starts = np.linspace(0, len(frames) - 1, rows).astype(int)
        window = np.hanning(2 * columns).astype(np.float32) / 2**15
    else:  # a common part, a power law of 500 directions, and noise
        strengths = np.arange(2, 502, dtype=np.float32)[:, None] ** -0.7
        directions = strengths * random.standard_normal((500, columns), np.float32)
    for start in range(0, rows, step):
        if data == "speech":
            spectra = rfft(frames[starts[start : start + step]] * window, workers=-1)
            piece = np.log(abs(spectra[:, :columns]) + 1e-3)
        else:
            loads = random.standard_normal((min(step, rows - start), 500), np.float32)
            loads[:, 0] += 3
            noise = random.random((len(loads), columns), np.float32) - 0.5
            piece = loads @ directions + 3 * noise
        yield slice(start, start + len(piece)), piece / np.linalg.norm(piece, axis=1)[:, None]


def matrix(data, rows, columns, dtype):
    X = np.empty((rows, columns), dtype)
    for span, piece in pieces(data, rows, columns):
        X[span] = piece
    return X


def timed(function, repeats=1):
    """The least time of some runs, and the result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def distance(a, b):
    a, b = (np.asarray(v, np.float64) / np.linalg.norm(v, axis=-1, keepdims=True) for v in (a, b))
    return np.linalg.norm(a - b, axis=-1).max()


def report(case, ours, peer, seconds, target, note):
    print(
        f"{case}: {ours:.3g} s, {peer} {seconds:.3g} s: {seconds / ours:.1f}x "
        f"(target {target}x); {note}",
        flush=True,
    )


def ridge(X, lam, **options):
    from sklearn.linear_model import Ridge

    model = Ridge(alpha=lam, fit_intercept=False, copy_X=False, **options)
    return model.fit(X, np.ones(len(X), X.dtype)).coef_


def reference(X, lam):
    """An answer 100 times as exact as is asked. That the peers converge to it confirms it."""
    return gmia(X, lam, "cg", tol=ACCURACY / 100).vector


def iterations_needed(solver, X, lam, answer, limit=2000):
    """Run the SciPy routine behind a Ridge solver, and stop it once it is accurate enough.

    Returns the count, or None if it does not get there within the limit. LSQR has no callback, so
    its iterate is read from its frame.
    """
    from scipy.sparse.linalg import LinearOperator, cg, lsqr

    class Accurate(Exception):
        pass

    done = 0

    def watch(vector):
        nonlocal done
        if np.any(vector) and distance(vector, answer) <= ACCURACY:
            raise Accurate
        done += 1

    def product(vector):
        frame = sys._getframe()
        while frame.f_code.co_name != "lsqr":
            frame = frame.f_back
        watch(frame.f_locals["x"])
        return np.asarray(X @ vector.astype(X.dtype))

    def transposed_product(vector):
        return np.asarray(vector.astype(X.dtype) @ X)

    ones = np.ones(X.shape[0], X.dtype)
    try:
        if solver == "lsqr":
            operator = LinearOperator(X.shape, product, transposed_product, dtype=X.dtype)
            lsqr(operator, ones, damp=lam**0.5, atol=0, btol=0, conlim=0, iter_lim=limit)
        else:
            done, side = 1, X.shape[1]
            operator = LinearOperator((side, side), lambda v: X @ v @ X + lam * v, dtype=X.dtype)
            cg(operator, ones @ X, rtol=1e-12, maxiter=limit, callback=watch)
    except Accurate:
        return done
    return None


def one(options):
    X, lam = matrix(options.data, 40, 851, options.dtype), options.lam
    ours, found = timed(lambda: gmia(X, lam).signature, 500)
    peer, expected = timed(lambda: ridge(X, lam), 500)
    report("one 40 x 851", ours, "Ridge", peer, 3, f"{distance(found, expected):.0e} apart")


def many(options):
    count, lam = int(5000 * options.scale), options.lam
    stack = matrix(options.data, count * 40, 851, options.dtype).reshape(count, 40, 851)
    ours, found = timed(lambda: gmia(stack, lam).signature, 3)
    peer, expected = timed(lambda: [ridge(X, lam) for X in stack])
    apart = f"{distance(found, np.array(expected)):.0e} apart"
    report(f"{count:,} of 40 x 851", ours, "Ridge loop", peer, 10, apart)


def memory(options):
    """Ridge's other solvers (cholesky, svd, sag, saga) take far longer at this size."""
    rows, columns, lam = int(20_000 * options.scale), int(COLUMNS * options.scale), options.lam
    X = matrix(options.data, rows, columns, options.dtype)
    answer = reference(X, lam)
    ours, solution = timed(lambda: gmia(X, lam), 2)
    # An iteration of either is two products with X, so the one that needs fewer is the faster.
    solver, count = "lsqr", iterations_needed("lsqr", X, lam, answer)
    if fewer := iterations_needed("sparse_cg", X, lam, answer, limit=count):
        solver, count = "sparse_cg", fewer
    with warnings.catch_warnings(action="ignore"):
        peer, found = timed(lambda: ridge(X, lam, solver=solver, tol=0, max_iter=count), 2)
    errors = f"error {distance(solution.vector, answer):.0e} (peer {distance(found, answer):.0e})"
    note = f"{solution.method}, {solution.passes} passes, {errors}"
    name = f"Ridge ({solver}, {count} iterations)"
    report(f"{rows:,} x {columns:,} in memory", ours, name, peer, 4, note)


def passes(options):
    """Tall and wide, from nothing and from the answer for all but the last 5% of the rows."""
    for shape in (20_000, 8_000), (8_000, 16_000):
        rows, columns = (int(side * options.scale) for side in shape)
        X, lam = matrix(options.data, rows, columns, options.dtype), options.lam
        answer, earlier = reference(X, lam), gmia(X[: int(rows / 1.05)], lam, "cg").signature
        solved = {
            "cg": gmia(X, lam, "cg"),
            "subset": gmia(X, lam, "subset"),
            "warm subset": gmia(X, lam, "subset", start=earlier),
        }
        counts = (
            f"{name} {solution.passes} (error {distance(solution.vector, answer):.0e})"
            for name, solution in solved.items()
        )
        print(f"{rows:,} x {columns:,}, passes: {', '.join(counts)}", flush=True)


def write(folder, rows, options):
    array = zarr.create_array(
        folder, shape=(rows, COLUMNS), chunks=(250, COLUMNS), dtype=options.dtype
    )
    for span, piece in pieces(options.data, rows, COLUMNS):
        array[span] = piece
    print(f"  {rows:,} x {COLUMNS:,}, {array.nbytes / 1e9:.1f} GB", flush=True)


class SlowStore(zarr.storage.WrapperStore):
    """Each read takes as long as it might from object storage."""

    async def get(self, *args, **kwargs):
        value = await super().get(*args, **kwargs)
        await asyncio.sleep(READ_LATENCY_S + len(value or b"") / READ_BYTES_PER_S)
        return value


def slow(options):
    with tempfile.TemporaryDirectory() as folder:
        write(folder, int(10_000 * options.scale), options)
        array = zarr.open_array(SlowStore(zarr.storage.LocalStore(folder, read_only=True)))
        runs = []
        for workers in 1, 8:
            with connect(workers=workers, memory_limit=f"{WORKER_MB}MB") as client:
                runs.append(timed(partial(gmia, array, options.lam, "subset", client=client)))
    (alone, first), (together, second) = runs
    apart = distance(first.vector, second.vector)
    note = f"{second.passes} and {first.passes} passes, {apart:.0e} apart"
    report("slow reads, 8 workers", together, "one", alone, 4, note)


def zarr_case(options):
    rows = int(4 * WORKERS * WORKER_MB * 1e6 * options.scale) // (
        COLUMNS * np.dtype(options.dtype).itemsize
    )
    with tempfile.TemporaryDirectory() as folder:
        write(folder, rows, options)
        # In a process of its own, so that the client's peak memory is the solvers' alone.
        command = [
            sys.executable,
            "-m",
            __spec__.name,
            "--stored",
            folder,
            "--lam",
            str(options.lam),
        ]
        subprocess.run(command, check=True)


def stored(folder, lam, sampled_iterations=3):
    """LSQR would take many minutes over Dask. So its iterations are counted in memory, and a few
    are timed over the Dask array."""
    import dask.array as da
    import psutil
    from scipy.sparse.linalg import LinearOperator, lsqr

    array, solved, peak = zarr.open_array(folder, mode="r"), {}, 0
    finished = threading.Event()

    def watch_memory():
        nonlocal peak
        while not finished.wait(0.01):
            peak = max(peak, psutil.Process().memory_info().rss)

    threading.Thread(target=watch_memory, daemon=True).start()
    with connect(workers=WORKERS, memory_limit=f"{WORKER_MB}MB") as client:
        processes = client.run(os.getpid)
        for method in "auto", "cg":
            peak = 0
            seconds, solution = timed(lambda method=method: gmia(array, lam, method, client=client))
            restarted = len(set(processes.values()) - set(client.run(os.getpid).values()))
            solved[method] = seconds, solution, f"client {peak / 1e6:.0f} MB, {restarted} restarts"
            print(f"  {method}: {seconds:.0f} s, {solved[method][2]}", flush=True)
        finished.set()

        X = da.from_zarr(array)
        operator = LinearOperator(
            X.shape,
            lambda v: client.compute(X @ v.astype(X.dtype), sync=True),
            lambda u: client.compute(u.astype(X.dtype) @ X, sync=True),
            dtype=X.dtype,
        )
        ones = np.ones(len(X), X.dtype)
        seconds, _ = timed(lambda: lsqr(operator, ones, lam**0.5, iter_lim=sampled_iterations))
        per_product = seconds / (2 * sampled_iterations + 1)

    X = array[:]
    answer = reference(X, lam)
    count = iterations_needed("lsqr", X, lam, answer)
    peer = f"LSQR ({count} iterations, projected)"
    for (method, (ours, solution, note)), target in zip(solved.items(), (30, 8), strict=True):
        error = distance(solution.vector, answer)
        note = f"{solution.method}, {solution.passes} passes, error {error:.0e}, {note}"
        report(f"from Zarr, {method}", ours, peer, per_product * (2 * count + 1), target, note)


CASES = {
    "one": one,
    "many": many,
    "memory": memory,
    "passes": passes,
    "zarr": zarr_case,
    "slow": slow,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", default=list(CASES))
    real = "GMIA_TEST_DATA" in os.environ
    parser.add_argument(
        "--data", choices=["speech", "synthetic"], default="speech" if real else "synthetic"
    )
    parser.add_argument("--dtype", choices=["float32", "float64"], default="float32")
    parser.add_argument("--lam", type=float, default=1.0)
    parser.add_argument("--scale", type=float, default=1.0, help="of the sizes, for a quick look")
    parser.add_argument("--stored", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.stored:
        stored(options.stored, options.lam)
    else:
        print(f"{options.data}, {options.dtype}, lambda = {options.lam:g}", flush=True)
        for name in options.cases:
            CASES[name](options)
