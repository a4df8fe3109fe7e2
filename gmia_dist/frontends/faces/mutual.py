"""Which face a label's photos have in common, and which of those are near-duplicates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gmia_dist.scoring.method import Floats, unit_rows

# Cosines of embeddings. Strangers' lie within about 0.1 of zero.
SAME_PERSON = (0.2, 0.5)  # over which the belief that two faces are one person's goes from 0 to 1
UNLIKE = 0.25  # to the label's other photos: a face below it is somebody else's
NEAR_DUPLICATE = 0.9  # two shots of one moment lie above it, and two occasions seldom do
CLOSE_SECOND = 0.1  # a photo's two best faces that differ by less cannot be told apart

BYSTANDER = 0.9  # the weight of a face that is not its photo's main one, which settles ties
AGREEMENT = 1.5  # distinct photos that must show a face before it may overrule another photo
CLEAR_LEAD = 0.5  # distinct photos by which the mutual face must be ahead of any other

TIED = "no face is clearly the most common in the label's photos; the most prominent was enrolled"
ABSENT = "no face in it resembles the label's other photos; it was left out"
TWINS = "two faces in it resemble the label's other photos; the closer was enrolled"


class Choice(NamedTuple):
    face: int | None  # its position in the photo; None if the photo does not show the person
    doubt: str = ""


def mutual_face(photos: Sequence[Floats]) -> list[Choice]:
    """Choose a face in each photo, given the unit embeddings of each one's, the main face first."""
    faces = np.concatenate(photos)
    starts = np.cumsum([0, *map(len, photos[:-1])])
    cosines = faces @ faces.T
    # Photos that share a near-duplicate face are a burst, which counts as one photo.
    burst = np.maximum.reduceat(np.maximum.reduceat(cosines, starts), starts, 1) > NEAR_DUPLICATE
    weights = np.full(len(faces), BYSTANDER)
    weights[starts] = 1
    weights /= np.repeat(np.maximum(burst.sum(axis=1), 1), list(map(len, photos)))

    # A face's support is the number of distinct photos that show its person.
    belief = np.interp(cosines, SAME_PERSON, (0, 1))
    support = np.maximum.reduceat(belief * weights, starts, axis=1).sum(axis=1)
    seed = support.argmax()
    chosen = starts + [each.argmax() for each in np.split(cosines[seed], starts[1:])]
    agreed = support[seed] >= AGREEMENT
    tied = (support[cosines[seed] < UNLIKE] > support[seed] - CLEAR_LEAD).any()

    # Each photo is judged by the others, less its own burst unless that is all there is.
    witnesses = weights[chosen] * belief[seed, chosen] * ~burst
    witnesses[~witnesses.any(axis=1), np.searchsorted(starts, seed, "right") - 1] = 1
    choices = []
    for photo, others in zip(photos, unit_rows(witnesses @ faces[chosen]), strict=True):
        likeness = photo @ others
        best = int(likeness.argmax())
        if tied or not agreed:
            choices.append(Choice(best if likeness[best] >= UNLIKE else 0, TIED if tied else ""))
        elif likeness[best] < UNLIKE:
            choices.append(Choice(None, ABSENT))
        else:
            rivals = (likeness > max(likeness[best] - CLOSE_SECOND, UNLIKE)).sum()
            choices.append(Choice(best, TWINS if rivals > 1 else ""))
    return choices


def merge_bursts(faces: Floats) -> Floats:
    """Unit rows, in which each set of near-duplicates has become its mean."""
    near = faces @ faces.T > NEAR_DUPLICATE
    np.fill_diagonal(near, True)
    merged, free = [], np.ones(len(faces), dtype=bool)
    for leader in np.argsort(-near.sum(axis=1), kind="stable"):
        if free[leader]:
            merged.append(faces[near[leader] & free].sum(axis=0))
            free &= ~near[leader]
    return unit_rows(np.stack(merged))
