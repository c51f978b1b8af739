"""Generated models that are large in weights or in nodes."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

STACK_WIDTH = 4096
_STACK_LAYERS = 34  # Of 64 MiB each: past both protobuf's limit and a signed 32-bit offset.
CHAIN_WIDTH = 16


def write_matmul_stack(path: Path) -> None:
    """Over 2 GiB of MatMul and Tanh layers with external data, written a layer at a time."""
    rng = np.random.default_rng(0)
    shape = (STACK_WIDTH, STACK_WIDTH)
    scale = np.float32(np.sqrt(12 / STACK_WIDTH))  # Preserves the variance of the activations.
    data_path = path.with_name(path.name + ".data")
    nodes, weights, value = [], [], "x"
    with data_path.open("wb") as data:
        for layer in range(_STACK_LAYERS):
            matrix = (rng.random(shape, dtype=np.float32) - np.float32(0.5)) * scale
            weight = TensorProto(name=f"w{layer}", data_type=TensorProto.FLOAT, dims=shape)
            weight.data_location = TensorProto.EXTERNAL
            place = {"location": data_path.name, "offset": data.tell(), "length": matrix.nbytes}
            for key, entry in place.items():
                weight.external_data.add(key=key, value=str(entry))
            data.write(matrix.data)
            weights.append(weight)
            nodes.append(helper.make_node("MatMul", [value, weight.name], [f"product{layer}"]))
            value = f"layer{layer}"
            nodes.append(helper.make_node("Tanh", [f"product{layer}"], [value]))
    _save(path, nodes, weights, STACK_WIDTH)


def write_residual_chain(path: Path, node_count: int) -> None:
    """Small residual blocks of five nodes. Their weights differ, so that none can be merged."""
    rng = np.random.default_rng(0)
    nodes, weights, value = [], [], "x"
    for block in range(node_count // 5):
        w, b, product, biased, gate, gated, output = (
            f"{role}{block}" for role in ("w", "b", "product", "biased", "gate", "gated", "block")
        )
        for name, shape in ((w, (CHAIN_WIDTH, CHAIN_WIDTH)), (b, (CHAIN_WIDTH,))):
            values = rng.normal(0, 0.01, shape).astype(np.float32)
            weights.append(numpy_helper.from_array(values, name))
        nodes += [
            helper.make_node("MatMul", [value, w], [product]),
            helper.make_node("Add", [product, b], [biased]),
            helper.make_node("Sigmoid", [biased], [gate]),
            helper.make_node("Mul", [biased, gate], [gated]),
            helper.make_node("Add", [value, gated], [output]),
        ]
        value = output
    _save(path, nodes, weights, CHAIN_WIDTH)


def _save(path: Path, nodes: list[onnx.NodeProto], weights: list[TensorProto], width: int) -> None:
    """Saves a graph from `x` to the last node's output, both [batch, width]."""
    nodes[-1].output[0] = "y"
    x, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, ["batch", width]) for n in "xy")
    graph = helper.make_graph(nodes, path.stem, [x], [y], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    path.write_bytes(model.SerializeToString())
