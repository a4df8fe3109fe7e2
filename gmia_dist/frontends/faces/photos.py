"""Photographs as people have them: find the faces, embed them, and enrol the mutual one."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from gmia_dist.errors import InputError
from gmia_dist.frontends.base import FrontEnd, segments_of
from gmia_dist.frontends.extraction import Extractor, Network
from gmia_dist.frontends.faces.descriptors import lines
from gmia_dist.frontends.faces.embedding import Embedder, Pixels, Precision
from gmia_dist.frontends.faces.grid import GRID
from gmia_dist.frontends.faces.mutual import Choice, merge_bursts, mutual_face
from gmia_dist.frontends.faces.preset import Faces
from gmia_dist.frontends.faces.reading import read_rows
from gmia_dist.frontends.faces.rows import BOX, CROP, EMBEDDING, SEEN
from gmia_dist.frontends.faces.yunet import YuNet
from gmia_dist.media.view import Box
from gmia_dist.scoring.backend import COHORT, Backend
from gmia_dist.scoring.evidence import Evidence, Learned, Samples, Whiten
from gmia_dist.scoring.method import (
    Background,
    Floats,
    Group,
    Model,
    Recording,
    originals_of,
    unit_rows,
)
from gmia_dist.scoring.second import Seconded

YUNET = Network(
    "",
    "opencv/face_detection_yunet",
    "face_detection_yunet_2023mar.onnx",
    sha256="8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
)
SFACE = Network(
    "",
    "opencv/face_recognition_sface",
    "face_recognition_sface_2021dec.onnx",
    "3d7082438a6e4551e840c9b2bb60b71e8da4b524",
    "0ba9fbfa01b5270c96627c4ef784da859931e02f04419c829e83484087c34e79",
)

COPIES = ("small:20", "small:40")  # pixels that an aligned face keeps, each way
COPIED = 3  # photos of a label
MIN_LIKENESS = 0.15  # of a faceless picture's lines to the enrolled crops'. Faces have about 0.4
UNLIKE = "no face was found in it, and it does not resemble the enrolled pictures"


class Photos(FrontEnd, frozen=True, kw_only=True):
    """GMIA on a network's embeddings, seconded by the `faces` preset on pictures that are crops."""

    lam: float | str = "relative:0.3"  # small, so that a frequent look does not outweigh the rest
    network: str = ""
    detector: str = ""
    pixels: Pixels | None = None
    precision: Precision = "auto"

    medium: ClassVar[str] = "image"
    version: ClassVar[int] = 3
    several: ClassVar[bool] = True
    sample_bytes: ClassVar[int] = 48 << 20
    label_bytes: ClassVar[int] = 32 << 20

    def networks(self) -> dict[str, Network]:
        return {
            "detector": YUNET._replace(path=self.detector),
            "network": SFACE._replace(path=self.network),
        }

    def extractor(self, networks: Mapping[str, bytes]) -> Extractor:
        detector = YuNet(networks["detector"], self.detector or YUNET.name)
        name = self.network or SFACE.name
        network = Embedder(networks["network"], name, self.pixels or "raw", self.precision)
        if not self.pixels and hashlib.sha256(networks["network"]).hexdigest() != SFACE.sha256:
            raise InputError(
                f"{self.network}: say which pixel values this network expects, with --set "
                "pixels=raw (0 to 255), pixels=centred (-1 to 1, as for ArcFace and InsightFace) "
                "or pixels=imagenet (less ImageNet's mean, over its deviation)."
            )
        return lambda sources: (read_rows(source, detector, network) for source in sources)

    def copies(self, segments: Sequence[int]) -> list[tuple[int, str]]:
        emptiest = np.argsort(segments, kind="stable")[:COPIED].tolist()
        return [(photo, kind) for photo in emptiest for kind in COPIES]

    def faces(self, segments: Floats) -> Sequence[tuple[Box | None, Floats]]:
        return [(tuple(row[BOX].tolist()), row[None]) for row in segments]

    @property
    def evidence(self) -> Sequence[Evidence]:
        return [Evidence(whiten=Whiten(shrinkage=2, prior=8), spread=0.1, closest=COHORT)]

    def backend(self) -> Backend:
        return CropsToo(self, Faces(lam=self.lam).backend())

    def own(self, group: Group) -> Group:
        """Each photo and copy with the label's face alone, less those that do not show it."""
        if len(group) == 1:
            return [group[0]._replace(segments=group[0].segments[:1])]
        originals = originals_of(group)
        boxes = {
            (photo.id, photo.segments[face, BOX].tobytes())
            for photo, (face, _) in zip(originals, _choices(originals), strict=True)
            if face is not None
        }
        return [
            photo._replace(segments=row[None])
            for photo in group
            for row in photo.segments
            if (photo.id, row[BOX].tobytes()) in boxes
        ]

    def traits(self, groups: Sequence[Group]) -> Floats:
        return np.stack([group[0].segments[0, EMBEDDING] for group in groups])

    def doubts(self, group: Group, model: Model) -> dict[int, str]:
        originals = originals_of(group)
        faces = [_is_face(photo, model) for photo in originals]
        fate = "it was left out" if any(faces) else "the label has no face to be known by"
        reasons = (
            doubt if is_face else f"{UNLIKE}; {fate}"
            for is_face, (_, doubt) in zip(faces, _choices(originals), strict=True)
        )
        return {
            photo.id: reason for photo, reason in zip(originals, reasons, strict=True) if reason
        }

    def refusal(self, group: Group, model: Model) -> str:
        return "" if any(_is_face(photo, model) for photo in group) else UNLIKE

    def learn(self, background: Background) -> Learned:
        """Copies teach the whitening what distance does to a face. They enter no signature."""
        groups = [self.own(group) for group in background.groups]
        model = _average_crop([originals_of(group) for group in groups])
        rows = []
        for group in groups:
            copies = [each for each in group if each.copy and _is_face(each, model)]
            faces = [each.segments[:, EMBEDDING] for each in copies]
            rows.append(np.concatenate([*self.problems(group, model), *faces]))
        labels = np.repeat(np.arange(len(rows)), list(map(len, rows)))
        return Learned(model, [Samples(np.concatenate(rows), labels)] if rows else [])

    def problems(self, group: Group, model: Model) -> list[Floats]:
        if len(group) == 1:
            return [group[0].segments[:1, EMBEDDING]]
        photos = self.own(originals_of(group))
        photos = [photo for photo in photos if _is_face(photo, model)] or photos
        return [merge_bursts(segments_of(photos)[:, EMBEDDING])]


