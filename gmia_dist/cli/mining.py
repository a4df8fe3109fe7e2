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
@click.option("--corrected", metavar="OUT.csv", help="Write a manifest with the faults mended.")
@click.option("--report", metavar="OUT.html", help="Write the findings as a web page.")
@click.option("--media", is_flag=True, help="Put faces and short clips on that page.")
@together(cluster_options, json_option)
def audit(as_json: bool, **options: Any) -> None:
    """Find wrong labels, split or mixed people, and duplicates.

    Your files and STORE's results stay as they are.
    """
    show(gmia_dist.audit(**options), as_json)


@click.command()
@click.argument("source")
@click.argument("store")
@click.argument("output", metavar="OUT.csv")
@together(preset_option, exclude_option, settings_options, cluster_options, json_option)
def group(as_json: bool, **options: Any) -> None:
    """Sort unlabelled recordings by person, into a manifest.

    SOURCE is a folder or a manifest. OUT.csv gets each recording's path and a made-up label.
    `gmia-dist run OUT.csv STORE` then enrols those people, and reuses the work in STORE.
    """
    show(gmia_dist.group(**options), as_json)


@click.command()
@click.argument("store")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--rttm", metavar="OUT", help="Write who speaks when to this RTTM file.")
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
