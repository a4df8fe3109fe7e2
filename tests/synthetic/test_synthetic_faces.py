from gmia_dist.synthetic.faces import write_faces


def contents(folder):
    return {p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*.png")}


def test_a_larger_corpus_extends_a_smaller_one_of_the_same_seed(tmp_path):
    for name, arguments in {"small": (2, 1), "large": (3, 2), "other": (2, 1, 1)}.items():
        write_faces(tmp_path / name, *arguments)
    small, large, other = (contents(tmp_path / name) for name in ("small", "large", "other"))
    assert sorted(small) == ["person01/1.png", "person02/1.png"]
    assert small.items() < large.items()
    assert len({*large.values(), *other.values()}) == 8
