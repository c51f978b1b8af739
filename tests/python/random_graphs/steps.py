"""Steps whose results have sizes that the builder knows. Each returns None if it does not fit."""

import numpy as np
from onnx import TensorProto

from .builder import ABSENT, is_fixed, replaced


def unary(b, x):
    names = "Relu Neg Abs Tanh Sigmoid Erf Softplus HardSwish HardSigmoid LeakyRelu Gelu Identity"
    return b.add(b.random.choice(names.split()), [x], x.shape)


def clip(b, x):
    bounds = [b.constant(b.random.uniform(-1, 1)) for _ in range(2)]
    return b.add("Clip", [x, *bounds], x.shape)


def binary(b, x):
    operands = [x, b.broadcastable(x.shape)]
    b.random.shuffle(operands)
    return b.add(b.random.choice(["Add", "Add", "Mul", "Sub", "Max", "Min"]), operands, x.shape)


def divide(b, x):
    shape = [size if is_fixed(size) and b.random.random() < 0.4 else 1 for size in x.shape]
    return b.add("Div", [x, b.weights(*shape, low=0.5)], x.shape)


def widening_add(b, x):
    shape = [b.size() if size == 1 else size for size in (1, *x.shape)[-5:]]
    return b.add("Add", [x, b.operand(shape)], shape)


def gated(b, x):
    return b.add("Mul", [x, b.add("Sigmoid", [x], x.shape)], x.shape)


def where(b, x):
    probe = b.input([b.random.choice([1, size]) for size in x.shape])
    condition = b.add("Less", [probe, b.constant(0)], probe.shape, shared=False)
    return b.add("Where", [condition, x, b.broadcastable(x.shape)], x.shape)


def wide_round_trip(b, x):
    wide = b.add("Cast", [x], x.shape, shared=False, to=TensorProto.DOUBLE)
    return b.add("Cast", [wide], x.shape, to=TensorProto.FLOAT)


def transpose(b, x):
    perm = b.random.sample(range(x.rank), x.rank)
    return b.add("Transpose", [x], [x.shape[axis] for axis in perm], perm=perm)


