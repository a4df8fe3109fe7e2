"""The generative model of Claussen, Rosca and Damper (2011), section 4."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gmia_dist.errors import InputError

Rows = NDArray[np.float64]
Normal = tuple[float, float]  # a mean and a standard deviation


class Signals(NamedTuple):
    """Some inputs, and what they were made of."""

    inputs: Rows  # (N, D)
    common: Rows  # (D,), the unit vector s that GMIA should find
    distractors: Rows  # (K - 1, D), orthonormal and orthogonal to s: the rest of the dictionary


def draw_signals(
    seed: int | np.random.Generator = 0,
    *,
    common: Normal = (1.0, 0.05),
    additive: Normal = (10.0, 0.05),
    noise: Normal = (0.0, 0.05),
    inputs: int = 20,
    length: int = 1000,
    atoms: int = 10,
    sinusoids: int = 10,
) -> Signals:
    """Draw inputs x = a1 s + a2 f + a3 n (equation 19), where s, f and n have length 1.

    s is one atom of a random orthonormal dictionary. Each input has its own mixture f of the other
    atoms, its own white noise n, and its own weights. The defaults are those of figure 1.

    Parameters
    ----------
    seed
        Or a generator to draw from.
    common, additive, noise
        The mean and standard deviation of a1, a2 and a3.
    inputs, length
        N and D.
    atoms, sinusoids
        K, the size of the dictionary, and J, the most sinusoids in one atom.
    """
    if inputs < 1 or atoms < 2 or sinusoids < 1:
        raise InputError(
            "the model needs at least 1 input, 2 atoms and 1 sinusoid in an atom; "
            f"got inputs={inputs}, atoms={atoms}, sinusoids={sinusoids}"
        )
    if min(common[1], additive[1], noise[1]) < 0:
        raise InputError("common, additive and noise are each a mean and a deviation of 0 or more")
    rng = np.random.default_rng(seed)
    dictionary = _dictionary(rng, atoms, sinusoids, length)
    shared, distractors = dictionary[0], dictionary[1:]  # atoms are alike, so any one will do
    mixtures = rng.permuted(_weights(rng, inputs, atoms - 1), axis=1) @ distractors
    white = _unit(rng.standard_normal((inputs, length)))
    a1, a2, a3 = (rng.normal(*weight, (inputs, 1)) for weight in (common, additive, noise))
    return Signals(a1 * shared + a2 * mixtures + a3 * white, shared, distractors)


def _dictionary(rng: np.random.Generator, atoms: int, sinusoids: int, length: int) -> Rows:
    """Mixtures of sines and cosines. None is used twice, so the atoms are orthogonal."""
    # The paper allows D/2 cycles too, where the sine vanishes and the cosine has twice the energy.
    available = 2 * ((length - 1) // 2)
    if atoms * sinusoids > available:
        raise InputError(
            f"{atoms} atoms of up to {sinusoids} sinusoids do not fit in a length of {length}. "
            f"Give a length of {atoms * sinusoids + 2} or more."
        )
    frequency, cosine = np.divmod(rng.choice(available, (atoms, sinusoids), replace=False), 2)
    coefficients = _weights(rng, atoms, sinusoids) * np.where(cosine, 1, -1j)
    spectra = np.zeros((atoms, length // 2 + 1), complex)
    np.add.at(spectra, (np.arange(atoms)[:, None], frequency + 1), coefficients)
    return _unit(np.fft.irfft(spectra, length))


def _weights(rng: np.random.Generator, rows: int, most: int) -> Rows:
    """Unit rows of which the first 1 to `most` entries are Gaussian, and the rest zero."""
    used = np.arange(most) < rng.integers(1, most, (rows, 1), endpoint=True)
    return _unit(rng.standard_normal((rows, most)) * used)


def _unit(rows: Rows) -> Rows:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)
