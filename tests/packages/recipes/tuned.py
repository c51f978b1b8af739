"""The kernels and weight formats of the cpu and GPU backends."""

import numpy as np
import tensorkiln as tk
from harness import const, random
from sheet import Sheet, conv, weights

SAME = {"pads": [1, 1, 1, 1]}


def _pixels(*shape):
    """Few distinct values, so that a record of them compresses."""
    return random(*shape, dtype=np.int8, low=-2, high=2).astype(np.float32) / 2


def _corner(add, image):
    """A small part that no pass can hoist, to keep the record short."""
    return add("Slice", image, const([0, 0]), const([6, 6]), const([2, 3]))


def filters(store):
    add = Sheet()
    _corner(add, conv(add, _pixels(1, 16, 16, 16), 16, 16, 3, 3, **SAME))  # Winograd F(4, 3)
    _corner(add, conv(add, _pixels(1, 32, 8, 8), 32, 32, 3, 3, **SAME))  # Winograd F(2, 3)
    x, picture = add.input(_pixels(1, 8, 9, 20)), add.input(_pixels(1, 3, 9, 20))
    for channels in (1, 3, 8):  # Each folds another number of pixels.
        _corner(add, conv(add, x, channels, 8, 1, 5))
    _corner(add, conv(add, picture, 2, 3, 3, 5, strides=[1, 2]))
    _corner(add, conv(add, picture, 20, 3, 3, 3, strides=[2, 2]))
    _corner(add, conv(add, x, 20, 4, 2, 3, group=2, dilations=[2, 1]))
    _corner(add, conv(add, x, 8, 1, 5, 5, group=8, strides=[2, 2]))
    conv(add, _pixels(1, 4, 9), 18, 4, 3)
    store("filters", add)
    add = Sheet()
    _corner(add, conv(add, _pixels(1, 16, 16, 16), 16, 16, 3, 3, **SAME))
    add("MatMul", _pixels(2, 5), weights(5, 18))
    store("filters-replaceable", add, replaceable="all")


def _chains():
    add = Sheet(opset=24)
    x = add.input(_pixels(1, 16, 6, 6))

    def block(seed):
        wide = add("LeakyRelu", conv(add, x, 32, 16, 1, 1, seed=seed))
        filtered = add("Relu", conv(add, wide, 32, 1, 3, 3, group=32, seed=seed, **SAME))
        return add("Add", conv(add, filtered, 16, 32, 1, 1, seed=seed), x)

    block(0)
    add("Concat", block(1), x, add("Tanh", conv(add, x, 16, 16, 1, 1)), axis=1)
    picture = add.input(_pixels(1, 3, 9, 9), ("float32", [1, 3, "height", "width"]))
    stem = add("Relu", conv(add, picture, 16, 3, 3, 3, strides=[2, 2]))
    add("MaxPool", stem, kernel_shape=[3, 3], strides=[2, 2], **SAME)
    add("Tanh", conv(add, x, 16, 16, 2, 2))
    add("AveragePool", conv(add, x, 16, 16, 1, 2), kernel_shape=[2, 2])
    add("InstanceNormalization", conv(add, x, 16, 16, 2, 1), weights(16), weights(16, seed=1))
    return add


def _transformer():
    add = Sheet(opset=24)
    x = add.input(random(2, 5, 16))
    dense = add("Add", add("MatMul", x, weights(16, 16)), weights(16))
    add("Tanh", add("Add", dense, x))
    add("Gelu", add("MatMul", x, weights(16, 20)))
    add("LayerNormalization", x, weights(16), weights(16, seed=1))
    add("RMSNormalization", x, weights(16))
    add("Softmax", x, axis=1)
    add("LogSoftmax", x)
    add("MatMul", x, add("Transpose", x, perm=[0, 2, 1]))
    add("Tanh", add("Mul", add("Add", x, random(5, 1)), const(0.7, np.float32)))
    heads = {"q_num_heads": 4, "kv_num_heads": 2}
    k, v = add.input(random(2, 5, 8)), add.input(random(2, 5, 8, seed=1))
    add("Attention", x, k, v, is_causal=1, **heads)
    add("Attention", x, k, v, np.arange(25).reshape(5, 5) % 7 < np.arange(5)[:, None], **heads)
    return add