def reshape(b, x):
    """Merges two axes or splits one, through the Shape chain that exporters write."""
    axis = b.axis(x)
    size = x.shape[axis]
    if axis + 1 < x.rank and is_fixed(size, x.shape[axis + 1]):
        sizes, end = [size * x.shape[axis + 1]], axis + 2
    elif x.rank < 5 and is_fixed(size) and size % 2 == 0:
        sizes, end = b.random.sample([2, size // 2], 2), axis + 1
    else:
        return None
    before = b.add("Shape", [x], (), shared=False, end=axis)
    after = b.add("Shape", [x], (), shared=False, start=end)
    target = b.add("Concat", [before, b.ints(sizes), after], (), shared=False, axis=0)
    return b.add("Reshape", [x, target], (*x.shape[:axis], *sizes, *x.shape[end:]), allowzero=1)


def unsqueeze(b, x):
    axis = b.random.randint(0, x.rank)
    shape = (*x.shape[:axis], 1, *x.shape[axis:])
    return b.add("Unsqueeze", [x, b.ints([axis])], shape) if x.rank < 5 else None


def tile(b, x):
    repeats = [b.random.choice([1, 2]) if is_fixed(size) else 1 for size in x.shape]
    shape = [
        size if count == 1 else size * count for size, count in zip(x.shape, repeats, strict=True)
    ]
    return b.add("Tile", [x, b.ints(repeats)], shape)


def along_fixed_axis(b, x):
    axis = b.axis(x)
    size = x.shape[axis]
    if not is_fixed(size) or size == 0:
        return None
    kind = b.random.randrange(5)
    if kind == 0:
        start, step = b.random.randrange(size), b.random.choice([1, 1, 2])
        inputs = [x, b.ints([start]), b.ints([2**63 - 1]), b.ints([axis]), b.ints([step])]
        return b.add("Slice", inputs, replaced(x.shape, axis, len(range(start, size, step))))
    if kind == 1:
        indices = b.ints(b.numbers.integers(-size, size, (3,) * b.random.randint(x.rank == 1, 1)))
        return b.add("Gather", [x, indices], replaced(x.shape, axis, *indices.shape), axis=axis)
    if kind == 2:
        other = b.operand(replaced(x.shape, axis, b.random.choice([0, 2, size])))
        shape = replaced(x.shape, axis, size + other.shape[axis])
        return b.add("Concat", [x, other], shape, axis=axis)
    if kind == 3:
        pads = [b.random.randint(0, 2), b.random.randint(-1, 2)]
        inputs = [x, b.ints(pads), b.constant(b.random.choice([0, 0, 1])), b.ints([axis])]
        return b.add("Pad", inputs, replaced(x.shape, axis, size + sum(pads)))
    scales = b.constant([2 if i == axis else 1 for i in range(x.rank)])
    mode = b.random.choice(["nearest", "linear"])
    return b.add("Resize", [x, ABSENT, scales], replaced(x.shape, axis, 2 * size), mode=mode)


def reduce(b, x):
    axes = b.random.sample(range(x.rank), b.random.randint(1, x.rank))
    keep = len(axes) == x.rank or b.random.random() < 0.7
    shape = [1 if i in axes else size for i, size in enumerate(x.shape) if keep or i not in axes]
    never_empty = all(is_fixed(x.shape[axis]) and x.shape[axis] > 0 for axis in axes)
    name = b.random.choice(["Sum", "Mean", "Max", "Min"]) if never_empty else "Sum"
    return b.add(f"Reduce{name}", [x, b.ints(axes)], shape, keepdims=int(keep))


def softmax(b, x):
    return b.add(b.random.choice(["Softmax", "LogSoftmax"]), [x], x.shape, axis=b.axis(x))


def norm(b, x):
    # A large epsilon keeps nearly constant rows from magnifying rounding errors.
    if x.rank > 2 and is_fixed(x.shape[1]) and x.shape[1] > 0:
        vectors = [b.weights(x.shape[1], low=0.5) for _ in range(4)]
        if b.random.random() < 0.7:
            return b.add("BatchNormalization", [x, *vectors], x.shape)
        return b.add("InstanceNormalization", [x, *vectors[:2]], x.shape, epsilon=0.1)
    if not is_fixed(x.shape[-1]) or x.shape[-1] == 0:
        return None
    return b.add("LayerNormalization", [x, b.weights(x.shape[-1])], x.shape, epsilon=0.1)


def matmul(b, x):
    columns = b.size()
    batch = x.shape[:-2] if b.random.random() < 0.3 else ()
    right = b.operand((*batch, x.shape[-1], columns))
    return b.add("MatMul", [x, right], (*x.shape[:-1], columns))


def attention(b, q):
    if q.rank < 2:
        return None
    batch, keys = q.shape[:-2], b.size()
    k = b.operand((*batch, q.shape[-1], keys))
    scores = b.add("MatMul", [q, k], (*q.shape[:-1], keys))
    scores = b.add("Mul", [scores, b.constant(0.3)], scores.shape)
    if b.random.random() < 0.7:
        scores = b.add("Add", [scores, b.broadcastable(scores.shape)], scores.shape)
    weights = b.add("Softmax", [scores], scores.shape)
    v = b.operand((*batch, keys, b.size()))
    return b.add("MatMul", [weights, v], (*q.shape[:-1], v.shape[-1]))


def is_image(x):
    return x.rank in (3, 4) and is_fixed(*x.shape[1:]) and 0 not in x.shape[1:]


def window(b, x):
    """Attributes, and the spatial sizes that they give."""
    kernel, stride = b.random.choice([1, 1, 3, 3, 5]), b.random.choice([1, 1, 2])
    spatial = x.rank - 2
    attributes = {
        "kernel_shape": [kernel] * spatial,
        "strides": [stride] * spatial,
        "pads": [kernel // 2] * spatial * 2,
    }
    return attributes, [(size - 1) // stride + 1 for size in x.shape[2:]]


def conv(b, x):
    if not is_image(x):
        return None
    attributes, image = window(b, x)
    channels = x.shape[1]
    groups = b.random.choice([1, channels])
    outputs = channels if groups > 1 else b.random.choice([1, 4, 16, 20, channels])
    shape = (outputs, channels // groups, *attributes["kernel_shape"])
    inputs = [x, b.constant(b.numbers.normal(0, np.prod(shape[1:]) ** -0.5, shape))]
    if b.random.random() < 0.6:
        inputs.append(b.weights(outputs))
    return b.add("Conv", inputs, (x.shape[0], outputs, *image), group=groups, **attributes)


def pool(b, x):
    if not is_image(x):
        return None
    attributes, image = window(b, x)
    name = b.random.choice(["MaxPool", "AveragePool"])
    return b.add(name, [x], (*x.shape[:2], *image), **attributes)


STEPS = [
    *[unary, binary, conv, along_fixed_axis] * 3,
    *[clip, divide, widening_add, gated, where, wide_round_trip, transpose, reshape, unsqueeze],
    *[tile, reduce, softmax, norm, matmul, matmul, attention, conv, conv, pool],
]
