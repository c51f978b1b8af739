import numpy as np
import pytest
import samples
from harness import assert_same, node, random
from tensorkiln import Error, onnx_backend

X = random(2, 3)


def test_inputs_by_position_or_name_and_outputs_by_either():
    prepared = onnx_backend.prepare(samples.difference())
    assert not prepared.specialized
    assert_same(prepared.run([X, 3 * X])[0], -2 * X)
    assert_same(prepared.run({"right": X, "left": 3 * X})["minus"], 2 * X)
    with pytest.raises(Error, match="2 inputs, but 3"):
        prepared.run([X, X, X])


def test_specializes_again_when_the_value_changes():
    prepared = onnx_backend.prepare(samples.fed_axes())
    assert prepared.specialized
    for axis in (0, 1, 1, 0):
        assert_same(prepared.run([X, np.int64([axis])])[0], X.sum(axis))
    with pytest.raises(Error, match="'axes' is missing"):
        prepared.run([X])


def test_specializes_on_a_missing_shape():
    prepared = onnx_backend.prepare(samples.identity(("float32", None)))
    assert prepared.specialized
    for x in (X, X[0]):
        assert_same(prepared.run(x)[0], x)


def test_other_errors_come_from_prepare():
    with pytest.raises(Error, match="Frobnicate"):
        onnx_backend.prepare(samples.unsupported())
    with pytest.raises(Error, match="'CUDA'"):
        onnx_backend.prepare(samples.difference(), "CUDA")


def test_run_node_honors_the_opset():
    x = np.zeros((1, 2, 2), np.float32)
    softmax = node("Softmax", "x", "y", axis=1)
    assert_same(onnx_backend.run_node(softmax, [x])[0], x + 1 / 2)
    assert_same(onnx_backend.run_node(softmax, [x], opset_version=11)[0], x + 1 / 4)
