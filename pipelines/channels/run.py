"""A picture of voice signatures: what stays the same when the channel and the words change."""

from pathlib import Path
from typing import TYPE_CHECKING

import click
import numpy as np
import xarray as xr

import gmia_dist
from pipelines.recipe import BLUE, FOLDER, GREY, ORANGE, Workspace, panels, print_table, recipe

if TYPE_CHECKING:
    from matplotlib.figure import Figure

HALVES = {"odd": BLUE, "even": ORANGE}
SHOWN = 3  # speakers
NYQUIST = 3400  # Hz, of the preset speech-paper
DECIBELS = 20 / np.log(10)  # in a unit of the log spectra


def draw(store: xr.Dataset, speakers: list[str]) -> "Figure":
    figure, axes = panels(len(speakers), 2, (10, 1.6 * len(speakers) + 0.7), sharex=True)
    hertz = np.linspace(0, NYQUIST, store.sizes["bin"])
    for speaker, (heard, found) in zip(speakers, axes, strict=True):
        for half, colour in HALVES.items():
            label = f"{speaker}/{half}"
            own = store["spectra"].isel(segment=store["owner"] == label).compute()
            heard.plot(hertz, DECIBELS * own.groupby("recording").mean().T, color=GREY, lw=0.4)
            signature = store["signature"].sel(label=label)
            found.plot(hertz, signature, color=colour, lw=0.8, label=f"{half} recordings")
        heard.set_ylabel(f"speaker {speaker}\ndB", parse_math=False)
        found.set_yticks([0])
    axes[0, 0].set_title("Each recording, through its own channel")
    axes[0, 1].set_title("Two GMIA signatures that share no recording")
    axes[0, 1].legend(frameon=False, loc="lower right", ncols=2, fontsize="small")
    for panel in axes[-1]:
        panel.set(xlabel="Hz", xlim=(0, NYQUIST))
    return figure


@recipe
@click.argument("corpus", type=FOLDER)
def main(work: Workspace, corpus: Path) -> None:
    """Make two signatures of each speaker in CORPUS, a folder of <speaker>/*.wav."""
    files = {home.name: sorted(home.glob("*.wav")) for home in sorted(corpus.iterdir())}
    speakers = [speaker for speaker, paths in files.items() if len(paths) > 1]
    if len(speakers) < 2:
        raise click.ClickException(f"{corpus} must hold two folders with two .wav files each")
    rows = [
        (path, f"{speaker}/{half}", "enroll")
        for speaker in speakers
        for start, half in enumerate(HALVES)
        for path in files[speaker][start::2]
    ]
    manifest = work.manifest("halves", rows)
    work.run(manifest, "halves", preset="speech-paper", protocol="none", strict=True)

    store = gmia_dist.open(work.store("halves"))
    store["signature"].load()
    odd, even = (
        store["signature"].sel(label=[f"{speaker}/{half}" for speaker in speakers]).to_numpy()
        for half in HALVES
    )
    alike, same = odd @ even.T, np.eye(len(speakers), dtype=bool)
    pairs = {"one speaker": alike[same], "two speakers": alike[~same]}
    print_table(
        ["signatures of", "correlation"],
        [[name, f"{each.mean():.2f} ± {each.std():.2f}"] for name, each in pairs.items()],
    )
    work.save(draw(store, speakers[:: -(-len(speakers) // SHOWN)]), "channels")


if __name__ == "__main__":
    main()
