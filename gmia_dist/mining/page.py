"""An audit's findings as one self-contained page, on request with faces and clips."""

import io
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import soundfile
from PIL import ImageOps

from gmia_dist.locations import Location, name_of, replacing
from gmia_dist.media.audio import read_audio
from gmia_dist.media.image import read_picture
from gmia_dist.media.view import View
from gmia_dist.mining.duplicates import surroundings
from gmia_dist.mining.faults import TITLES, Findings
from gmia_dist.outputs.page import render_page
from gmia_dist.outputs.wording import counted

LISTED = 50  # findings of each kind
EXAMPLES = 4  # recordings of one finding
CLIP, RATE = 4, 16000  # seconds, Hz
SIDE = 160  # pixels of a face

Shown = Iterable[tuple[str, int]]  # a caption for each of some recordings


class Exhibit(NamedTuple):
    caption: str
    name: str
    content: bytes | None  # a JPEG or a FLAC file


def write_page(path: Location, findings: Findings, medium: str, media: bool) -> str:
    sample = {"audio": _clip, "image": _face}.get(medium) if media else None
    originals = replace(findings.originals, boxes=findings.judged["shown"])

    def exhibits(shown: Shown) -> list[Exhibit]:
        return [
            Exhibit(caption, findings.names[n], sample and originals.read(n, sample))
            for caption, n in islice(shown, EXAMPLES)
        ]

    contents = {"name": name_of(findings.index.store.url), "audit": findings.audit()}
    contents |= {"titles": TITLES, "medium": medium, "media": bool(sample)}
    contents["cases"] = {
        kind: [(heading, exhibits(shown)) for heading, shown in islice(cases, LISTED)]
        for kind, cases in _cases(findings).items()
    }
    with replacing(target := Path(path).expanduser().absolute()) as file:
        file.write(render_page("findings.html", contents).encode())
    return str(target)


def _cases(findings: Findings) -> dict[str, Iterable[tuple[str, Shown]]]:
    """For each finding, its heading and the recordings that show it."""
    texts, labels = findings.texts, [*findings.labels, "nobody in the store"]
    own = dict(zip(findings.known.tolist(), findings.label.tolist(), strict=True))

    def typical(*chosen: int) -> Shown:
        return ((f"Typical of {labels[n]}", findings.typical(n)) for n in chosen if n >= 0)

    return {
        "mislabelled": (
            (
                f"Labelled {texts[n]}, but likely {labels[owner]}",
                [("The recording in doubt", n), *typical(own[n], owner)],
            )
            for n, owner, _ in findings.wrong
        ),
        "same_person": (
            (" = ".join(findings.labels[twins]), typical(*twins)) for twins, _ in findings.twins
        ),
        "mixed": (
            (
                f"{texts[people[0][0]]} holds {len(people)} people",
                [(f"A person with {counted(len(each), 'recording')}", each[0]) for each in people],
            )
            for people, _ in findings.mixed
        ),
        "duplicates": (
            (
                f"{len(each):,} copies of one recording",
                [(f"Labelled {texts[n]}" if texts[n] else "No label", n) for n in each],
            )
            for each in findings.copies
        ),
    }


def _clip(file: BinaryIO, view: View) -> bytes:
    """The loudest stretch near the start, since a call may begin with silence."""
    samples, length = next(read_audio(file, view, RATE)), CLIP * RATE
    loudness = np.abs(samples).cumsum(dtype=np.float64)
    start = int(np.argmax(loudness[length:] - loudness[:-length])) if len(samples) > length else 0
    clip = samples[start : start + length]
    soundfile.write(out := io.BytesIO(), clip / (abs(clip).max() or 1) * 0.7, RATE, format="FLAC")
    return out.getvalue()


def _face(file: BinaryIO, view: View) -> bytes:
    picture = read_picture(file).image
    face = surroundings(picture, view.box) if view.box else picture
    ImageOps.contain(face, (SIDE, SIDE)).save(out := io.BytesIO(), "JPEG", quality=85)
    return out.getvalue()
