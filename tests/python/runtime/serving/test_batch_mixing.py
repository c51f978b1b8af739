"""Batching is refused where the compiler sees that one request would change another's answer."""

import numpy as np
import pytest
import tensorkiln as tk
from harness import assert_same, make_graph, make_model, node, random

CONSTANTS = {"zero": np.array([0]), "one": np.array([1]), "index": np.array(0), "w": random(6, 6)}
CONSTANTS |= {"flat": np.array([-1]), "halves": np.array([-1, 3]), "back": np.array([-1, 6])}


def centered(axes):
    return [node("ReduceMean", f"x {axes}", "m", name="culprit"), node("Sub", "x m", "y")]


def in_a_branch(nodes):
    branches = {
        "then_branch": make_graph([*nodes[:-1], node("Sub", "x m", "a")], {}, "a"),
        "else_branch": make_graph([node("Neg", "x", "b")], {}, "b"),
    }
    return [node("If", "flag", "y", **branches)]


MIXING = {
    "a mean": centered("zero"),
    "a mean in a branch": in_a_branch(centered("zero")),
    "one scale": [
        node("DynamicQuantizeLinear", "x", "q scale offset", name="culprit"),
        node("DequantizeLinear", "q scale offset", "y"),
    ],
    "a softmax": [node("Softmax", "x", "y", axis=0, name="culprit")],
    "a running sum": [node("CumSum", "x index", "y", name="culprit")],
    "the first row": [node("Gather", "x index", "r", name="culprit"), node("Add", "x r", "y")],
    "a product": [
        node("Transpose", "x", "t"),
        node("MatMul", "t x", "gram", name="culprit"),
        node("MatMul", "x gram", "y"),
    ],
    "a merged axis": [
        node("Reshape", "x flat", "all"),
        node("ReduceMax", "all", "peak", name="culprit"),
        node("Div", "x peak", "y"),
    ],
}

SEPARATE = {
    "a mean": centered("one"),
    "a mean in a branch": in_a_branch(centered("one")),
    "a product": [node("MatMul", "x w", "y")],
    "a merged axis": [
        node("Reshape", "x halves", "rows"),
        node("Softmax", "rows", "p", axis=1),
        node("Reshape", "p back", "y"),
    ],
    "a moved axis": [
        node("Transpose", "x", "t"),
        node("Softmax", "t", "p", axis=0),
        node("Transpose", "p", "y"),
    ],
    "a mean that nothing reads": [centered("zero")[0], node("Neg", "x", "y")],
}


def batched(nodes, dims, axis, tmp_path):
    model = make_model(nodes, {"x": ("float32", ["n", 6]), "flag": ("bool", [])}, "y", CONSTANTS)
    tk.compile(model, dims=dims).save(tmp_path / "m.kiln")
    return tk.Runner(tmp_path / "m.kiln", batching=tk.Batching(axis)), tk.Runner(tk.compile(model))


@pytest.mark.parametrize("axis", ["n", 0])
@pytest.mark.parametrize("dims", [{}, {"n": 4}], ids=["dynamic", "fixed"])
class TestEachWayToBatch:
    @pytest.mark.parametrize("name", MIXING)
    def test_mixed_rows_are_refused(self, name, dims, axis, tmp_path):
        with pytest.raises(
            tk.Error, match=r"'culprit'.* combines the rows along axis 0 of input 'x'"
        ):
            batched(MIXING[name], dims, axis, tmp_path)

    @pytest.mark.parametrize("rows", [0, 3])
    @pytest.mark.parametrize("name", SEPARATE)
    def test_separate_rows_are_not(self, name, rows, dims, axis, tmp_path):
        runner, plain = batched(SEPARATE[name], dims, axis, tmp_path)
        feeds = {"x": random(rows, 6), "flag": np.array(True)}
        assert_same(runner.run(feeds), plain.run(feeds))
