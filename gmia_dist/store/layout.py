"""The store's layout, declared once. It drives writing, checking and the format page."""

from typing import Any, NamedTuple

import msgspec

FORMAT = 1
ROOT_ATTRIBUTE = "gmia_dist"
COPY = "signatures"  # the group that xarray opens with no code of ours
SEEN = "learned_from"  # in a model: the first 64 bits of the digest of each of its recordings
LOCKS = "locks"


class Variable(NamedTuple):
    dims: tuple[str, ...]
    dtype: str  # a Zarr v3 data type
    meaning: str


class Kind(NamedTuple):
    """A folder of immutable objects, each a group of `variables` or else a single `array`."""

    meaning: str
    variables: dict[str, Variable] = {}  # noqa: RUF012
    array: Variable | None = None


def _along(dim: str, **columns: tuple[str, str]) -> dict[str, Variable]:
    return {name: Variable((dim,), *column) for name, column in columns.items()}


_LABELS = _along(
    "label",
    label=("string", "whose signature it is"),
    lam=("float64", "the absolute lambda that it was solved with"),
    segments=("int64", "how many segments it was made from"),
)
_TEMPLATE = Variable(
    ("label", "value"), "float32", "a signature of `features` values, then its cohort statistics"
)

KINDS = {
    "recordings": Kind(
        "what a scan found",
        _along(
            "recording",
            name=("string", "the path as the source gave it, or the id of a span"),
            url=("string", "where a worker finds the file"),
            size=("int64", "bytes in the file"),
            stamp=("string", "changes whenever the file does"),
            source=("string", "the source that it came from"),
            label=("string", "whose it is; empty if unknown"),
            role=("string", "enroll, probe or background"),
            session=("string", "its recording session; empty if unknown"),
            group=("string", "the gallery entry or the probe that it is part of"),
            start=("float64", "seconds; NaN for the beginning"),
            end=("float64", "seconds; NaN for the end"),
            channel=("int64", "from 0; -1 for all"),
            left_eye_x=("float64", "pixels; NaN if not given"),
            left_eye_y=("float64", "pixels; NaN if not given"),
            right_eye_x=("float64", "pixels; NaN if not given"),
            right_eye_y=("float64", "pixels; NaN if not given"),
        ),
    ),
    "trials": Kind(
        "a trial list",
        _along(
            "trial",
            group=("string", "the gallery entry"),
            probe=("string", "the probe"),
            target=("int8", "1, 0, or -1 if unknown"),
        ),
    ),
    "parts": Kind(
        "the segments of a batch of recordings; its `receipts` say which rows are whose",
        array=Variable(("segment", "feature"), "float32", "one segment a row"),
    ),
    "index": Kind(
        "where each recording's segments are",
        _along(
            "recording",
            key=("string", "hash of the file's address, stamp, span and the extract settings"),
            part=("int64", "position in the `parts` attribute; -1 if skipped"),
            row=("int64", "its first row in the part"),
            count=("int64", "its number of rows"),
            digest=("string", "hash of its segments"),
            problem=("string", "why it was skipped; empty if it was not"),
            retry=("bool", "the problem may pass, so the next extraction tries again"),
        ),
    ),
    "models": Kind(f"a background model: arrays that the preset names, and the digests `{SEEN}`"),
    "drafts": Kind("some labels of an unfinished gallery", array=_TEMPLATE),
    "galleries": Kind(
        "the signatures, and the `calibration` that turns their scores into decisions",
        {"template": _TEMPLATE, **_LABELS},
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
            ),
        },
    ),
    "metrics": Kind("error rates and the curves behind them, as attributes"),
    COPY: Kind(
        "a copy of the gallery, at a fixed path",
        {"signature": Variable(("label", "feature"), "float32", "of unit length"), **_LABELS},
    ),
}


class Source(msgspec.Struct, frozen=True):
    """A corpus that the store was given, and how it was read."""

    url: str
    label_pattern: str | None = None
    exclude: tuple[str, ...] = ()
    trials: str | None = None
    layout: str = ""
    table: str = ""  # the path of its own recordings, before they join those of other sources


class State(msgspec.Struct):
    """The root's attribute, the only thing that is ever rewritten. Writing it publishes."""

    format: int = FORMAT
    settings: dict[str, Any] | None = None
    sources: list[Source] = []
    published: dict[str, str] = {}  # result: path of its object
    inputs: dict[str, str] = {}  # result: fingerprint of what it was made from
    seconds: dict[str, float] = {}  # stage: how long it took when it last had work to do
