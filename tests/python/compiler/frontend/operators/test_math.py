"""Arithmetic, casts and activations, at the edges that ONNX's suite leaves out."""

import math

import numpy as np
import pytest
from harness import assert_op_refused, check_op, const, random

INF, NAN = np.inf, np.nan


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, np.int8, np.uint64])
@pytest.mark.parametrize(
    ("left", "right"),
    [((), ()), ((3, 1, 7), (5, 1)), ((2, 9), (9,)), ((1,), (4, 11)), ((3, 0, 2), (1, 2))],
)
def test_broadcasting(dtype, left, right):
    a = random(*left, dtype=dtype, low=0, high=100)
    b = random(*right, dtype=dtype, low=0, high=100, seed=1)
    with np.errstate(over="ignore"):
        check_op("Sub", [a, b], a - b, dynamic=True)
    check_op("Greater", [a, b], a > b)
    check_op("Where", [np.asarray(a > 50), a, b], np.where(a > 50, a, b))


def test_legacy_broadcast_starts_at_its_axis():
    a, b = random(2, 3, 4, 3), random(3, 4)
    check_op("Add", [a, b], a + b[:, :, None], opset=6, broadcast=1, axis=1)
    check_op("Greater", [a, b], a > b[:, :, None], opset=6, broadcast=1, axis=1)
    assert_op_refused("Add", [a, b], "does not fit", opset=6, broadcast=1, axis=3)


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
def test_integer_arithmetic_is_always_defined(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    a, b = dtype([low, 7, -7, 7]), dtype([-1, 0, 2, -2])
    check_op("Div", [a, b], dtype([low, 0, -3, -3]))
    check_op("Mod", [a, b], dtype([0, 0, 1, -1]))
    check_op("Mod", [a, b], dtype([0, 0, -1, 1]), fmod=1)
    check_op("Abs", [a], dtype([low, 7, 7, 7]))
    check_op("Add", [a, b], dtype([high, 7, -5, 5]))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint64])
@pytest.mark.parametrize("direction", ["LEFT", "RIGHT"])
def test_shifts_by_the_width_or_more_give_zero(dtype, direction):
    amounts = dtype([np.iinfo(dtype).bits, 64, 255])
    check_op("BitShift", [dtype([255]), amounts], dtype([0, 0, 0]), direction=direction)


def test_pow_of_mixed_types():
    check_op("Pow", [np.float16([-1, 2]), np.int64([4097, -2])], np.float16([-1, 0.25]))
    check_op("Pow", [np.int64([3, -1, 2]), np.int32([39, -3, -1])], np.int64([3**39, -1, 0]))
    check_op("Pow", [np.int32([16, 10]), const(0.5, np.float32)], np.int32([4, 3]))


def test_nan_wins_a_maximum_or_minimum():
    a, b = np.float32([NAN, 1, 2]), np.float32([0, NAN, 3])
    check_op("Max", [a, b], np.maximum(a, b))
    check_op("Min", [a, b], np.minimum(a, b))


def test_mean_of_halves_does_not_overflow():
    x = np.float16([60000])
    check_op("Mean", [x, x, x], x)


def test_casts_to_strings():
    x = np.float32([0.1, -2, 100000, NAN, -INF])
    check_op("Cast", [x], np.array(["0.1", "-2", "100000", "NaN", "-INF"]), to=8)
    check_op("Cast", [np.uint64([2**64 - 1])], np.array([str(2**64 - 1)]), to=8)


def test_casts_from_strings():
    texts = np.array(["1e-5", "+INF", "-inf", "NaN", "1E60"], object)
    check_op("Cast", [texts], np.float32([1e-5, INF, -INF, NAN, INF]), to=1)
    integers = np.array([str(2**62 + 1), "100.5", "-3"], object)
    check_op("Cast", [integers], np.int64([2**62 + 1, 100, -3]), to=7)
    assert_op_refused("Cast", [np.array(["12 apples"], object)], "'12 apples'", to=1)


def test_first_cast_names_its_type():
    check_op("Cast", [np.int32([3])], np.float64([3]), opset=1, to="DOUBLE")


def test_bit_cast_keeps_the_width():
    assert_op_refused("BitCast", [random(2)], "one width", opset=26, to=7)


@pytest.mark.parametrize("op_type", ["Elu", "Selu", "Celu", "Softplus", "Sigmoid", "Mish"])
def test_activations_of_extreme_values(op_type):
    x = np.float64([-1e4, -100, -1e-6, 0, 1e-6, 100, 1e4])
    elu = np.maximum(x, 0) + np.expm1(np.minimum(x, 0))
    softplus = np.logaddexp(x, 0)
    expected = {
        "Elu": elu,
        "Celu": elu,
        "Selu": 1.05070102 * np.where(x > 0, x, 1.67326319 * elu),
        "Softplus": softplus,
        "Sigmoid": np.exp(x - softplus),
        "Mish": x * np.tanh(softplus),
    }[op_type]
    check_op(op_type, [np.float32(x)], np.float32(expected), atol=1e-30)


def test_erf_of_integers():
    check_op("Erf", [np.int32([-9, 1, 9])], np.int32([-1, math.erf(1), 1]), opset=9)


def test_clip():
    x = np.float32([-3, 0, 3, NAN])
    check_op("Clip", [x], np.float32([-1, 0, 3, NAN]), opset=6, min=-1.0)
    check_op("Clip", [x, None, const([1], np.float32)], np.float32([-3, 0, 1, NAN]))


def test_retired_operators():
    x = random(2, 3, 4, 3)
    scaled = x * 2 + np.float32([1, 2, 3])[:, None, None]
    check_op("ImageScaler", [x], scaled, opset=7, scale=2.0, bias=[1.0, 2.0, 3.0])
    check_op("Scale", [x], x * 2, opset=7, scale=2.0)
    for op_type, expected in [
        ("Affine", 2 * x + 3),
        ("ScaledTanh", 2 * np.tanh(3 * x)),
        ("ParametricSoftplus", 2 * np.logaddexp(3 * x, 0)),
    ]:
        check_op(op_type, [x], expected, opset=7, alpha=2.0, beta=3.0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((1, 1), (1, 1)),
        ((64, 16), (16, 64)),
        ((65, 33), (33, 130)),
        ((2, 3, 50, 17), (17, 9)),
        ((2, 1, 70, 5), (3, 5, 66)),
        ((5,), (2, 5, 3)),
        ((4,), (4,)),
        ((3, 0), (0, 2)),
    ],
)
def test_matmul(dtype, left, right):
    reach = 9 if dtype is np.int32 else 1
    a = random(*left, dtype=dtype, low=-reach, high=reach)
    b = random(*right, dtype=dtype, low=-reach, high=reach, seed=1)
    check_op("MatMul", [a, b], a @ b, dynamic=True)


def test_cumulative_along_an_inner_axis():
    x = random(2, 5, 3, dtype=np.int64, low=-9, high=9)
    from_the_end = np.cumsum(x[:, ::-1], 1)[:, ::-1]
    check_op("CumSum", [x, const(-2)], from_the_end - x, exclusive=1, reverse=1, dynamic=True)
    check_op("CumProd", [x, const(1)], np.cumprod(x, 1), opset=26)


def test_determinants():
    x = random(3, 5, 5, dtype=np.float64)
    x[0, 0, 0] = 0
    x[1, :, 2] = 0
    check_op("Det", [x], np.linalg.det(x), dynamic=True)
    check_op("Det", [random(2, 0, 0)], np.float32([1, 1]))
    assert_op_refused("Det", [random(2, 3)], "rows and of columns")
