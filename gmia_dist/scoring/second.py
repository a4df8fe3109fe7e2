"""A second opinion, from a whole back end of its own, on only the recordings that it can judge.

The others cost it no time. Unless enough labels have such recordings, it costs no storage either.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gmia_dist.scoring.backend import Backend
from gmia_dist.scoring.cohort import MIN_COHORT
from gmia_dist.scoring.method import Background, Floats, Group, Model, Templates

PREFIX = "second_"  # of its arrays in the model
WIDTHS = "seconded"  # the model's array of the columns that it adds to signatures, norms and probes


class Seconded(Backend, frozen=True):
    """Where both opinions exist, a score is their soft maximum, so both must be z-values.

    Signatures, norms and probes end in the second's columns, which are 0 where it has no opinion.
    """

    second: Backend

    def select(self, group: Group, model: Model) -> Group:
        """What the second gets of a group, which may be nothing."""
        raise NotImplementedError

    def learn(self, background: Background) -> Model:
        model = super().learn(background)
        has, groups = self._selected(background.groups, model)
        if not groups or len(groups) < min(MIN_COHORT, len(has) / 2):
            return model
        own = self.second.learn(background._replace(groups=groups, owners=background.owners[has]))
        parts = [*self.second.enroll(groups[:1], own)[:2], self.second.probes(groups[:1], own)]
        return model | _prefixed(own) | {WIDTHS: np.array([part.shape[1] for part in parts])}

    def forget(self, model: Model, owners: NDArray[np.uint64]) -> Model:
        return super().forget(model, owners) | _prefixed(self.second.forget(_own(model), owners))

    def enroll(self, groups: Sequence[Group], model: Model) -> Templates:
        first = super().enroll(groups, model)
        if WIDTHS not in model:
            return first
        signature, norms = _widened(first.signature, model, 0), _widened(first.norms, model, 1)
        has, selected = self._selected(groups, model)
        if selected:
            second = self.second.enroll(selected, _own(model))
            signature[has, first.signature.shape[1] :] = second.signature
            signature[has] /= np.sqrt(2)
            norms[has, first.norms.shape[1] :] = second.norms
        return Templates(signature, norms, first.lam)

    def probes(self, groups: Sequence[Group], model: Model) -> Floats:
        first = super().probes(groups, model)
        if WIDTHS not in model:
            return first
        rows = _widened(first, model, 2)
        has, selected = self._selected(groups, model)
        if selected:
            rows[has, first.shape[1] :] = self.second.probes(selected, _own(model))
        return rows

    def score(self, probes: Floats, signatures: Floats, norms: Floats, model: Model) -> Floats:
        if WIDTHS not in model:
            return super().score(probes, signatures, norms, model)
        (signatures, theirs), (norms, their_norms), (probes, ours) = (
            np.hsplit(whole, [whole.shape[1] - width])
            for whole, width in zip((signatures, norms, probes), model[WIDTHS], strict=True)
        )
        rows, columns = (np.count_nonzero(each, axis=1) > 0 for each in (ours, theirs))
        lengths = np.sqrt(1 + columns[:, None], dtype=np.float32)
        scores = super().score(probes, signatures * lengths, norms, model)
        if rows.any() and columns.any():
            theirs = theirs[columns] * lengths[columns]
            second = self.second.score(ours[rows], theirs, their_norms[columns], _own(model))
            both = np.ix_(rows, columns)
            scores[both] = np.logaddexp(scores[both], second)
        return scores

    def _selected(
        self, groups: Sequence[Group], model: Model
    ) -> tuple[NDArray[np.bool_], list[Group]]:
        selected = [self.select(group, model) for group in groups]
        return np.array(list(map(bool, selected)), dtype=bool), list(filter(None, selected))


def _widened(rows: Floats, model: Model, which: int) -> Floats:
    return np.pad(rows, ((0, 0), (0, model[WIDTHS][which])))


def _prefixed(model: Model) -> Model:
    return {PREFIX + name: array for name, array in model.items()}


def _own(model: Model) -> Model:
    return {name.removeprefix(PREFIX): model[name] for name in model if name.startswith(PREFIX)}
