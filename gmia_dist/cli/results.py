"""The commands that ask a store, or change one label of it. They need no cluster."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

import gmia_dist
from gmia_dist.cli.options import (
    json_option,
    option,
    preset_option,
    settings_options,
    show,
    together,
)
from gmia_dist.text import once_each

if TYPE_CHECKING:
    from gmia_dist.gallery.verdicts import Decisions


def _eyes(_: click.Context, __: click.Parameter, text: str | None) -> tuple[float, ...] | None:
    if text is not None and len(numbers := text.split(",")) != 4:
        raise click.BadParameter("give four numbers: x and y of the left eye, then of the right")
    return None if text is None else tuple(map(click.FLOAT, numbers))


def rate_option(meaning: str) -> Callable[[Any], Any]:
    share = click.FloatRange(0, 1, min_open=True, max_open=True)
    return click.option(
        "--false-accept-rate",
        "--far",
        metavar="RATE",
        type=share,
        default=0.01,
        show_default=True,
        help=meaning,
    )


channel_option = option(
    "--channel", "N", "The side of a call, counted from 0.", type=click.IntRange(0)
)
file_options = together(
    click.argument("files", metavar="FILE...", nargs=-1, required=True),
    channel_option,
    option("--eyes", "X,Y,X,Y", "Where the eyes are, leftmost first.", callback=_eyes),
)
decision_options = together(
    file_options, rate_option("The share of strangers who may be let in."), json_option
)


@click.command()
@click.argument("store")
@option("--top", "N", "List the N best.", type=click.IntRange(1), default=5, show_default=True)
@click.option("--draw", metavar="FOLDER", help="Copy photos to this folder, with names drawn on.")
@decision_options
def identify(as_json: bool, **options: Any) -> None:
    """Say who is in each file, or answer "unknown".

    A FILE may be a folder, a manifest, or part of a file, as in call.wav#t=3,9.
    """
    _show_decisions(gmia_dist.identify(**options), as_json)


@click.command()
@click.argument("store")
@click.argument("label")
@decision_options
def verify(as_json: bool, **options: Any) -> None:
    """Say whether each file is of the person LABEL."""
    _show_decisions(gmia_dist.verify(**options), as_json)


@click.command()
@click.argument("store")
@click.argument("label")
@together(file_options, preset_option, settings_options, json_option)
def add(as_json: bool, **options: Any) -> None:
    """Enrol a person, or more recordings of one.

    Nobody else's signature changes.
    """
    show(gmia_dist.add(**options), as_json)


@click.command()
@click.argument("store")
@click.argument("labels", metavar="LABEL...", nargs=-1, required=True)
@json_option
def remove(as_json: bool, **options: Any) -> None:
    """Erase people from STORE.

    Later runs do not enrol them again.
    """
    show(gmia_dist.remove(**options), as_json)


@click.command()
@click.argument("store")
@click.argument("what", type=click.Choice(["scores", "signatures"]))
@click.argument("path", metavar="FILE")
@click.option(
    "--format",
    type=click.Choice(["csv", "npz", "kaldi", "png"]),
    help="[default: by FILE's suffix]",
)
@json_option
def export(as_json: bool, **options: Any) -> None:
    """Write scores or signatures for other tools.

    Scores go to .csv or Kaldi .txt. Signatures go to .npz, .csv or Kaldi .ark with its .scp.
    Those of the preset `faces` may also go to a folder, as pictures.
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
    """Look for missing or damaged files in a store."""
    found = gmia_dist.check(store, repair=repair)
    show(found, as_json)
    if found.damaged and not found.repaired:
        raise click.exceptions.Exit(1)


def _show_decisions(decisions: "Decisions", as_json: bool) -> None:
    show(decisions, as_json)
    if unusable := once_each((each.file, each.cause) for each in decisions.results if each.cause):
        raise gmia_dist.GmiaError("\n".join(unusable))


COMMANDS = [identify, verify, add, remove, export, info, check]
