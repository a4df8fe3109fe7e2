"""The command that solves one matrix."""

from typing import Any

import click

from gmia_dist.cli.options import cluster_options, emit, json_option


@click.command()
@click.argument("matrix")
@click.argument("out", metavar="OUT.npy")
@click.option(
    "--lambda", "lam", metavar="L", required=True, help="A number, inf, relative:X or positive."
)
@click.option(
    "--method",
    type=click.Choice(["auto", "direct", "cg", "subset", "literal"]),
    default="auto",
    show_default=True,
)
@click.option("--start", metavar="FILE", help="An earlier OUT.npy to begin from.")
@click.option("--tol", type=float, help="Relative error at which to stop.  [default: 1e-4]")
@click.option("--max-passes", type=click.IntRange(1), help="Give up after this.  [default: 1000]")
@click.option("--seed", type=click.IntRange(0), help="Of the order of subsets.  [default: 0]")
@cluster_options
@json_option
def solve(matrix: str, out: str, lam: str, method: str, as_json: bool, **options: Any) -> None:
    """Write the signature of one matrix, of any size.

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
