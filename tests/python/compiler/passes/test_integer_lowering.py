"""Files that were quantized elsewhere run on the integer kernels, and stay in 8 bits."""

import numpy as np
import pytest
import tensorkiln as tk
from harness import check, make_model, node, random, run

CONV, MATMUL = "cpu.integer_conv", "cpu.integer_matmul"
LOOKUP = "cpu.look_up_bytes"
IMAGE = random(2, 8, 9, 9)
STEP = 1 / 16


class Quantized:
    """Builds a model in which every scale is a power of two, so that all engines agree exactly."""

    def __init__(self, dtype=np.uint8):
        self.dtype, self.nodes, self.constants = dtype, [], {}

    def constant(self, value):
        name = f"c{len(self.constants)}"
        self.constants[name] = value
        return name

    def op(self, op_type, *inputs, **attributes):
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(node(op_type, names, f"t{len(self.nodes)}", **attributes))
        return self.nodes[-1].output[0]

    def unit(self, scale=STEP, zero=-9):
        return np.float32(scale), self.dtype(zero + 128 * (self.dtype == np.uint8))

    def quantize(self, x, *unit):
        return self.op("QuantizeLinear", x, *self.unit(*unit))

    def dequantize(self, x, *unit):
        return self.op("DequantizeLinear", x, *self.unit(*unit))

    def rounded(self, x, *unit):
        return self.dequantize(self.quantize(x, *unit), *unit)

    def bytes(self, *shape):
        return random(*shape, dtype=np.int8, low=-128, high=128, seed=len(self.nodes))

    def scales(self, count):
        return np.float32(2.0 ** -(9 + np.arange(count) % 3))

    def weights(self, *shape, axis=0):
        return self.op("DequantizeLinear", self.bytes(*shape), self.scales(shape[axis]), axis=axis)

    def conv(self, x, *shape, **attributes):
        whole = random(shape[0], dtype=np.int32, low=-5000, high=5000)
        bias = self.op("DequantizeLinear", whole, self.scales(shape[0]) * STEP, axis=0)
        return self.op("Conv", x, self.weights(*shape), bias, **attributes)

    def kernels(self, y, x=IMAGE, **tolerances):
        """Checks both backends against ONNX Runtime, and lists the kernels that `cpu` runs."""
        model = make_model(self.nodes, {"x": x}, y, self.constants)
        check(model, {"x": x}, **({"rtol": 0, "atol": 0} | tolerances))
        return [layer.kernel for layer in tk.compile(model).layers]


def between_conversions(kernels):
    """What runs between quantizing and transposing the input, and the same for the output."""
    assert kernels[:2] == ["transpose", "quantize"]
    assert kernels[-2:] == ["dequantize", "transpose"]
    return kernels[2:-2]


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_bias_residual_and_clamp_join_the_convolution(dtype):
    m = Quantized(dtype)
    a = m.rounded(m.op("Relu", m.conv(m.rounded("x"), 24, 8, 1, 1)))
    b = m.rounded(m.conv(a, 24, 1, 3, 3, group=24, pads=[1] * 4))
    c = m.op("Add", m.conv(b, 24, 12, 3, 3, group=2, pads=[1] * 4), a)
    y = m.rounded(m.op("Clip", c, np.float32(0), np.float32(6)))
    assert between_conversions(m.kernels(y)) == [CONV] * 3


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_sums_pools_and_concats_stay_in_bytes(dtype):
    m = Quantized(dtype)
    a = m.quantize(m.conv(m.rounded("x"), 8, 8, 1, 1))
    pooled = m.dequantize(m.op("MaxPool", a, kernel_shape=[3, 3], pads=[1] * 4))
    total = m.rounded(m.op("Relu", m.op("Add", m.dequantize(a), pooled)), STEP * 2, -128)
    y = m.rounded(m.op("Concat", total, pooled, axis=1), STEP * 2, -128)
    assert between_conversions(m.kernels(y)) == [CONV, "pool", "cpu.add_bytes", LOOKUP, "concat"]


def test_a_function_of_one_tensor_becomes_the_convolutions_table():
    m = Quantized()
    a = m.rounded(m.conv(m.rounded("x"), 8, 8, 3, 3))
    gate = m.rounded(m.op("Sigmoid", a), 1 / 256, -128)
    assert between_conversions(m.kernels(m.rounded(m.op("Mul", a, gate)))) == [CONV]


