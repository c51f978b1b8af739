"""Symbolic sizes keep simple forms, and what is learned of them refuses no valid run."""

import numpy as np
import pytest
import tensorkiln as tk
from harness import check, check_op, const, make_graph, make_model, node, random
from onnx import TensorProto

END = 2**63 - 1


def floats(*shape):
    return "float32", list(shape)


def output_axes(model):
    return list(tk.compile(model).outputs[0].shape)


def test_a_long_chain_of_equal_sizes_compiles():
    feeds = {f"x{i}": random(2, 1, seed=i) for i in range(100)}
    nodes = [node("Concat", list(reversed(feeds)), "y", axis=1)]
    check(make_model(nodes, dict.fromkeys(feeds, floats(None, 1)), "y"), feeds)


def test_a_later_fact_may_rule_a_branch_out():
    def branch(*nodes):
        return make_graph(nodes, {}, {nodes[-1].output[0]: floats()})

    only_three = branch(node("Reshape", "x shape", "r"), node("ReduceSum", "r", "a", keepdims=0))
    otherwise = branch(node("ReduceMax", "x", "b", keepdims=0))
    nodes = [
        node("If", "c", "chosen", then_branch=only_three, else_branch=otherwise),
        node("MatMul", "needs_four x", "p"),
        node("Add", "p chosen", "y"),
    ]
    constants = {"shape": [3, 2], "needs_four": random(1, 4)}
    model = make_model(nodes, {"x": floats("n", 2), "c": ("bool", [])}, "y", constants)
    check(model, {"x": random(4, 2), "c": np.array(False)})


def test_the_past_and_the_present_may_share_a_name():
    nodes = [
        node("Concat", "past_a new", "a", axis=0),
        node("Concat", "past_b new", "b", axis=0),
        node("Add", "a b", "y"),
    ]
    feeds = {"past_a": random(3), "past_b": random(3, seed=1), "new": random(1)}
    check(make_model(nodes, dict.fromkeys(feeds, floats("length")), "y"), feeds)


@pytest.mark.parametrize("bounds", ["minus_one end", "last n"])
def test_the_last_element_of_a_dynamic_axis(bounds):
    nodes = [
        node("Shape", "x", "n", end=1),
        node("Add", "n minus_one", "last"),
        node("Slice", f"x {bounds}", "y"),
    ]
    constants = {"minus_one": [-1], "end": [END]}
    model = make_model(nodes, {"x": floats("rows", 3)}, "y", constants)
    assert output_axes(model)[0] in ("min(1, rows)", "min(rows, 1)")
    for x in (random(0, 3), random(1, 3), random(4, 3)):
        check(model, {"x": x}, x[-1:])

    nodes.append(node("Squeeze", "y", "z"))
    check(make_model(nodes, {"x": floats("rows", 3)}, "z", constants), {"x": x}, x[-1])


def test_a_usual_ceil_mode_pool_has_a_simple_size():
    nodes = [node("MaxPool", "x", "y", kernel_shape=[3], strides=[2], ceil_mode=1)]
    assert output_axes(make_model(nodes, {"x": floats(1, 1, "n")}, "y"))[2] == "floor_div(n, 2)"


def test_a_computed_shape_may_choose_minus_one():
    nodes = [
        node("Shape", "x", "shape"),
        node("Greater", "shape three", "is_large"),
        node("Where", "is_large minus_one shape", "target"),
        node("Reshape", "x target", "y"),
    ]
    feeds = {"x": random(3, 4)}
    check(make_model(nodes, feeds, "y", {"three": 3, "minus_one": -1}, dynamic=True), feeds)


def test_hashing_a_size_wraps_around():
    nodes = [
        node("Shape", "x", "shape"),
        node("Cast", "shape", "narrow", to=TensorProto.INT32),
        node("Mul", "narrow prime", "hash"),
        node("Div", "hash three", "y"),
    ]
    constants = {"prime": np.int32(1_000_000_007), "three": np.int32(3)}
    check(make_model(nodes, {"x": floats("n")}, "y", constants), {"x": random(5)})


@pytest.mark.parametrize(
    ("op_type", "operands", "outputs"),
    [
        ("Pad", [np.array([0, 1, 2, 0])], 1),
        ("Tile", [np.array([2, 1])], 1),
        ("Slice", [np.array([0]), np.array([3]), const([1]), np.array([2])], 1),
        ("Split", [np.array([1, 2])], 2),
        ("TopK", [np.array([2])], 2),
    ],
)
def test_an_operator_may_imply_how_many_sizes_it_takes(op_type, operands, outputs):
    check_op(op_type, [random(3, 4), *operands], outputs=outputs, dynamic=True)
