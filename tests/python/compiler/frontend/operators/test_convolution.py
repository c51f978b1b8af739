import numpy as np
import pytest
from harness import assert_op_refused, check, check_op, const, make_model, node, random

both_ways = pytest.mark.parametrize("dynamic", [False, True])


@both_ways
@pytest.mark.parametrize(
    ("image", "filter_shape", "attributes"),
    [
        ((2, 4, 37), (6, 2, 3), {"group": 2, "pads": [2, 1], "dilations": [2]}),
        ((1, 3, 7, 8), (5, 3, 3, 2), {"strides": [2, 3], "auto_pad": "SAME_UPPER"}),
        ((1, 3, 8, 7), (5, 3, 1, 4), {"strides": [3, 1], "auto_pad": "SAME_LOWER"}),
        ((1, 3, 6, 6), (3, 1, 3, 3), {"group": 3, "auto_pad": "VALID"}),
        ((1, 2, 4, 5, 3), (3, 2, 2, 3, 1), {"pads": [1, 0, 2, 0, 1, 0]}),
        ((0, 2, 4, 4), (3, 2, 3, 3), {}),
    ],
)
def test_conv(image, filter_shape, attributes, dynamic):
    inputs = [random(*image), const(random(*filter_shape)), const(random(filter_shape[0]))]
    check_op("Conv", inputs, dynamic=dynamic, **attributes)


@both_ways
@pytest.mark.parametrize(("mode", "pads"), [("SAME_LOWER", (2, 1)), ("SAME_UPPER", (1, 2))])
def test_same_padding_counts_the_dilation(mode, pads, dynamic):
    x = random(1, 1, 9)
    padded = np.pad(x, [(0, 0), (0, 0), pads])
    inputs = [x, const([[[2, 5]]], np.float32)]
    expected = 2 * padded[..., :-3] + 5 * padded[..., 3:]
    check_op("Conv", inputs, expected, auto_pad=mode, dilations=[3], dynamic=dynamic)


@both_ways
@pytest.mark.parametrize(
    ("image", "filter_shape", "attributes"),
    [
        ((1, 4, 9), (4, 3, 16), {"strides": [8], "pads": [4, 4]}),
        ((2, 4, 5), (4, 3, 5), {"strides": [3], "pads": [7, 1], "group": 2}),
        ((1, 2, 5), (2, 3, 2), {"strides": [4], "output_padding": [3]}),
        ((1, 2, 5), (2, 3, 3), {"dilations": [2], "pads": [5, 0]}),
        ((1, 4, 3, 4), (4, 1, 3, 2), {"strides": [2, 3], "dilations": [3, 2], "group": 4}),
        ((1, 2, 3, 4), (2, 3, 3, 4), {"strides": [2, 2], "auto_pad": "SAME_LOWER"}),
        ((1, 2, 3, 4), (2, 3, 3, 4), {"strides": [2, 2], "output_shape": [6, 7]}),
        ((1, 2, 2, 3, 2), (2, 2, 2, 3, 2), {"strides": [2, 1, 2], "pads": [0, 1, 0, 1, 1, 0]}),
    ],
)
def test_conv_transpose(image, filter_shape, attributes, dynamic):
    bias = random(filter_shape[1] * attributes.get("group", 1))
    inputs = [random(*image), const(random(*filter_shape)), const(bias)]
    check_op("ConvTranspose", inputs, dynamic=dynamic, **attributes)


def test_conv_transpose_keeps_dynamic_sizes_simple():
    """Unsqueeze takes only an axis that is known at compile time."""
    nodes = [
        node("ConvTranspose", "x w", "y", strides=[8], pads=[4, 4]),
        node("Shape", "y", "grown", start=2),
        node("Shape", "x", "length", start=2),
        node("Mul", "length stride", "wanted"),
        node("Sub", "grown wanted", "axis"),
        node("Unsqueeze", "y axis", "z"),
    ]
    x = random(1, 2, 5)
    constants = {"w": random(2, 3, 16), "stride": [8]}
    check(make_model(nodes, {"x": x}, "z", constants, dynamic=True), {"x": x})


@both_ways
def test_col2im(dynamic):
    inputs = [random(2, 12, 15), np.array([5, 6]), const([2, 3])]
    check_op("Col2Im", inputs, strides=[2, 1], pads=[1, 0, 1, 1], dynamic=dynamic)


@both_ways
def test_deform_conv(dynamic):
    offsets = random(2, 24, 3, 5, low=-3, high=3)
    inputs = [
        random(2, 4, 5, 6),
        const(random(6, 2, 3, 2)),
        offsets,
        random(6),
        random(2, 12, 3, 5),
    ]
    attributes = {"group": 2, "offset_group": 2, "strides": [2, 1], "pads": [1, 0, 1, 0]}
    check_op("DeformConv", inputs, opset=19, dynamic=dynamic, **attributes)


@pytest.mark.parametrize("op_type", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"strides": [0, 1]}, "'strides'"),
        ({"pads": [1, 1]}, "'pads' must have 4 entries"),
        ({"kernel_shape": [2, 2]}, "'kernel_shape'"),
        ({"group": 0}, "'group'"),
        ({"group": 3}, "channels"),
        ({"auto_pad": "SAME"}, "SAME_UPPER"),
    ],
)
def test_bad_attributes(op_type, attributes, message):
    assert_op_refused(op_type, [random(1, 2, 5, 5), random(2, 2, 3, 3)], message, **attributes)


def test_col2im_with_too_few_columns():
    inputs = [random(1, 4, 3), np.array([3, 3]), const([2, 2])]
    assert_op_refused("Col2Im", inputs, "number of columns")