def layers(store):
    for backend in ("cpu", "opencl"):
        store(f"chains-{backend}", _chains(), backend=backend)
        store(f"transformer-{backend}", _transformer(), backend=backend)
    add = Sheet()
    x = add.input(random(3, 2, 4))
    both = {"direction": "bidirectional"}
    add("LSTM", x, weights(2, 20, 4), weights(2, 20, 5), weights(2, 40), outputs=3, **both)
    for linear in (0, 1):
        matrices = (weights(2, 15, 4), weights(2, 15, 5), weights(2, 30))
        add("GRU", x, *matrices, outputs=2, linear_before_reset=linear, **both)
    store("recurrent-cpu", add)


def weight_only(store):
    add = Sheet()
    add("Tanh", add("Add", add("MatMul", random(2, 70), weights(70, 72)), weights(72)))
    for kind in ("float16", "bfloat16", "int8", "int4"):
        store(f"weight-only-{kind}", add, quantize=tk.QuantizeOptions(weights=kind))


def embedding_bags(store):
    add = Sheet()
    indices = add.input(random(2, 5, dtype=np.int64, low=0, high=20))
    add("ReduceMean", add("Gather", const(random(20, 7)), indices), const([1]))
    rows = add("Gather", const(random(20, 18)), indices)
    add("ReduceSum", add("Mul", rows, add("Unsqueeze", random(2, 5), const([2]))), const([1]))
    store("bags-float32", add)
    store("bags-uint8", add, quantize=tk.QuantizeOptions(tables="uint8"))
    add = Sheet()
    indices = add.input(random(2, 5, dtype=np.int64, low=0, high=600))
    add("ReduceSum", add("Gather", const(random(600, 9)), indices), const([1]))
    for kind in ("float16", "bfloat16"):
        store(f"bags-{kind}", add, quantize=tk.QuantizeOptions(weights=kind))


def _bytes(*shape, dtype=np.uint8, limit=127):
    low = 0 if dtype == np.uint8 else -limit
    return random(*shape, dtype=dtype, low=low, high=low + 2 * limit)


def integer_weights(store):
    add = Sheet()
    x, image = add.input(_bytes(3, 40)), add.input(_bytes(1, 6, 5, 5))
    zero = const(9, np.uint8)
    for limit in (16, 32, 64, 127):  # Each allows another number of 16-bit sums.
        add("MatMulInteger", x, const(_bytes(40, 20, dtype=np.int8, limit=limit)), zero)
    add("MatMulInteger", x, const(_bytes(40, 20)), zero, const(_bytes(20)))
    add("ConvInteger", image, const(_bytes(18, 3, 3, 3)), zero, const(99, np.uint8), group=2)
    add("ConvInteger", image, const(_bytes(6, 1, 3, 3, dtype=np.int8)), zero, group=6, **SAME)
    # These two pack as they run.
    add("MatMulInteger", x, _bytes(40, 5, dtype=np.int8))
    add("ConvInteger", image, _bytes(4, 6, 2, 2, dtype=np.int8))
    store("integer-weights", add)


def integer_layers(store):
    def unit(scale, zero):
        return const(scale, np.float32), const(zero, np.uint8)

    def rounded(x, scale, zero):
        return add(
            "DequantizeLinear", add("QuantizeLinear", x, *unit(scale, zero)), *unit(scale, zero)
        )

    def steps(*shape):
        return add(
            "DequantizeLinear", const(_bytes(*shape, dtype=np.int8)), const(2**-9, np.float32)
        )

    # Scales are powers of two, so no sum lies near a tie that another processor could break.
    add = Sheet()
    stem = add("Conv", rounded(_pixels(1, 3, 8, 8), 2**-6, 128), steps(16, 3, 3, 3))
    a = rounded(add("Relu", stem), 2**-7, 0)
    b = rounded(add("Conv", a, steps(16, 16, 1, 1)), 2**-7, 120)
    c = rounded(add("LeakyRelu", b, alpha=0.5), 2**-7, 60)
    add("Conv", b, steps(2, 16, 2, 2))
    d = rounded(add("Add", rounded(add("Conv", c, steps(16, 16, 1, 1)), 2**-7, 99), a), 2**-6, 100)
    rounded(add("Add", b, a), 2**-6, 90)
    e = rounded(add("Add", add("Conv", d, steps(16, 16, 3, 3), **SAME), d), 2**-5, 128)
    add("GlobalAveragePool", rounded(add("MaxPool", e, kernel_shape=[3, 3]), 2**-5, 128))
    add("Tanh", add("Conv", a, steps(4, 16, 2, 2)))
    add("Tanh", add("MatMul", rounded(_pixels(3, 24), 2**-6, 128), steps(24, 8)))
    store("integer-layers", add)

    add = Sheet()
    add("MatMul", _pixels(3, 32), weights(32, 16))
    dynamic = tk.QuantizeOptions(activations="dynamic", assert_all_quantized=True)
    store("dynamic-reference", add, quantize=dynamic, backend="reference")


