"""`Gradients` as users meet it, and ONNX's Gradient operator. Rules have a file of their own."""

import numpy as np
import onnx
import pytest
import tensorkiln as tk
from harness import BACKENDS, assert_refused, assert_same, check, make_model, node, random, run

X = random(2, 3)
W = random(3, seed=1)
TRAINING = "ai.onnx.preview.training"


def product(inputs=None, constants=None):
    return make_model([node("Mul", "x w", "y")], inputs or {"x": X, "w": W}, "y", constants)


def wrt(*names, of="y"):
    return {"gradients": tk.Gradients(of=of, wrt=names)}


def test_gradients_follow_the_outputs():
    outputs = run(product(), {"x": X, "w": W}, **wrt("w", "x"))
    assert list(outputs) == ["y", "w.grad", "x.grad"]
    assert_same(outputs, {"y": X * W, "w.grad": X.sum(0), "x.grad": np.stack([W, W])})


def test_an_initializer_stays_a_constant():
    model = product({"x": X}, {"w": W})
    check(model, {"x": X}, {"w.grad": X.sum(0), "x.grad": np.stack([W, W])}, **wrt("w", "x"))
    assert [program.name for program in tk.compile(model, **wrt("w")).programs] == ["main"]
    replaceable = tk.compile(model, replaceable=["w"], **wrt("w"))
    assert [program.name for program in replaceable.programs] == ["load", "main"]


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_dynamic_size_may_turn_out_to_be_one(backend):
    model = product({"x": ("float32", ["a", "b"]), "w": ("float32", ["c", 3])})
    runner = tk.Runner(tk.compile(model, backend=backend, **wrt("x", "w")), threads=1)
    for x_shape, rows in [((4, 3), 4), ((1, 3), 4), ((4, 1), 1), ((1, 1), 1), ((1, 1), 0)]:
        x, w = random(*x_shape), random(rows, 3, seed=1)
        outputs = runner.run({"x": x, "w": w})
        for name, own, other in [("x", x, w), ("w", w, x)]:
            stretched = tuple(axis for axis in (0, 1) if own.shape[axis] == 1)
            expected = np.broadcast_to(other, outputs["y"].shape).sum(stretched, keepdims=True)
            assert_same(outputs[f"{name}.grad"], expected, label=f"{name} {x_shape} {rows}")


def test_sizes_that_depend_on_the_data():
    nodes = [node("Compress", "x keep", "kept", axis=1), node("ReduceMean", "kept", "y")]
    feeds = {"x": X, "keep": np.array([True, False, True])}
    expected = np.float32([[0.25, 0, 0.25]] * 2)
    check(make_model(nodes, feeds, "y"), feeds, {"x.grad": expected}, **wrt("x"))


def test_a_variable_that_does_not_matter_gets_zeros():
    nodes = [node("Less", "w x", "less"), node("Where", "less x x", "y")]
    feeds = {"x": X, "w": W}
    expected = {"w.grad": np.zeros_like(W), "x.grad": np.ones_like(X)}
    check(make_model(nodes, feeds, "y"), feeds, expected, **wrt("x", "w"))


def test_a_closed_relu_stops_an_infinite_gradient():
    feeds = {"x": np.float32([-1, 0, 4])}
    model = make_model([node("Relu", "x", "r"), node("Sqrt", "r", "y")], feeds, "y")
    check(model, feeds, {"x.grad": np.float32([0, 0, 0.25])}, **wrt("x"))


def test_dropout_passes_the_gradient_of_what_it_kept():
    constants = {"ratio": np.float32(0.5), "on": np.array(True)}
    feeds = {"x": np.ones(64, np.float32)}
    model = make_model([node("Dropout", "x ratio on", "y")], feeds, "y", constants)
    outputs = run(model, feeds, **wrt("x"))
    assert set(outputs["y"]) == {0, 2}
    assert_same(outputs["x.grad"], outputs["y"])


