"""What the headline recipes share: a preset beside its peers, on protocols that are manifests."""

from collections.abc import Mapping, Sequence
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import click

import gmia_dist
from gmia_dist.cli.options import together
from pipelines.recipe import FILE, Workspace, print_table, rates

Table = dict[str, dict[str, str]]  # method: protocol: "EER / rank-1 error"

# For each preset, the methods of `gmia-dist compare` that stand for what people use instead.
PEERS = {
    "speech": {"gmm-ubm": "GMM-UBM"},
    "speech-neural": {"cosine": "the network's cosine", "as-norm": "that cosine, with AS-norm"},
    "photos": {"cosine": "the network's cosine", "as-norm": "that cosine, with AS-norm"},
    "faces": {
        "mean": "`faces`, with the mean in GMIA's place",
        "lda-tt": "`compare`'s Tan-Triggs and LDA",
    },
}
COUNT = "true matches"  # the last row, from which the noise follows
LIBRARIES = ("av", "gmia-dist", "numpy", "onnxruntime", "opencv", "scikit-learn")

peers_option = click.option("--peers/--no-peers", default=True, help="Measure the peers too.")
speech_options = together(
    click.option(
        "--preset",
        "presets",
        type=click.Choice(["speech-neural", "speech"]),
        multiple=True,
        default=["speech-neural", "speech"],
        help="[default: both]",
    ),
    click.option("--network", type=FILE, help="An ONNX file, in place of the default network."),
    peers_option,
)


def measure(
    work: Workspace,
    corpus: str,
    protocols: Mapping[str, Path],
    preset: str,
    settings: Mapping[str, object],
    peers: bool,
    **options: Any,
) -> Table:
    """The protocols of one corpus share a store, so that no file is decoded twice."""
    table: Table = {}
    store, names = f"{corpus}-{preset}", PEERS[preset] if peers else {}
    for protocol, manifest in protocols.items():
        options |= {"preset": preset, "settings": settings, "forget": ["settings"]}
        summary = work.run(manifest, store, **options)
        table.setdefault(f"`{preset}`", {})[protocol] = rates(summary)
        table.setdefault(COUNT, {})[protocol] = str(summary.metrics and summary.metrics.targets)
        if names:
            found = gmia_dist.compare(work.store(store), methods=list(names), client=work.client)
            for method, name in names.items():
                table.setdefault(name, {})[protocol] = rates(found.methods[method])
    return table


def measure_speech(
    work: Workspace,
    corpus: str,
    protocols: Mapping[str, Path],
    presets: Sequence[str],
    network: Path | None,
    peers: bool,
) -> None:
    table: Table = {}
    for preset in presets:
        settings = {"network": network} if network and preset == "speech-neural" else {}
        table |= measure(work, corpus, protocols, preset, settings, peers)
    show(table)


def joined(left: Table, right: Table) -> Table:
    return {method: left.get(method, {}) | right.get(method, {}) for method in left | right}


def show(table: Table) -> None:
    """Print the table, and the versions of the libraries that were at work."""
    protocols = list(next(iter(table.values())))
    rows = [
        [method, *(cells.get(name, "-") for name in protocols)] for method, cells in table.items()
    ]
    rows.sort(key=lambda row: row[0] == COUNT)
    print_table(["method", *protocols], rows)
    installed = {f"{each.name} {each.version}" for each in distributions()}
    click.echo(", ".join(sorted(each for each in installed if each.startswith(LIBRARIES))))
