"""The command that solves one matrix."""

from typing import Any

import click

from gmia_dist.cli.options import cluster_options, emit, json_option, option


@click.command()
@click.argument("matrix")
@click.argument("out", metavar="OUT.npy")
@click.option(
    "--lambda",
    "lam",
    metavar="L",
    required=True,
    help="0 fits all rows equally, and inf gives their mean. If unsure, take relative:1, which is "
    "the mean squared row length. `positive` is the paper's rule for speech.",
)
@click.option(
    "--method",
    type=click.Choice(["auto", "direct", "cg", "subset", "literal"]),
    default="auto",
    help="[default: auto, which picks by the matrix's size]",
)
@option("--start", "FILE", "Begin from this earlier answer, to save time.")
@option("--tol", "X", "Stop at this relative error.  [default: 1e-4]", type=float)
@option("--max-passes", "N", "Give up after N passes.  [default: 1000]", type=click.IntRange(1))
@option("--seed", "N", "Shuffles the method `subset`.  [default: 0]", type=click.IntRange(0))
@cluster_options
@json_option
def solve(matrix: str, out: str, lam: str, method: str, as_json: bool, **options: Any) -> None:
    """Find the vector that all rows of one huge matrix share.

    MATRIX is a .npy file or a Zarr array, with one sample a row. Run the same command again to
    resume an interrupted solve.
    """
    import numpy as np

    import gmia_dist

    given = {name: value for name, value in options.items() if value is not None}
    solution = gmia_dist.solve(matrix, out, lam, method, **given)
    lams = np.asarray(solution.lam)
    fields = {
        "method": solution.method,
        "passes": solution.passes,
        "lambda": "inf" if np.isinf(lams).all() else lams.tolist(),
        "converged": solution.converged,
        "residuals": solution.residuals,
        "output": out,
    }
    text = f"Wrote {out}. Method: {solution.method}. Passes: {solution.passes}."
    if not lams.ndim:
        text += f" Lambda: {solution.lam:.6g}."
    if not solution.converged:
        text += " This single sweep is not GMIA(lambda)."
    emit(fields, text, as_json)