def test_a_classifier_reads_planes_and_averages_bytes():
    m = Quantized()
    a = m.rounded(m.conv(m.rounded("x"), 16, 3, 3, 3, strides=[2, 2]))
    features = m.rounded(m.op("Flatten", m.op("GlobalAveragePool", a)))
    y = m.op("Gemm", features, m.weights(10, 16), random(10), transB=1, alpha=0.5)
    kernels = m.kernels(y, random(2, 3, 9, 9), atol=1e-6)
    assert kernels == [CONV, "cpu.average_bytes", "quantize", MATMUL]


def test_batch_norm_folds_into_the_scales_of_the_weights():
    m = Quantized()
    vectors = [random(8, low=0.5, seed=i) for i in range(4)]
    y = m.op("BatchNormalization", m.conv(m.rounded("x"), 8, 8, 3, 3), *vectors)
    assert m.kernels(y, atol=1e-5) == ["transpose", "quantize", CONV, "transpose"]


def test_weights_with_zero_points_in_one_dimension():
    m = Quantized()
    zeros = np.uint8([0, 255, 128, 7])
    weights = m.op("DequantizeLinear", m.bytes(4, 5, 3).view(np.uint8), m.scales(4), zeros, axis=0)
    y = m.rounded(m.op("Conv", m.rounded("x"), weights, pads=[2, 1], dilations=[2]))
    assert between_conversions(m.kernels(y, random(2, 5, 20))) == [CONV]


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_qlinear_operators(dtype):
    m = Quantized(dtype)
    unit, microsoft = m.unit(), {"domain": "com.microsoft"}
    # With all 8 bits, ONNX Runtime's sums of pairs could saturate.
    weights = m.bytes(8, 8, 3, 3) // 2, m.scales(8), np.zeros(8, np.int8)
    bias = random(8, dtype=np.int32, low=-999, high=999)
    a = m.op("QLinearConv", m.quantize("x"), *unit, *weights, *unit, bias)
    b = m.op("QLinearSigmoid", a, *unit, *unit, **microsoft)
    y = m.dequantize(m.op("QLinearAdd", a, *unit, b, *unit, *unit, **microsoft))
    assert between_conversions(m.kernels(y)) == [CONV]


def test_qlinear_matmul():
    m = Quantized()
    weights = m.bytes(9, 20) // 2, m.scales(20), np.zeros(20, np.int8)
    y = m.op("QLinearMatMul", m.quantize("x"), *m.unit(), *weights, *m.unit())
    assert m.kernels(y) == ["quantize", MATMUL]


def test_dynamic_projections_are_merged_and_attention_stays_fused():
    m = Quantized()
    m.nodes.append(node("DynamicQuantizeLinear", "x", "q scale zero"))

    def heads(perm):
        sums = m.op("MatMulInteger", "q", m.bytes(16, 16) // 2, "zero", np.int8(0))
        real = m.op("Mul", m.op("Cast", sums, to=1), m.op("Mul", "scale", m.scales(16)))
        split = m.op("Reshape", m.op("Add", random(16), real), np.int64([0, 0, 2, 8]))
        return m.op("Transpose", split, perm=perm)

    scores = m.op("Softmax", m.op("MatMul", heads([0, 2, 1, 3]), heads([0, 2, 3, 1])))
    kernels = m.kernels(m.op("MatMul", scores, heads([0, 2, 1, 3])), random(2, 5, 16), atol=1e-5)
    assert kernels[-3:] == [MATMUL, "cpu.attention", "transpose"]
    assert kernels.count(MATMUL) == 1


def test_sums_that_could_pass_32_bits_are_made_in_float():
    m, depth = Quantized(), 70_000
    weights = m.op("DequantizeLinear", np.full((depth, 2), -128, np.int8), np.float32(1))
    y = m.op("MatMul", m.rounded("x", 1, -128), weights)
    feeds = {"x": np.full((1, depth), 255, np.float32)}
    outputs = run(make_model(m.nodes, feeds, y, m.constants), feeds)
    np.testing.assert_allclose(outputs[y], -128.0 * 255 * depth, rtol=1e-4)
