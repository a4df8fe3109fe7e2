"""Table 2: speaker verification on the three sections of NTIMIT."""

import re
from collections.abc import Iterator
from pathlib import Path

import click

from pipelines.recipe import FOLDER, Workspace, percent, print_table, recipe

SETTINGS = Path(__file__).with_name("settings.toml")
UTTERANCE = r"/{split}/dr[1-8]/{sex}\w{{4}}/s[aix]\d+\.(wav|flac)$"
SECTIONS = {
    "test": UTTERANCE.format(split="test", sex="[fm]"),
    "male": UTTERANCE.format(split="(train|test)", sex="m"),
    "full": UTTERANCE.format(split="(train|test)", sex="[fm]"),
}
METHODS = {"GMIA": "positive", "GMIA(0)": "0", "mean": "inf"}


def sections(work: Workspace, ntimit: Path) -> Iterator[tuple[str, Path]]:
    """The name and manifest of each section. Transcripts and other files are passed over."""
    files = sorted(ntimit.rglob("*"))
    for name, pattern in SECTIONS.items():
        paths = [path for path in files if re.search(pattern, path.as_posix(), re.IGNORECASE)]
        if not paths:
            raise click.ClickException(
                f"{ntimit} holds no files of the {name} section, such as TEST/DR1/MDAB0/SA1.WAV. "
                "For a corpus with another layout, add --whole."
            )
        yield name, work.manifest(name, [(path, path.parent.name, "enroll") for path in paths])


@recipe
@click.argument("ntimit", type=FOLDER)
@click.option("--whole", is_flag=True, help="Take any corpus of speakers as a single section.")
def main(work: Workspace, ntimit: Path, whole: bool) -> None:
    """Run the paper's verification protocol on the folder that holds TRAIN and TEST."""
    rows = []
    for section, source in [("whole", ntimit)] if whole else list(sections(work, ntimit)):
        for method, lam in METHODS.items():
            result = work.run(source, section, config=SETTINGS, settings={"lam": lam})
            rival_eer = result.metrics.best_rival_eer if result.metrics else None
            rates = map(percent, [rival_eer, result.identification_rate, result.eer])
            rows.append([section, result.labels, method, *rates])
    print_table(
        ["section", "speakers", "method", "best-rival EER %", "identification %", "plain EER %"],
        rows,
    )


if __name__ == "__main__":
    main()
