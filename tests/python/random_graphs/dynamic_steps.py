"""Steps with regions, with unusual windows, or with sizes that only a run can tell."""

import numpy as np
from harness import make_graph, node
from onnx import TensorProto

from . import steps
from .builder import ABSENT, Value, is_fixed, replaced

END = 2**63 - 1


def derived(b, size, fixed):
    """`fixed(size)`, or else a new name."""
    return fixed(size) if is_fixed(size) else b.unknown_size()


def hidden(b, op_type, *inputs, **attributes):
    """A value that no other step may draw on."""
    return b.add(op_type, inputs, (), shared=False, **attributes)


def slice_any_axis(b, x):
    axis, step = b.axis(x), b.random.choice([1, 1, 1, 2, -1])
    start = b.random.choice([0, 1, -1, -2] if step > 0 else [-1, 1])
    end = b.random.choice([END, END, -1, 2] if step > 0 else [-END, 0])
    size = derived(b, x.shape[axis], lambda size: len(range(size)[start:end:step]))
    inputs = [x, *(b.ints([value]) for value in (start, end, axis, step))]
    return b.add("Slice", inputs, replaced(x.shape, axis, size))


def compress(b, x):
    axis = b.axis(x)
    keep = hidden(b, "Less", b.input([x.shape[axis]]), b.constant(0.5))
    return b.add("Compress", [x, keep], replaced(x.shape, axis, b.unknown_size()), axis=axis)


def self_concat(b, x):
    axis = b.axis(x)
    size = derived(b, x.shape[axis], lambda size: 2 * size)
    return b.add("Concat", [x, b.operand(x.shape)], replaced(x.shape, axis, size), axis=axis)


def opaque_shape(b, x):
    """The shape of `x`, as a tensor that the compiler cannot see into."""
    floats = hidden(b, "Cast", hidden(b, "Shape", x), to=TensorProto.FLOAT)
    return hidden(b, "Cast", hidden(b, "Round", floats), to=TensorProto.INT64)


def reshape_at_run_time(b, x):
    flat = hidden(b, "Flatten", x, axis=b.axis(x))
    return b.add("Reshape", [flat, opaque_shape(b, x)], x.shape, allowzero=1)


def expand(b, x):
    shape = opaque_shape(b, x) if b.random.random() < 0.3 else hidden(b, "Shape", x)
    return b.add("Expand", [b.broadcastable(x.shape), shape], x.shape)


def stretch_dynamic_one(b, x):
    """Broadcasts an axis that is 1 at run time, but not when compiling."""
    axis = b.axis(x)
    if is_fixed(x.shape[axis]):
        return None
    inputs = [b.ints([value]) for value in (-1, END, axis)]
    return b.add(b.random.choice(["Add", "Mul"]), [x, hidden(b, "Slice", x, *inputs)], x.shape)


def norm_in_pieces(b, x):
    axes = b.ints([b.random.choice([-1, -1, 0])])
    centered = b.add("Sub", [x, hidden(b, "ReduceMean", x, axes)], x.shape)
    variance = hidden(b, "ReduceMean", b.add("Pow", [centered, b.constant(2)], x.shape), axes)
    deviation = hidden(b, "Sqrt", hidden(b, "Add", variance, b.constant(0.1)))
    return b.add("Div", [centered, deviation], x.shape)


def in_float64(b, x):
    wide = hidden(b, "Cast", x, to=TensorProto.DOUBLE)
    result = hidden(b, "Mul", hidden(b, b.random.choice(["Softmax", "Tanh"]), wide), wide)
    return b.add("Cast", [result], x.shape, to=TensorProto.FLOAT)


def has_channels(x):
    return 3 <= x.rank <= 5 and is_fixed(x.shape[1]) and x.shape[1] > 0


def per_axis(b, x, choices):
    return [b.random.choice(choices) for _ in x.shape[2:]]


def filter_of(b, *shape):
    if b.random.random() < 0.15 and np.prod(shape) < 200:
        return b.input(shape)
    return b.constant(b.numbers.normal(0, np.prod(shape[1:]) ** -0.5, shape))


def draw_groups(b, channels):
    return b.random.choice([1, *(count for count in (2, 3, channels) if channels % count == 0)])


