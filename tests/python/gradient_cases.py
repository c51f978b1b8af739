"""Small models that exercise each gradient rule, by the name of the rule's op."""

from dataclasses import dataclass, field

import numpy as np
from harness import const, random
from onnx import TensorProto


def x(*shape, low=-1, high=1, seed=0):
    return random(*shape, dtype=np.float64, low=low, high=high, seed=seed)


def positive(*shape):
    return x(*shape, low=0.5, high=2)


def ints(*values):
    return const(values, np.int64)


@dataclass
class Case:
    """One node. It is differentiated with respect to each input that is an array of floats."""

    op_type: str
    inputs: list
    options: dict = field(default_factory=dict)
    #: Whether it is also compiled with symbolic sizes.
    dynamic: bool = True


def case(op_type, *inputs, dynamic=True, **options):
    return Case(op_type, list(inputs), options, dynamic)


def conv(image, filter_, op_type="Conv", **options):
    return case(op_type, x(*image), x(*filter_), kernel_shape=filter_[2:], **options)


def attention(q, k, *mask, **options):
    return case(
        "Attention", x(*q), x(*k, seed=1), x(*k[:3], 2), *mask, opset=23, scale=0.75, **options
    )


def resize(shape, sizes, **options):
    return case("Resize", x(*shape), None, None, ints(*sizes), **options)


ROW = x(7, low=-0.9, high=0.9)
WIDE = np.array([-4.0, -2.5, -0.3, 0.4, 1.7, 3.5])
REPEATS = np.array([[2, 0, -1], [2, 1, 1]])
PLACES = np.array([[2], [0], [-1]])
HIDES_ONE_ROW = np.array([[False] * 4, [True, False, True, True], [True] * 4])

#: By `UnaryFn` and `BinaryFn`, for each that gives floats.
FUNCTIONS = {
    **{
        name: [case(name, ROW)]
        for name in [
            "Neg",
            "Abs",
            "Exp",
            "Sin",
            "Cos",
            "Tan",
            "Asin",
            "Acos",
            "Atan",
            "Sinh",
            "Cosh",
            "Tanh",
            "Asinh",
            "Atanh",
            "Erf",
        ]
    },
    **{name: [case(name, WIDE + 0.01)] for name in ["Sign", "Floor", "Ceil", "Round"]},
    **{name: [case(name, WIDE)] for name in ["Sigmoid", "Softplus", "HardSwish", "Gelu"]},
    **{name: [case(name, positive(5) + 1)] for name in ["Sqrt", "Log", "Acosh"]},
    "Expm1": [case("Elu", WIDE, alpha=0.5), case("Elu", np.zeros(2))],
    "Silu": [case("Swish", WIDE, opset=24)],
    "GeluTanh": [case("Gelu", WIDE, approximate="tanh")],
    **{
        name: [case(name, x(2, 1, 3), positive(4, 1)), case(name, x(), positive(2, 3))]
        for name in ["Add", "Sub", "Mul", "Div"]
    },
    "Pow": [case("Pow", positive(2, 3), x(3)), case("Pow", WIDE, const(3.0))],
    "Max": [case("Max", x(2, 3), x(3)), case("Max", ROW, ROW), case("Relu", WIDE)],
    "Min": [case("Min", x(2, 3), x(3)), case("Clip", WIDE, const(-1.0), const(2.0))],
    "LeakyRelu": [case("PRelu", x(2, 3), x(3)), case("LeakyRelu", WIDE)],
    "Mod": [case("Mod", WIDE, np.array([1.3]), fmod=0, opset=27)],
    "Rem": [case("Mod", WIDE, np.array([1.3]), fmod=1)],
}

