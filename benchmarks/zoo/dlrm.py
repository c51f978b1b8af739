"""A generated model in the shape of DLRM: large embedding tables, and small dense layers."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from benchmarks.common import Tensors

TABLES = 16
ROWS = 1_000_000
WIDTH = 64
LOOKUPS = 32
_DENSE_FEATURES = 13
_BOTTOM = (_DENSE_FEATURES, 512, 256, WIDTH)
_PAIRS = TABLES * (TABLES + 1) // 2
_TOP = (WIDTH + _PAIRS, 512, 256, 1)


class _Builder:
    def __init__(self) -> None:
        self.rng = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []

    def constant(self, name: str, values: object, dtype: type = np.int64) -> str:
        self.weights.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def add(self, op_type: str, inputs: list[str], name: str, **attributes: object) -> str:
        node = helper.make_node(op_type, inputs, [name], name)
        node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
        self.nodes.append(node)
        return name

    def layers(self, name: str, value: str, widths: tuple[int, ...], last: str) -> str:
        for i, shape in enumerate(pairwise(widths)):
            matrix = self.rng.normal(0, shape[0] ** -0.5, shape)
            weight = self.constant(f"{name}{i}.weight", matrix, np.float32)
            bias = self.constant(f"{name}{i}.bias", self.rng.normal(0, 0.1, shape[1]), np.float32)
            value = self.add("Gemm", [value, weight, bias], f"{name}{i}")
            value = self.add(last if i == len(widths) - 2 else "Relu", [value], f"{name}{i}.out")
        return value

    def tables(self, path: Path) -> list[str]:
        """Writes them to `path` one at a time."""
        with path.open("wb") as data:
            for i in range(TABLES):
                rows = self.rng.random((ROWS, WIDTH), dtype=np.float32)
                rows -= np.float32(0.5)
                rows *= np.float32(0.2)
                table = TensorProto(name=f"table{i}", data_type=TensorProto.FLOAT, dims=rows.shape)
                table.data_location = TensorProto.EXTERNAL
                place = {"location": path.name, "offset": data.tell(), "length": rows.nbytes}
                for key, entry in place.items():
                    table.external_data.add(key=key, value=str(entry))
                data.write(rows.data)
                self.weights.append(table)
        return [f"table{i}" for i in range(TABLES)]


def write(path: Path) -> None:
    """Each bag is a Gather and a ReduceSum. The features interact by pairwise dot products."""
    b = _Builder()
    bottom = b.layers("bottom", "dense", _BOTTOM, "Relu")
    features = [bottom]
    axis = b.constant("bag_axis", [1])
    for i, table in enumerate(b.tables(path.with_name(path.name + ".data"))):
        rows = b.add("Gather", [table, f"indices{i}"], f"lookup{i}")
        features.append(b.add("ReduceSum", [rows, axis], f"bag{i}", keepdims=0))

    count = len(features)
    joined = b.add("Concat", features, "features", axis=1)
    stack = b.add("Reshape", [joined, b.constant("stack_shape", [0, count, WIDTH])], "stack")
    turned = b.add("Transpose", [stack], "turned", perm=[0, 2, 1])
    dots = b.add("Flatten", [b.add("MatMul", [stack, turned], "products")], "dots")
    below = b.constant("below", np.flatnonzero(np.tri(count, k=-1)))
    pairs = b.add("Gather", [dots, below], "pairs", axis=1)
    click = b.layers("top", b.add("Concat", [bottom, pairs], "all", axis=1), _TOP, "Sigmoid")
    b.add("Identity", [click], "click")

    info = helper.make_tensor_value_info
    inputs = [info("dense", TensorProto.FLOAT, ["batch", _DENSE_FEATURES])]
    inputs += [info(f"indices{i}", TensorProto.INT64, ["batch", LOOKUPS]) for i in range(TABLES)]
    outputs = [info("click", TensorProto.FLOAT, ["batch", 1])]
    graph = helper.make_graph(b.nodes, "dlrm", inputs, outputs, b.weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    path.write_bytes(model.SerializeToString())


def feeds(batch: int, seed: int = 0) -> Tensors:
    """Rows are drawn uniformly, which leaves a cache nothing to keep."""
    rng = np.random.default_rng(seed)
    tensors: Tensors = {"dense": rng.standard_normal((batch, _DENSE_FEATURES), dtype=np.float32)}
    for i in range(TABLES):
        tensors[f"indices{i}"] = rng.integers(0, ROWS, (batch, LOOKUPS), dtype=np.int64)
    return tensors
