"""Small ONNX networks whose answers can be worked out with NumPy."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

SHERPA = {"framework": "3d-speaker", "sample_rate": 16000, "feature_normalize_type": "global-mean"}


def onnx_file(nodes, weights, inputs, outputs, metadata=None):
    """`inputs` gives each one's shape. One named `length` holds integers."""
    kinds = {"length": TensorProto.INT64}
    graph = helper.make_graph(
        nodes,
        "test",
        [
            helper.make_tensor_value_info(name, kinds.get(name, TensorProto.FLOAT), shape)
            for name, shape in inputs.items()
        ],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(np.float32(array), name) for name, array in weights.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    helper.set_model_props(model, {key: str(value) for key, value in (metadata or {}).items()})
    return model.SerializeToString()


def peak_network(metadata=SHERPA, name="x", shape=("N", "T", 80), **inputs):
    """A speaker network whose embedding is each band's highest feature."""
    nodes = [
        helper.make_node("Neg", [name], ["logits"]),
        helper.make_node("ReduceMax", [name], ["embs"], axes=[shape.index("T")], keepdims=0),
    ]
    outputs = ["logits", "embs"] if inputs else ["embs"]
    return onnx_file(nodes, {}, {name: shape, **inputs}, outputs, metadata)
