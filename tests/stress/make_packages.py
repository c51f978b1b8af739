"""Writes the packages that stress.cc runs: a dynamic batch, a batch of 4, and two partitions.
A tiny decoder goes with them.

values[b, i, c] = 8 * ids[b, i] + c + carry[b] for an id below 100, and next[b] = carry[b] + 1.
"""

import sys
from pathlib import Path

import numpy as np
import tensorkiln as tk
from onnx import TensorProto, helper, numpy_helper

sys.path.insert(0, str(Path(__file__).parents[1] / "python"))
from decoders import Decoder

graph = helper.make_graph(
    [
        helper.make_node("Gather", ["table", "ids"], ["rows"]),
        helper.make_node("Add", ["rows", "carry"], ["values"]),
        helper.make_node("Add", ["carry", "one"], ["next"]),
    ],
    "stress",
    [
        helper.make_tensor_value_info("ids", TensorProto.INT64, ["batch", "length"]),
        helper.make_tensor_value_info("carry", TensorProto.FLOAT, ["batch", 1, 1]),
    ],
    [helper.make_empty_tensor_value_info(name) for name in ("values", "next")],
    [
        numpy_helper.from_array(np.arange(800, dtype=np.float32).reshape(100, 8), "table"),
        numpy_helper.from_array(np.array(1, np.float32), "one"),
    ],
)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])
folder = Path(sys.argv[1])
tk.compile(model, replaceable=["table"]).save(folder / "dynamic.kiln")
tk.compile(model, dims={"batch": 4}).save(folder / "fixed.kiln")
tk.compile(Decoder("distances").model()).save(folder / "decoder.kiln")
devices = [
    {"name": "lookup", "backendName": "CPU", "nonSupportedNodes": "Add"},
    {"name": "sums", "backendName": "CPU", "nonSupportedNodes": "Gather"},
]
partitioned = tk.compile(model, devices={"devices": devices, "contexts": 2})
assert len(partitioned.partitions) > 1
partitioned.save(folder / "partitioned.kiln")
