"""The commands that weigh a store's results: against other methods, and on a page."""

import re
from importlib.util import find_spec
from typing import Any

import click

import gmia_dist
from gmia_dist.cli.options import (
    by_option,
    cluster_options,
    json_option,
    option,
    protocol_option,
    settings_options,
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
@option("--methods", "A,B,...", "Only these, e.g. gmia,lda.  [default: all]", callback=_names)
@click.option(
    "--sweep",
    metavar="KEY=V1,V2,...",
    multiple=True,
    callback=_values,
    help="Run GMIA at each value of a setting, in place of the methods.",
)
@option("--plot", "FILE", "Draw the sweep here.  [default: NAME-sweep.png]")
@protocol_option
@settings_options
@cluster_options
@json_option
def compare(as_json: bool, **options: Any) -> None:
    """Measure other methods, or other settings, on the same data.

    GMIA, the mean, PCA, LDA, ICA and others all take STORE's own test. STORE's settings and
    results stay as they are, whatever --set says.
    """
    if options["sweep"] and options["plot"] is None and find_spec("matplotlib"):
        from gmia_dist.locations import name_of

        options["plot"] = f"{name_of(options['store'])}-sweep.png"
    show(gmia_dist.compare(**options), as_json)


@click.command()
@click.argument("store")
@click.option("-o", "--output", metavar="FILE", help="Write it here.  [default: NAME-report.html]")
@by_option
@json_option
def report(as_json: bool, **options: Any) -> None:
    """Write an HTML page with plots and the worst files."""
    show(gmia_dist.report(**options), as_json)


COMMANDS = [compare, report]
