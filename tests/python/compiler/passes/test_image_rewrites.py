"""What lies between two convolutions keeps their layout, and linear layers change their order."""

import numpy as np
import pytest
import tensorkiln as tk
from harness import const, random
from sheet import Sheet, conv, weights

F = np.float32
CHANNELS, SIDE = 32, 6


def image(add):
    return conv(add, random(2, 4, SIDE, SIDE), CHANNELS, 4, 3, 3, pads=[1] * 4)


def enlarged(add, x, mode="nearest"):
    return add("Resize", x, None, const([1, 1, 2, 2], F), mode=mode)


def group_norm(add, x):
    rows = add("Reshape", x, const([0, 4, -1]))
    normal = add("InstanceNormalization", rows, weights(4), weights(4, seed=1))
    scaled = add("Mul", add("Reshape", normal, add("Shape", x)), weights(CHANNELS, 1, 1))
    return add("Add", scaled, weights(CHANNELS, 1, 1, seed=1))


def channel_norm(add, x):
    last = add("Transpose", x, perm=[0, 2, 3, 1])
    return add("Transpose", add("LayerNormalization", last, weights(CHANNELS)), perm=[0, 3, 1, 2])


BETWEEN = {
    "nearest": enlarged,
    "cubic": lambda add, x: enlarged(add, x, "cubic"),
    "group norm": group_norm,
    "channel norm": channel_norm,
    "instance norm": lambda add, x: add("InstanceNormalization", x, *[weights(CHANNELS)] * 2),
    "reflection": lambda add, x: add("Pad", x, const([0, 0, 1, 1] * 2), mode="reflect"),
    "average": lambda add, x: add("AveragePool", x, kernel_shape=[2, 2]),
    "grid": lambda add, x: add("GridSample", x, random(2, 5, 5, 2)),
    "concat": lambda add, x: add("Concat", x, add("Tanh", x), axis=2),
}


@pytest.mark.parametrize("layer", BETWEEN)
def test_only_the_output_is_transposed(layer):
    add = Sheet()
    conv(add, add("Relu", BETWEEN[layer](add, image(add))), 8, CHANNELS, 3, 3)
    assert add.kernels().count("transpose") == 1


def test_a_group_norm_takes_in_its_gain_and_bias():
    add = Sheet()
    conv(add, group_norm(add, image(add)), 8, CHANNELS, 3, 3)
    assert add.kernels()[:-1] == ["cpu.conv", "cpu.group_norm", "cpu.conv"]


def last_conv_type(add):
    add.kernels()
    return [each.type for each in tk.compile(add.model()).layers if "conv" in each.kernel][-1]


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(("taps", "side"), [(1, SIDE), (3, 2 * SIDE - 2)])
def test_only_a_pointwise_convolution_moves_before_a_resize(mode, taps, side):
    add = Sheet()
    conv(add, enlarged(add, add("Tanh", image(add)), mode), 8, CHANNELS, taps, taps)
    assert last_conv_type(add) == f"float32[2, {side}, {side}, 8]"


def test_the_enlarged_part_of_a_concat_is_convolved_while_it_is_small():
    add = Sheet()
    parts = random(2, 5, 2 * SIDE, 2 * SIDE), enlarged(add, add("Tanh", image(add)))
    conv(add, add("Concat", *parts, axis=1), 8, CHANNELS + 5, 1, 1)
    assert not any("concat" in kernel for kernel in add.kernels())


@pytest.mark.parametrize(("pad", "side"), [(0, SIDE // 2), (1, SIDE)])
def test_an_average_goes_first_unless_it_counts_padding(pad, side):
    add = Sheet()
    mixed = conv(add, random(2, 4, SIDE, SIDE), CHANNELS, 4, 1, 1)
    window = {"kernel_shape": [2, 2], "strides": [2, 2], "pads": [pad] * 4}
    add("AveragePool", mixed, count_include_pad=1, **window)
    assert last_conv_type(add) == f"float32[2, {side}, {side}, {CHANNELS}]"


@pytest.mark.parametrize(("middle", "scale", "products"), [(40, 1, 1), (2, 1, 2), (40, 1e-20, 2)])
def test_two_dense_layers_become_one_if_that_is_cheaper_and_safe(middle, scale, products):
    add = Sheet()
    first = add("MatMul", random(3, 5, 16), const(random(16, middle) * scale))
    add("MatMul", add("Add", first, weights(middle)), weights(middle, 24))
    assert add.kernels() == ["cpu.matmul"] * products


@pytest.mark.parametrize("batch", [3, "n"])
def test_slices_and_transposes_join_the_concat_that_reads_them(batch):
    add = Sheet()
    x = add.input(random(3, 6, 8, 5), ("float32", [batch, 6, 8, 5]))
    x = add("Transpose", x, perm=[0, 2, 1, 3])
    rolled = [add("Slice", x, const([a]), const([b]), const([1])) for a, b in [(3, 99), (0, 3)]]
    add("Concat", *rolled, axis=1)
    assert add.kernels() == ["cpu.copy_views"]