def any_conv(b, x):
    """The padding alone is enough for one window, so any image will do."""
    if not has_channels(x):
        return None
    kernel, strides = per_axis(b, x, [1, 2, 3, 3]), per_axis(b, x, [1, 1, 2, 3])
    dilations = per_axis(b, x, [1, 1, 1, 2])
    before, after, image = [], [], []
    for size, taps, stride, dilation in zip(x.shape[2:], kernel, strides, dilations, strict=True):
        reach = (taps - 1) * dilation + 1
        total = max(reach - (size if is_fixed(size) else 0), b.random.randint(0, reach))
        before.append(b.random.randint(0, total))
        after.append(total - before[-1])
        image.append((size + total - reach) // stride + 1 if is_fixed(size) else b.unknown_size())
    groups = draw_groups(b, x.shape[1])
    outputs = groups * b.random.choice([1, 1, 2, 5] if groups > 1 else [1, 3, 18])
    inputs = [x, filter_of(b, outputs, x.shape[1] // groups, *kernel), b.operand([outputs])]
    attributes = {"strides": strides, "dilations": dilations, "pads": before + after}
    return b.add("Conv", inputs, (x.shape[0], outputs, *image), group=groups, **attributes)


def with_margin(b, x, fill):
    """At least one cell along each spatial axis."""
    pads = b.ints([0] * x.rank + [0, 0] + [1] * (x.rank - 2))
    image = [derived(b, size, lambda size: size + 1) for size in x.shape[2:]]
    return b.add("Pad", [x, pads, b.constant(fill)], (*x.shape[:2], *image))


def same_conv(b, x):
    if not has_channels(x):
        return None
    x = with_margin(b, x, 0)
    stride, outputs = b.random.choice([1, 2]), b.random.choice([2, 16])
    image = [derived(b, size, lambda size: -(-size // stride)) for size in x.shape[2:]]
    weights = filter_of(b, outputs, x.shape[1], *per_axis(b, x, [1, 2, 3]))
    attributes = {"auto_pad": b.random.choice(["SAME_UPPER", "SAME_LOWER"])}
    attributes["strides"] = [stride] * len(image)
    return b.add("Conv", [x, weights], (x.shape[0], outputs, *image), **attributes)


def conv_transpose(b, x):
    if not has_channels(x) or x.rank > 4:
        return None
    x = with_margin(b, x, 0)
    stride, taps = b.random.choice([1, 2]), b.random.choice([2, 3, 4])
    pad, groups = b.random.randint(0, (taps - 1) // 2), draw_groups(b, x.shape[1])
    image = [derived(b, s, lambda s: (s - 1) * stride + taps - 2 * pad) for s in x.shape[2:]]
    weights = filter_of(b, x.shape[1], 2, *[taps] * len(image))
    attributes = {"strides": [stride] * len(image), "pads": [pad] * 2 * len(image), "group": groups}
    return b.add("ConvTranspose", [x, weights], (x.shape[0], 2 * groups, *image), **attributes)


def overhanging_pool(b, x):
    if not has_channels(x):
        return None
    x = with_margin(b, x, b.random.choice([0, -1]))
    ceil_mode = b.random.randint(0, 1)
    image = [derived(b, s, lambda s: max((s + ceil_mode) // 2, 1)) for s in x.shape[2:]]
    attributes = {"kernel_shape": [2] * len(image), "strides": [2] * len(image)}
    name = b.random.choice(["MaxPool", "AveragePool"])
    return b.add(name, [x], (*x.shape[:2], *image), ceil_mode=ceil_mode, **attributes)


def recurrent(b, x):
    if x.rank != 3 or not is_fixed(x.shape[2]):
        return None
    name, gates = b.random.choice([("LSTM", 4), ("GRU", 3), ("RNN", 1)])
    direction = b.random.choice(["forward", "reverse", "bidirectional"])
    count, size = 1 + (direction == "bidirectional"), b.random.choice([1, 3, 17])
    shapes = [(count, gates * size, x.shape[2]), (count, gates * size, size)]
    inputs = [x, *(b.constant(b.numbers.normal(0, 0.2, shape)) for shape in shapes)]
    inputs.append(b.weights(count, 2 * gates * size))
    if b.random.random() < 0.5:
        inputs += [ABSENT, b.operand((count, x.shape[1], size))]
    every = Value(b.name(), (x.shape[0], count, x.shape[1], size))
    last = Value(b.name(), every.shape[1:])
    names = [value.name for value in inputs]
    attributes = {"hidden_size": size, "direction": direction}
    b.nodes.append(node(name, names, [every.name, last.name], **attributes))
    b.values += [every, last]
    return b.random.choice([every, last])


def region(b, x, count):
    """Nodes that take random steps from `x`, and the last of their values that has its shape."""
    outer_nodes, outer_values = b.nodes, b.values
    b.nodes, b.values = [], list(outer_values)
    b.grow(steps.unary(b, x), count)
    inner = [value for value in b.values if value not in outer_values]
    result = [value for value in inner if value.name[0] == "v" and value.shape == x.shape][-1]
    nodes = b.nodes
    b.nodes, b.values = outer_nodes, outer_values
    return nodes, result.name


def branch(b, x):
    condition = hidden(b, "Less", b.input([]), b.constant(0))
    branches = {}
    for name in ("then_branch", "else_branch"):
        nodes, result = region(b, x, b.random.randint(0, 3))
        branches[name] = make_graph(nodes, {}, {result: ("float32", None)})
    return b.add("If", [condition], x.shape, **branches)


def loop(b, x):
    turn, going, kept, carried = b.name(), b.name(), b.name(), Value(b.name(), x.shape)
    nodes, result = region(b, carried, b.random.randint(0, 3))
    inputs = {turn: ("int64", []), going: ("bool", []), carried.name: ("float32", None)}
    outputs = {kept: ("bool", []), result: ("float32", None)}
    body = make_graph([*nodes, node("Identity", going, kept)], inputs, outputs)
    return b.add("Loop", [b.ints(b.random.randint(0, 2)), ABSENT, x], x.shape, body=body)


STEPS = [
    *[any_conv, slice_any_axis] * 3,
    *[compress, self_concat, reshape_at_run_time, expand, stretch_dynamic_one, norm_in_pieces],
    *[in_float64, same_conv, conv_transpose, overhanging_pool, recurrent, branch, loop],
]
