import pytest


@pytest.fixture
def tree(tmp_path):
    """Makes files under tmp_path: a few bytes for each name, or the content given for it."""

    def make(*names, **contents):
        for name, content in (dict.fromkeys(names, "x") | contents).items():
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path

    return make
