"""Compiles output = A * weights + B, and saves the program and its weights in separate files."""

import argparse
from pathlib import Path

import numpy as np
import tensorkiln as tk
from onnx import ModelProto, TensorProto, helper, numpy_helper


def make_model() -> ModelProto:
    a, b, output = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [2]) for name in ("A", "B", "output")
    )
    nodes = [
        helper.make_node("Mul", ["A", "weights"], ["scaled"]),
        helper.make_node("Add", ["scaled", "B"], ["output"]),
    ]
    weights = numpy_helper.from_array(np.ones(2, np.float32), "weights")
    return helper.make_model(helper.make_graph(nodes, "scale_and_add", [a, b], [output], [weights]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    package = tk.compile(make_model(), replaceable=["weights"])
    package.save(folder / "program.kiln", weights_file=folder / "ones.kiln")


if __name__ == "__main__":
    main()