class CropsToo(Seconded, frozen=True):
    def select(self, group: Group, model: Model) -> Group:
        if not any(photo.segments[0, CROP].any() for photo in group):
            return []
        return [
            photo._replace(segments=photo.segments[:, CROP])
            for photo in self.front_end.own(originals_of(group))
            if photo.segments[0, CROP].any() and _is_face(photo, model)
        ]


def _choices(photos: Group) -> list[Choice]:
    """Pictures taken whole are too dark for the network to vouch for, or to rule out."""
    seen = [photo.segments[:, EMBEDDING] for photo in photos if photo.segments[0, SEEN]]
    choices = iter(mutual_face(seen) if seen else [])
    return [next(choices) if photo.segments[0, SEEN] else Choice(0) for photo in photos]


def _is_face(photo: Recording, model: Model) -> bool:
    """Whether a face was seen in it, or else it resembles the enrolled crops."""
    if photo.segments[0, SEEN]:
        return True
    return "crop" in model and _lines(photo.segments)[0] @ model["crop"] >= MIN_LIKENESS


def _average_crop(groups: Sequence[Group]) -> Model:
    """The mean lines of the crops. One with no face counts if it resembles other labels' crops."""
    crops = [rows[rows[:, CROP].any(axis=1)] for rows in map(segments_of, groups)]
    maps = [(rows[:, SEEN] > 0, _lines(rows)) for rows in crops if len(rows)]
    total = sum(each.sum(axis=0) for _, each in maps)
    kept = [
        row
        for seen, each in maps
        for row in each[seen | (each @ unit_rows(total - each.sum(axis=0)) >= MIN_LIKENESS)]
    ]
    return {"crop": unit_rows(np.sum(kept, axis=0))} if kept else {}


def _lines(rows: Floats) -> Floats:
    return unit_rows(lines(rows[:, CROP].reshape(-1, GRID, GRID)).reshape(len(rows), -1))
