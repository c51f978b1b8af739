"""Operators that read, write or find elements by index."""

import numpy as np
import pytest
from harness import assert_op_refused, check, check_op, const, make_model, node, random

NAN = np.nan


def test_indices_may_cover_part_of_the_data():
    x, indices = random(3, 4, 5), random(2, 6, 3, dtype=np.int32, low=-4, high=4)
    expected = np.take_along_axis(x[:2, :, :3], indices, 1)
    check_op("GatherElements", [x, indices], expected, axis=1, dynamic=True)
    assert_op_refused("GatherElements", [x[:1], indices], "axis 0", axis=1, dynamic=True)


@pytest.mark.parametrize("index", [3, -4, 2**62])
def test_an_index_out_of_range_is_an_error(index):
    x, indices = random(3, 1), np.int64([[index]])
    assert_op_refused("GatherElements", [x, indices], "out of range")
    assert_op_refused("GatherND", [x, indices], "out of range")
    assert_op_refused("ScatterElements", [x, indices, x[:1]], "out of range")
    assert_op_refused("ScatterND", [x, indices, x[:1]], "out of range")


def test_scatter_checks_its_updates():
    x = random(3, 2)
    assert_op_refused("ScatterND", [x, np.int64([[0]]), x], "updates")
    assert_op_refused("ScatterND", [x, np.int64([[0, 0, 0]]), x], "at most 2")
    check_op("ScatterND", [x, np.zeros((0, 1), np.int64), x[:0]], x, dynamic="x0 x2")


def test_scatter_spares_data_that_is_read_again():
    x = np.float32([1, 2, 3])
    nodes = [
        node("Neg", "x", "data"),
        node("ScatterElements", "data i data", "rolled"),
        node("ScatterElements", "rolled i x", "summed", reduction="add"),
        node("Sub", "summed rolled", "y"),
    ]
    check(make_model(nodes, {"x": x}, "y", {"i": [1, 2, 0]}), {"x": x}, np.roll(x, 1))


def test_tensor_scatter_past_the_end():
    cache, update, starts = np.zeros((1, 3, 1), np.float32), np.float32([[[1], [2]]]), np.int64([2])
    wrapped = np.float32([[[2], [0], [1]]])
    check_op("TensorScatter", [cache, update, starts], wrapped, opset=24, mode="circular")
    assert_op_refused("TensorScatter", [cache, update, starts], "out of range", opset=24)


@pytest.mark.parametrize("x", [np.float32([[0, NAN], [-0.0, 2]]), np.zeros((2, 3)), random(0, 2)])
def test_non_zero(x):
    check_op("NonZero", [x], np.stack(np.nonzero(x)), dynamic=True)


def test_compress():
    x = random(3, 2)
    check_op("Compress", [x, np.array([False, True])], x[1:2], axis=0)
    check_op("Compress", [x, np.array([False])], x.ravel()[:0])
    assert_op_refused("Compress", [x, np.ones(3, bool)], "out of range", axis=1)


def test_nan_is_the_extreme():
    x = np.float32([1, NAN, 3, NAN])
    check_op("ArgMax", [x], np.int64([1]))
    check_op("ArgMin", [x], np.int64([3]), select_last_index=1)
    check_op("TopK", [x, const([3])], (x[[1, 3, 2]], np.int64([1, 3, 2])))
    assert_op_refused("ArgMax", [x[:0]], "empty", dynamic=True)


@pytest.mark.parametrize("k", [0, 4, 9])
def test_top_k_keeps_ties_in_order(k):
    x = random(2, 9, 3, dtype=np.int32, low=0, high=3)
    indices = np.argsort(-x, 1, kind="stable")[:, :k]
    expected = (np.take_along_axis(x, indices, 1), indices)
    check_op("TopK", [x, np.int64([k])], expected, axis=1, dynamic="x0")
    check_op("TopK", [x], expected, axis=1, k=k, opset=1)
    assert_op_refused("TopK", [x, np.int64([10])], "k and", axis=1, outputs=2)


@pytest.mark.parametrize(
    "x", [np.float32([2, NAN, 1, NAN, 2]), np.array(["b", "", "b", "a"], object), random(0)]
)
def test_unique(x):
    expected = np.unique(x, return_index=True, return_inverse=True, return_counts=True)
    check_op("Unique", [x], tuple(expected), dynamic=True)


def test_old_hardmax_spans_the_trailing_axes():
    x = random(2, 3, 4)
    expected = np.float32(x == x.max((1, 2), keepdims=True))
    check_op("Hardmax", [x], expected, opset=11, dynamic=True)


def test_one_hot_counts_from_the_end_since_opset_11():
    inputs = [np.int64([-1, 5, 0]), np.array(2), np.int32([7, 9])]
    check_op("OneHot", inputs, np.int32([[7, 9], [7, 7], [9, 7]]), opset=11)
    check_op("OneHot", inputs, np.int32([[7, 7], [7, 7], [9, 7]]), opset=9)


@pytest.mark.parametrize("k", [-1, 2, 2**63 - 1])
def test_diagonals(k):
    x = random(2, 3, 4)
    check_op("Trilu", [x, np.array(k)], np.triu(x, min(k, 9)), dynamic=True)
    check_op("EyeLike", [x[0]], np.eye(3, 4, min(k, 9), np.float32), k=k, dynamic=True)


def test_reverse_sequence():
    x = random(3, 2, 4)
    check_op("ReverseSequence", [x, np.int64([2, 3])], dynamic=True)
    assert_op_refused("ReverseSequence", [x, np.int64([2, 4])], "out of range")
