"""The YuNet detector (Wu, Peng and Yu, 2023), on pictures of any size."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from gmia_dist.errors import InputError, import_extra
from gmia_dist.frontends.faces.frames import Points, brighten
from gmia_dist.frontends.networks import open_session

STRIDES = (8, 16, 32)  # pixels between the cells of its three grids
OUTPUTS = [f"{name}_{stride}" for name in ("cls", "obj", "bbox", "kps") for stride in STRIDES]
MIN_CONFIDENCE = 0.5
SAME_FACE = 0.4  # of a face's size: cells whose boxes have centres this near see that face
VOTING = 0.1  # cells this near to the best one's confidence have their landmarks averaged


class Detection(NamedTuple):
    confidence: float  # from 0 to 1
    centre: complex
    size: complex  # width + i height
    landmarks: Points  # in the order of `frames.LANDMARKS`


class YuNet:
    """The network, ready to run. Threads may share it."""

    def __init__(self, content: bytes, name: str) -> None:
        published = open_session(content, name)
        if not set(OUTPUTS) <= {output.name for output in published.get_outputs()}:
            raise InputError(
                f"{name}: not a YuNet face detector, such as face_detection_yunet_2023mar.onnx"
            )
        self._input = published.get_inputs()[0].name
        self._session = open_session(_of_any_size(content), name)

    def detect(self, image: Image.Image) -> list[Detection]:
        """The faces of an RGB image, surest first. It sees those of about 10 to 300 pixels."""
        height, width = (-(-n // STRIDES[-1]) * STRIDES[-1] for n in (image.height, image.width))
        pixels = np.zeros((1, 3, height, width), dtype=np.float32)
        pixels[0, ::-1, : image.height, : image.width] = np.asarray(image).transpose(2, 0, 1)  # BGR
        brighten(pixels, pixels.max())  # a small face in a night scene must not burn out
        outputs = self._session.run(OUTPUTS, {self._input: pixels})
        face, thing, boxes, marks = (
            np.concatenate(outputs[at : at + 3], 1)[0] for at in (0, 3, 6, 9)
        )

        confidence = np.sqrt(face[:, 0] * thing[:, 0])
        seen = np.flatnonzero(confidence > MIN_CONFIDENCE)
        cells, strides = (each[seen] for each in _cells(height, width))
        confidence = confidence[seen]
        centres = (cells + boxes[seen].view(np.complex64)[:, 0]) * strides
        sizes = np.exp(boxes[seen, 2:]).view(np.complex64)[:, 0] * strides
        landmarks = (cells[:, None] + marks[seen].view(np.complex64)) * strides[:, None]

        found = []
        while confidence.any():
            best = confidence.argmax()
            same = abs(centres - centres[best]) <= SAME_FACE * abs(sizes[best]) / np.sqrt(2)
            # Votes fade with confidence, so that rounding cannot move a face by a whole vote.
            votes = same * np.maximum(confidence - confidence[best] + VOTING, 0)
            votes /= votes.sum()
            found.append(
                Detection(
                    float(confidence[best]), votes @ centres, votes @ sizes, votes @ landmarks
                )
            )
            confidence[same] = 0
        return found


def _of_any_size(content: bytes) -> bytes:
    """The published file declares 640 x 640 pixels, though its layers take any multiple of 32."""
    network = import_extra("onnx", "neural").load_from_string(content)
    del network.graph.value_info[:]
    *_, height, width = network.graph.input[0].type.tensor_type.shape.dim
    height.dim_param, width.dim_param = "height", "width"
    for output in network.graph.output:
        output.type.tensor_type.ClearField("shape")
    return network.SerializeToString()


@lru_cache(maxsize=16)
def _cells(height: int, width: int) -> tuple[Points, NDArray[np.intp]]:
    """Each cell's column + i row, and its stride, in the order of the outputs."""
    grids = [np.arange(width // s) + 1j * np.arange(height // s)[:, None] for s in STRIDES]
    return np.concatenate(grids, axis=None), np.repeat(STRIDES, [grid.size for grid in grids])
