"""What a store holds and how well it does, as an object, as JSON and as text."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import msgspec

from gmia_dist.evaluation.groups import GroupRates
from gmia_dist.evaluation.metrics import Metrics
from gmia_dist.outputs import wording
from gmia_dist.presets import UNSUITED

if TYPE_CHECKING:
    from gmia_dist.locations import Location
    from gmia_dist.store.layout import State
    from gmia_dist.store.store import Store

USE_PHOTOS = (
    "`faces` is made for frontal faces that are framed alike, and these pictures are not. For "
    "ordinary photographs use --preset photos, which needs the extra `neural`"
)


class Skipped(msgspec.Struct):
    recording: str
    cause: str


class Doubt(msgspec.Struct):
    recording: str
    label: str
    reason: str


class Summary(msgspec.Struct, kw_only=True):
    """A store's published results. What a stage has not made yet is None or empty."""

    store: str | None = None
    preset: str | None = None
    sources: dict[str, str] = {}  # each with what was understood of its layout
    remembered: list[str] = []  # options that later commands apply unless told to `--forget` them
    added: int = 0  # recordings that `add` was given
    removed: list[str] = []  # labels that `remove` erased, which later runs pass over
    recordings: int | None = None
    roles: dict[str, int] = {}
    labels: int | None = None
    examples: dict[str, str] = {}  # recording: label
    columns: list[str] = []  # the manifest's further ones, which `by` may name
    segments: int | None = None
    skipped: list[Skipped] = []
    empty_labels: list[str] = []  # left with no usable recording
    duplicates: list[tuple[str, str]] = []  # a probe, and the enrolled recording that it repeats
    signatures: int | None = None
    model_id: str | None = None  # signatures compare only under the same background model
    doubts: list[Doubt] = []  # enrolment photos in which the label's face was not certain
    calibrated: bool | None = None
    probes: str | None = None  # the source that was last given to `score`, in place of the store's
    scores: int | None = None
    protocol: str | None = None
    protocol_description: str | None = None
    metrics: Metrics | None = None
    by: dict[str, dict[str, GroupRates]] = {}  # column: value: rates, if they were asked for
    advice: str | None = None  # another preset, where this one does not suit the corpus
    out_of_date: list[str] = []
    seconds: dict[str, float] = {}
    settings: dict[str, Any] | None = None

    @property
    def eer(self) -> float | None:
        """The equal error rate, as a fraction."""
        return self.metrics.eer if self.metrics else None

    @property
    def identification_rate(self) -> float | None:
        """The fraction of probes whose own label scores highest."""
        return self.metrics.identification_rate if self.metrics else None

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints: the fields, with those of `metrics` among them."""
        fields: dict[str, Any] = msgspec.to_builtins(self)
        metrics = fields.pop("metrics") or dict.fromkeys(Metrics.__struct_fields__)
        return metrics | fields

    def __repr__(self) -> str:
        return wording.text(self)


def info(store: Location) -> Summary:
    """Summarise a store."""
    from gmia_dist.store.store import Store

    opened = Store(store)
    return opened.snapshot(lambda state: summarise(opened, state))


def summarise(store: Store, state: State) -> Summary:
    from gmia_dist.engine.steps import out_of_date
    from gmia_dist.settings import Settings
    from gmia_dist.store.index import Index
    from gmia_dist.store.layout import ADDED

    summary = Summary(
        store=store.url,
        preset=state.settings["preset"] if state.settings else None,
        sources={source.url: source.layout for source in state.sources},
        out_of_date=out_of_date(state),
        seconds=state.seconds,
        settings=state.settings,
    )
    summary.remembered = [word for source in state.sources for word in source.options()]
    for change in Settings.from_dict(state.settings).changes() if state.settings else []:
        summary.remembered += ["--set", change]
    found = {name: store.attributes(path) for name, path in state.published.items()}
    scanned = found.get("recordings", {})
    stale = scanned and "index" in summary.out_of_date
    if counted := scanned if stale else found.get("index", scanned):
        summary.roles, summary.labels = counted["roles"], counted["labels"]
        summary.recordings, summary.examples = (
            sum(summary.roles.values()),
            scanned.get("examples", {}),
        )
    summary.columns = found.get("search_recordings", scanned).get("extras", [])
    summary.removed = state.removed
    summary.added = store.length(state.published[ADDED]) if ADDED in found else 0
    if index := found.get("index"):
        summary.segments, summary.empty_labels = index["segments"], index["emptied"]
    for name in ("index", "search"):
        if name in found:
            skipped = Index(store, state.published[name]).skipped()
            summary.skipped += [Skipped(*each) for each in skipped]
            summary.duplicates = [(probe, other) for probe, other in found[name]["duplicates"]]
    if path := state.published.get("search_recordings"):
        summary.probes = store.array(f"{path}/source")[:1][0]
    if gallery := found.get("gallery"):
        summary.signatures, summary.model_id = gallery["labels"], gallery["model_id"]
        summary.calibrated = gallery["calibration"] is not None
        if (doubts := gallery.get("doubts")) and index:
            enrolled = Index(store, state.published["index"])
            summary.doubts = [Doubt(*each) for each in enrolled.marked(doubts, "enroll")]
        if "model" in gallery and UNSUITED in store.attributes(gallery["model"])["arrays"]:
            summary.advice = USE_PHOTOS
    if scores := found.get("scores"):
        if refused := scores.get("refused"):
            probed = Index(store, state.published.get("search") or state.published["index"])
            summary.skipped += [Skipped(n, why) for n, _, why in probed.marked(refused, "probe")]
        summary.scores, summary.protocol = scores["pairs"], scores["protocol"]
        summary.protocol_description = scores["method"]
    if "metrics" in found and found["metrics"]["needs"] == [state.published.get("scores")]:
        metrics = found["metrics"]["metrics"]
        summary.metrics = msgspec.convert(metrics, Metrics | None, str_keys=True)
    return summary
