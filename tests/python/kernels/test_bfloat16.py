"""`compute_type="bfloat16"`."""

import os
import subprocess
import sys

import ml_dtypes
import numpy as np
import onnx
import pytest
import tensorkiln as tk
from harness import assert_same, const, make_graph, make_model, node, random, run
from sheet import Sheet, conv, weights

BFLOAT16 = {"compute_type": "bfloat16"}


def rounded(x):
    return x.astype(ml_dtypes.bfloat16).astype(np.float64)


def errors(model, feeds, **options):
    expected = run(model, feeds, "reference")
    package = tk.compile(model, **BFLOAT16, **options)
    found = tk.Runner(package, threads=1).run(feeds)
    assert_same(tk.Runner(package, threads=3).run(feeds), found, rtol=0, atol=0)
    return [np.linalg.norm(found[name] - y) / np.linalg.norm(y) for name, y in expected.items()]


def perceptron():
    add = Sheet()
    x = add.input(random(50, 64), ("float32", ["rows", 64]))
    hidden = add("Gelu", add("Add", add("MatMul", x, weights(64, 300)), weights(300)))
    add("Add", add("MatMul", hidden, weights(300, 64)), x)
    return add


def convolutions():
    """Of each algorithm, alone and in a chain."""
    add = Sheet()
    x = add("Relu", conv(add, random(1, 3, 60, 60), 32, 3, 3, 3, pads=[1] * 4))
    x = add("Relu", conv(add, x, 64, 32, 1, 1))
    x = conv(add, add("Relu", conv(add, x, 64, 1, 3, 3, group=64, pads=[1] * 4)), 64, 64, 1, 1)
    x = add("Relu", conv(add, add("Relu", x), 64, 64, 3, 3, pads=[1] * 4))
    x = add("Relu", conv(add, x, 34, 64, 3, 3, strides=[2, 2]))
    x = add("Relu", conv(add, x, 34, 17, 3, 3, group=2, strides=[2, 2]))
    x = add("Relu", conv(add, x, 80, 34, 1, 1, strides=[1, 2]))
    conv(add, x, 19, 80, 3, 3, dilations=[9, 9], pads=[9] * 4)
    return add


def attention():
    add = Sheet()
    q, k, v = (add.input(random(2, heads, 37, 33, seed=i)) for i, heads in enumerate((4, 2, 2)))
    add("Attention", q, k, v, random(37, 37))
    add("Attention", q, k, v, is_causal=1)
    add("MatMul", k, add("Transpose", v, perm=[0, 1, 3, 2]))
    return add


def test_a_matmul_multiplies_rounded_operands_and_sums_in_float32():
    add, x, w, residual = Sheet(), random(9, 4001), random(4001, 35), random(9, 35) * 1e-3
    y = add("Add", add("MatMul", x, const(w)), residual)
    found = run(add.model(), add.feeds, **BFLOAT16)[y]
    np.testing.assert_allclose(found, rounded(x) @ rounded(w) + residual, atol=2e-4)
    assert np.abs(found - x @ w).max() > 1e-2


@pytest.mark.parametrize("make", [perceptron, convolutions])
def test_errors_are_those_of_rounding(make):
    add = make()
    assert all(1e-4 < error < 1e-2 for error in errors(add.model(), add.feeds))


def test_attention_and_products_of_activations():
    add = attention()
    *attended, product = errors(add.model(), add.feeds)
    assert max(attended) < 1e-2
    assert 1e-4 < product < 1e-2


@pytest.mark.parametrize("make", [perceptron, convolutions, attention])
def test_a_package_runs_without_the_instructions(make, tmp_path):
    add = make()
    tk.compile(add.model(), **BFLOAT16).save(tmp_path / "model.kiln")
    np.savez(tmp_path / "feeds", **add.feeds)
    program = "import numpy, tensorkiln as tk; runner = tk.Runner('model.kiln')"
    program += "; numpy.savez('outputs', **runner.run(dict(numpy.load('feeds.npz'))))"
    expected = run(add.model(), add.feeds)
    for name in ("scalar", "sse4" if os.uname().machine == "x86_64" else "neon"):
        environment = os.environ | {"KILN_CPU": name}
        subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=environment, check=True)
        assert_same(dict(np.load(tmp_path / "outputs.npz")), expected, rtol=0, atol=0.03)


def test_activations_stay_in_bfloat16_between_layers_but_not_in_a_residual_stream():
    layers = tk.compile(perceptron().model(), **BFLOAT16).layers
    assert [layer.type for layer in layers] == ["bfloat16[rows, 300]", "float32[rows, 64]"]


