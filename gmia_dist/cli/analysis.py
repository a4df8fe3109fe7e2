"""The commands that weigh a store's results: against other methods, and on a page."""

import re
from importlib.util import find_spec
from typing import Any

import click

import gmia_dist
from gmia_dist.cli.options import (
    assignments,
    by_option,
    cluster_options,
    json_option,
    protocol_option,
    show,
)


def _names(_: click.Context, __: click.Parameter, text: str | None) -> list[str] | None:
    return None if text is None else text.split(",")


def _values(
    _: click.Context, __: click.Parameter, texts: tuple[str, ...]
) -> dict[str, list[str]] | None:
    if not texts:
        return None
    key, _equals, listed = texts[0].partition("=")
    values = [value.strip() for value in re.split(r",(?![^\[]*\])", listed)]  # not inside [...]
    if len(texts) > 1 or not all(values):
        raise click.BadParameter("give one setting and its values, as in lam=0,relative:1,inf")
    return {key.strip(): values}


@click.command()
@click.argument("store")
@click.option("--methods", metavar="A,B,...", callback=_names, help="[default: all that apply]")
@click.option(
    "--sweep",
    metavar="KEY=V1,V2,...",
    multiple=True,
    callback=_values,
    help="Run GMIA at each value of a setting, in place of the methods.",
)
@click.option("--plot", metavar="FILE", help="Draw the sweep here.  [default: NAME-sweep.png]")
@protocol_option
@click.option("--config", metavar="FILE", help="TOML settings over the store's, for this run.")
@click.option(
    "--set",
    "settings",
    metavar="KEY=VALUE",
    multiple=True,
    callback=assignments,
    help="Change a setting, for this run.",
)
@cluster_options
@json_option
def compare(as_json: bool, **options: Any) -> None:
    """Measure GMIA beside the mean, PCA, LDA, ICA and a GMM-UBM.

    All run on STORE's own spectra and protocol. Its settings and results stay as they are.
    """
    if options["sweep"] and options["plot"] is None and find_spec("matplotlib"):
        from gmia_dist.locations import name_of

        options["plot"] = f"{name_of(options['store'])}-sweep.png"
    show(gmia_dist.compare(**options), as_json)


@click.command()
@click.argument("store")
@click.option("-o", "--output", metavar="FILE", help="[default: NAME-report.html, for NAME.zarr]")
@by_option
@json_option
def report(as_json: bool, **options: Any) -> None:
    """Write a store's results as one self-contained HTML page."""
    show(gmia_dist.report(**options), as_json)


COMMANDS = [compare, report]
