"""The commands that write a store."""

from typing import Any

import click

import gmia_dist
from gmia_dist.cli.options import (
    background_options,
    by_option,
    cluster_options,
    json_option,
    label_options,
    protocol_option,
    settings_options,
    show,
    source_options,
    strict_option,
    together,
)

stage_options = together(settings_options, cluster_options, json_option)


@click.command()
@click.argument("folder", default="gmia-demo")
@cluster_options
@json_option
def demo(as_json: bool, **options: Any) -> None:
    """Run on synthetic voices and faces, made in FOLDER."""
    show(gmia_dist.demo(**options), as_json)


@click.command()
@click.argument("source")
@click.argument("store")
@together(source_options, protocol_option, background_options, strict_option, stage_options)
def run(as_json: bool, **options: Any) -> None:
    """Scan, extract, enroll, score and evaluate.

    SOURCE is a folder with a sub-folder for each label, a Kaldi data directory, or a table with
    the columns path, label and optionally role. STORE is a path or URL for the results. Running
    again resumes, and redoes only what has changed.
    """
    show(gmia_dist.run(**options), as_json)


@click.command()
@click.argument("source")
@click.argument("store")
@together(source_options, stage_options)
def scan(as_json: bool, **options: Any) -> None:
    """List SOURCE's recordings in STORE, and show what was understood."""
    show(gmia_dist.scan(**options), as_json)


@click.command()
@click.argument("store")
@together(strict_option, stage_options)
def extract(as_json: bool, **options: Any) -> None:
    """Turn the recordings into spectra."""
    show(gmia_dist.extract(**options), as_json)


@click.command()
@click.argument("store")
@together(background_options, stage_options)
def enroll(as_json: bool, **options: Any) -> None:
    """Make a signature for each label."""
    show(gmia_dist.enroll(**options), as_json)


@click.command()
@click.argument("store")
@click.option("--probes", metavar="SOURCE", help="Score these recordings against the gallery.")
@together(label_options, strict_option, stage_options)
def score(as_json: bool, **options: Any) -> None:
    """Score the probes against the signatures."""
    show(gmia_dist.score(**options), as_json)


@click.command()
@click.argument("store", metavar="STORE|SCORE_FILE")
@click.option("--trials", metavar="FILE", help="The answers, for a score file that has none.")
@together(by_option, protocol_option, stage_options)
def evaluate(as_json: bool, **options: Any) -> None:
    """Measure error rates, of a store or of any tool's scores.

    SCORE_FILE is a table with the columns score and target, or a score file of WeSpeaker,
    SpeechBrain, Kaldi or bob.

    With --by, a trial counts under the value that its probe has in the manifest, or under the
    value on its own line of a score file.
    """
    show(gmia_dist.evaluate(**options), as_json)


COMMANDS = [demo, run, scan, extract, enroll, score, evaluate]
