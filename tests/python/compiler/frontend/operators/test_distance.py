"""The pairwise distances of `ai.graphcore`, CDist, and the patterns that stand for them."""

import numpy as np
import pytest
import tensorkiln as tk
from harness import assert_op_refused, check, check_op, make_model, node, random

GRAPHCORE = "ai.graphcore"
F = np.float32
A = random(21, 40)
B = random(35, 40)
G = random(21, 35)


def expected(order, a, b, g):
    """The distances and both gradients, computed in float64."""
    differences = a.astype(float)[:, None] - b.astype(float)
    d = np.linalg.norm(differences, order, axis=2)
    slopes = np.sign(differences) if order == 1 else differences / np.where(d, d, 1)[..., None]
    terms = g.astype(float)[..., None] * slopes
    return tuple(x.astype(a.dtype) for x in (d, terms.sum(1), -terms.sum(0)))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.float64])
@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize(("m", "n", "k"), [(21, 35, 40), (70, 67, 75)])
def test_distances_and_gradients(order, dtype, m, n, k):
    a, b, g = random(m, k, dtype=dtype), random(n, k, dtype=dtype), random(m, n, dtype=dtype)
    b[:3] = a[:3]
    d, da, db = expected(order, a, b, g)
    options = {"domain": GRAPHCORE, "root_path": "/ignored", "dynamic": True}
    check_op(f"L{order}Distance", [a, b], d, **options)
    check_op(f"L{order}DistanceGrad", [g, a, b, d][: 2 + order], (da, db), **options)


def test_nan_has_no_l1_slope():
    inputs = [F([[2]]), F([[np.nan, 1]]), F([[0, 0]])]
    check_op("L1DistanceGrad", inputs, (F([[0, 2]]), F([[0, -2]])), domain=GRAPHCORE)


@pytest.mark.parametrize("order", [1, 2])
def test_float16_is_summed_in_float32(order):
    # A float16 sum of ones stops growing at 2048.
    a, b = np.ones((2, 4096), np.float16), np.zeros((3, 4096), np.float16)
    d = np.full((2, 3), 4096 ** (1 / order), np.float16)
    check_op(f"L{order}Distance", [a, b], d, domain=GRAPHCORE, rtol=0, atol=0)


@pytest.mark.parametrize(("m", "n", "k"), [(0, 3, 4), (3, 0, 4), (2, 3, 0)])
def test_empty_operands(m, n, k):
    a, b, g = random(m, k), random(n, k), random(m, n)
    d, da, db = np.zeros((m, n), F), np.zeros_like(a), np.zeros_like(b)
    options = {"domain": GRAPHCORE, "dynamic": True}
    for order in (1, 2):
        check_op(f"L{order}Distance", [a, b], d, **options)
        check_op(f"L{order}DistanceGrad", [g, a, b, d][: 2 + order], (da, db), **options)


def test_nearly_equal_rows_far_from_the_origin():
    a = A * 1000 + 5000
    b = np.concatenate([a + random(21, 40, seed=1) / 100, B * 1000])
    d = expected(2, a, b, np.ones((21, 56)))[0]
    check_op("L2Distance", [a, b], d, domain=GRAPHCORE, rtol=2e-6, atol=0)


@pytest.mark.parametrize("attributes", [{}, {"metric": "euclidean"}, {"metric": "sqeuclidean"}])
def test_cdist(attributes):
    d = expected(2, A, B, G)[0]
    squared = attributes.get("metric") != "euclidean"
    check_op("CDist", [A, B], d * d if squared else d, domain="com.microsoft", **attributes)


@pytest.mark.parametrize(
    ("op_type", "inputs", "dynamic", "message"),
    [
        ("L1Distance", [A[None], B], False, r"\[1, 21, 40\] and \[35, 40\]"),
        ("L2Distance", [A, B[0]], False, r"\[21, 40\] and \[40\]"),
        ("L1Distance", [A, B[:, :7]], False, r"\[21, 40\] and \[35, 7\]"),
        ("L2Distance", [A, B[:, :7]], True, r"row lengths.*40.*7"),
        ("L1DistanceGrad", [G.T, A, B], False, r"gradient, \[35, 21\].*\[21, 35\]"),
        ("L2DistanceGrad", [G, A, B, G[0]], False, r"distance matrix.*\[35\].*\[21, 35\]"),
        ("L2DistanceGrad", [G, A, B], False, "input 3"),
        ("L1Distance", [A, B.astype(np.float16)], False, "float32.*float16"),
        ("L1Distance", [A.astype(np.int32), B.astype(np.int32)], False, "int32"),
    ],
)
def test_refusals(op_type, inputs, dynamic, message):
    assert_op_refused(op_type, inputs, message, domain=GRAPHCORE, dynamic=dynamic)


