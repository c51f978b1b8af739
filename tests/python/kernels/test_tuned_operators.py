"""The cpu backend's kernels for single operators, against the portable ones.

The larger sizes are split among threads, and none is a multiple of a vector's length.
"""

import itertools

import numpy as np
import pytest
from harness import const, random
from onnx.helper import np_dtype_to_tensor_dtype
from sheet import Sheet, conv, weights

F = np.float32
INTEGERS = [np.uint8, np.int8, np.int16, np.uint16, np.int32, np.int64]
SHAPES = [(3, 5, 7), (7, 131, 203)]
each_shape = pytest.mark.parametrize("shape", SHAPES, ids=str)


def indices(size, *shape, dtype=np.int64):
    return random(*shape, dtype=dtype, low=-size, high=size)


def with_ties_and_outliers(*shape):
    x = np.round(random(*shape) * 8)
    x.flat[::17], x.flat[3::29], x.flat[5::31], x.flat[7::37] = np.nan, np.inf, -np.inf, -0.0
    return x


def whole_range(dtype, *shape, seed=0):
    limits = np.iinfo(dtype)
    return random(*shape, dtype=dtype, low=limits.min, high=limits.max, seed=seed)


@each_shape
@pytest.mark.parametrize("dtype", [np.uint8, np.float16, F, np.int64])
def test_gathers(shape, dtype):
    add = Sheet()
    x = add.input(random(*shape, low=0, high=200).astype(dtype))
    for axis, size in enumerate(shape):
        add("Gather", x, indices(size, 3, 50), axis=axis)
        add("GatherElements", x, indices(size, *shape, dtype=np.int32), axis=axis)
        add("GatherElements", x, indices(size, 2, 4, 6), axis=axis)
    add("GatherND", x, indices(3, 900, 2))
    add("GatherND", x, indices(3, shape[0], 11, 2), batch_dims=1)
    add.assert_as_reference(rtol=0, atol=0)


@each_shape
def test_the_last_of_several_scattered_values_stays(shape):
    add = Sheet()
    for axis, size in enumerate(shape):
        add("ScatterElements", random(*shape), indices(size, 3, 4, 6), random(3, 4, 6), axis=axis)
    add("NonZero", random(*shape) > 0.8)
    add.assert_as_reference(rtol=0, atol=0)


