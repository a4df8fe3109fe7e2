"""How often `identify` and `verify` accept strangers, pooled over random galleries.

python -m tests.benchmarks.decisions MANIFEST SIZE [SIZE ...]

A gallery holds the `enroll` rows of some of the manifest's labels, and nothing else. The strangers
are the other labels' probes. Each is identified, and claims to be one enrolled person.
"""

import tempfile
from collections import Counter
from pathlib import Path

import click
import numpy as np
import pandas as pd

import gmia_dist


def read(manifest):
    """The rows of a manifest, with full paths."""
    rows = pd.read_csv(manifest, dtype=str)[["path", "label", "role"]]
    return rows.assign(path=[str(Path(manifest).resolve().parent / path) for path in rows.path])


def enrol(rows, folder, **options):
    """A loaded gallery of these rows."""
    store = Path(tempfile.mkdtemp(dir=folder)) / "gallery.zarr"
    gmia_dist.scan(rows, store, **{k: v for k, v in options.items() if k in ("preset", "settings")})
    gmia_dist.enroll(store, **{k: v for k, v in options.items() if k in ("background", "client")})
    return gmia_dist.Gallery(store)


def answers(decisions):
    """One for each file: that of a photo's main face."""
    first = {}
    for result in decisions.results:
        first.setdefault(result.file, result)
    return list(first.values())


def try_gallery(gallery, labels, own, strangers):
    """Counts of what happens to the probes of a gallery's `own` people, and to strangers'."""
    found = answers(gallery.identify(own.path.tolist()))
    others = answers(gallery.identify(strangers.path.tolist()))
    claims = [
        result
        for turn, label in enumerate(labels)
        for result in answers(gallery.verify(label, strangers.path.tolist()[turn :: len(labels)]))
    ]
    return Counter(
        own=len(own),
        strangers=len(strangers),
        named=sum(each.label == label for each, label in zip(found, own.label, strict=True)),
        identified=sum(each.decision == "identified" for each in others),
        accepted=sum(each.decision == "accept" for each in claims),
        undecided=sum(each.decision == "undecided" for each in found + others),
    )


def random_galleries(rows, size, galleries=10, probes=300, **options):
    """The counts of `try_gallery`, summed, with at most so many `probes` of each kind in each."""
    counts, tried = Counter(), rows[rows.role == "probe"]
    enrolled = rows[rows.role == "enroll"]
    for seed in range(galleries):
        rng = np.random.default_rng([size, seed])
        labels = rng.choice(sorted(set(enrolled.label)), size, replace=False).tolist()
        known = tried.label.isin(labels)
        own, strangers = (tried[each].sample(frac=1, random_state=seed) for each in (known, ~known))
        with tempfile.TemporaryDirectory() as folder:
            gallery = enrol(enrolled[enrolled.label.isin(labels)], folder, **options)
            counts += try_gallery(gallery, labels, own[:probes], strangers[:probes])
    return counts


def rates(counts):
    """Percentages."""
    own, strangers = max(1, counts["own"]), max(1, counts["strangers"])
    return {
        "named": 100 * counts["named"] / own,
        "identified": 100 * counts["identified"] / strangers,
        "accepted": 100 * counts["accepted"] / strangers,
        "undecided": 100 * counts["undecided"] / (own + strangers),
    }


@click.command(help=__doc__)
@click.argument("manifest", type=click.Path(exists=True, dir_okay=False))
@click.argument("sizes", type=int, nargs=-1, required=True)
@click.option("--galleries", default=10, help="Of each size.")
@click.option("--probes", default=300, help="Of enrolled people, and of strangers, in a gallery.")
@click.option("--preset")
@click.option("--set", "changes", multiple=True, metavar="KEY=VALUE")
def main(manifest, sizes, galleries, probes, preset, changes):
    options = {"preset": preset, "settings": dict(change.split("=", 1) for change in changes)}
    for size in sizes:
        counts = random_galleries(read(manifest), size, galleries, probes, **options)
        text = "{named:.1f}% of enrolled people named; of strangers, {identified:.1f}% identified "
        text += "and {accepted:.1f}% verified; {undecided:.1f}% undecided"
        print(f"{size} labels: {text.format(**rates(counts))} ({counts['strangers']} strangers)")


if __name__ == "__main__":
    main()
