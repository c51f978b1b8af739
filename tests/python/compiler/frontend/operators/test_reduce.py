"""Reductions and Einsum."""

import numpy as np
import pytest
from harness import assert_op_refused, check_op, const, random

INF = np.inf


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int32])
@pytest.mark.parametrize("axes", [(0,), (-1,), (3, 1), (1, 2), (0, 1, 2, 3)])
def test_any_axes(dtype, axes):
    x = random(3, 4, 1, 5, dtype=dtype, low=-9, high=9)
    check_op("ReduceMax", [x], x.max(axes), axes=axes, keepdims=0, opset=13, dynamic=True)
    mean = x.mean(axes, np.float64, keepdims=True).astype(dtype)
    check_op("ReduceMean", [x, const(axes)], mean)


@pytest.mark.parametrize(
    ("op_type", "dtype", "expected"),
    [
        ("ReduceSum", np.float32, 0),
        ("ReduceProd", np.int64, 1),
        ("ReduceMean", np.float32, np.nan),
        ("ReduceMean", np.int32, 0),
        ("ReduceMax", np.int8, -128),
        ("ReduceMin", np.uint64, 2**64 - 1),
        ("ReduceMin", np.float16, INF),
        ("ReduceLogSumExp", np.float32, -INF),
    ],
)
def test_an_axis_that_is_empty_at_run_time(op_type, dtype, expected):
    x = np.zeros((2, 0), dtype)
    check_op(op_type, [x, const([1])], np.full((2, 1), expected, dtype), dynamic=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_long_sums_stay_accurate(dtype):
    x = np.full((500_000, 2), 0.1, dtype)
    check_op("ReduceMean", [x], x[:1, :1], atol=0)
    check_op("ReduceMean", [x, const([0])], x[:1], atol=0)


def test_log_sum_exp_does_not_overflow():
    x = np.float32([[1000, 1000], [-1000, -INF], [-INF, -INF], [INF, 0]])
    check_op("ReduceLogSumExp", [x, const([1])], np.logaddexp.reduce(x, 1), keepdims=0)


def test_no_axes_still_applies_the_elementwise_part():
    x = random(2, 3)
    check_op("ReduceSumSquare", [x], x * x, noop_with_empty_axes=1)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhid,bhjd->bhij", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("abc, cbd", [(2, 3, 4), (4, 3, 5)]),
        ("ij,jk,kl->li", [(2, 3), (3, 4), (4, 5)]),
        ("i,i,i", [(3,), (3,), (3,)]),
        ("i,j->ji", [(2,), (3,)]),
        ("ab,cd->a", [(2, 3), (4, 5)]),
        ("ijiki->kij", [(3, 2, 3, 4, 3)]),
        ("ijji", [(2, 3, 3, 2)]),
        ("bA", [(2, 3)]),
        ("...ij,j...->i...", [(5, 1, 2, 3), (3, 4)]),
        (",i", [(), (3,)]),
        ("ij,jk", [(2, 0), (0, 3)]),
    ],
)
def test_einsum(equation, shapes, dynamic):
    operands = [random(*shape, seed=i) for i, shape in enumerate(shapes)]
    expected = np.einsum(equation, *operands)
    check_op("Einsum", operands, expected, equation=equation, dynamic=dynamic)


def test_einsum_broadcasts_a_summed_axis():
    a, b = random(2, 1), random(3, 4)
    check_op("Einsum", [a, b], a * b.sum(0), equation="ij,jk")


@pytest.mark.parametrize(
    ("equation", "pattern"),
    [
        ("ij", "1 terms for 2"),
        ("ijk,j", "does not fit"),
        ("i.,jk", "cannot label"),
        ("ij,kj->ii", "repeats"),
        ("ij,kj->z", "no input has"),
        ("ij,ji", "one label"),
    ],
)
def test_bad_equations(equation, pattern):
    assert_op_refused("Einsum", [random(2, 3), random(2, 3)], pattern, equation=equation)
