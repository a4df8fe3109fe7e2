"""The back end of every preset: whitening, GMIA, cohort normalisation and fusion."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, ClassVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from gmia_dist.scoring import conditions
from gmia_dist.scoring.cohort import cohort_statistics, normalise
from gmia_dist.scoring.conditions import MAX_CHANNELS, OF_LABELS, OF_PROBES, best_of_each
from gmia_dist.scoring.evidence import fuse
from gmia_dist.scoring.method import Background, Floats, Group, Model, Templates, unit_rows
from gmia_dist.scoring.whitening import Whitening, label_means
from gmia_dist.solvers import Solution, solve_many

if TYPE_CHECKING:
    from gmia_dist.frontends.base import FrontEnd

SAMPLE_BYTES = 16 << 20  # of segments to learn from, where a front end names no size
BATCH_BYTES = 1 << 20  # of segments that are worked on at once, so that they stay in the cache
COHORT = 256  # the most labels in the cohort


class Backend(msgspec.Struct, frozen=True):
    """The `Method` of a front end.

    Norms are a label's `conditions`, then the cohort's mean and spread for each kind of evidence.
    """

    front_end: "FrontEnd"

    version: ClassVar[int] = 2  # raise it whenever the same segments would give other results

    @property
    def sample_bytes(self) -> int:
        learns = any(kind.whiten or kind.closest for kind in self.front_end.evidence)
        return self.front_end.sample_bytes or SAMPLE_BYTES * learns

    @property
    def label_bytes(self) -> int:
        return self.front_end.label_bytes

    @property
    def wants_mean(self) -> bool:
        return self.front_end.wants_mean

    @property
    def gives_llr(self) -> bool:
        return self.front_end.gives_llr

    def learn(self, background: Background) -> Model:
        own, samples, offsets = self.front_end.learn(background)
        model = own | ({"offsets": np.array(offsets, np.float32)} if offsets else {})
        kinds = self.front_end.evidence
        for number, (rows, owners, channels) in enumerate(samples):
            kind, (present, labels) = kinds[number], np.unique_inverse(owners)
            members, member = np.unique_inverse(labels * MAX_CHANNELS + channels)
            means = label_means(rows, member)[..., members < COHORT * MAX_CHANNELS, :]
            if kind.whiten and len(present) + kind.whiten.prior > 1:  # or it would centre to zero
                whitening = Whitening.learn(rows, labels, kind.whiten)
                model[f"centre_{number}"], model[f"basis_{number}"] = whitening
                means = whitening.apply(
                    unit_rows(means) if kind.whiten.what == "solution" else means
                )
            if kind.closest:
                model[f"cohort_{number}"] = cohort = _end_to_end([means])
                cohort *= (kind.problems / sum(each.problems for each in kinds)) ** 0.5
                whose = present[members[: len(cohort)] // MAX_CHANNELS]
                model[f"owners_{number}"] = background.owners[whose]
        return model | (conditions.learn(self.front_end.traits, background) if samples else {})

    def forget(self, model: Model, owners: NDArray[np.uint64]) -> Model:
        """The model without these labels' rows. What it has averaged over labels stays."""
        kinds = range(len(self.front_end.evidence))
        rest: Model = {}
        owned = conditions.OWNED | {f"owners_{n}": f"cohort_{n}" for n in kinds}
        for whose, what in owned.items():
            if whose in model:
                kept = ~np.isin(model[whose], owners)
                rest |= {whose: model[whose][kept], what: model[what][kept]}
        return model | rest

    def problems(self, group: Group, model: Model) -> list[Floats]:
        """The GMIA problems of each kind of evidence, ready to be solved."""
        return self._whitened(self.front_end.problems(group, model), model, rows=True)

    def assemble(self, solved: Sequence[Sequence[Solution]], model: Model) -> Templates:
        """The templates of labels whose problems are solved."""
        signatures = self.front_end.signatures(self._joined(_vectors(solved), model))
        lam = np.array([np.median(solutions[0].lam) for solutions in solved], dtype=np.float64)
        norms = self._norms(self._scaled(signatures.copy()), model)
        return Templates(signatures, np.pad(norms, ((0, 0), (OF_LABELS, 0))), lam)

    def enroll(self, groups: Sequence[Group], model: Model) -> Templates:
        solved = [each for batch in _batches(groups) for each in self._solve(batch, model)]
        templates = self.assemble(solved, model)
        templates.norms[:, :OF_LABELS] = conditions.of_labels(self.front_end.traits, groups, model)
        self._mark_novel(templates.norms, groups, model)
        return templates

    def solutions(self, groups: Sequence[Group], model: Model) -> Floats:
        """Each probe's solutions, end to end, in the columns of their kinds of evidence."""
        joined = []
        for batch in _batches(groups):
            recordings = [recording for group in batch for recording in group]
            if not self.label_bytes and sum(len(r.segments) for r in recordings) == len(batch):
                vectors = self.problems(recordings, model)  # a single row is its own solution
            else:
                vectors = _vectors(self._solve(batch, model))
            joined.append(self._scaled(self._joined(vectors, model)))
        return np.concatenate(joined)

    def probes(self, groups: Sequence[Group], model: Model) -> Floats:
        """Each probe's `conditions`, its solutions, and its statistics against the cohort."""
        rows = self.solutions(groups, model)
        made = conditions.of_probes(self.front_end.traits, groups, model)
        self._mark_novel(made, groups, model)
        return np.hstack([made, rows, self._norms(rows, model)])

    def score(self, probes: Floats, signatures: Floats, norms: Floats, model: Model) -> Floats:
        kinds = self.front_end.evidence
        novelty, norms = norms[:, conditions.NOVELTY], norms[:, OF_LABELS:]
        made, probes, own = np.hsplit(probes, [OF_PROBES, probes.shape[1] - norms.shape[1]])
        offsets = model.get("offsets", np.zeros(len(kinds))).tolist()

        def normalised(number: int) -> Floats:
            columns, pair = kinds[number].columns, np.s_[2 * number :]
            scores = self.front_end.similarity(number, probes[:, columns], signatures[:, columns])
            if not norms.shape[1]:
                return scores
            offset = kinds[number].offset + offsets[number]
            normalise(scores, own[:, pair], norms[:, pair], offset, kinds[number].probe_side)
            if kinds[number].fusion == "bonus":  # it would be for the room that the two share
                odd = conditions.is_odd(made[:, conditions.NOVELTY, None], novelty)
                np.minimum(scores, 0, out=scores, where=odd)
            return scores

        return fuse(kinds, map(normalised, range(len(kinds))), made[:, conditions.CHANNELS])

    def _mark_novel(self, made: Floats, groups: Sequence[Group], model: Model) -> None:
        own = [self.front_end.novelty(group, model) for group in groups]
        made[:, conditions.NOVELTY] = np.maximum(made[:, conditions.NOVELTY], own)

    def _solve(self, groups: Sequence[Group], model: Model) -> Iterator[tuple[Solution, ...]]:
        if self.label_bytes:
            kinds = list(zip(*(self.problems(group, model) for group in groups), strict=True))
        else:
            ends = np.cumsum([0, *(sum(len(r.segments) for r in group) for group in groups)])
            spans = list(pairwise(ends.tolist()))
            together = self.problems([recording for group in groups for recording in group], model)
            kinds = [tuple(rows[..., a:b, :] for a, b in spans) for rows in together]
        return zip(*(solve_many(problems, self.front_end.lam) for problems in kinds), strict=True)

    def _whitened(self, kinds: Sequence[Floats], model: Model, rows: bool) -> list[Floats]:
        """Whiten the kinds of evidence that want it for their `rows`, or else for solutions."""
        whitened = list(kinds)
        for number, kind in enumerate(self.front_end.evidence):
            if not kind.whiten or (kind.whiten.what != "solution") != rows:
                continue
            if whitening := whitening_of(model, number):
                whitened[number] = whitening.apply(
                    kinds[number] if rows else unit_rows(kinds[number])
                )
            if kind.whiten.what == "unit rows":
                whitened[number] = unit_rows(whitened[number])
        return whitened

    def _joined(self, vectors: Sequence[Floats], model: Model) -> Floats:
        return _end_to_end(self._whitened(vectors, model, rows=False))

    def _scaled(self, rows: Floats) -> Floats:
        """Overwrite rows so that each kind's product with a signature is a cosine."""
        kinds = self.front_end.evidence
        for kind in kinds if len(kinds) > 1 else ():
            rows[:, kind.columns] *= sum(each.problems for each in kinds) / kind.problems
        return rows

    def _norms(self, rows: Floats, model: Model) -> Floats:
        kinds = self.front_end.evidence
        norms = [nothing := np.empty((len(rows), 0), dtype=np.float32)]
        if any(kind.closest or kind.offset or kind.spread != 1 for kind in kinds):
            for number, kind in enumerate(kinds):
                scores = nothing
                if len(owners := model.get(f"owners_{number}", np.empty(0))):
                    cohort = model[f"cohort_{number}"]
                    scores = self.front_end.similarity(number, rows[:, kind.columns], cohort)
                    scores = best_of_each(scores, owners)
                # The closest member is left out, for it may be the same person.
                norms.append(cohort_statistics(scores, kind.closest, kind.spread, skipped=1))
        return np.hstack(norms)


def whitening_of(model: Model, kind: int) -> Whitening | None:
    """The whitening of a kind of evidence, if one was learned."""
    if f"centre_{kind}" not in model:
        return None
    return Whitening(model[f"centre_{kind}"], model[f"basis_{kind}"])


def _batches(groups: Sequence[Group]) -> Iterator[Sequence[Group]]:
    sizes = np.cumsum([0, *(sum(r.segments.nbytes for r in group) for group in groups)])
    starts = np.unique(sizes[:-1] // BATCH_BYTES, return_index=True)[1].tolist()
    return (groups[first:last] for first, last in pairwise([*starts, len(groups)]))


def _vectors(solved: Iterator[Sequence[Solution]] | Sequence[Sequence[Solution]]) -> list[Floats]:
    """For each kind of evidence, the solutions of some labels as (..., labels, D)."""
    return [np.stack([s.signature for s in kind], axis=-2) for kind in zip(*solved, strict=True)]


def _end_to_end(kinds: Sequence[Floats]) -> Floats:
    """(..., labels, D) vectors as a unit row for each label, in which all are equally long."""
    rows = [np.moveaxis(unit_rows(each), -2, 0).reshape(each.shape[-2], -1) for each in kinds]
    return unit_rows(np.hstack(rows))
