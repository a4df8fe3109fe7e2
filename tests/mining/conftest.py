import numpy as np
import pytest


@pytest.fixture
def crowd():
    """Makes unit points of people, whose own have a cosine of about `same`."""

    def make(sizes, same=0.6, width=96, common=0.0, seed=0):
        rng = np.random.default_rng(seed)
        people = np.repeat(np.arange(len(sizes)), sizes)
        rows = same**0.5 * rng.standard_normal((len(sizes), width))[people]
        rows += (1 - same) ** 0.5 * rng.standard_normal(rows.shape) + common
        return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype("f4"), people

    return make
