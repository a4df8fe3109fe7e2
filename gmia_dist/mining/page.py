"""An audit's findings as one self-contained page, on request with faces and clips."""

import io
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, NamedTuple

import soundfile
from PIL import ImageOps

from gmia_dist.locations import Location, name_of, replacing
from gmia_dist.media.audio import read_audio
from gmia_dist.media.image import read_picture
from gmia_dist.media.view import View
from gmia_dist.mining.duplicates import surroundings
from gmia_dist.mining.faults import TITLES, Findings
from gmia_dist.outputs.page import render_page

LISTED = 50  # findings of each kind
EXAMPLES = 4  # recordings of one finding
CLIP, RATE = 4, 16000  # seconds, Hz
SIDE = 160  # pixels of a face


class Exhibit(NamedTuple):
    caption: str
    name: str
    content: bytes | None  # a JPEG or a FLAC file


def write_page(path: Location, findings: Findings, medium: str, media: bool) -> str:
    sample = {"audio": _clip, "image": _face}.get(medium) if media else None
    originals, labels = replace(findings.originals, boxes=findings.judged["shown"]), findings.labels

    def exhibits(shown: Iterable[tuple[str, int]]) -> list[Exhibit]:
        return [
            Exhibit(caption, findings.names[n], sample and originals.read(n, sample))
            for caption, n in list(shown)[:EXAMPLES]
        ]

    def typical(*chosen: int) -> list[tuple[str, int]]:
        return [(labels[label], findings.typical(label)) for label in chosen if label >= 0]

    own = dict(zip(findings.known.tolist(), findings.label.tolist(), strict=True))
    shown = {
        "mislabelled": [
            [("In doubt", n), *typical(own[n], owner)] for n, owner, _ in findings.wrong[:LISTED]
        ],
        "same_person": [typical(*twins[:EXAMPLES]) for twins, _ in findings.twins[:LISTED]],
        "mixed": [
            [(f"Person {number}", each[0]) for number, each in enumerate(people, 1)]
            for people, _ in findings.mixed[:LISTED]
        ],
        "duplicates": [[(findings.texts[n], n) for n in each] for each in findings.copies[:LISTED]],
    }
    contents = {"name": name_of(findings.index.store.url), "audit": findings.audit()}
    contents |= {"titles": TITLES, "medium": medium, "media": bool(sample)}
    contents["exhibits"] = {kind: list(map(exhibits, each)) for kind, each in shown.items()}
    with replacing(target := Path(path).expanduser().absolute()) as file:
        file.write(render_page("findings.html", contents).encode())
    return str(target)


def _clip(file: BinaryIO, view: View) -> bytes:
    samples = next(read_audio(file, view, RATE))[: CLIP * RATE]
    soundfile.write(
        out := io.BytesIO(), samples / (abs(samples).max() or 1) * 0.7, RATE, format="FLAC"
    )
    return out.getvalue()


def _face(file: BinaryIO, view: View) -> bytes:
    picture = read_picture(file).image
    face = surroundings(picture, view.box) if view.box else picture
    ImageOps.contain(face, (SIDE, SIDE)).save(out := io.BytesIO(), "JPEG", quality=85)
    return out.getvalue()
