"""GMIA of one matrix, wherever it is: in memory, in a file, or on a cluster."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gmia_dist.errors import InputError
from gmia_dist.locations import replacing
from gmia_dist.matrix.priors import Priors, checked_start
from gmia_dist.matrix.request import SolveRequest
from gmia_dist.matrix.sources import as_matrix, open_matrix
from gmia_dist.solvers import Solution, parse_lambda
from gmia_dist.solvers.monitor import MAX_PASSES, TOLERANCE
from gmia_dist.solvers.sweeps import SUBSET_ROWS

if TYPE_CHECKING:
    from distributed import Client
    from numpy.typing import ArrayLike

__all__ = ["gmia", "solve"]


def gmia(
    X: Any,
    lam: float | str | None = None,
    method: str = "auto",
    *,
    prior_mean: ArrayLike | None = None,
    prior_cov: ArrayLike | None = None,
    noise_cov: ArrayLike | None = None,
    targets: ArrayLike | None = None,
    start: Solution | ArrayLike | None = None,
    tol: float = TOLERANCE,
    max_passes: int = MAX_PASSES,
    subset_size: int = SUBSET_ROWS,
    seed: int = 0,
    checkpoint: str | os.PathLike[str] | None = None,
    client: Client | None = None,
    scheduler: str | None = None,
    scheduler_file: str | None = None,
    workers: int | None = None,
    memory_limit: str | None = None,
) -> Solution:
    """The vector on which all rows of X project as equally as lambda allows.

    GMIA(lambda) is w = X'(XX' + lambda I)^-1 1. With priors it is equation 16 of the paper:

        w = prior_mean + prior_cov X'(X prior_cov X' + lambda noise_cov)^-1 (targets - X prior_mean)

    Parameters
    ----------
    X : (N, D) or (..., N, D) NumPy, Dask, Zarr or xarray array
        One sample a row. A stack holds independent problems. A NumPy array is always solved in
        this process.
    lam : float or str, optional
        A number from 0 (MIA) up, "inf" (the mean), "relative:X" (X times the mean squared row
        length), or "positive" (the smallest that makes every row's weight positive). The default
        is "relative:1", or 1 if `noise_cov` is given.
    method : {"auto", "direct", "cg", "subset", "literal"}
        "literal" is a single sweep of "subset", for study: it does not give GMIA(lambda).
    prior_mean : (D,) or (..., D) array, optional
    prior_cov : number, (D,) diagonal or (D, D) array, optional
    noise_cov : number, (N,) diagonal or (N, N) array, optional
    targets : number, (N,) or (..., N) array, optional
        The projection wanted of each row, in place of 1.
    start : Solution, or (D,) or (..., D) array, optional
        An earlier answer, of any length, from which "cg" and "subset" begin. It saves passes if it
        is near, as after rows were appended, and cannot change the answer beyond `tol`.
    tol : float
        "cg" and "subset" stop once the error of w is at most this share of its length.
    max_passes : int
        How often they may go over X.
    subset_size, seed : int
        The rows in a subset, and the seed of the order in which subsets are taken.
    checkpoint : path, optional
        A file in which "cg" and "subset" keep their state, and from which a later call resumes.
        It is removed on success.
    client, scheduler, scheduler_file, workers, memory_limit : optional
        The cluster for a Dask or Zarr array. By default, the current client. If there is none, a
        small array is solved in this process, and a large one on a new local cluster.

    Returns
    -------
    Solution
        With `.signature` of shape (..., D) and length 1, in float32 if X is.

    Raises
    ------
    InputError
        If X is not finite, or its rows have zero mean (corollary 2.4), or an argument is wrong.
    ConvergenceError
        If an iterative method cannot reach `tol`.
    ClusterError
        If the method needs more memory than there is, or the cluster fails.

    References
    ----------
    Claussen, Rosca and Damper, "Signature extraction using mutual interdependencies", Pattern
    Recognition 44 (2011), sections 2 and 3.
    """
    if lam is None:
        lam = "relative:1" if noise_cov is None else 1
    matrix = as_matrix(X)
    priors = Priors.checked(matrix.shape, prior_mean, prior_cov, noise_cov, targets)
    rule, earlier = parse_lambda(lam), None if start is None else checked_start(start, matrix.shape)
    request = SolveRequest(
        rule, method, priors, tol, max_passes, subset_size, seed, checkpoint, earlier
    )
    solution = request.run(
        matrix,
        client=client,
        scheduler=scheduler,
        scheduler_file=scheduler_file,
        workers=workers,
        memory_limit=memory_limit,
    )
    found = solution.vector.any(axis=-1)
    if not found.all():
        which = f" of problem {np.argwhere(~found)[0]}" if found.ndim else ""
        raise InputError(
            f"the rows{which} have zero mean, so they have no GMIA signature (corollary 2.4 of the "
            "paper). Pass the rows as they were before their own mean was subtracted."
        )
    return solution


def solve(
    matrix_path: str | os.PathLike[str],
    out_path: str | os.PathLike[str],
    lam: float | str,
    method: str = "auto",
    **options: Any,
) -> Solution:
    """Solve a `.npy` file or a Zarr array, and write its signature to the `.npy` file `out_path`.

    An interrupted solve resumes from `out_path` + ".checkpoint". `options` are those of `gmia`,
    and `start` may also name the file of an earlier answer, such as `out_path`.
    """
    out = Path(out_path)
    if out.suffix != ".npy" or out.is_dir() or not os.access(out.parent, os.W_OK | os.X_OK):
        raise InputError(f"{out_path}: the output must be a .npy file in a writable local folder.")
    matrix = open_matrix(os.fspath(matrix_path))
    if out.exists() and Path(matrix_path).exists() and out.samefile(matrix_path):
        raise InputError(
            f"{out_path}: this is the matrix itself. Name another file for the output."
        )
    parse_lambda(lam)
    if isinstance(start := options.get("start"), str | os.PathLike):
        try:
            earlier = np.lib.format.open_memmap(start, mode="r")
            options["start"] = checked_start(earlier, matrix.shape)
        except (OSError, ValueError, InputError) as error:
            raise InputError(f"{start}: cannot start from it: {error}") from error
    try:
        solution = gmia(matrix, lam, method, **{"checkpoint": f"{out}.checkpoint", **options})
    except InputError as error:
        raise InputError(f"{matrix_path}: {error}") from error
    with replacing(out) as file:
        np.save(file, solution.signature)
    return solution