def hiding_mask(store):
    add = Sheet(opset=24)
    keys = random(1, 2, 4, 8)
    keys[:, :, 3] = np.nan
    add(
        "Attention",
        random(1, 2, 3, 8),
        keys,
        random(1, 2, 4, 8, seed=1),
        None,
        None,
        None,
        np.int64([3]),
    )
    for backend in ("cpu", "opencl"):
        store(f"hiding-mask-{backend}", add, backend=backend)


def long_filters(store):
    add = Sheet()
    for taps, side in [((1, 7), (6, 48)), ((7, 1), (48, 6))]:  # Winograd along each axis.
        _corner(add, conv(add, _pixels(1, 32, *side), 32, 32, *taps))
    _corner(add, conv(add, _pixels(1, 32, 48, 6, 6), 32, 32, 7, 1, 1))
    conv(add, _pixels(1, 16, 200), 16, 16, 11, dilations=[3])
    store("line-filters", add)
    add = Sheet()
    volume, image = add.input(_pixels(1, 16, 3, 16, 16)), add.input(_pixels(1, 32, 16, 16))
    for filtered in [
        conv(add, volume, 16, 16, 3, 3, 3, pads=[0, 1, 1] * 2),  # Winograd in each plane.
        conv(add, volume, 5, 16, 2, 1, 2),
        conv(add, volume, 16, 1, 3, 3, 3, group=16),
    ]:
        add("Slice", filtered, const([0, 0]), const([3, 3]), const([3, 4]))
    _corner(add, conv(add, image, 32, 16, 3, 3, group=2, **SAME))
    _corner(add, conv(add, image, 32, 4, 3, 3, group=8))
    _corner(add, conv(add, image, 64, 1, 3, 3, group=32, dilations=[2, 2]))
    store("volumes-and-groups", add)


def image_layers(store):
    add = Sheet()
    x = conv(add, _pixels(1, 4, 5, 5), 8, 4, 1, 1)
    rows = add("Reshape", x, const([1, 2, -1]))
    normal = add("InstanceNormalization", rows, weights(2), weights(2, seed=1))
    conv(add, add("Reshape", normal, const([1, 8, 5, 5])), 4, 8, 1, 1)
    add("GridSample", x, random(1, 2, 3, 2), padding_mode="border")
    boxes = np.float32([[0, 1, 3, 4], [1.5, 0, 4, 2]])
    add("RoiAlign", x, boxes, np.int64([0, 0]), output_height=2, output_width=3, sampling_ratio=2)
    store("image-layers", add)


def masks_and_views(store):
    add = Sheet()
    x = add.input(random(4, 6))
    add("Greater", add("Abs", x), random(6))
    add("Where", random(4, 6) > 0, add("Sin", x), add("Cast", _bytes(4, 6), to=1))
    halves = [add("Slice", x, const([i]), const([i + 3]), const([1])) for i in (3, 0)]
    add("Concat", *halves, axis=1)
    sequence, lengths = add.input(random(3, 2, 4)), add.input(np.int32([3, 1]))
    add("LSTM", sequence, weights(1, 20, 4), weights(1, 20, 5), None, lengths, outputs=3)
    add("GRU", sequence, weights(1, 15, 4), weights(1, 15, 5), None, lengths, outputs=2)
    store("masks-and-views", add)


def finite_fill(store):
    add = Sheet()
    scores = add("MatMul", random(1, 2, 3, 8), random(1, 2, 8, 4))
    kept = add("Where", np.tri(3, 4, -1, dtype=bool), scores, const(-1e4, np.float32))
    add("MatMul", add("Softmax", kept), random(1, 2, 4, 8, seed=1))
    for backend in ("cpu", "opencl"):
        store(f"finite-fill-{backend}", add, backend=backend)
