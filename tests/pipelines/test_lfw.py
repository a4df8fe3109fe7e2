import numpy as np
import pytest

from pipelines.lfw.run import accuracies, cast


def test_each_fold_is_judged_at_the_threshold_of_the_others():
    # The first fold alone would put it at 2, and the second at 6.
    scores, same = np.array([3.0, 1, 7, 5]), np.array([True, False] * 2)
    assert accuracies(scores, same, 2) == [0.5, 0.5]
    assert accuracies(np.array([7.0, 1, 6, 2]), same, 2) == [1, 1]


def test_pairs_are_scored_in_their_folds(real_data, face_networks, tmp_path, table):
    pytest.importorskip("onnxruntime")
    people = [each for each in sorted((real_data / "lfw").iterdir()) if len([*each.iterdir()]) > 3]
    for person in people[:10]:
        (tmp_path / "lfw" / person.name).mkdir(parents=True)
        for photo in sorted(person.iterdir())[:3]:
            (tmp_path / "lfw" / person.name / photo.name).write_bytes(photo.read_bytes())
    a, b, c, d = (person.name for person in people[:4])
    lines = ["2 2", f"{d} 1 2", f"{b} 1 2", f"{d} 1 {b} 2", f"{b} 1 {d} 2"]
    lines += [f"{c} 1 2", f"{a} 2 1", f"{a} 1 {c} 2", f"{c} 1 {a} 2"]
    (pairs := tmp_path / "pairs.txt").write_text("\n".join(lines).replace(" ", "\t"))
    assert len(list(cast(tmp_path / "lfw", pairs))) == 4 * 2 + 6 * 3
    settings = [f"--set={name}={value}" for name, value in face_networks.items()]
    assert table("lfw", tmp_path / "lfw", pairs, *settings) == [["8", "100.00 ± 0.00", "0.00"]]
