"""What Kiln assumes of sizes, and how `InferenceSession` compiles again when that is wrong."""

import pickle
import queue
import shutil

import numpy as np
import onnx
import pytest
import tensorkiln as tk
from harness import assert_same, const, make_model, node, op_model, random, run, run_onnxruntime
from serving import PATIENCE


def floats(*shape):
    return "float32", list(shape)


NAMESAKES = make_model([node("Add", "a b", "y")], {"a": floats("n", 3), "b": floats("n", 3)}, "y")
UNEQUAL = {"a": random(1, 3), "b": random(4, 3)}

# A model, feeds that its package takes, and feeds that break an assumption.
ASSUMPTIONS = {
    "axis names": (NAMESAKES, {"a": random(4, 3), "b": random(4, 3)}, UNEQUAL),
    "a computed code": (
        make_model(
            [
                node("Shape", "b", "n"),
                node("Concat", "n rest", "shape", axis=0),
                node("Reshape", "a shape", "y"),
            ],
            {"a": floats("m", 6), "b": floats("n")},
            "y",
            {"rest": np.array([-1])},
        ),
        {"a": random(2, 6), "b": random(4)},
        {"a": random(2, 6), "b": random(0)},
    ),
    "an empty operand": (
        make_model(
            [node("Concat", "a b", "y", axis=1)],
            {"a": floats("m", "i"), "b": floats("n", "j")},
            "y",
        ),
        {"a": random(2, 3), "b": random(2, 1)},
        {"a": random(2, 3), "b": random(1, 0)},
    ),
    "a small image": (
        make_model(
            [
                node(
                    "AveragePool",
                    "a",
                    "y",
                    kernel_shape=[7, 7],
                    strides=[7, 7],
                    count_include_pad=1,
                )
            ],
            {"a": floats(1, 1, "h", "w")},
            "y",
            opset=18,
        ),
        {"a": random(1, 1, 7, 15)},
        {"a": random(1, 1, 5, 15)},
    ),
}


@pytest.mark.parametrize("name", ASSUMPTIONS)
def test_a_session_gets_past_an_assumption(name):
    model, usual, rare = ASSUMPTIONS[name]
    assert tk.compile(model).has_assumptions
    with pytest.raises(tk.NeedsSpecialization):
        run(model, rare)
    session = tk.InferenceSession(model.SerializeToString())
    for feeds in (usual, rare, usual, rare):
        assert_same(session.run(None, feeds)[0], run_onnxruntime(model, feeds)["y"])


def test_and_so_does_an_asynchronous_run():
    results = queue.Queue()
    session = tk.InferenceSession(NAMESAKES.SerializeToString())
    session.run_async(None, UNEQUAL, lambda outputs, _, error: results.put((outputs, error)), None)
    outputs, error = results.get(timeout=PATIENCE)
    assert error == ""
    assert_same(outputs, [UNEQUAL["a"] + UNEQUAL["b"]])


def test_a_real_mismatch_stays_an_error():
    session = tk.InferenceSession(NAMESAKES.SerializeToString())
    with pytest.raises(tk.Error, match="2 and 4") as raised:
        session.run(None, UNEQUAL | {"a": random(2, 3)})
    assert not isinstance(raised.value, tk.NeedsSpecialization)


def test_axis_names_can_be_ignored(kiln):
    onnx.save(NAMESAKES, "m.onnx")
    kiln("compile", "m.onnx", "-o", "m.kiln", "--ignore-axis-names")
    assert not tk.Package.load("m.kiln").has_assumptions
    assert_same(tk.Runner("m.kiln").run(UNEQUAL)["y"], UNEQUAL["a"] + UNEQUAL["b"])


def needs(model, feeds=None):
    with pytest.raises(tk.NeedsSpecialization) as raised:
        run(model, feeds)
    error = pickle.loads(pickle.dumps(raised.value))
    return error.values, error.shapes, error.ignore_axis_names


def test_the_error_says_what_is_needed():
    assert needs(NAMESAKES, UNEQUAL) == ([], [], True)
    assert needs(op_model("Squeeze", [random(1, 2), np.array([0])])[0]) == (["x1"], [], False)
    conv, _ = op_model("Conv", [const(random(1, 1, 5)), random(1, 1, 2)], dynamic=True)
    assert needs(conv) == ([], ["x1"], False)
    unranked = make_model([node("Neg", "x", "y")], {"x": ("float32", None)}, "y")
    assert needs(unranked) == ([], ["x"], False)


@pytest.mark.parametrize("fate", ["deleted", "overwritten"])
def test_a_session_needs_no_file(fate, tmp_path):
    w, x = random(64, 64), random(2, 64)
    nodes = [node("MatMul", "x w", "t"), node("ReduceSum", "t axes", "y")]
    model = make_model(nodes, {"x": x, "axes": np.array([0])}, "y", {"w": w})
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="m.data")
    session = tk.InferenceSession(tmp_path / "m.onnx")
    for file in tmp_path.iterdir():
        file.write_bytes(b"x")
    if fate == "deleted":
        shutil.rmtree(tmp_path)
    for axis in (0, 1):
        (y,) = session.run(None, {"x": x, "axes": np.array([axis])})
        assert_same(y, (x @ w).sum(axis, keepdims=True))