CONSTANTS = {
    "zero": [0],
    "one": [1],
    "last": [-1],
    "two": F(2),
    "half": F(0.5),
    "minus_two": F(-2),
    "nought": F(0),
}
SUBTRACT = [node("Unsqueeze", "a one", "rows"), node("Sub", "rows b", "s")]
SQUARES = [node("Pow", "s two", "p"), node("ReduceSum", "p last", "t", keepdims=0)]


def kernels_of(nodes, inputs=None, feeds=None):
    """Checks each backend against ONNX Runtime, and lists the kernels that `cpu` runs."""
    feeds = feeds or {"a": A, "b": B}
    model = make_model(nodes, inputs or feeds, "y", CONSTANTS)
    check(model, feeds)
    return [layer.kernel for layer in tk.compile(model).layers]


def expansion():
    """`torch.cdist`, as the dynamo exporter gives it."""
    nodes = []
    for x in "ab":
        nodes += [
            node("Pow", f"{x} two", f"{x}_squares"),
            node("ReduceSum", f"{x}_squares last", f"{x}_length"),
            node("Shape", f"{x}_length", f"{x}_shape"),
            node("ConstantOfShape", f"{x}_shape", f"{x}_ones", value=np.ones(1, F)),
        ]
    return [
        *nodes,
        node("Mul", "a minus_two", "scaled"),
        node("Concat", "scaled a_length a_ones", "left", axis=-1),
        node("Concat", "b b_ones b_length", "right", axis=-1),
        node("Transpose", "right", "columns"),
        node("MatMul", "left columns", "product"),
        node("Clip", "product nought", "clipped"),
        node("Sqrt", "clipped", "y"),
    ]


PATTERNS = {
    "abs": [*SUBTRACT, node("Abs", "s", "p"), node("ReduceSum", "p last", "y", keepdims=0)],
    "l1": [*SUBTRACT, node("ReduceL1", "s last", "y")],
    "l2": [*SUBTRACT, node("ReduceL2", "s last", "y", keepdims=0)],
    "squares": [*SUBTRACT, node("ReduceSumSquare", "s last", "y")],
    "sqrt": [*SUBTRACT, *SQUARES, node("Sqrt", "t", "y")],
    "half power": [*SUBTRACT, *SQUARES, node("Pow", "t half", "y")],
    "reversed": [SUBTRACT[0], node("Sub", "b rows", "s"), node("ReduceL2", "s last", "y")],
    "expansion": expansion(),
}


@pytest.mark.parametrize("is_dynamic", [False, True])
@pytest.mark.parametrize("name", PATTERNS)
def test_exported_patterns_become_one_instruction(name, is_dynamic):
    inputs = {"a": ("float32", ["m", 40]), "b": ("float32", ["n", 40])} if is_dynamic else None
    assert kernels_of(PATTERNS[name], inputs) == ["distance"]


@pytest.mark.parametrize(
    ("a_shape", "b_shape", "axis", "is_recognized"),
    [
        ((2, 3, 1, 5), (4, 5), -1, True),
        ((2, 1, 3, 5), (4, 1, 5), -1, True),
        ((3, 5, 1), (5, 4), 1, True),
        ((3, 1, 1), (4, 5), -1, True),
        ((2, 3, 1, 5), (2, 1, 4, 5), -1, False),
        ((3, 5), (3, 5), -1, False),
        ((3, 1, 5), (4, 5), 0, False),
    ],
)
def test_axes_of_the_broadcast(a_shape, b_shape, axis, is_recognized):
    nodes = [
        node("Constant", [], "axis", value=np.array([axis])),
        node("Sub", "a b", "s"),
        node("ReduceL2", "s axis", "y"),
    ]
    kernels = kernels_of(nodes, feeds={"a": random(*a_shape), "b": random(*b_shape, seed=1)})
    assert ("distance" in kernels) == is_recognized


def test_a_product_that_only_resembles_the_expansion_stays():
    nodes = expansion()
    nodes[8] = node("Mul", "a half", "scaled")
    assert "distance" not in kernels_of(nodes)
