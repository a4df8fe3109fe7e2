import numpy as np
import pytest

from gmia_dist.frontends.extraction import Source
from gmia_dist.frontends.faces.grid import FaceGrid
from gmia_dist.synthetic.faces import write_faces


@pytest.fixture(scope="session")
def face_segments(tmp_path_factory):
    """Six images of each of ten synthetic people, as (people, images, 1, D)."""
    folder = tmp_path_factory.mktemp("faces")
    write_faces(folder, people=10, images=6)
    segments = []
    for path in sorted(folder.rglob("*.png")):
        with path.open("rb") as file:
            segments.extend(FaceGrid().segments(Source(file)))
    return np.reshape(segments, (10, 6, 1, -1))
