"""Ranks that depend on sizes, as PyTorch's `squeeze` makes them."""

import itertools

import numpy as np
import pytest
import tensorkiln as tk
from harness import assert_same, check, make_graph, make_model, node, random

WEIGHTS = {"w": random(4, 3), "zero": np.array([0]), "one": np.array([1])}


def model_of(nodes, shape=("batch", 4), outputs="y"):
    return make_model(nodes, {"x": ("float32", list(shape))}, outputs, WEIGHTS)


HEAD = model_of([node("MatMul", "x w", "t"), node("Squeeze", "t", "y")])


def kernels(model):
    return [layer.kernel for layer in tk.compile(model).layers]


def test_one_package_serves_every_size(tmp_path):
    tk.compile(model_of([node("Squeeze", "x", "y")], ["a", 1, "b", "c"])).save(tmp_path / "m.kiln")
    runner = tk.Runner(tmp_path / "m.kiln")
    for a, b, c in itertools.product([0, 1, 2], repeat=3):
        x = random(a, 1, b, c)
        assert_same(runner.run({"x": x})["y"], x.squeeze())


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize(
    "last",
    [
        node("MatMul", "s w", "y"),
        node("ReduceSum", "s zero", "y", keepdims=0),
        node("Concat", "s s", "y", axis=0),
        node("Shape", "s", "y"),
        node("Add", "s x", "y"),
    ],
    ids=lambda last: last.op_type,
)
def test_what_follows_sees_each_rank(last, batch):
    check(model_of([node("Squeeze", "x", "s"), last], outputs="s y"), {"x": random(batch, 4)})


def test_the_anchor_says_so():
    (y,) = tk.compile(HEAD).outputs
    assert (y.rank_varies, y.optional, y.kind, y.shape) == (True, False, "tensor", ("batch", 3))
    assert not tk.compile(HEAD, dims={"batch": 1}).outputs[0].rank_varies


def test_it_can_be_written_to_given_memory():
    x, y = random(1, 4), np.empty(3, np.float32)
    tk.Runner(tk.compile(HEAD)).run({"x": x}, outputs={"y": y})
    assert_same(y, (x @ WEIGHTS["w"])[0])


def test_it_cannot_be_batched():
    with pytest.raises(tk.Error, match="the rank of output 'y' varies"):
        tk.Runner(tk.compile(HEAD), batching=tk.Batching("batch"))


def test_a_size_that_nothing_can_follow_costs_no_branch():
    model = model_of([node("Squeeze", "x", "s"), node("Transpose", "s", "y", perm=[1, 0])])
    assert "if" not in kernels(model)
    check(model, {"x": random(2, 4)})
    with pytest.raises(tk.Error, match="if axis 0 of its input is 1, what follows cannot run"):
        tk.Runner(tk.compile(model)).run({"x": random(1, 4)})


def test_squeezes_of_one_axis_split_the_graph_once():
    names = [f"y{i}" for i in range(40)]
    nodes = [node("Squeeze", "x", name) for name in names]
    model = model_of(nodes, outputs=names)
    assert kernels(model).count("if") == 1
    check(model, {"x": random(1, 4)})


def test_ifs_of_one_flag_split_the_graph_once():
    def branch(op_type, inputs):
        return make_graph([node(op_type, inputs, "result")], {}, "result")

    branches = {"then_branch": branch("Squeeze", "x zero"), "else_branch": branch("Neg", "x")}
    names = [f"s{i}" for i in range(40)]
    nodes = [
        *(node("If", "c", name, **branches) for name in names),
        node("Sum", ["x", *names], "y"),
    ]
    x = random(1, 4)
    model = make_model(nodes, {"x": x, "c": np.array([True])}, "y", WEIGHTS)
    assert kernels(model).count("if") == 1
    for flag, factor in ((True, 41), (False, -39)):
        check(model, {"x": x, "c": np.array([flag])}, x * factor)


def test_too_many_cases_fall_back_on_an_assumption():
    inputs = {f"x{i}": ("float32", [f"n{i}"]) for i in range(24)}
    nodes = [node("Squeeze", name, f"s{name}") for name in inputs]
    model = make_model(nodes, inputs, [f"s{name}" for name in inputs])
    feeds = dict.fromkeys(inputs, random(2))
    assert_same(tk.Runner(tk.compile(model)).run(feeds)["sx0"], feeds["x0"])
    session = tk.InferenceSession(model.SerializeToString())
    assert session.run(["sx0"], feeds | {"x0": random(1)})[0].shape == ()


def test_gradients_assume_that_the_axis_stays():
    model = model_of([node("Squeeze", "x", "s"), node("ReduceSumSquare", "s", "y", keepdims=0)])
    runner = tk.Runner(tk.compile(model, gradients=tk.Gradients("y", ["x"])))
    x = random(2, 4)
    assert_same(list(runner.run({"x": x}).values())[-1], 2 * x)
    with pytest.raises(tk.NeedsSpecialization, match="axis 0 of its input is 1"):
        runner.run({"x": x[:1]})


def test_a_linear_layer_after_a_squeeze_takes_a_batch_of_one():
    nodes = [node("Squeeze", "x", "pooled"), node("Gemm", "pooled w", "y", transB=1)]
    model = make_model(nodes, {"x": ("float32", ["n", 8, 1, 1])}, "y", {"w": random(3, 8)})
    for batch in (1, 4):
        check(model, {"x": random(batch, 8, 1, 1)})