def size(model, **options):
    return len(tk.compile(model, **options).to_bytes())


def test_weights_take_half_the_space_even_where_winograd_runs():
    add = Sheet()
    conv(add, conv(add, random(1, 128, 28, 28), 128, 128, 3, 3), 512, 128, 1, 1)
    assert size(add.model(), **BFLOAT16) < 0.53 * add.model().ByteSize()


@pytest.mark.parametrize("tied", [False, True])
def test_an_embedding_is_stored_in_bfloat16_and_once(tied):
    add, table = Sheet(), random(5000, 33)
    rows = add("Gather", const(table), np.array([[0, 4999, -7]]))
    rows = add("Identity", rows), add("MatMul", rows, const(table.T if tied else random(33, 2)))
    assert size(add.model(), **BFLOAT16) < 0.7 * table.nbytes
    found = run(add.model(), add.feeds, **BFLOAT16)[rows[0]]
    np.testing.assert_array_equal(found[0], rounded(table[[0, 4999, -7]]))


def test_short_sums_keep_float32():
    """As in a rotary embedding, whose positions bfloat16 cannot count."""
    add = Sheet()
    add("MatMul", weights(32, 1), np.arange(5000, dtype=np.float32)[None])
    add("MatMul", random(100, 4) * 1000, weights(4, 40))
    assert max(errors(add.model(), add.feeds)) < 1e-6


@pytest.mark.parametrize(
    "exemption", [{"float_kinds": ["MatMul"]}, {"float_layers": ["MatMul0.0", "MatMul3.0"]}]
)
def test_named_layers_keep_float32(exemption):
    add = perceptron()
    assert errors(add.model(), add.feeds, quantize=tk.QuantizeOptions(**exemption))[0] < 1e-6


def test_float16_and_replaceable_weights():
    x, w = random(5, 64, dtype=np.float16), random(64, 48, dtype=np.float16)
    model = make_model([node("MatMul", "x w", "y")], {"x": x}, "y", {"w": w})
    np.testing.assert_allclose(
        run(model, {"x": x}, **BFLOAT16)["y"], rounded(x) @ rounded(w), rtol=1e-3, atol=1e-5
    )
    add = convolutions()
    assert 1e-4 < errors(add.model(), add.feeds, replaceable="all")[0] < 1e-2


def test_a_convolution_in_a_branch():
    x, w = random(1, 64, 28, 28), random(64, 64, 3, 3)
    branches = {
        name: make_graph([node("Conv", "x w", name, strides=[stride] * 2)], {}, name)
        for name, stride in (("then_branch", 1), ("else_branch", 2))
    }
    model = make_model(
        [node("If", "c", "y", **branches)], {"x": x, "c": np.array(True)}, "y", {"w": w}
    )
    for condition in (True, False):
        assert errors(model, {"x": x, "c": np.array(condition)})[0] < 1e-2


def test_an_outlier_stays_in_its_row():
    add = perceptron()
    add.feeds["x0"][7, 63] = np.inf
    (y,) = run(add.model(), add.feeds, **BFLOAT16).values()
    assert np.flatnonzero(~np.isfinite(y).all(axis=1)).tolist() == [7]


def test_layers_that_are_not_quantized_compute_in_bfloat16():
    add = perceptron()
    profile = tk.profile(add.model(), [add.feeds])
    only = tk.QuantizeOptions(float_layers=["MatMul0.0"])
    package = tk.compile(add.model(), profile=profile, quantize=only, **BFLOAT16)
    assert [layer.kernel for layer in package.layers if "matmul" in layer.kernel] == [
        "cpu.matmul",
        "cpu.integer_matmul",
    ]


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ({"compute_type": "float16"}, "float32 or bfloat16, not 'float16'"),
        ({"backend": "reference"}, "'reference' cannot compute in bfloat16"),
        ({"quantize": tk.QuantizeOptions(float_layers=["none"])}, "no layer of that name"),
    ],
)
def test_refusals(options, pattern):
    with pytest.raises(tk.Error, match=pattern):
        tk.compile(perceptron().model(), **BFLOAT16 | options)


def test_the_command_takes_it_and_names_the_fast_precisions(kiln, monkeypatch):
    model = perceptron().model()
    onnx.save(model, "model.onnx")
    kiln("compile", "model.onnx", "--compute-type", "bfloat16")
    assert tk.Package.load("model.kiln").to_bytes() == tk.compile(model, **BFLOAT16).to_bytes()
    assert ", ".join(tk.DeviceManager().devices[0].fast_precisions) in kiln("devices")
    monkeypatch.setenv("KILN_CPU", "scalar")
    assert "bfloat16" not in kiln("devices")
