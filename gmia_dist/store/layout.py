"""The store's layout, declared once. It drives writing, checking and the format page."""

import math
from typing import Any, NamedTuple

import msgspec

from gmia_dist.media.view import BOX, EYES

FORMAT = 2
ROOT_ATTRIBUTE = "gmia_dist"
COPY = "signatures"  # the group that xarray opens with no code of ours
DRAFTS = "signatures.drafts"  # where its successor is written
SEEN = "learned_from"  # in a model: the digest of each of its recordings
LOCKS = "locks"
ADDED = "added"  # the result that lists what `add` was given, and the `source` of its rows
ROLES = ("enroll", "probe", "background", "calibration")


class Variable(NamedTuple):
    dims: tuple[str, ...]
    dtype: str  # a Zarr v3 data type
    meaning: str
    default: Any = None  # if not None, an array that would hold nothing else is not written


class Kind(NamedTuple):
    """A folder of immutable objects, each a group of `variables` or else a single `array`."""

    meaning: str
    variables: dict[str, Variable] = {}  # noqa: RUF012
    array: Variable | None = None


def _along(dim: str, **columns: tuple[Any, ...]) -> dict[str, Variable]:
    return {name: Variable((dim,), *column) for name, column in columns.items()}


_LABELS = _along(
    "label",
    label=("string", "whose signature it is"),
    lam=("float64", "the absolute lambda that it was solved with"),
    segments=("int64", "how many segments the label has"),
)

KINDS = {
    "recordings": Kind(
        "what a scan found. `extra0`, ... are the manifest's columns that `extras` names",
        _along(
            "recording",
            name=("string", "the path as the source gave it, or the id of a span or a face"),
            url=("string", "where a worker finds the file"),
            size=("int64", "bytes in the file"),
            stamp=("string", "changes with the file, if storage can tell; if added, its hash"),
            source=("string", "the source that it came from"),
            label=("string", "whose it is", ""),
            role=("string", ", ".join(ROLES), "enroll"),
            session=("string", "its recording session", ""),
            group=("string", "the gallery entry or the probe that it is part of", ""),
            start=("float64", "seconds", math.nan),
            end=("float64", "seconds", math.nan),
            channel=("int64", "from 0", -1),
            **dict.fromkeys(EYES + BOX, ("float64", "pixels", math.nan)),
        ),
    ),
    "trials": Kind(
        "a trial list",
        _along(
            "trial",
            group=("string", "the gallery entry"),
            probe=("string", "the probe"),
            probe_id=("string", "the probe, as the list wrote it", ""),
            target=("int8", "1, 0, or -1 if unknown"),
        ),
    ),
    "networks": Kind(
        "a pretrained network, under its SHA-256", array=Variable(("byte",), "uint8", "its file")
    ),
    "parts": Kind(
        "the segments of a batch of recordings; its `receipts` say which rows are whose",
        array=Variable(("segment", "feature"), "float32", "one segment a row"),
    ),
    "index": Kind(
        "where the segments of each recording are, and after it those of its channel copies",
        _along(
            "entry",
            recording=("int64", "its row in the `tables` attribute's tables, end to end"),
            copy=("string", "the kind of channel copy", ""),
            file=("uint64", "hash of the file's address, size and stamp"),
            content=("uint64", "hash of the file's bytes"),
            id=("uint64", "hash of `content` and the span, channel or face"),
            key=("uint64", "hash of `id`, `copy`, and the front end's settings and version"),
            part=("int64", "position in the `parts` attribute; -1 if skipped"),
            row=("int64", "its first row in the part"),
            count=("int64", "its number of rows"),
            digest=("uint64", "hash of its segments"),
            problem=("string", "why it was skipped", ""),
            retry=("bool", "the next extraction tries the file again", False),
            repeat=("bool", "an earlier source has it too, so it is not used", False),
        ),
    ),
    "models": Kind(f"a background model: arrays that the preset names, and the digests `{SEEN}`"),
    "templates": Kind(
        "some labels of a gallery",
        array=Variable(("label", "value"), "float32", "`features` values of signature, then norms"),
    ),
    "galleries": Kind(
        "the labels of its `templates`, end to end, with their `model` and `calibration`", _LABELS
    ),
    "blocks": Kind(
        "the scores of a batch of probes",
        array=Variable(("probe", "label"), "float32", "all pairs, or one row of listed pairs"),
    ),
    "scores": Kind(
        "which pairs the blocks hold",
        {
            **_along(
                "probe",
                probe=("string", "its id"),
                truth=("string", "its label; empty if unknown"),
            ),
            **_along(
                "label",
                label=("string", "the gallery entry"),
                speaker=("string", "its label, which differs only under a trial list"),
            ),
            **_along(
                "trial",
                trial_probe=("int64", "a listed pair's probe; no rows if all pairs are scored"),
                trial_label=("int64", "a listed pair's gallery entry"),
                trial_target=("int8", "1, 0, or -1 if unknown"),
                trial_id=("string", "a listed pair's probe, as the list wrote it"),
            ),
        },
    ),
    "metrics": Kind("error rates and the curves behind them, as attributes"),
    "points": Kind("never published: a short signature of each recording, for `audit` and `group`"),
    "findings": Kind("never published: what `audit`, `group` or an unfinished `find` worked out"),
    COPY: Kind(
        "a copy of the gallery, at a fixed path",
        {"signature": Variable(("label", "feature"), "float32", "of unit length"), **_LABELS},
    ),
}


def kind_of(path: str) -> Kind:
    return KINDS[path.replace(DRAFTS, COPY).partition("/")[0]]


class Source(msgspec.Struct, frozen=True):
    """A corpus that the store was given, and how it was read."""

    url: str
    label_pattern: str | None = None
    exclude: tuple[str, ...] = ()
    trials: str | None = None
    labels: str | None = None  # the list of them, for a file of many vectors
    layout: str = ""
    table: str = ""  # the path of its own recordings, before they join those of other sources

    def options(self) -> list[str]:
        """How it was read, as the words of a command line."""
        given = [("--label-pattern", self.label_pattern), ("--trials", self.trials)]
        given += [("--labels", self.labels), *(("--exclude", glob) for glob in self.exclude)]
        return [word for option, value in given if value for word in (option, value)]


class State(msgspec.Struct):
    """The root's attribute, the only thing that is ever rewritten. Writing it publishes."""

    format: int = FORMAT
    settings: dict[str, Any] | None = None
    shelved: dict[str, dict[str, Any]] = {}  # the settings of presets that it had before
    sources: list[Source] = []
    removed: list[str] = []  # labels whose recordings in the sources are passed over
    published: dict[str, str] = {}  # result: path of its object
    inputs: dict[str, str] = {}  # result: fingerprint of what it was made from
    seconds: dict[str, float] = {}  # stage: how long it took when it last had work to do

    def unpublish(self, *results: str) -> None:
        for result in results:
            self.published.pop(result, None)
            self.inputs.pop(result, None)
