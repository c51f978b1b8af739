import numpy as np
import pytest
from harness import assert_op_refused, check, check_op, make_model, node, random

WINDOWS = [
    {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 1, 1]},
    {"kernel_shape": [2, 3], "strides": [3, 2], "auto_pad": "SAME_LOWER"},
    {"kernel_shape": [2, 2], "strides": [2, 3], "dilations": [2, 1], "ceil_mode": 1},
]


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [
        ("MaxPool", {}),
        ("MaxPool", {"outputs": 2}),
        ("MaxPool", {"outputs": 2, "storage_order": 1}),
        ("AveragePool", {}),
        ("LpPool", {"p": 3}),
    ],
)
def test_windows(op_type, attributes, window, dynamic):
    check_op(op_type, [random(2, 3, 8, 7)], dynamic=dynamic, **window, **attributes)


def test_cells_beyond_the_padding_never_count():
    x = np.float32([[[1, 2, 3, 4]]])
    attributes = {"kernel_shape": [3], "strides": [2], "pads": [1, 1], "ceil_mode": 1}
    check_op("AveragePool", [x], np.float32([[[1, 3, 2]]]), count_include_pad=1, **attributes)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("op_type", "outputs"), [("MaxPool", 2), ("AveragePool", 1), ("LpPool", 1)]
)
def test_a_window_slightly_larger_than_the_input_gives_one_result(op_type, outputs, dynamic):
    window = {"kernel_shape": [7, 2], "strides": [2, 2], "pads": [1, 0, 0, 0]}
    check_op(op_type, [random(2, 3, 5, 1)], outputs=outputs, dynamic=dynamic, **window)


def test_padding_never_wins():
    x = np.int8([[[-128, -7, -9]]])
    check_op("MaxPool", [x], np.int8([[[-128, -7, -7, -9]]]), kernel_shape=[2], pads=[1, 1])


@pytest.mark.parametrize("op_type", ["GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"])
def test_global(op_type):
    check_op(op_type, [random(2, 3, 4, 5, 2)], dynamic=True)


def test_first_opset_has_a_fractional_p():
    x = random(1, 2, 5)
    expected = (np.abs(x) ** 1.5).sum(axis=2, keepdims=True) ** (1 / 1.5)
    check_op("GlobalLpPool", [x], expected, opset=1, p=1.5)


def test_unpooling_inverts_pooling():
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    nodes = [node("MaxPool", "x", "best at", **window), node("MaxUnpool", "best at", "y", **window)]
    x = random(2, 3, 4, 6)
    check(make_model(nodes, {"x": x}, "y", dynamic=True), {"x": x})


def test_unpooling_restores_a_shape_that_the_windows_did_not_cover():
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    nodes = [
        node("MaxPool", "x", "best at", **window),
        node("Shape", "x", "shape"),
        node("MaxUnpool", "best at shape", "y", **window),
    ]
    x = random(2, 3, 5, 7)
    check(make_model(nodes, {"x": x}, "y", dynamic=True), {"x": x})


def test_bad_input():
    x = random(1, 1, 2)
    assert_op_refused("MaxPool", [x], "'kernel_shape' is missing")
    assert_op_refused("MaxPool", [x], "window", kernel_shape=[5], dynamic=True)
    huge = {"kernel_shape": [2**24] * 3, "pads": [2**24 - 1] * 3 + [0] * 3}
    assert_op_refused("AveragePool", [random(1, 1, 1, 1, 1)], "'kernel_shape'.*too large", **huge)
    assert_op_refused("GlobalMaxPool", [random(2, 2)], "spatial")
    assert_op_refused("MaxUnpool", [x, np.array([[[0, 9]]])], "index 9", kernel_shape=[2])
