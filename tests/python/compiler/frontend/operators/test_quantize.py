import numpy as np
import pytest
from harness import assert_op_refused, check_op, const, random

SHAPE = (3, 10, 37)


def bytes_of(dtype, *shape, seed=0):
    limits = np.iinfo(dtype)
    return random(*shape, dtype=dtype, low=limits.min, high=limits.max + 1, seed=seed)


def test_ties_round_to_even_before_the_zero_point_is_added():
    x = np.float32([0.5, 1.5, 2.5, -0.5, -1.5, 1e30, -1e30, np.inf, -np.inf, np.nan])
    expected = np.uint8([3, 5, 5, 3, 1, 255, 0, 255, 0, 0])
    check_op("QuantizeLinear", [x, const(1, "f"), const(3, "uint8")], expected, opset=10)


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("block_size", [0, 4])
def test_each_element_meets_its_own_scale(axis, block_size):
    shape = list(SHAPE) if block_size else [1, 1, 1]
    shape[axis] = -(-SHAPE[axis] // (block_size or 1))
    scale, zero = random(*shape, low=0.01, high=0.02), bytes_of(np.int8, *shape)
    spread = np.arange(SHAPE[axis]) // (block_size or 1)
    scales, zeros = scale.take(spread, axis), zero.take(spread, axis)
    parameters = [scale, zero] if block_size else [scale.ravel(), zero.ravel()]
    arguments = {"axis": axis, "block_size": block_size, "dynamic": "x0"}

    x = random(*SHAPE)
    q = np.clip(np.rint(x / scales) + zeros, -128, 127).astype(np.int8)
    check_op("QuantizeLinear", [x, *parameters], q, **arguments)
    check_op("DequantizeLinear", [q, *parameters], (q.astype("f") - zeros) * scales, **arguments)


def test_precision_sets_the_type_of_the_division():
    inputs = [np.float32([2.5001]), const(1, "f")]
    check_op("QuantizeLinear", inputs, np.uint8([3]), opset=23)
    check_op("QuantizeLinear", inputs, np.uint8([2]), opset=23, precision=10)


@pytest.mark.parametrize("x", [np.zeros((2, 3), "f"), random(5, 70), random(4, low=1, high=2)])
def test_dynamic_quantization(x):
    check_op("DynamicQuantizeLinear", [x], outputs=3, dynamic=True)


def test_a_scale_of_the_wrong_length_is_refused():
    inputs = [random(2, 3), random(4)]
    assert_op_refused("QuantizeLinear", inputs, "the scale's length")
    assert_op_refused("QuantizeLinear", inputs, "the scale's length", dynamic=True)


@pytest.mark.parametrize("weights", ["constant", "input", "dynamic"])
def test_integer_matmul_is_exact_beyond_float32(weights):
    a = random(3, 1501, dtype=np.uint8, low=250, high=256)
    b = random(1501, 5, dtype=np.int8, low=120, high=128)
    a_zero, b_zero = np.uint8([0, 1, 2]), np.int8([-128, -127, 0, 5, -3])
    expected = (a.astype(np.int32) - a_zero[:, None]) @ (b.astype(np.int32) - b_zero)
    assert expected.max() > 2**26
    mark = const if weights == "constant" else np.asarray
    inputs = [a, mark(b), a_zero, mark(b_zero)]
    check_op("MatMulInteger", inputs, expected, dynamic=weights == "dynamic")


@pytest.mark.parametrize(
    ("channels", "size", "attributes"),
    [
        (96, 3, {"pads": [1, 0, 2, 1]}),
        (16, 3, {"dilations": [2, 1], "pads": [1, 1, 1, 1]}),
        (96, 3, {"group": 2}),
        (4, 3, {"group": 4, "strides": [2, 2], "auto_pad": "SAME_UPPER"}),
        (600, 1, {}),
    ],
)
def test_integer_convolution_is_exact(channels, size, attributes):
    x = random(2, channels, 9, 8, dtype=np.uint8, low=200, high=256)
    depth = channels // attributes.get("group", 1)
    w = random(16, depth, size, size, dtype=np.uint8, low=200, high=256)
    check_op("ConvInteger", [x, const(w), const(3, "uint8"), const(1, "uint8")], **attributes)


def test_qlinear_conv_with_a_scale_for_each_channel_and_a_bias():
    x, w = bytes_of(np.uint8, 1, 3, 6, 6), bytes_of(np.uint8, 4, 3, 3, 3)
    scales = np.float32([1, 0.5, 0.25, 2]) / 64
    inputs = [x, const(0.125, "f"), const(120, "uint8"), const(w), const(scales)]
    inputs += [const([128] * 4, "uint8"), const(1, "f"), const(99, "uint8")]
    check_op("QLinearConv", [*inputs, const([5, -900, 0, 77], "int32")], pads=[1, 1, 1, 1])


@pytest.mark.parametrize(
    ("bits", "zero_points"), [(4, None), (4, "packed"), (4, "float"), (8, "packed"), (2, None)]
)
def test_matmul_nbits(bits, zero_points):
    depth, columns, blocks = 80, 5, 3
    zeros = {
        None: None,
        "packed": const(bytes_of(np.uint8, columns, -(-blocks * bits // 8))),
        "float": const(random(columns, blocks, low=6, high=9)),
    }[zero_points]
    weights = const(bytes_of(np.uint8, columns, blocks, 32 * bits // 8))
    inputs = [random(2, 3, depth), weights, const(random(columns, blocks) / 64), zeros]
    attributes = {"K": depth, "N": columns, "bits": bits, "block_size": 32}
    check_op("MatMulNBits", inputs, domain="com.microsoft", **attributes)
