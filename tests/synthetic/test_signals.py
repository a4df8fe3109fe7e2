import numpy as np
import pytest

from gmia_dist.errors import InputError
from gmia_dist.synthetic.signals import draw_signals

ABSENT = (0, 0)


@pytest.mark.parametrize("length", [102, 103, 1000])
@pytest.mark.parametrize("seed", range(5))
def test_the_dictionary_is_orthonormal_with_zero_mean(seed, length):
    signals = draw_signals(seed, length=length)
    atoms = np.vstack([signals.common, signals.distractors])
    assert signals.inputs.shape == (20, length)
    np.testing.assert_allclose(atoms @ atoms.T, np.eye(10), atol=1e-12)
    np.testing.assert_allclose(atoms.sum(axis=1), 0, atol=1e-12)


def test_an_atom_has_one_to_j_sinusoids():
    atoms = draw_signals(atoms=100, sinusoids=4).distractors
    used = np.abs(np.fft.rfft(atoms).view(float)) > 1e-9
    assert set(used.sum(axis=1)) == {1, 2, 3, 4}


def test_an_input_mixes_any_number_of_any_distractors():
    signals = draw_signals(inputs=2000, noise=ABSENT)
    used = np.abs(signals.inputs @ signals.distractors.T) > 1e-9
    assert set(used.sum(axis=1)) == set(range(1, 10))
    np.testing.assert_allclose(used.mean(axis=0), 5 / 9, atol=0.05)


def test_each_part_has_the_weight_that_was_asked_for():
    signals = draw_signals(inputs=2000, common=(3, 0.5), additive=(7, 0.2), noise=ABSENT)
    a1 = signals.inputs @ signals.common
    a2 = np.linalg.norm(signals.inputs @ signals.distractors.T, axis=1)
    measured = [a1.mean(), a1.std(), a2.mean(), a2.std()]
    np.testing.assert_allclose(measured, [3, 0.5, 7, 0.2], rtol=0.06)
    np.testing.assert_allclose(np.linalg.norm(signals.inputs, axis=1), np.hypot(a1, a2))

    noise = draw_signals(common=ABSENT, additive=ABSENT, noise=(2, 0)).inputs
    np.testing.assert_allclose(noise @ noise.T, 4 * np.eye(20), atol=0.6)


def test_the_seed_decides_the_signals():
    np.testing.assert_array_equal(draw_signals(1).inputs, draw_signals(1).inputs)
    assert not np.allclose(draw_signals(1).common, draw_signals(2).common)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"length": 100}, "length of 102"),
        ({"atoms": 1}, "atoms=1"),
        ({"inputs": 0}, "inputs=0"),
        ({"noise": (0, -1)}, "deviation"),
    ],
)
def test_an_impossible_model_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        draw_signals(**arguments)
