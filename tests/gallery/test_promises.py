"""The stated false-accept rate holds where it is weakest: small galleries and mixed equipment."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

import gmia_dist
from gmia_dist.synthetic.voices import RATE, write_voices
from pipelines import unseen
from tests.benchmarks.decisions import enrol, random_galleries, rates, read

WIDTH = 48
OTHER_EQUIPMENT = 2 * np.random.default_rng(0).standard_normal(WIDTH)


def people(folder, numbers, role, count=4, offset=0):
    """A manifest's rows for so many vectors of each person, which share an `offset`."""
    rows = []
    for number in numbers:
        rng = np.random.default_rng([number, role == "probe"])
        centre = np.random.default_rng([1, 1, number]).standard_normal(WIDTH) + offset
        for take in range(count):
            np.save(path := folder / f"{number}-{role}{take}.npy", rng.normal(centre, 0.5)[None])
            rows.append((str(path), f"p{number}", role))
    return pd.DataFrame(rows, columns=["path", "label", "role"])


def share(decisions, verdict):
    return np.mean([result.decision == verdict for result in decisions.results])


@pytest.mark.parametrize(("size", "named"), [(6, 60), (20, 85)])
def test_random_galleries_of_vectors(tmp_path, size, named):
    rows = pd.concat([people(tmp_path, range(100), role) for role in ("enroll", "probe")])
    found = rates(random_galleries(rows, size, galleries=6, probes=120))
    assert max(found["identified"], found["accepted"]) <= 2
    assert found["named"] >= named


@pytest.mark.parametrize(("source", "named"), [("orl.csv", 60), ("audiobooks.csv", 30)])
def test_random_galleries_of_real_people(real_data, source, named):
    found = rates(random_galleries(read(real_data / source), 10, galleries=2, probes=75))
    assert max(found["identified"], found["accepted"]) <= 3  # 2, and the noise of so few trials
    assert found["named"] >= named


@pytest.mark.parametrize(
    ("usual", "other"), [("orl.csv", "yale-b-frontal.csv"), ("audiobooks.csv", "phone.csv")]
)
def test_one_real_label_from_other_equipment_accepts_no_stranger(real_data, tmp_path, usual, other):
    usual, other = read(real_data / usual), read(real_data / other)
    odd, usual = other.label[0], usual[usual.role == "enroll"]
    rows = pd.concat(
        [usual[usual.label.isin(usual.label.unique()[:12])], other[other.label == odd]]
    )
    gallery = enrol(rows[rows.role == "enroll"], tmp_path)
    strangers = other.path[other.label != odd].tolist()[::20]
    assert share(gallery.verify(odd, strangers), "accept") <= 0.05


@pytest.mark.parametrize("cured", [False, True])
def test_a_label_enrolled_in_a_hall_does_not_pass_all_who_speak_there(real_data, tmp_path, cured):
    def in_hall(path):
        samples = unseen.hall(unseen.read(path), np.random.default_rng(6), babble)
        soundfile.write(copy := tmp_path / Path(path).name, samples / 2 / abs(samples).max(), RATE)
        return str(copy)

    rows = read(real_data / "audiobooks.csv")
    babble = [unseen.read(path) for path in rows.path[rows.role == "background"][::12]]
    enrolled, labels = rows[rows.role == "enroll"], rows.label[rows.role == "enroll"].unique()
    field = enrolled[enrolled.label.isin(labels[33:] if cured else [])]
    field = field.assign(path=field.path.map(in_hall), role="calibration")
    gallery = enrol(pd.concat([enrolled[enrolled.label.isin(labels[:16])], field]), tmp_path)
    own = enrolled.path[enrolled.label == labels[16]].map(in_hall).tolist()
    gallery.add("new", own)
    assert share(gallery.verify("new", own), "accept" if cured else "undecided") == 1
    strangers = enrolled[enrolled.label.isin(labels[17:33])].drop_duplicates("label").path
    assert share(gallery.verify("new", strangers.map(in_hall).tolist()), "accept") <= 0.1


@pytest.mark.parametrize("cure", ["", "background", "calibration"])
def test_an_odd_label_is_undecided_until_others_are_recorded_like_it(tmp_path, cure):
    def odd(numbers, role, count=4):
        return people(tmp_path, numbers, role, count, OTHER_EQUIPMENT)

    rows = [people(tmp_path, range(40), "enroll"), odd([99], "enroll")]
    gallery = enrol(pd.concat([*rows, odd(range(100, 110 if cure else 0), cure)]), tmp_path)
    own = gallery.verify("p99", odd([99], "probe").path.tolist())
    assert (
        share(gallery.verify("p99", odd(range(200, 300), "probe", 1).path.tolist()), "accept")
        <= 0.05
    )
    assert share(own, "undecided") == (not cure)
    assert (share(own, "accept") > 0) == bool(cure)
    assert ("role background or calibration" in repr(own)) == (not cure)


def test_calibration_rows_shape_thresholds_and_nothing_else(tmp_path):
    enrolled = people(tmp_path, range(30), "enroll")
    field = people(tmp_path, range(100, 130), "calibration", offset=OTHER_EQUIPMENT / 4)
    plain, fitted = (enrol(rows, tmp_path) for rows in (enrolled, pd.concat([enrolled, field])))
    assert plain.model_id == fitted.model_id
    first, second = (gmia_dist.open(each.store).signature.values for each in (plain, fitted))
    np.testing.assert_array_equal(first, second)
    assert plain.identify([]).threshold != fitted.identify([]).threshold


def test_a_kept_model_follows_the_calibration_rows_as_they_come_and_go(tmp_path):
    enrolled, store = people(tmp_path, range(30), "enroll"), tmp_path / "kept.zarr"
    field = people(tmp_path, range(100, 130), "calibration", offset=OTHER_EQUIPMENT / 4)
    both, thresholds = pd.concat([enrolled, field]), []
    for rows in enrolled, both, both[:-40], enrolled:
        gmia_dist.run(rows, store, keep_model=True, replace=True, protocol="none")
        thresholds.append(gmia_dist.identify(store, []).threshold)
        assert thresholds[-1] == pytest.approx(enrol(rows, tmp_path).identify([]).threshold)
    assert len(set(thresholds)) == 3


def test_one_person_under_two_labels_costs_the_others_little(tmp_path):
    enrolled, probes = (people(tmp_path, range(20), role) for role in ("enroll", "probe"))
    twin = probes[probes.label == "p0"].assign(label="twin", role="enroll")
    others = probes.path[probes.label != "p0"].tolist()
    plain, twinned = (
        share(enrol(rows, tmp_path).identify(others), "identified")
        for rows in (enrolled, pd.concat([enrolled, twin]))
    )
    assert twinned >= plain - 0.05 > 0.8


def test_an_unplugged_microphone_is_neither_enrolled_nor_identified(tmp_path):
    write_voices(tmp_path / "voices", 5, 3, seconds=1.5)
    dither = tmp_path / "voices/speaker00/unplugged.wav"
    soundfile.write(dither, np.random.default_rng(0).integers(-1, 2, 3 * RATE, np.int16), RATE)
    [skipped] = gmia_dist.run(tmp_path / "voices", tmp_path / "s.zarr", protocol="none").skipped
    assert "no speech" in skipped.cause
    noise, voice = gmia_dist.identify(tmp_path / "s.zarr", [dither, dither.with_stem("0")]).results
    assert (noise.decision, noise.threshold) == ("unusable", None)
    assert (voice.decision, voice.label) == ("identified", "speaker00")
    assert voice.score > voice.threshold
