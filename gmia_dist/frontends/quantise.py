"""A network's convolutions in 8-bit integers, which a processor runs over twice as fast.

Tensors pass through pairs of QuantizeLinear and DequantizeLinear. ONNX Runtime fuses those into
integer kernels on a processor, and computes the same numbers in floating point on a GPU.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import NodeProto, helper, numpy_helper, version_converter

from gmia_dist.frontends.networks import open_session

HEADROOM = 1.5  # the range that a tensor gets, over the one that it had on the example
LARGEST = 64  # weight. With more, a pair of products would overflow on x86 processors before VNNI
OPSET = 13  # the first in which each channel has a step of its own
STEPS = 4  # possible ranges to an octave: so few that rounding on the example does not move them


class Grid(NamedTuple):
    """The 256 values that a tensor is rounded to."""

    step: NDArray[np.float32]
    zero: NDArray[np.uint8]  # the integer that stands for 0
    means: NDArray[np.float64]  # of each of the tensor's channels on the example, in steps


def quantise(content: bytes, example: Mapping[str, NDArray[Any]], name: str) -> bytes:
    """The network with ranges taken from `example`, an input like those that it will meet."""
    model = onnx.load_from_string(content)
    if any(not each.domain and each.version < OPSET for each in model.opset_import):
        model = version_converter.convert_version(model, OPSET)
    graph = model.graph
    weights = {tensor.name: tensor for tensor in graph.initializer}
    # The first and the last are cheap, and their errors would count the most.
    inner = [node for node in graph.node if node.op_type == "Conv"][1:-1]
    chosen = {node.output[0]: node for node in inner if weights.keys() >= set(node.input[1:])}
    if not chosen:
        return content
    grids = _grids(model, _around(graph, chosen.values()), example, name)

    def constants(prefix: str, *arrays: NDArray[Any]) -> list[str]:
        names = [f"{prefix}:{number}" for number in range(len(arrays))]
        graph.initializer.extend(map(numpy_helper.from_array, arrays, names))
        return names

    nodes = []
    for node in graph.node:
        if (tensor := node.output[0]) in chosen:
            floats = [numpy_helper.to_array(weights[each]) for each in node.input[1:]]
            node.input[1:] = f"{tensor}:kernels", f"{tensor}:bias"
            integers = _integers(grids[node.input[0]], *floats)
            for made, arrays in zip(node.input[1:], integers, strict=True):
                inputs = constants(made, *arrays)
                nodes.append(helper.make_node("DequantizeLinear", inputs, [made], axis=0))
        nodes.append(node)
        if tensor in grids:
            node.output[0], rounded = f"{tensor}:float", f"{tensor}:integer"
            grid = constants(tensor, grids[tensor].step, grids[tensor].zero)
            nodes.append(helper.make_node("QuantizeLinear", [node.output[0], *grid], [rounded]))
            nodes.append(helper.make_node("DequantizeLinear", [rounded, *grid], [tensor]))
    graph.ClearField("node")
    graph.node.extend(nodes)
    return model.SerializeToString()


def _around(graph: onnx.GraphProto, convolutions: Iterable[NodeProto]) -> list[str]:
    """What goes into each convolution, and what comes out of it or of its ReLU."""
    readers = defaultdict(list)
    for node in graph.node:
        for tensor in node.input:
            readers[tensor].append(node)
    tensors = set()
    for node in convolutions:
        after = readers[node.output[0]]
        last = after[0] if [each.op_type for each in after] in (["Relu"], ["Clip"]) else node
        tensors |= {node.input[0], last.output[0]}
    return sorted(tensors)


def _grids(
    model: onnx.ModelProto, tensors: list[str], example: Mapping[str, NDArray[Any]], name: str
) -> dict[str, Grid]:
    outputs = model.graph.output
    clips = (node for node in model.graph.node if node.op_type == "Clip")
    ceilings = {node.output[0]: node.input[2] for node in clips if any(node.input[2:])}
    asked = sorted({*tensors, *ceilings.values()})
    outputs.extend(onnx.ValueInfoProto(name=tensor) for tensor in asked)
    session = open_session(model.SerializeToString(), name)
    values = dict(zip(asked, session.run(asked, dict(example)), strict=True))
    del outputs[-len(asked) :]
    grids = {}
    for tensor in tensors:
        value = values[tensor]
        lowest, highest = float(value.min()), float(value.max())
        reach = 2 ** (round(STEPS * np.log2(HEADROOM * max(-lowest, highest, 1e-6))) / STEPS)
        if tensor in ceilings and lowest >= 0:  # within it, the rounding does a ReLU6's work
            reach = min(reach, float(values[ceilings[tensor]]))
        zero = 128 if lowest < 0 else 0
        step = np.array(reach / (255 - zero), np.float32)
        means = value.mean(axis=(0, *range(2, value.ndim))).astype(np.float64) / step
        grids[tensor] = Grid(step, np.array(zero, np.uint8), np.rint(means))
    return grids


def _integers(
    grid: Grid, kernels: NDArray[np.float32], bias: NDArray[np.float32] | float = 0.0
) -> Iterator[tuple[NDArray[Any], ...]]:
    """The integers, steps and zeros of a convolution's kernels, then those of its bias."""
    flat = kernels.reshape(len(kernels), -1)
    least = np.abs(bias) / grid.step / 2**30 + 1e-12  # or the bias would overflow
    steps = np.maximum(np.abs(flat).max(axis=1) / LARGEST, least, dtype=np.float32)
    exact = flat / steps[:, None]
    rounded = np.rint(exact)
    yield rounded.astype(np.int8).reshape(kernels.shape), steps, np.zeros(len(steps), np.int8)
    # The bias makes up for what rounding adds to a usual input, which halves the network's error.
    channels = kernels.shape[1]
    errors = (rounded - exact).reshape(len(grid.means) // channels, -1, flat.shape[1])
    usual = grid.means.repeat(flat.shape[1] // channels).reshape(len(errors), -1, 1)
    offsets = np.rint(bias / (steps * grid.step) - (errors @ usual).ravel())
    yield offsets.astype(np.int32), steps * grid.step, np.zeros(len(steps), np.int32)
