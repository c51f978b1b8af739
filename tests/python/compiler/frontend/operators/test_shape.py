"""Operators that move elements, with constant arguments and with ones that only a run can tell."""

import itertools

import numpy as np
import pytest
import tensorkiln as tk
from harness import (
    BACKENDS,
    assert_op_refused,
    assert_same,
    check,
    check_op,
    const,
    make_model,
    node,
    op_model,
    random,
    run,
)

HUGE = np.iinfo(np.int64).max
fixed_or_fed = pytest.mark.parametrize("argument", [const, np.asarray], ids=["fixed", "fed"])


def counting(*shape, dtype=np.float32):
    values = np.arange(np.prod(shape)).reshape(shape)
    return values.astype(str).astype(object) if dtype is str else values.astype(dtype)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.complex64, str])
def test_every_element_size_moves(dtype):
    x = counting(3, 35, 66, dtype=dtype)
    for perm in itertools.permutations(range(3)):
        check_op("Transpose", [x], x.transpose(perm), perm=perm)
    check_op("Tile", [x[:, :2], const([2, 1, 3])], np.tile(x[:, :2], (2, 1, 3)))
    check_op("Concat", [x, x[:, :0], x[:, :1]], np.concatenate([x, x[:, :1]], 1), axis=-2)
    check_op("Gather", [x, np.int32([[-1], [0]])], x[:, :, [[-1], [0]]], axis=2)


@fixed_or_fed
@pytest.mark.parametrize("dynamic", [False, "x0"])
def test_reshape_codes(argument, dynamic):
    x = counting(2, 3, 4)
    check_op("Reshape", [x, argument([0, -1, 2])], x.reshape(2, 6, 2), dynamic=dynamic)
    empty = counting(3, 0)
    check_op("Reshape", [empty, argument([0, 5])], counting(0, 5), allowzero=1, dynamic=dynamic)
    check_op("Reshape", [empty, argument([0, -1])], empty, dynamic=dynamic)
    for shape, pattern in [
        ([-1, -1], "-1"),
        ([-2, 12], "must be -1 or more"),
        ([5, -1], "elements"),
    ]:
        assert_op_refused("Reshape", [x, argument(shape)], pattern, dynamic=dynamic)


def test_first_opsets():
    x = counting(2, 4)
    check_op("Reshape", [x], x.reshape(4, 2), opset=1, shape=[-1, 2])
    check_op("Concat", [x, x], np.hstack([x, x]), opset=1)
    check_op("Tile", [x, const(2, np.float32), const(1, np.float32)], np.tile(x, 2), opset=1)
    check_op("Pad", [x], np.pad(x, ((0, 1), (2, 0))), opset=1, paddings=[0, 2, 1, 0])
    check_op("Split", [x], (x[:, :1], x[:, 1:]), opset=2, axis=1, split=[1, 3])
    check_op("Slice", [x], x[:, 1:], opset=1, starts=[1], ends=[HUGE], axes=[1])
    check_op("DynamicSlice", [x, np.int64([1]), np.int64([-1]), const([1])], x[:, 1:-1], opset=9)


def test_retired_crop():
    x = counting(1, 2, 5, 6)
    check_op("Crop", [x], x[:, :, 2:-1, 1:-3], opset=7, border=[1, 2, 3, 1])
    check_op("Crop", [x], x[:, :, 2:4, 1:5], opset=7, border=[1, 2, 0, 0], scale=[2, 4])
    assert_op_refused("Crop", [x], "outside", opset=7, border=[1, 2, 0, 0], scale=[4, 4])


def test_squeeze_never_guesses_a_rank():
    model = make_model([node("Squeeze", "x", "y")], {"x": ("float32", ["n", 1, 3])}, "y")
    check(model, {"x": counting(2, 1, 3)}, counting(2, 3))
    feeds = {"x": counting(1, 1, 3)}
    for backend in ("reference", "cpu"):
        assert_same(run(model, feeds, backend)["y"], counting(3))


def sliced(x, start, end, step):
    """Unlike Python, ONNX moves a backward start that lies before the axis to its first element."""
    return x[max(start, -len(x)) if step < 0 else start : end : step]


BOUNDS = [-HUGE - 1, -7, -2, -1, 0, 1, 3, 7, 2**31 - 1, HUGE]
SLICES = list(itertools.product(BOUNDS, BOUNDS, [1, 2, -1, -3, HUGE]))


