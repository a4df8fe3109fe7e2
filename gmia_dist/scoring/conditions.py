"""How a recording was made, told from its traits: over which channel, and how unlike the rest.

Decisions depend on these conditions, so they lead each probe's row and each label's norms.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from gmia_dist.scoring.evidence import Whiten
from gmia_dist.scoring.method import Background, Floats, Group, Model, Recording
from gmia_dist.scoring.whitening import Whitening, label_means

Traits = Callable[[Sequence[Group]], Floats]

MAX_CHANNELS = 4  # the originals, and kinds of copy
# Columns. From a novelty of 1, a label is recorded unlike most of the background.
NOVELTY, LENGTH, CHANNELS, OF_PROBES = 0, 1, slice(2, 2 + MAX_CHANNELS), 2 + MAX_CHANNELS
KNOWN, OF_LABELS = 1, 2  # 1 if the model was learned from the label
NOVEL_PROBE = 0.7  # the novelty from which a probe may be recorded like a novel label
UNIQUE = 100  # the novelty of a condition that is another for each who has it, as a room's echo is

EXAMPLES = 3  # recordings of a label whose traits are looked at, with their copies
PEOPLE = 128  # whose traits are kept
MIN_PEOPLE = 4  # to tell a novelty
# Log distances from the background: a novelty of 1 is so many of its own deviations, within bounds.
NOVEL, NOVEL_BOUNDS, USUAL_DEVIATION = 6, (0.12, 0.3), 0.06
WHITEN = Whiten(rank=64, shrinkage=0.3)
CAUTION = 0.5  # the channels' log odds are scaled by this, as traits are neither Gaussian nor many


def channel_of(recording: Recording) -> str:
    """The kind of a channel copy, as "line" for "line:2". Empty for an original."""
    return recording.copy.partition(":")[0]


def learn(traits: Traits, background: Background) -> Model:
    """The arrays that tell conditions. Each of those named in `OWNED` has a row for an owner."""
    groups, owners, _ = background
    examples = list(map(_examples, groups[:PEOPLE]))
    names = [channel_of(each) for own in examples for each in own]
    channels = np.minimum(np.unique_inverse(names).inverse_indices, MAX_CHANNELS - 1)
    rows = traits([[each] for own in examples for each in own])
    spreads = rows[channels == 0].std(axis=0)
    least = (0.1 + 2 / len(examples)) * float(spreads.mean()) + 1e-6  # few people show too little
    scale = 1 / (spreads + np.float32(least))
    own = channels == 0
    whose = np.repeat(owners[:PEOPLE], list(map(len, examples)))[own]
    model = {
        "seen_ids": np.array([each.id for group in groups for each in group], np.uint64),
        "seen_owners": np.repeat(owners, list(map(len, groups))),
        "trait_scale": scale,
        "trait_rows": rows[own] * scale,
        "trait_owners": whose,
        "trait_channels": _discriminants(rows * scale, channels),
    }
    if len(examples) >= MIN_PEOPLE:
        remoteness = _remoteness(model["trait_rows"], model)
        each = label_means(remoteness[:, None], np.unique_inverse(whose).inverse_indices)
        usual, count = np.median(each), len(each)
        deviation = (count * 1.48 * np.median(np.abs(each - usual)) + 10 * USUAL_DEVIATION) / (
            count + 10
        )
        model["trait_remoteness"] = np.array(
            [usual, np.clip(NOVEL * deviation, *NOVEL_BOUNDS)], np.float32
        )
    return model


OWNED = {"seen_owners": "seen_ids", "trait_owners": "trait_rows"}


def of_probes(traits: Traits, groups: Sequence[Group], model: Model) -> Floats:
    found = np.zeros((len(groups), OF_PROBES), dtype=np.float32)
    found[:, LENGTH] = [sum(len(each.segments) for each in group) for group in groups]
    found[:, CHANNELS.start] = 1
    if "trait_scale" in model:
        rows, discriminants = traits(groups) * model["trait_scale"], model["trait_channels"]
        odds = rows @ discriminants[:-1] + discriminants[-1]
        odds = np.exp(odds - odds.max(axis=1, keepdims=True))
        found[:, CHANNELS][:, : odds.shape[1]] = odds / odds.sum(axis=1, keepdims=True)
        found[:, NOVELTY] = _novelty(rows, model)
    return found


def of_labels(traits: Traits, groups: Sequence[Group], model: Model) -> Floats:
    found = np.zeros((len(groups), OF_LABELS), dtype=np.float32)
    if "trait_scale" in model:
        examples = [[[each] for each in group if not each.copy][:EXAMPLES] for group in groups]
        rows = traits([one for own in examples for one in own]) * model["trait_scale"]
        counts, seen = list(map(len, examples)), set(model["seen_ids"].tolist())
        found[:, NOVELTY] = (
            np.add.reduceat(_novelty(rows, model), np.cumsum(counts) - counts) / counts
        )
        found[:, KNOWN] = [any(each.id in seen for each in group) for group in groups]
    return found


def is_odd(probes: Floats, labels: Floats) -> NDArray[np.bool_]:
    """Whether both are recorded unlike most of the background, given their novelties."""
    return (probes > NOVEL_PROBE) & (labels > 1)


def best_of_each(scores: Floats, owners: NDArray[np.uint64]) -> Floats:
    """Each row's highest score among the columns of each owner, which lie together."""
    return np.maximum.reduceat(scores, np.flatnonzero(np.r_[True, owners[1:] != owners[:-1]]), 1)


def _examples(group: Group) -> Group:
    originals = np.cumsum([not each.copy for each in group])
    return group[: int((originals <= EXAMPLES).sum())]


def _discriminants(rows: Floats, channels: NDArray[np.intp]) -> Floats:
    """Fisher's, as a (traits + 1, channels) matrix that takes (x, 1) to log odds."""
    if not channels.any():
        return np.zeros((rows.shape[1] + 1, 1), dtype=np.float32)
    whitening = Whitening.learn(rows, channels, WHITEN)
    white = whitening.apply(rows)
    means = label_means(white, channels)
    axes = means - means @ whitening.basis.T @ whitening.basis
    constants = -axes @ whitening.centre[0] - np.vecdot(means, means) / 2
    return (
        np.vstack([axes.T, constants])
        * CAUTION
        / (np.square(white - means[channels]).mean() + 0.01)
    )


def _remoteness(rows: Floats, model: Model) -> Floats:
    """The log distance within which about a third of the people have an example."""
    examples = model["trait_rows"]
    nearness = best_of_each(
        2 * rows @ examples.T - np.vecdot(examples, examples), model["trait_owners"]
    )
    squares = np.sort(np.vecdot(rows, rows)[:, None] - nearness, axis=1)
    people = squares.shape[1]  # the very nearest may be the same person
    squares = squares[:, max(1, people // 4) : max(MIN_PEOPLE, people * 2 // 5)]
    return np.log(np.maximum(squares, 1e-6)).mean(axis=1) / 2


def _novelty(rows: Floats, model: Model) -> Floats:
    if "trait_remoteness" not in model or len(np.unique(model["trait_owners"])) < 2:
        return np.zeros(len(rows), dtype=np.float32)
    usual, novel = model["trait_remoteness"]
    return (_remoteness(rows, model) - usual) / novel