@each_shape
@pytest.mark.parametrize("make", [random, with_ties_and_outliers])
def test_extremes_and_ranks(shape, make):
    add = Sheet()
    x = add.input(make(*shape))
    for (axis, size), flag in itertools.product(enumerate(shape), (0, 1)):
        add("ArgMax", x, axis=axis, select_last_index=flag)
        add("ArgMin", x, axis=axis, select_last_index=flag)
        for k in {1, 3, size // 2, size}:
            add("TopK", x, const([k]), axis=axis, largest=flag, outputs=2)
    add.assert_as_reference(rtol=0, atol=0)


@pytest.mark.parametrize("count", [5, 1501])
@pytest.mark.parametrize("centered", [0, 1])
def test_suppression(count, centered):
    add = Sheet()
    boxes = add.input(np.round(random(2, count, 4, low=0, high=40)))
    scores = add.input(np.round(random(2, 3, count) * 50))
    for most, overlap, least in [(7, 0.5, -99), (count, 0.25, 10), (count, 0, 0), (3, 0.5, 99)]:
        limits = const([most]), const([overlap], F), const([least], F)
        add("NonMaxSuppression", boxes, scores, *limits, center_point_box=centered)
    add.assert_as_reference()


@each_shape
@pytest.mark.parametrize("dtype", [F, np.int32, np.int64])
def test_running_sums(shape, dtype):
    add = Sheet()
    x = add.input(random(*shape, dtype=dtype, low=-3, high=4))
    for axis, exclusive, reverse in itertools.product(range(3), (0, 1), (0, 1)):
        add("CumSum", x, const(axis), exclusive=exclusive, reverse=reverse)
    add.assert_as_reference(atol=1e-4)


@each_shape
@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_arithmetic_wraps_as_the_reference_does(shape, dtype):
    add = Sheet()
    a = add.input(whole_range(dtype, *shape))
    for other in (shape, shape[-1:], (shape[1], 1), ()):
        b = add.input(whole_range(dtype, *other, seed=1) | 1)
        for op in ("Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "BitwiseAnd", "Less", "Equal"):
            add(op, a, b)
        add("Sub", b, a)
    add.assert_as_reference()


@each_shape
@pytest.mark.parametrize("source", [np.bool_, *INTEGERS, np.float16, F, np.float64])
def test_casts(shape, source):
    add = Sheet()
    x = add.input(random(*shape, low=0, high=127).round(1).astype(source))
    for target in (np.bool_, *INTEGERS, np.float16, F, np.float64):
        add("Cast", x, to=np_dtype_to_tensor_dtype(np.dtype(target)))
    add.assert_as_reference(rtol=0, atol=0)


@each_shape
def test_masks_enter_and_leave_elementwise_programs(shape):
    add = Sheet()
    x, row = add.input(with_ties_and_outliers(*shape)), add.input(random(shape[-1]))
    mask, pixels = add.input(random(shape[1], 1) > 0), add.input(whole_range(np.uint8, *shape))
    for op in ("Less", "LessOrEqual", "Equal", "Greater", "GreaterOrEqual"):
        add(op, add("Neg", x), row)
    add("Where", add("And", add("Not", add("IsNaN", x)), mask), x, row)
    add("Xor", add("Or", add("IsInf", x), mask), add("Less", row, x))
    add("Mul", add("Cast", pixels, to=1), add("Cast", mask, to=1))
    add("Cast", add("Mul", x, row), to=9)
    add.assert_as_reference()


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("mapping", ["half_pixel", "asymmetric", "align_corners"])
@pytest.mark.parametrize("follows_conv", [False, True])
def test_resizing(mode, mapping, follows_conv):
    add = Sheet()
    x = add.input(random(2, 5, 37, 45))
    x = conv(add, x, 19, 5, 1, 1) if follows_conv else x
    for scales, antialias in [((2, 2), 0), ((1.7, 0.4), 0), ((0.3, 0.6), mode != "nearest")]:
        form = {"mode": mode, "coordinate_transformation_mode": mapping, "antialias": antialias}
        y = add("Resize", x, None, const([1, 1, *scales], F), **form)
        if follows_conv:
            conv(add, y, 3, 19, 3, 3)
    add.assert_as_reference()


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("channels", [1, 19])
def test_sampling_at_points(mode, channels):
    add = Sheet()
    x, grid = add.input(random(2, channels, 13, 21)), add.input(random(2, 41, 37, 2) * 1.3)
    for padding, corners in itertools.product(("zeros", "border", "reflection"), (0, 1)):
        add("GridSample", x, grid, mode=mode, padding_mode=padding, align_corners=corners)
    add.assert_as_reference()


@pytest.mark.parametrize("channels", [1, 19])
def test_aligning_regions(channels):
    add = Sheet()
    corners = random(50, 2, low=-3, high=20)
    boxes = np.hstack([corners, corners + random(50, 2, low=0, high=15, seed=1)])
    inputs = random(2, channels, 23, 21), boxes, random(50, dtype=np.int64, low=0, high=2)
    for mode, ratio, mapping in itertools.product(
        ("avg", "max"), (0, 2), ("half_pixel", "output_half_pixel")
    ):
        form = {"mode": mode, "sampling_ratio": ratio, "coordinate_transformation_mode": mapping}
        add("RoiAlign", *inputs, output_height=3, output_width=5, **form)
    add.assert_as_reference()


@pytest.mark.parametrize("sides", [(203,), (37, 45), (9, 14, 19)], ids=str)
@pytest.mark.parametrize("follows_conv", [False, True])
def test_pools(sides, follows_conv):
    add, rank = Sheet(), len(sides)
    x = add.input(random(2, 5, *sides))
    x = conv(add, x, 19, 5, *[1] * rank) if follows_conv else x
    for size, stride, pad, dilation, ceil in [(2, 2, 0, 1, 1), (3, 1, 1, 2, 0), (9, 3, 4, 1, 1)]:
        window = {"kernel_shape": [size] * rank, "strides": [stride] * rank, "ceil_mode": ceil}
        window |= {"pads": [pad] * 2 * rank, "dilations": [dilation] * rank}
        add("MaxPool", x, **window)
        for counts_padding in (0, 1):
            add("AveragePool", x, count_include_pad=counts_padding, **window)
    add.assert_as_reference()


@each_shape
@pytest.mark.parametrize("dtype", [np.uint8, F])
def test_padding(shape, dtype):
    add = Sheet()
    x = add.input(random(*shape, low=0, high=200).astype(dtype))
    for mode in ("constant", "edge", "reflect", "wrap"):
        for pads in ([0, 2, 1, 0, 3, 4], [1, 0, 0, 2, 0, 0], [0, -1, 2, 0, 1, -2]):
            add("Pad", x, const(pads), const(7, dtype), mode=mode)
    add.assert_as_reference(rtol=0, atol=0)


@pytest.mark.parametrize(("op", "gates", "outputs"), [("LSTM", 4, 3), ("GRU", 3, 2)])
def test_sequences_of_unlike_lengths(op, gates, outputs):
    add = Sheet()
    matrices = weights(2, gates * 19, 7), weights(2, gates * 19, 19), weights(2, gates * 38)
    inputs = random(6, 5, 7), *matrices, np.int32([6, 1, 0, 4, 6]), random(2, 5, 19)
    add(op, *inputs, direction="bidirectional", hidden_size=19, outputs=outputs)
    add.assert_as_reference()
    assert f"cpu.{op.lower()}" in add.kernels()


def test_a_large_integer_convolution_in_groups_is_exact():
    add = Sheet()
    image = add.input(whole_range(np.uint8, 1, 64, 32, 32))
    for groups in (1, 2, 64):
        filters = const(random(64, 64 // groups, 3, 3, dtype=np.int8, low=-7, high=8))
        add("ConvInteger", image, filters, const(9, np.uint8), group=groups, pads=[1] * 4)
    add.assert_as_reference()


@pytest.mark.parametrize("depth", [32, 600])
def test_a_product_of_two_integer_activations_is_exact(depth):
    add = Sheet()
    a, b = np.full((3, 9, depth), 255, np.uint8), whole_range(np.uint8, 3, depth, 21)
    b[:, :, 0] = 255
    add("MatMulInteger", a, b, np.array(0, np.uint8), np.array(2, np.uint8))
    add("MatMulInteger", whole_range(np.uint8, 3, 9, depth), b.view(np.int8), const(99, np.uint8))
    add.assert_as_reference()
