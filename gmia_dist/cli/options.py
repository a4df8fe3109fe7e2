"""Options that several commands share, and how a command prints its result."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from gmia_dist.errors import InputError
from gmia_dist.presets import FORGETTABLE, PRESETS, PROTOCOLS

Command = TypeVar("Command", bound=Callable[..., Any])


def together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def option(name: str, metavar: str, meaning: str, **more: Any) -> Callable[[Any], Any]:
    return click.option(name, metavar=metavar, help=meaning, **more)


def flag(name: str, meaning: str) -> Callable[[Any], Any]:
    return click.option(name, is_flag=True, help=meaning)


def assignments(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    for text in texts:
        if "=" not in text:
            raise click.BadParameter(f"{text!r} is not KEY=VALUE")
    return dict(text.split("=", 1) for text in texts)


def _preset(_: click.Context, __: click.Parameter, name: str | None) -> str | None:
    if name is not None and name.lower() not in PRESETS:
        from gmia_dist.settings import front_end_of

        try:
            front_end_of(name.lower())
        except InputError as error:
            raise click.BadParameter(str(error)) from error
    return name


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")

cluster_options = together(
    option("--scheduler", "ADDRESS", "Run on this Dask cluster.  [default: this machine]"),
    option("--scheduler-file", "FILE", "Run on the Dask cluster that this file names."),
    option("--workers", "N", "Start so many worker processes here.", type=click.IntRange(1)),
    option("--memory-limit", "SIZE", "The memory of each of those workers, e.g. 4GB."),
)

settings_options = together(
    option("--config", "FILE", "Read settings from this TOML file."),
    click.option(
        "--set",
        "settings",
        metavar="KEY=VALUE",
        multiple=True,
        callback=assignments,
        help="Change one setting, e.g. lam=inf.",
    ),
)

exclude_option = option("--exclude", "GLOB", "Leave out the files that match.", multiple=True)

label_options = together(
    option("--label-pattern", "REGEX", r"Take labels from the paths, e.g. 'subject(\d+)'."),
    option("--labels", "FILE", "The list of labels, if one file holds all the vectors."),
    exclude_option,
)

preset_option = option(
    "--preset",
    "NAME",
    f"How to make signatures: {', '.join(PRESETS)}.  [default: speech, faces or vectors]",
    callback=_preset,
)

source_options = together(
    preset_option,
    label_options,
    option("--trials", "FILE", "Score only the pairs in this trial list."),
    flag("--add", "Add SOURCE to the corpora that STORE already has."),
    flag("--replace", "Let SOURCE replace what STORE has, even if many people drop out."),
    option(
        "--forget",
        "WHAT",
        f"Clear what STORE remembers from earlier commands: {', '.join(FORGETTABLE)}.",
        type=click.Choice(FORGETTABLE),
        multiple=True,
    ),
)

strict_option = flag("--strict", "Fail if any recording cannot be used.")

protocol_option = option(
    "--protocol",
    "NAME",
    "How to hold recordings out for the test, if the source names no probes: "
    f"{', '.join(PROTOCOLS)}.  [default: folds]",
    type=click.Choice(PROTOCOLS, case_sensitive=False),
)

by_option = option(
    "--by", "COLUMN", "Give error rates for each value of a manifest's column.", multiple=True
)

background_options = together(
    option("--background", "STORE", "Borrow what this larger store has learned across people."),
    click.option(
        "--keep-model/--new-model",
        default=None,
        help="Keep what was learned across people from now on, so that exported signatures stay "
        "comparable. Or learn it again.",
    ),
)


def show(result: object, as_json: bool) -> None:
    """Print what the API returned."""
    emit(result.to_dict() if hasattr(result, "to_dict") else result, result, as_json)


def emit(fields: object, text: object, as_json: bool) -> None:
    """Print a command's result on stdout: the fields as one JSON object, or else the text."""
    import msgspec

    click.echo(msgspec.json.encode(fields) if as_json else str(text))