def test_an_op_without_a_gradient_is_named_only_if_it_is_in_the_way():
    nodes = [node("Det", "x", "d", name="volume"), node("Mul", "d w", "y")]
    feeds = {"x": np.eye(2, dtype=np.float32) * 2, "w": W}
    model = make_model(nodes, feeds, "y")
    assert_refused(model, r"node 'volume' \(Det\) has no gradient with respect to 'x'", **wrt("x"))
    check(model, feeds, {"w.grad": np.full_like(W, 4)}, **wrt("w"))


def test_quantizing_does_not_end_a_gradient_in_silence():
    nodes = [
        node("QuantizeLinear", "x scale", "q"),
        node("Transpose", "q", "t"),
        node("DequantizeLinear", "t scale", "y"),
    ]
    model = make_model(nodes, {"x": X}, "y", {"scale": np.float32(0.1)})
    assert_refused(model, r"\(DequantizeLinear\) has no gradient", **wrt("x"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (wrt("x", of="z"), "no output 'z'; its outputs are 'y', 'n', 'w.grad'"),
        (wrt("x", of="n"), "'n' must be a tensor of floats, but is int64"),
        (wrt("i"), "'i' must be a tensor of floats, but is int64"),
        (wrt("v"), "no initializer or unfrozen input 'v'"),
        (wrt("x") | {"frozen_inputs": {"x": X}}, "no initializer or unfrozen input 'x'"),
        (wrt("x", "x"), "'x' is named twice"),
        (wrt(), "the list of inputs and initializers is empty"),
        (wrt("w"), "has an output 'w.grad' already"),
        ({"gradients": "y"}, "gradients must be a tensorkiln.Gradients, but is str"),
    ],
)
def test_bad_requests(options, message):
    nodes = [node("Mul", "x w", "y"), node("Neg", "i", "n"), node("Neg", "w", "w.grad")]
    model = make_model(nodes, {"x": X, "w": W, "i": np.arange(2)}, "y n w.grad")
    assert_refused(model, message, **options)


def gradient(inputs, outputs, **attributes):
    return node("Gradient", inputs, outputs, domain=TRAINING, **attributes)


def test_operator_takes_the_gradient_at_its_inputs():
    nodes = [
        node("Exp", "x", "h"),
        node("Mul", "h w", "p"),
        node("Mul", "p h", "y"),
        gradient("a a", "dh dw", xs=["h", "w"], y="y"),
        gradient("x a", ["", "only_dw"], xs=["x", "w"], y="y"),
        gradient("k w", "at_constant", xs=["h"], zs=["w"], y="y"),
    ]
    feeds = {"x": random(3), "w": W, "a": random(3, seed=2)}
    model = make_model(nodes, feeds, "dh dw only_dw at_constant", {"k": np.float32([1, 2, 3])})
    a = feeds["a"]
    check(model, feeds, (2 * a * a, a * a, np.exp(2 * feeds["x"]), np.float32([2, 4, 6]) * W))


def test_a_gradient_can_be_differentiated_again():
    nodes = [node("Sin", "x", "s"), gradient("x", "y", xs=["x"], y="s")]
    expected = {"y": np.cos(X), "x.grad": -np.sin(X)}
    check(make_model(nodes, {"x": X}, "y"), {"x": X}, expected, **wrt("x"))


def test_operator_refuses_what_does_not_fit():
    for bad, message in [
        (gradient("x x", "y", xs=["x"], y="x"), "it has 2 inputs, but xs and zs name 1"),
        (gradient("x", "y", xs=["x"], y="y"), "defines the tensor 'y'"),
    ]:
        assert_refused(make_model([bad], {"x": X}, "y"), message)


def test_command(kiln):
    onnx.save(product({"x": X}, {"w": W}), "model.onnx")
    np.save("x.npy", X)
    kiln(
        "run",
        "model.onnx",
        "--gradient-of",
        "y",
        "--wrt",
        "w",
        "--input",
        "x=x.npy",
        "--output-dir",
        "out",
    )
    assert_same(np.load("out/w.grad.npy"), X.sum(0))
    assert "--gradient-of" in kiln("compile", "model.onnx", "-o", "m.kiln", "--wrt", "w", status=2)