@pytest.mark.parametrize("backend", BACKENDS)
def test_slices_with_fed_bounds(backend):
    one = np.int64([1])
    model, _ = op_model("Slice", [counting(1), one, one, const([0]), one], dynamic="x0")
    runner = tk.Runner(tk.compile(model, backend=backend), threads=1)
    for size, (start, end, step) in itertools.product([0, 1, 5], SLICES):
        x = counting(size)
        feeds = {"x0": x, "x1": one * start, "x2": one * end, "x4": one * step}
        assert_same(
            runner.run(feeds)["y0"], sliced(x, start, end, step), label=f"{start}:{end}:{step}"
        )


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("size", [0, 1, 5])
def test_slices_with_fixed_bounds(size, dynamic):
    x = counting(size)
    names = [f"{start}:{end}:{step}" for start, end, step in SLICES]
    nodes = [
        node("Slice", f"x {start} {end} 0 {step}", f"{start}:{end}:{step}")
        for start, end, step in SLICES
    ]
    constants = {str(value): [value] for bounds in SLICES for value in bounds}
    model = make_model(nodes, {"x": x}, names, constants, dynamic=dynamic)
    check(model, {"x": x}, tuple(sliced(x, *bounds) for bounds in SLICES))


@fixed_or_fed
def test_bad_slices(argument):
    x, zero = counting(4, 4), argument([0])
    assert_op_refused("Slice", [x, zero, zero, const([0]), zero], "step")
    assert_op_refused("Slice", [x, zero, argument([1, 1])], "equally long")
    assert_op_refused("Slice", [x, argument([0, 0]), argument([1, 1]), const([1, -1])], "twice")


@fixed_or_fed
def test_split(argument):
    x = counting(7, 2)
    check_op("Split", [x, argument([2, 0, 5])], (x[:2], x[:0], x[2:]), dynamic="x0")
    check_op("Split", [x], (x[:3], x[3:6], x[6:]), num_outputs=3, dynamic=True)
    assert_op_refused("Split", [x, argument([2, 2])], "sum of the parts", outputs=2)
    assert_op_refused("Split", [x, argument([8, -1])], "negative|outside", outputs=2)
    assert_op_refused("Split", [x], "sum of the parts", outputs=2, opset=13)


@fixed_or_fed
@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_pad_crops_first_and_may_exceed_the_axis(argument, mode):
    x = counting(3, 1, 5) + 1
    expected = np.pad(x[:, :, 1:], ((7, 1), (2, 0), (0, 9)), mode)
    check_op("Pad", [x, argument([7, 2, -1, 1, 0, 9])], expected, mode=mode, dynamic="x0")


def test_padding_nothing():
    empty = counting(0, 2)
    check_op("Pad", [empty, const([1, 0, 1, 0])], np.zeros((2, 2), np.float32))
    assert_op_refused("Pad", [empty, const([1, 0, 1, 0])], "empty", mode="edge")


@fixed_or_fed
@pytest.mark.parametrize("dtype", [np.int16, np.int64, np.float32])
@pytest.mark.parametrize("bounds", [(0, 5, 1), (3, 11, 3), (9, -4, -5), (4, 4, 1), (5, 0, 2)])
def test_range(argument, dtype, bounds):
    check_op("Range", [argument(dtype(b)) for b in bounds], np.arange(*bounds, dtype=dtype))


@fixed_or_fed
def test_range_beyond_the_limit_of_sizes(argument):
    for bounds in [(2**60, 2**60 + 3, 1), (0, 2**60 + 1, 2**58)]:
        check_op("Range", [argument(b) for b in bounds], np.int64(range(*bounds)))


@fixed_or_fed
def test_impossible_sizes_are_refused(argument):
    assert_op_refused("ConstantOfShape", [argument([2**40, 2**40])], "too large|overflow")
    assert_op_refused("ConstantOfShape", [argument([-1])], "negative")
    assert_op_refused("Expand", [counting(3), argument([2])], "broadcast")
    assert_op_refused("Tile", [counting(3), argument([-1])], "repeats|negative")
    assert_op_refused("Gather", [counting(3), argument([3])], "out of range")


def test_blocks_must_divide_the_image():
    x = random(1, 8, 4, 6)
    check_op("SpaceToDepth", [x], blocksize=2, dynamic=True)
    check_op("DepthToSpace", [x], blocksize=2, mode="CRD", dynamic=True)
    assert_op_refused("SpaceToDepth", [x], "width", blocksize=4)
    assert_op_refused("DepthToSpace", [x], "blocksize", blocksize=0)
