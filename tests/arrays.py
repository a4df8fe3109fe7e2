"""A method's steps on plain arrays: a label is a list of recordings' segments."""

import numpy as np

from gmia_dist.scoring.method import Background, Recording


def as_groups(labels):
    return [[Recording(segments) for segments in label] for label in labels]


def learn(method, labels, mean=None):
    return method.learn(Background(as_groups(labels), np.arange(len(labels), dtype="u8"), mean))


def signatures(method, labels, model):
    return method.enroll(as_groups(labels), model).signature


def score(method, probes, labels, model):
    signature, norms, _ = method.enroll(as_groups(labels), model)
    return method.score(method.probes(as_groups(probes), model), signature, norms, model)
