"""Work and bytes that must not outgrow the job."""

import numpy as np
import tensorkiln as tk
from harness import assert_same, check, const, make_graph, make_model, node, random, run
from sheet import Sheet, conv, weights

F = np.float32


def test_a_large_computed_constant_is_neither_stored_nor_computed_for_each_run():
    add = Sheet(dynamic=True)
    x = add.input(random(4, 4))
    full = add("ConstantOfShape", const([1024, 1024]), value=F([-9]))
    add("Add", x, add("Slice", add("Trilu", full, const(1)), const([0, 0]), add("Shape", x)))
    assert len(add.kernels()) <= 2
    assert len(tk.compile(add.model()).to_bytes()) < 2**16


def test_a_shared_weight_is_stored_once():
    add = Sheet()
    x, shared = add.input(random(2, 128)), add("Identity", weights(128, 128))
    for _ in range(10):
        x = add("Tanh", add("MatMul", x, shared))
    add.assert_as_reference()
    assert len(tk.compile(add.model()).to_bytes()) < 1.5 * add.model().ByteSize()


def test_favoring_size_stores_plain_filters_and_computes_as_usual():
    add = Sheet()
    conv(add, random(1, 64, 32, 32), 64, 64, 3, 3, pads=[1] * 4)
    model = add.model()
    small = tk.compile(model, favor_size=True).to_bytes()
    assert len(small) < 1.05 * model.ByteSize() < len(tk.compile(model).to_bytes()) / 3
    # Any other algorithm would round differently.
    assert_same(run(model, add.feeds, favor_size=True), run(model, add.feeds), rtol=0, atol=0)


def test_a_package_grows_in_step_with_its_unnamed_axes():
    def size(count):
        inputs = {f"x{i}": ("float32", [None]) for i in range(count)}
        model = make_model([node("Sum", list(inputs), "y")], inputs, "y")
        return len(tk.compile(model).to_bytes())

    assert size(400) < 5 * size(100)


def test_a_short_loop_may_change_the_rank_of_what_it_carries():
    steps = [node("Unsqueeze", "before first", "after"), node("Identity", "go", "again")]
    inputs = {"turn": ("int64", []), "go": ("bool", []), "before": None}
    loop = node("Loop", "turns true x", "y", body=make_graph(steps, inputs, "again after"))
    feeds = {"x": random(5)}
    model = make_model([loop], feeds, "y", {"turns": 3, "true": True, "first": [0]})
    check(model, feeds, feeds["x"].reshape(1, 1, 1, 5))