RULES = {
    "Unary": FUNCTIONS["Tanh"],
    "Binary": FUNCTIONS["Mul"][:1],
    "Select": [case("Where", np.array([[True], [False]]), x(3), x(2, 3))],
    "Cast": [case("Cast", np.arange(4.0), to=TensorProto.FLOAT)],
    "Reshape": [case("Flatten", x(2, 3, 2))],
    "Transpose": [case("Transpose", x(2, 3, 4), perm=[1, 2, 0])],
    "Expand": [case("Expand", x(3, 1), ints(2, 3, 4))],
    "Tile": [case("Tile", x(2, 3, 2), ints(2, 1, 3))],
    "Slice": [
        case("Slice", x(4, 5), ints(1, 0), ints(3, -1)),
        case("Slice", x(5, 6, 3), ints(1, -1, 1), ints(9, 0, 2), ints(0, 1, 2), ints(2, -2, 1)),
        case("Slice", x(3, 2), ints(5), ints(9)),
        case("Split", x(2, 6), axis=1, num_outputs=3, outputs=3),
    ],
    "Concat": [case("Concat", x(2, 1), x(2, 3), x(2, 0), axis=1)],
    "Pad": [
        case("Pad", x(3, 4), ints(1, -1, 0, 2), x()),
        *(case("Pad", x(3, 4), ints(2, -1, 1, 2), mode=m) for m in ("edge", "reflect", "wrap")),
    ],
    "Gather": [
        case("Gather", x(3, 2), REPEATS),
        case("Gather", x(2, 3, 2), REPEATS.astype(np.int32), axis=1),
        case("Gather", x(3), np.array(1)),
    ],
    "GatherElements": [
        case("GatherElements", x(3, 3), REPEATS, axis=1),
        case("TopK", x(2, 5), ints(2), outputs=2),
        case("NegativeLogLikelihoodLoss", x(4, 3), np.array([0, 2, 1, 2]), positive(3)),
        case("SoftmaxCrossEntropyLoss", x(2, 3, 3), abs(REPEATS), ignore_index=1),
    ],
    "GatherNd": [
        case("GatherND", x(3, 2), const(PLACES)),
        case("GatherND", x(3, 3, 2), PLACES, batch_dims=1, dynamic=False),
    ],
    "ScatterElements": [
        case("ScatterElements", x(2, 3), REPEATS, x(2, 3, seed=1), axis=1, reduction=reduction)
        for reduction in ("none", "add", "max", "min")
    ],
    "ScatterNd": [
        case("ScatterND", x(3, 2), const(PLACES), x(3, 2, seed=1), reduction=reduction)
        for reduction in ("none", "add", "max")
    ],
    "Reduce": [
        *(
            case(f"Reduce{name}", x(2, 3, 2), ints(0, 2), keepdims=0)
            for name in ["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "LogSumExp"]
        ),
        case("ReduceProd", np.array([[2.0, 0, 3], [0, 0, 5]]), ints(1)),
        case("ReduceMax", np.array([1.0, 3, 3])),
        case("ReduceL2", np.zeros(3)),
        case("GlobalAveragePool", x(2, 3, 2, 2)),
        case("BatchNormalization", x(3, 2, 2), x(2), x(2), x(2), positive(2), training_mode=1),
    ],
    "Cumulative": [
        case("CumSum", x(2, 4), const(1), exclusive=flag, reverse=1 - flag) for flag in (0, 1)
    ],
    "Softmax": [case("Softmax", x(2, 3, 2), axis=1), case("LogSoftmax", x(2, 4))],
    "LayerNorm": [
        case("LayerNormalization", x(2, 2, 5), x(5), x(5, seed=1)),
        case("RMSNormalization", x(3, 4), x(4), opset=23),
        case("GroupNormalization", x(2, 4, 3), x(4), x(4, seed=1), num_groups=2),
    ],
    "MatMul": [
        case("MatMul", x(2, 3, 4), x(4, 2)),
        case("MatMul", x(2, 1, 3, 4), x(3, 4, 2)),
        case("MatMul", x(4), x(2, 4, 3)),
        case("MatMul", x(2, 0), x(0, 3)),
        case("Gemm", x(4, 3), x(2, 4), x(2), transA=1, transB=1, alpha=0.5),
        case("Einsum", x(2, 3, 4), x(2, 5, 4), equation="bik,bjk->bji"),
    ],
    "Attention": [
        attention((2, 2, 3, 4), (2, 2, 4, 4), x(3, 4)),
        attention((1, 4, 3, 2), (1, 2, 3, 2), is_causal=1),
        attention((1, 2, 3, 2), (1, 1, 4, 2), HIDES_ONE_ROW),
    ],
    "Conv": [
        case("Conv", x(2, 2, 4, 5), x(3, 2, 3, 3), x(3), kernel_shape=[3, 3], pads=[1, 1, 1, 1]),
        conv((1, 4, 6, 7), (6, 2, 2, 3), group=2, strides=[2, 3], pads=[0, 2, 1, 0]),
        conv((2, 3, 7, 5), (3, 1, 3, 2), group=3, strides=[2, 1], dilations=[2, 3]),
        conv((1, 2, 6, 6), (2, 2, 1, 1), strides=[2, 4], pads=[2, 0, 3, 0]),
        conv((2, 2, 7), (4, 1, 3), group=2, strides=[2], auto_pad="SAME_UPPER"),
        conv((1, 1, 3, 4, 3), (2, 1, 2, 2, 2), strides=[1, 2, 1]),
        conv((1, 4, 3, 3), (4, 1, 3, 2), "ConvTranspose", group=2, strides=[2, 3], pads=[1] * 4),
        conv((2, 2, 4), (2, 3, 3), "ConvTranspose", strides=[2], dilations=[2], output_padding=[1]),
    ],
    "Pool": [
        case("MaxPool", x(2, 2, 4, 5), kernel_shape=[2, 2], strides=[2, 2]),
        case("MaxPool", x(1, 2, 6, 5), kernel_shape=[3, 2], pads=[1] * 4, dilations=[1, 2]),
        case("MaxPool", x(1, 2, 6), kernel_shape=[3], strides=[2], ceil_mode=1),
        case("MaxPool", x(1, 2, 3, 3, 3), kernel_shape=[2, 2, 2]),
        *(
            case(
                "AveragePool",
                x(1, 2, 5, 6),
                kernel_shape=[3, 3],
                strides=[2, 2],
                pads=[1, 0, 1, 1],
                ceil_mode=1,
                count_include_pad=flag,
            )
            for flag in (0, 1)
        ),
        case("LRN", x(2, 4, 2, 2), size=3, alpha=0.5),
    ],
    "Resample": [
        resize((1, 2, 3, 2), (1, 2, 5, 4)),
        resize((1, 2, 3, 5), (1, 2, 5, 2), mode="linear", antialias=1),
        resize((1, 1, 4, 3), (1, 1, 6, 3), mode="cubic"),
    ],
    "Distance": [
        case(f"L{p}Distance", x(3, 4), x(2, 4), domain="ai.graphcore", opset=1) for p in (1, 2)
    ],
}

#: Ops that have no rule, and take their gradient from their decomposition.
DECOMPOSED = {
    "InstanceNorm": [case("InstanceNormalization", x(2, 2, 3, 2), x(2), x(2, seed=1))],
}
