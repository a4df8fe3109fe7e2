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
    click.option("--scheduler", metavar="ADDRESS", help="Join this cluster.  [default: local]"),
    click.option("--scheduler-file", metavar="FILE", help="Join the cluster this file names."),
    click.option("--workers", type=click.IntRange(1), help="Local workers.  [default: one a core]"),
    click.option("--memory-limit", metavar="SIZE", help="Memory of each local worker, e.g. 4GB."),
)

settings_options = together(
    click.option("--config", metavar="FILE", help="TOML settings over the preset."),
    click.option(
        "--set",
        "settings",
        metavar="KEY=VALUE",
        multiple=True,
        callback=assignments,
        help="Change a setting, e.g. lam=inf. The store remembers it.",
    ),
)

exclude_option = click.option(
    "--exclude", metavar="GLOB", multiple=True, help="Pass over matching files."
)

label_options = together(
    click.option(
        "--label-pattern", metavar="REGEX", help="Its first group, in a path, is the label."
    ),
    click.option("--labels", metavar="FILE", help="The labels of a file of many vectors."),
    exclude_option,
)

preset_option = click.option(
    "--preset",
    metavar="NAME",
    callback=_preset,
    help=f"{', '.join(PRESETS)}, or another package's.  [default: by the kind of file]",
)

source_options = together(
    preset_option,
    label_options,
    click.option("--trials", metavar="FILE", help="Score only the pairs in this trial list."),
    click.option("--add", is_flag=True, help="Keep the store's other sources."),
    click.option(
        "--replace", is_flag=True, help="Forget the store's sources, and confirm a large loss."
    ),
    click.option(
        "--forget", type=click.Choice(FORGETTABLE), multiple=True, help="Clear a remembered option."
    ),
)

strict_option = click.option("--strict", is_flag=True, help="Fail if any recording is skipped.")

protocol_option = click.option(
    "--protocol",
    type=click.Choice(PROTOCOLS, case_sensitive=False),
    help="Cross-validation when no probes are named.  [default: folds]",
)

by_option = click.option(
    "--by", metavar="COLUMN", multiple=True, help="Give error rates for each value of this column."
)


background_options = together(
    click.option(
        "--background", metavar="STORE", help="Take the background model from this store."
    ),
    click.option(
        "--keep-model/--new-model",
        default=None,
        help="Keep the background model from now on, so that exports stay comparable; or not.",
    ),
)


def show(result: object, as_json: bool) -> None:
    """Print what the API returned."""
    emit(result.to_dict() if hasattr(result, "to_dict") else result, result, as_json)


def emit(fields: object, text: object, as_json: bool) -> None:
    """Print a command's result on stdout: the fields as one JSON object, or else the text."""
    import msgspec

    click.echo(msgspec.json.encode(fields) if as_json else str(text))
