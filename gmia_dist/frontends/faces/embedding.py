"""A face recognition network: an aligned crop in, a unit vector out."""

from typing import Literal

import numpy as np
from PIL import Image

from gmia_dist.errors import InputError, import_extra
from gmia_dist.frontends.faces.frames import CROP_SIDE, brighten
from gmia_dist.frontends.networks import open_session
from gmia_dist.scoring.method import Floats, unit_rows

Pixels = Literal["raw", "centred", "imagenet"]
Precision = Literal["auto", "int8", "float32"]

LEVELS = {  # the mean and the deviation that are taken out of red, green and blue, from 0 to 255
    "raw": [[0], [1]],
    "centred": [[127.5], [127.5]],
    "imagenet": [[123.675, 116.28, 103.53], [58.395, 57.12, 57.375]],
}
INPUT = (1, 3, CROP_SIDE, CROP_SIDE)


class Embedder:
    """The network, ready to run. Threads may share it."""

    def __init__(self, content: bytes, name: str, pixels: Pixels, precision: Precision) -> None:
        self._session = open_session(content, name)
        self._mean, self._deviation = np.array(LEVELS[pixels], np.float32)[..., None, None]
        inputs, outputs = self._session.get_inputs(), self._session.get_outputs()
        # A size that the network leaves open is a name, or None.
        fits = [
            each.type == "tensor(float)"
            and len(each.shape) == len(INPUT)
            and all(
                n == m or not isinstance(n, int) for n, m in zip(each.shape, INPUT, strict=True)
            )
            for each in inputs
        ]
        if fits != [True] or len(outputs[0].shape) != 2:
            raise InputError(
                f"{name}: not a face recognition network, which takes floats of shape "
                f"{list(INPUT)} and gives a vector. It takes "
                f"{', '.join(f'{each.type} {each.shape}' for each in inputs)} "
                f"and gives {outputs[0].shape}."
            )
        self._input = inputs[0].name
        layers = import_extra("onnx", "neural").load_from_string(content).graph.node
        # ReLU6 bounds what each layer gives, so no face can overflow the example's ranges by much.
        bounded = {"Clip", "PRelu"} & {layer.op_type for layer in layers} == {"Clip"}
        if precision == "int8" or (precision == "auto" and bounded):
            from gmia_dist.frontends.quantise import quantise

            self._session = open_session(quantise(content, self._feed(_example()), name), name)

    def embed(self, crop: Image.Image) -> Floats:
        return unit_rows(self._session.run(None, self._feed(crop))[0][0])

    def _feed(self, crop: Image.Image) -> dict[str, Floats]:
        planes = np.asarray(crop).transpose(2, 0, 1).astype(np.float32, order="C")
        skin = np.sort(planes[:, 40:100:4, 30:82:4], axis=None)  # whatever is behind the face
        brighten(planes, skin[-len(skin) // 20])
        planes -= self._mean
        planes /= self._deviation
        return {self._input: planes[None]}


def _example() -> Image.Image:
    """Blotches with the colour and the contrast of a face, which stand in for one."""
    rng = np.random.default_rng(0)
    coarse, fine = (
        np.asarray(Image.fromarray(rng.standard_normal((n, n), np.float32)).resize(INPUT[2:]))
        for n in (7, 28)
    )
    pixels = (45 * coarse + 15 * fine)[..., None] + [150, 115, 100]
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
