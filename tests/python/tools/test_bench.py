"""What `kiln bench` and `kiln inspect` tell a person."""

import json

import numpy as np
import onnx
import pytest
from harness import make_graph, make_model, node, random


@pytest.fixture(autouse=True)
def model(kiln):
    """A matmul in a loop of five turns, after many pools whose size formulas grow long."""
    steps = [node("MatMul", "v m", "next", name="inner"), node("Identity", "go", "again")]
    carried = {"i": ("int64", []), "go": ("bool", []), "v": ("float32", [None, None])}
    pool = {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1}
    nodes = [
        node("Conv", "x w", "p0", name="conv" + "/long" * 40, pads=[1] * 4),
        *(node("MaxPool", f"p{i}", f"p{i + 1}", **pool) for i in range(4)),
        node("Reshape", "p4 rows", "flat"),
        node("Loop", ["five", "", "flat"], "looped", body=make_graph(steps, carried, "again next")),
        node("ReduceProd", "looped five0", "y"),
    ]
    constants = {"w": random(16, 8, 3, 3), "m": random(16, 16), "rows": [-1, 16]}
    constants |= {"five": np.array(5), "five0": np.array([0])}
    inputs = {"x": ("float32", ["batch", 8, "height", "width"])}
    onnx.save(make_model(nodes, inputs, "p4 y", constants), "m.onnx")


@pytest.mark.parametrize("command", [["bench", "--runs", 1], ["inspect"]], ids=str)
def test_tables_fit_120_columns(kiln, command):
    assert max(map(len, kiln(*command, "m.onnx").splitlines())) <= 120


def test_totals_by_kernel_come_first(kiln):
    totals, slowest, _ = kiln("bench", "m.onnx", "--runs", 2).split("\n\n")
    calls = {
        line.rpartition("  ")[2]: line.rpartition("  ")[0].split()[-1]
        for line in totals.splitlines()
    }
    assert (calls["cpu.matmul"], calls["reduce *"]) == ("5", "1")
    assert "float32[1, 64, 64, 16]" in slowest
    assert len(slowest.splitlines()) <= 12


def test_sizes_and_operations_are_the_runs_own(kiln):
    kiln("compile", "m.onnx")
    report = json.loads(kiln("bench", "m.kiln", "--runs", 2, "--dim", "batch=2", "--json"))
    assert sum(layer["operations"] for layer in report["layers"]) == 2 * 2 * 128 * 128 * 16 * 8 * 9
    (inner,) = [layer for layer in report["inner_layers"] if layer["kernel"] == "cpu.matmul"]
    assert (inner["node"], inner["calls"], inner["portable"]) == ("inner", 5, False)
    assert (inner["result"], inner["operations"]) == ("float32[128, 16]", 5 * 2 * 128 * 16 * 16)
