"""How Python's values pass into a model, and come out of it."""

import gc
import sys

import ml_dtypes
import numpy as np
import pytest
import samples
import tensorkiln as tk
from harness import assert_refused, assert_same, check, make_model, node, random, run
from onnx import TensorProto, helper

X = random(4, 6)


def unaligned(array):
    result = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    result[...] = array
    assert not result.flags.aligned
    return result


LAYOUTS = {
    "transposed": X.T,
    "strided": X[::2, ::-3],
    "broadcast": np.broadcast_to(X[0], X.shape),
    "read-only": np.frombuffer(X.tobytes(), X.dtype).reshape(X.shape),
    "big-endian": X.astype(">f4"),
    "big-endian and transposed": X.astype(">f4").T,
    "unaligned": unaligned(X),
    "empty": X[:0],
    "buffer": memoryview(X),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_right_answer(layout):
    model = make_model([node("Neg", "x", "y")], {"x": ("float32", ["m", "n"])}, "y")
    check(model, {"x": LAYOUTS[layout]}, -np.array(LAYOUTS[layout], np.float32))


@pytest.mark.parametrize("value", [np.float32(1.5), np.int64(-7), np.True_, np.array(2, ">i2")])
def test_scalars(value):
    expected = np.array(value, value.dtype.newbyteorder("="))
    outputs = run(samples.identity(expected), {"x": value})
    assert isinstance(outputs["y"], np.ndarray)
    assert_same(outputs["y"], expected)


@pytest.mark.parametrize("code", sorted(set(TensorProto.DataType.values()) - {0, 8}))
def test_every_numeric_type_passes_through(code):
    x = np.array([[1, 1], [0.5, 1]]).astype(helper.tensor_dtype_to_np_dtype(code))
    check(samples.identity(x), {"x": x.T}, x.T)


def test_long_long_is_int64():
    x = np.arange(3, dtype=np.longlong)
    assert_same(run(samples.identity(("int64", [3])), {"x": x})["y"], np.arange(3))


@pytest.mark.parametrize(
    ("dtype", "expected"), [(np.bool_, [0, 1, 1]), (ml_dtypes.uint4, [0, 2, 1])]
)
def test_unused_bits_are_ignored(dtype, expected):
    x = np.uint8([0, 2, 0xF1]).view(dtype)
    model = make_model([node("Cast", "x", "y", to=TensorProto.INT32)], {"x": x}, "y")
    check(model, {"x": x}, np.int32(expected))


def test_missing_ml_dtypes_is_named(monkeypatch):
    model = make_model([node("Cast", "x", "y", to=TensorProto.BFLOAT16)], {"x": X}, "y")
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    assert_refused(model, "bfloat16.*ml_dtypes", {"x": X})


def test_strings():
    words = np.array([["", "naïve"], ["窯", "a\0b"]], object)
    model = samples.identity(words)
    for x in (words, words.astype(str), words.astype("T"), np.char.encode(words.astype(str))):
        y = run(model, {"x": x})["y"]
        assert (y.dtype, y.tolist()) == (object, words.tolist())
    assert run(model, {"x": np.full((2, 2), b"\xff")})["y"][0, 0] == "\udcff"
    assert_refused(model, "'x'.*string.*int", {"x": np.full((2, 2), 1, object)})


def test_sequences():
    model = samples.identity([X])
    check(model, {"x": [X, X.T]}, [X, X.T])
    check(model, {"x": []}, [])
    assert_refused(model, "'x'.*list", {"x": X})
    assert_refused(model, "(?=.*'x')(?=.*float64)", {"x": [X, X.astype(np.float64)]})


def test_optionals():
    tensor = helper.make_tensor_type_proto(TensorProto.FLOAT, X.shape)
    model = samples.identity(helper.make_optional_type_proto(tensor))
    for feeds in ({"x": X}, {"x": None}, {}):
        check(model, feeds, {"y": feeds.get("x")})


def test_map_input():
    values = helper.make_tensor_type_proto(TensorProto.FLOAT, [])
    spec = helper.make_map_type_proto(TensorProto.STRING, values)
    vectorize = node("DictVectorizer", "x", "y", domain="ai.onnx.ml", string_vocabulary=["a", "b"])
    model = make_model([vectorize], {"x": spec}, "y")
    check(model, {"x": {"b": 2.5, "a": 1}}, np.float32([[1, 2.5]]))
    check(model, {"x": {}}, np.float32([[0, 0]]))
    assert_refused(model, "'x'.*dict", {"x": X})
    assert_refused(model, "'x'.*float32.*string", {"x": {"a": "b"}})


def test_zip_map_output():
    x = np.float32([[0.25, 0.75], [1, 0]])
    zip_map = node("ZipMap", "x", "y", domain="ai.onnx.ml", classlabels_int64s=[7, 3])
    assert run(make_model([zip_map], {"x": x}, "y"), {"x": x})["y"] == [
        {7: 0.25, 3: 0.75},
        {7: 1.0, 3: 0.0},
    ]


def test_outputs_belong_to_the_caller():
    nodes = [node("Identity", "x", "same"), node("Neg", "x", "a"), node("Neg", "x", "b")]
    runner = tk.Runner(tk.compile(make_model(nodes, {"x": X}, "same a b w", {"w": X})))
    x = X.copy()
    first, second = runner.run({"x": x}), runner.run({"x": x})
    for name in ("same", "a", "w"):
        first[name][...] = 0
    assert_same(first["b"], -X)
    assert_same(runner.run({"x": x}), {"same": X, "a": -X, "b": -X, "w": X})
    x[...] = 0
    del runner
    gc.collect()
    assert_same(second, {"same": X, "a": -X, "b": -X, "w": X})


def test_run_keeps_no_references():
    runner = tk.Runner(tk.compile(samples.identity(X)))
    wrong = X[:1]
    counts = sys.getrefcount(X), sys.getrefcount(wrong)
    for _ in range(10):
        runner.run({"x": X})
        with pytest.raises(tk.Error):
            runner.run({"x": wrong})
    assert (sys.getrefcount(X), sys.getrefcount(wrong)) == counts
