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
    """Try it on synthetic voices and faces, made in FOLDER."""
    show(gmia_dist.demo(**options), as_json)


@click.command()
@click.argument("source")
@click.argument("store")
@together(source_options, protocol_option, background_options, strict_option, stage_options)
def run(as_json: bool, **options: Any) -> None:
    """Make a signature for each person, and measure the errors.

    SOURCE is a folder with a sub-folder for each person, whose name is their label. It may also be
    a table with the columns path, label and optionally role, a file of embeddings, or a list of
    Kaldi, Lhotse, NeMo or SpeechBrain.

    STORE is a path or URL for the results, such as my.zarr. It remembers your options. Running
    again resumes, and redoes only what has changed.

    This runs the five stages scan, extract, enroll, score and evaluate.
    """
    show(gmia_dist.run(**options), as_json)


@click.command()
@click.argument("source")
@click.argument("store")
@together(source_options, stage_options)
def scan(as_json: bool, **options: Any) -> None:
    """Stage 1: list SOURCE's recordings and their labels."""
    show(gmia_dist.scan(**options), as_json)


@click.command()
@click.argument("store")
@together(strict_option, stage_options)
def extract(as_json: bool, **options: Any) -> None:
    """Stage 2: turn the recordings into features."""
    show(gmia_dist.extract(**options), as_json)


@click.command()
@click.argument("store")
@together(background_options, stage_options)
def enroll(as_json: bool, **options: Any) -> None:
    """Stage 3: make a signature for each label."""
    show(gmia_dist.enroll(**options), as_json)


@click.command()
@click.argument("store")
@click.option("--probes", metavar="SOURCE", help="Score these, in place of the store's own probes.")
@together(label_options, strict_option, stage_options)
def score(as_json: bool, **options: Any) -> None:
    """Stage 4: score the test recordings (probes)."""
    show(gmia_dist.score(**options), as_json)


@click.command()
@click.argument("store", metavar="STORE|SCORE_FILE")
@click.option("--trials", metavar="FILE", help="The true answers, if the score file has none.")
@together(by_option, protocol_option, stage_options)
def evaluate(as_json: bool, **options: Any) -> None:
    """Stage 5: measure error rates, also of another tool's scores.

    SCORE_FILE is a table with the columns score and target, or a score file of WeSpeaker,
    SpeechBrain, Kaldi or bob.

    --by groups the trials by their probe's row in the manifest, or by a column of the score file.
    """
    show(gmia_dist.evaluate(**options), as_json)


COMMANDS = [demo, run, scan, extract, enroll, score, evaluate]
