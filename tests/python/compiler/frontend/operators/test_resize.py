import numpy as np
import pytest
from harness import assert_op_refused, check, check_op, const, make_model, node, random

MAPPINGS = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
]


def scales(*values):
    return np.float32(values)


@pytest.mark.parametrize("mapping", MAPPINGS)
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_sizes(mode, mapping):
    inputs = [random(2, 3, 5, 8), None, None, const([2, 3, 3, 37])]
    check_op("Resize", inputs, mode=mode, coordinate_transformation_mode=mapping)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("factors", [(2, 3), (0.5, 1.5), (0.7, 1.3), (1.05, 0.6), (0.19, 1)])
@pytest.mark.parametrize("wrap", [const, np.asarray])
def test_scales_with_dynamic_sizes(wrap, factors, mode):
    check_op(
        "Resize", [random(1, 2, 10, 7), None, wrap(scales(1, 1, *factors))], mode=mode, dynamic="x0"
    )


@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
def test_nearest_at_ties(rounding):
    inputs = [np.arange(20, dtype=np.int32), None, const(scales(0.4))]
    check_op("Resize", inputs, nearest_mode=rounding, coordinate_transformation_mode="asymmetric")


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("exclude_outside", [0, 1])
def test_antialias(mode, exclude_outside):
    inputs = [random(1, 2, 17, 9), None, None, const([1, 2, 4, 7])]
    check_op("Resize", inputs, mode=mode, antialias=1, exclude_outside=exclude_outside)


def test_channels_last():
    check_op("Resize", [random(1, 3, 4, 37), None, const(scales(1, 2, 2, 1))], mode="linear")


@pytest.mark.parametrize(("op_type", "opset"), [("Upsample", 9), ("Resize", 10)])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_old_opsets(op_type, opset, mode):
    factors = scales(1, 1, 2.5, 0.6 if op_type == "Resize" else 3)
    check_op(op_type, [random(1, 2, 4, 9), const(factors)], opset=opset, mode=mode)


def test_scales_as_attributes():
    x = random(1, 1, 2, 2)
    expected = x.repeat(2, axis=2).repeat(3, axis=3)
    check_op("Upsample", [x], expected, opset=1, height_scale=2.0, width_scale=3.0)
    check_op("Upsample", [x], expected, opset=7, scales=[1.0, 1.0, 2.0, 3.0])


def test_opset_11_leaves_inputs_out_as_empty_tensors():
    nothing = const([], np.float32)
    inputs = [random(1, 1, 3, 4), nothing, nothing, np.array([1, 1, 5, 6])]
    mapping = {"coordinate_transformation_mode": "tf_half_pixel_for_nn", "nearest_mode": "floor"}
    check_op("Resize", inputs, opset=11, **mapping)


def test_integers_round_and_saturate():
    inputs = [np.uint8([0, 0, 255, 255]), None, const(scales(2))]
    check_op("Resize", inputs, np.uint8([0, 0, 0, 58, 197, 255, 255, 255]), mode="cubic")


def test_an_axis_that_stays_does_not_spread_infinities():
    x = np.float32([[np.inf, np.inf], [1, 1]])
    check_op("Resize", [x, None, scales(1, 2)], x.repeat(2, axis=1), mode="linear")


def test_a_whole_scale_keeps_the_size_simple():
    """Unsqueeze takes only an axis that is known at compile time."""
    nodes = [
        node("Resize", ["x", "", "scales"], "y"),
        node("Concat", "x x", "twice", axis=0),
        node("Shape", "y", "a"),
        node("Shape", "twice", "b"),
        node("Sub", "a b", "axis"),
        node("Unsqueeze", "y axis", "z"),
    ]
    x = random(3)
    check(make_model(nodes, {"x": x}, "z", {"scales": scales(2)}, dynamic=True), {"x": x})


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([random(4), None, const(scales(0))], "scale must be positive"),
        ([random(4), None, scales(-2)], "new size"),
        ([random(4), None, const(scales(1, 2))], "'scales'"),
        ([random(4), None, scales(2), np.array([8])], "exactly one"),
        ([random(0), None, None, np.array([8])], "empty axis"),
    ],
)
def test_bad_resize(inputs, message):
    assert_op_refused("Resize", inputs, message)


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_grid_sample(mode, padding_mode, align_corners):
    inputs = [random(2, 3, 4, 5), random(2, 6, 3, 2, low=-3, high=3)]
    attributes = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    check_op("GridSample", inputs, dynamic=True, **attributes)


def test_grid_sample_far_outside():
    grid = np.float32([[[[np.inf, 0], [0, -1e30], [np.nan, 0]]]])
    check_op("GridSample", [random(1, 1, 2, 2), grid], np.zeros((1, 1, 1, 3), np.float32))


BOXES = np.float32([[0, 0, 9, 7], [2.2, 1.5, 2.4, 6], [-6, -5, 4, 30], [40, 40, 50, 50]])


@pytest.mark.parametrize("opset", [10, 16])
@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("sampling_ratio", [0, 2])
def test_roi_align(sampling_ratio, mode, opset):
    inputs = [random(2, 3, 6, 7), BOXES, np.array([0, 1, 1, 0])]
    attributes = {"output_height": 2, "output_width": 3, "spatial_scale": 0.75, "mode": mode}
    check_op(
        "RoiAlign", inputs, opset=opset, sampling_ratio=sampling_ratio, dynamic=True, **attributes
    )


def test_max_roi_pool():
    rois = np.hstack([np.float32([[0], [1], [1], [0]]), BOXES])
    inputs = [random(2, 3, 6, 7), rois]
    check_op("MaxRoiPool", inputs, pooled_shape=[2, 3], spatial_scale=0.75, dynamic=True)


def test_bad_boxes():
    x = random(1, 1, 4, 4)
    assert_op_refused("RoiAlign", [x, BOXES[:1], np.array([1])], "names image 1")
    assert_op_refused("RoiAlign", [x, BOXES[:1] * 1e20, np.array([0])], "limit")


@pytest.mark.parametrize("scale", [0.5, 1.1, 1.7])
def test_aligned_corners_span_the_rounded_size_before_opset_19(scale):
    inputs = [random(1, 2, 5, 7), None, const([1, 1, scale, scale], np.float32)]
    attributes = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    check_op("Resize", inputs, opset=13, **attributes)
