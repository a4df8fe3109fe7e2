"""The commands that work through a whole corpus: audit, group and find."""

from typing import Any

import click

import gmia_dist
from gmia_dist.cli.options import (
    cluster_options,
    exclude_option,
    json_option,
    preset_option,
    settings_options,
    show,
    together,
)
from gmia_dist.cli.results import channel_option, rate_option
from gmia_dist.text import once_each


@click.command()
@click.argument("store")
@click.option("--corrected", metavar="OUT.csv", help="Write a manifest with the findings acted on.")
@click.option("--report", metavar="OUT.html", help="Write the findings as a page.")
@click.option("--media", is_flag=True, help="Put faces and short clips on that page.")
@together(cluster_options, json_option)
def audit(as_json: bool, **options: Any) -> None:
    """Find wrong labels, split or mixed people, and duplicates.

    Neither the corpus nor what STORE has published changes.
    """
    show(gmia_dist.audit(**options), as_json)


@click.command()
@click.argument("source")
@click.argument("store")
@click.argument("output", metavar="OUT.csv")
@together(preset_option, exclude_option, settings_options, cluster_options, json_option)
def group(as_json: bool, **options: Any) -> None:
    """Sort unlabelled recordings by person, into a manifest.

    STORE keeps their segments, so `gmia-dist run OUT.csv STORE` does not extract them again.
    """
    show(gmia_dist.group(**options), as_json)


@click.command()
@click.argument("store")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--rttm", metavar="OUT", help="Write the turns here, in NIST's format.")
@together(channel_option, rate_option("The share of strangers' speech that may get a name."))
@together(cluster_options, json_option)
def find(as_json: bool, **options: Any) -> None:
    """Say where enrolled people speak in long recordings.

    A FILE may be a folder, a manifest, or part of a file, as in call.wav#t=60,600.
    """
    show(found := gmia_dist.find(**options), as_json)
    if unusable := once_each((each.recording, each.cause) for each in found.unusable):
        raise gmia_dist.GmiaError("\n".join(unusable))


COMMANDS = [audit, group, find]
