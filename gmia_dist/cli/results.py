"""The commands that read a store, and need no cluster."""

from typing import TYPE_CHECKING, Any

import click

import gmia_dist
from gmia_dist.cli.options import json_option, show, together

if TYPE_CHECKING:
    from gmia_dist.gallery.verdicts import Decisions


def _eyes(_: click.Context, __: click.Parameter, text: str | None) -> tuple[float, ...] | None:
    if text is not None and len(numbers := text.split(",")) != 4:
        raise click.BadParameter("give four numbers: x and y of the left eye, then of the right")
    return None if text is None else tuple(map(click.FLOAT, numbers))


decision_options = together(
    click.argument("files", metavar="FILE...", nargs=-1, required=True),
    click.option(
        "--false-accept-rate",
        "--far",
        type=click.FloatRange(0, 1, min_open=True, max_open=True),
        default=0.01,
        show_default=True,
        help="The fraction of impostors that may pass.",
    ),
    click.option("--channel", type=click.IntRange(0), help="The channel of a call, from 0."),
    click.option("--eyes", metavar="X,Y,X,Y", callback=_eyes, help="Where a face's eyes are."),
    json_option,
)


@click.command()
@click.argument("store")
@click.option("--top", type=click.IntRange(1), default=5, show_default=True, help="Labels to list.")
@decision_options
def identify(as_json: bool, **options: Any) -> None:
    """Name the best labels for each file, or answer "unknown"."""
    _show_decisions(gmia_dist.identify(**options), as_json)


@click.command()
@click.argument("store")
@click.argument("label")
@decision_options
def verify(as_json: bool, **options: Any) -> None:
    """Accept or reject each file as LABEL's."""
    _show_decisions(gmia_dist.verify(**options), as_json)


@click.command()
@click.argument("store")
@click.argument("what", type=click.Choice(["scores", "signatures"]))
@click.argument("path", metavar="FILE")
@click.option("--format", type=click.Choice(["csv", "npz", "kaldi", "png"]), help="[by suffix]")
@json_option
def export(as_json: bool, **options: Any) -> None:
    """Write scores or signatures for other tools.

    Scores go to .csv or Kaldi .txt. Signatures go to .npz, .csv or Kaldi .ark with its .scp, and
    mutual faces to a folder of PNG files.
    """
    show(gmia_dist.export(**options), as_json)


@click.command()
@click.argument("store")
@json_option
def info(store: str, as_json: bool) -> None:
    """Summarise a store."""
    show(gmia_dist.info(store), as_json)


@click.command()
@click.argument("store")
@click.option("--repair", is_flag=True, help="Remove what is damaged, for `run` to make again.")
@json_option
def check(store: str, repair: bool, as_json: bool) -> None:
    """Look for missing or damaged chunks."""
    found = gmia_dist.check(store, repair=repair)
    show(found, as_json)
    if found.damaged and not found.repaired:
        raise click.exceptions.Exit(1)


def _show_decisions(decisions: "Decisions", as_json: bool) -> None:
    show(decisions, as_json)
    if unusable := [f"{each.file}: {each.cause}" for each in decisions.results if each.cause]:
        raise gmia_dist.GmiaError("\n".join(unusable))


COMMANDS = [identify, verify, export, info, check]
