"""GPU kernels and the cpu's against the portable ones, on both sides of a GPU's tiles and teams.

These add to the cases in operators/, which check every backend. Sizes are dynamic wherever they can
be. Every model must run wholly on the device.
"""

import itertools

import numpy as np
import pytest
import tensorkiln as tk
from decoders import Decoder, prompt
from harness import assert_same, const, make_model, node, op_model, random, run
from onnx import helper

F, H = np.float32, np.float16
INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64]


@pytest.fixture
def check(gpu):
    def compare(model, feeds, **tolerances):
        package = tk.compile(model, backend=gpu)
        assert [partition.backend for partition in package.partitions] == [gpu]
        expected = run(model, feeds, "reference")
        assert_same(tk.Runner(package).run(feeds), expected, label=gpu, **tolerances)
        assert_same(run(model, feeds, "cpu"), expected, label="cpu", **tolerances)
        return [layer.kernel for layer in package.layers]

    return compare


@pytest.fixture
def check_op(check):
    def compare(op_type, inputs, *, rtol=None, atol=None, **arguments):
        arguments.setdefault("dynamic", True)
        return check(*op_model(op_type, inputs, **arguments), rtol=rtol, atol=atol)

    return compare


GRAPHCORE = {"domain": "ai.graphcore"}
X = random(4, 4)


@pytest.mark.parametrize(
    ("op_type", "inputs", "arguments"),
    [
        ("MatMul", [X, X], {}),
        ("ReduceMean", [random(3, 4, 5), const([0, 2])], {}),
        ("QuantizeLinear", [X, const(X[:, :2])], {"block_size": 2}),
        ("DequantizeLinear", [X.astype(np.int8), const(X[0])], {}),
        ("L1Distance", [X, X], GRAPHCORE),
        ("L2DistanceGrad", [X, X, X, X], GRAPHCORE | {"outputs": 2}),
    ],
)
def test_what_only_operators_check_does_not_fall_back_to_the_cpu(gpu, op_type, inputs, arguments):
    package = tk.compile(op_model(op_type, inputs, dynamic=True, **arguments)[0], backend=gpu)
    assert [partition.backend for partition in package.partitions] == [gpu]


@pytest.mark.parametrize("left", [0, 1])
@pytest.mark.parametrize("right", [0, 1])
def test_a_product_reads_through_transposes(check_op, left, right):
    a, b = random(70, 19), random(19, 67)
    inputs = [a.T.copy() if left else a, b.T.copy() if right else b, const(random(67))]
    assert check_op("Gemm", inputs, transA=left, transB=right) == ["gpu.matmul"]


@pytest.mark.parametrize("dtype", [F, H])
def test_a_whole_epilogue_is_one_kernel(check, dtype):
    nodes = [
        node("MatMul", "x w", "a"),
        node("Add", "a bias", "b"),
        node("Add", "b skip", "c"),
        node("Clip", "c low high", "d"),
        node("Tanh", "d", "y"),
    ]
    feeds = {"x": random(2, 40, 20, dtype=dtype), "skip": random(2, 40, 70, dtype=dtype)}
    feeds["x"][0, 0, 0] = np.nan
    constants = {"w": random(20, 70), "bias": random(70), "low": F(-1), "high": F(2)}
    model = make_model(nodes, feeds, "y", {k: v.astype(dtype) for k, v in constants.items()})
    assert check(model, feeds, atol=4e-3 if dtype is H else None) == ["gpu.matmul"]


@pytest.mark.parametrize(
    ("x", "w", "attributes"),
    [
        ((2, 3, 13, 12), (70, 3, 7, 7), {"strides": [2, 2], "pads": [3, 3, 3, 3]}),
        ((1, 37, 9, 8), (16, 37, 1, 1), {}),
        ((1, 10, 9, 11), (40, 5, 3, 2), {"group": 2, "dilations": [2, 3], "pads": [0, 1, 2, 4]}),
        ((3, 4, 30), (17, 4, 5), {"strides": [3], "auto_pad": "SAME_LOWER"}),
        ((2, 19, 8, 7), (19, 1, 3, 3), {"group": 19, "strides": [2, 1], "pads": [1, 1, 1, 1]}),
        ((1, 6, 5, 5), (12, 2, 2, 3), {"group": 3, "dilations": [2, 1], "pads": [3, 0, 0, 1]}),
        ((1, 5, 20), (10, 1, 3), {"group": 5}),
        ((2, 3, 5, 6, 7), (18, 3, 3, 2, 3), {"strides": [2, 1, 2], "pads": [1, 0, 1, 1, 1, 0]}),
        ((1, 4, 5, 4, 6), (4, 1, 2, 3, 3), {"group": 4, "dilations": [2, 1, 2]}),
    ],
)
def test_convolutions(check_op, x, w, attributes):
    inputs = [random(*x), const(random(*w)), const(random(w[0]))]
    assert "gpu.conv" in check_op("Conv", inputs, **attributes)


@pytest.mark.parametrize(
    ("x", "w", "attributes"),
    [
        ((2, 5, 6, 7), (5, 18, 2, 2), {"strides": [2, 2]}),
        ((1, 6, 5, 4), (6, 2, 3, 4), {"strides": [2, 3], "pads": [1, 0, 1, 2], "group": 2}),
        ((1, 3, 3, 4, 3), (3, 4, 3, 2, 2), {"strides": [2, 2, 2], "output_padding": [1, 0, 0]}),
    ],
)
def test_transposed_convolutions(check_op, x, w, attributes):
    assert "gpu.conv" in check_op("ConvTranspose", [random(*x), const(random(*w))], **attributes)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("transform", ["half_pixel", "align_corners", "asymmetric"])
def test_resize(check_op, mode, transform):
    x, how = random(2, 3, 9, 11), {"mode": mode, "coordinate_transformation_mode": transform}
    check_op("Resize", [x, None, const([1, 1, 2.5, 0.6], F)], dynamic=(), **how)
    check_op("Resize", [x, None, None, const([2, 3, 4, 30])], antialias=mode != "nearest", **how)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_grid_sample(check_op, mode, padding):
    inputs = [random(2, 3, 6, 7), random(2, 20, 15, 2, low=-2, high=2)]
    for corners in (0, 1):
        check_op("GridSample", inputs, mode=mode, padding_mode=padding, align_corners=corners)


@pytest.mark.parametrize(
    ("shape", "axis", "k"), [((3, 1), 1, 1), ((2, 999), 1, 37), ((70, 3), 0, 70)]
)
@pytest.mark.parametrize("dtype", [F, np.int64])
def test_top_k_keeps_ties_in_order(check_op, shape, axis, k, dtype):
    x = np.round(20 * random(*shape)).astype(dtype)
    for largest in (0, 1):
        check_op("TopK", [x, const([k])], outputs=2, axis=axis, largest=largest)


@pytest.mark.parametrize("reduction", ["none", "add", "mul", "max", "min"])
def test_scatters_apply_updates_in_their_order(check_op, reduction):
    x, places = random(4, 9, 3), random(4, 40, 3, dtype=np.int64, low=-9, high=9)
    check_op("ScatterElements", [x, places, random(4, 40, 3)], axis=1, reduction=reduction)
    rows = random(300, 2, dtype=np.int64, low=-4, high=4)
    check_op("ScatterND", [x, rows, random(300, 3)], reduction=reduction, dynamic=())


@pytest.mark.parametrize(
    ("shape", "axis"), [((3, 1), 1), ((2, 1500), 1), ((70, 3), 0), ((4, 0), 1)]
)
@pytest.mark.parametrize("dtype", [F, np.int64])
def test_cumulative_sums(check_op, shape, axis, dtype):
    x = random(*shape, dtype=dtype, low=0, high=9)
    for exclusive, reverse in itertools.product((0, 1), (0, 1)):
        check_op("CumSum", [x, const(axis)], exclusive=exclusive, reverse=reverse)


@pytest.mark.parametrize("rows", [1, 70])
@pytest.mark.parametrize("activations", [None, "dynamic"])
def test_int4_weights_stay_packed(gpu, rows, activations):
    model, feeds = op_model("MatMul", [random(rows, 128), const(random(128, 70))], dynamic=True)
    options = tk.QuantizeOptions(
        weights="int4", **({"activations": activations} if activations else {})
    )
    package = tk.compile(model, backend=gpu, quantize=options)
    assert [layer.kernel for layer in package.layers] == ["gpu.block_matmul"]
    expected = run(model, feeds, "reference", quantize=options)
    assert_same(tk.Runner(package).run(feeds), expected, atol=1e-4)


@pytest.mark.parametrize("cache_type", ["float32", "float16"])
def test_attention_over_a_cache_of_two_pages(gpu, cache_type):
    packages = [tk.compile(Decoder("grouped").model(), backend=each) for each in (gpu, "cpu")]
    logits = [tk.Generator(each, cache_type=cache_type).logits(prompt(35)) for each in packages]
    assert_same(*logits, atol=1e-2)


def test_long_sums_do_not_drift(gpu):
    image = np.full((1, 1, 1080, 1920), 0.7, F)
    for op, inputs in [
        ("GlobalAveragePool", [image]),
        ("ReduceMean", [image.reshape(-1, 2), const([0])]),
        ("MatMul", [image.reshape(1, -1)[:, :200_000], np.full((200_000, 1), 5e-6, F)]),
    ]:
        (y,) = run(*op_model(op, inputs), gpu).values()
        np.testing.assert_allclose(y, 0.7, rtol=2e-5 if op == "MatMul" else 1e-6, err_msg=op)


def test_a_filter_may_be_an_input(check_op):
    check_op("Conv", [random(1, 3, 6, 6), random(16, 3, 3, 3)], dynamic="x0")


@pytest.mark.parametrize(
    ("op", "attributes"),
    [("MaxPool", {}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": 1})],
)
def test_pools(check_op, op, attributes):
    x = random(2, 19, 11, 12, low=-2)
    x[1, 3, 4, 5] = np.nan
    window = {"kernel_shape": [3, 2], "strides": [2, 3], "pads": [1, 0, 2, 1], "ceil_mode": 1}
    check_op(op, [x], **window, **attributes)
    check_op(op, [x], **window, **attributes, dilations=[2, 3])
    check_op(op, [x[:, :, 4]], kernel_shape=[4], pads=[2, 1], **attributes)
    check_op(op, [x[None]], kernel_shape=[3, 2, 2], pads=[1, 0, 1, 1, 1, 0], **attributes)


@pytest.mark.parametrize(
    ("queries", "keys", "depth", "width"), [(1, 1, 1, 1), (70, 150, 20, 8), (5, 64, 32, 70)]
)
@pytest.mark.parametrize("causal", [0, 1])
def test_attention(check_op, queries, keys, depth, width, causal):
    q, k, v = random(2, 4, queries, depth), random(2, 2, keys, depth), random(2, 2, keys, width)
    assert "gpu.attention" in check_op("Attention", [4 * q, k, v], opset=23, is_causal=causal)


def test_attention_with_masked_tiles_and_rows(check_op):
    q, k, v = random(2, 2, 3, 8), random(2, 2, 140, 8), random(2, 2, 140, 8, seed=1)
    mask = random(2, 1, 3, 140)
    mask[0, 0, 0, :70] = mask[0, 0, 1, 60:] = mask[1, 0, 2] = -np.inf
    check_op("Attention", [q, k, v, mask], opset=23)


LINES = [((3, 1), 1), ((300, 5), 1), ((2, 1500), 1), ((70, 3), 0), ((2, 37, 45), 1), ((4, 0), 1)]


@pytest.mark.parametrize(("shape", "axis"), LINES)
def test_lines(check_op, shape, axis):
    x = random(*shape, low=0.9, high=1.1)
    for op in ("ReduceSum", "ReduceMean", "ReduceProd", "ReduceMax", "ReduceMin"):
        check_op(op, [x, const([axis])])
    check_op("ReduceSum", [random(*shape, dtype=np.int64, high=2**62), const([axis])])
    check_op("ReduceMax", [random(*shape, dtype=np.int64, low=-9), const([axis])])
    for op in ("Softmax", "LogSoftmax"):
        check_op(op, [100 * x], axis=axis)


@pytest.mark.parametrize(("shape", "axis"), LINES[:-1])
def test_extremes_break_ties_and_prefer_nan(check_op, shape, axis):
    x = np.round(3 * random(*shape))
    x.flat[1::97] = np.nan
    for op, last in itertools.product(("ArgMax", "ArgMin"), (0, 1)):
        check_op(op, [x], axis=axis, select_last_index=last)


@pytest.mark.parametrize("length", [1, 7, 384, 1100])
def test_norms(check_op, length):
    x, gain, bias = random(5, length, low=9, high=11), random(length), random(length, seed=1)
    check_op("LayerNormalization", [x, const(gain), const(bias)], atol=1e-4)
    check_op("RMSNormalization", [x, const(gain)], opset=23)
    check_op("InstanceNormalization", [random(2, 5, length), const(random(5)), const(random(5))])


@pytest.mark.parametrize("dtype", [np.bool_, H, F, np.int64])
def test_movement(check_op, dtype):
    x = (random(2, 35, 9, 40) * 50).astype(np.int64).astype(dtype)
    for perm in [(0, 2, 3, 1), (3, 0, 2, 1), (0, 2, 1, 3), (1, 2, 3, 0)]:
        check_op("Transpose", [x], perm=perm)
    check_op("Slice", [x, const([30, 1]), const([2, 38]), const([1, 3]), const([-3, 5])])
    check_op("Concat", [x, x[:, :, :0], x[:, :, :4]], axis=2)
    check_op("Expand", [x[:, :1, :, :1], const([3, 2, 5, 9, 4])])
    check_op("Tile", [x[:, :3], const([2, 3, 1, 2])])
    check_op("Where", [random(9, 1) > 0, x, x[:1, :1]])
    for mode in ("constant", "edge", "reflect", "wrap"):
        check_op("Pad", [x[:, :3], const([0, 7, -2, 1, 1, 2, 3, -5])], mode=mode)


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_gathers(check_op, index_type):
    x = random(3, 5, 7)

    def indices(*shape):
        return random(*shape, dtype=index_type, low=-5, high=5)

    check_op("Gather", [x, indices(2, 40)], axis=1)
    check_op("GatherElements", [x, indices(2, 9, 6)], axis=1)
    check_op("GatherND", [x, indices(3, 4, 2).astype(np.int64)], batch_dims=1, dynamic="x0")


def fan_out(op_types, inputs):
    """A model with one output for each (op type, attributes), all of the same inputs."""
    feeds = {f"x{i}": x for i, x in enumerate(inputs)}
    nodes = [node(op, feeds, f"y{i}", **attributes) for i, (op, attributes) in enumerate(op_types)]
    return make_model(nodes, feeds, [n.output[0] for n in nodes]), feeds


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_arithmetic_wraps_as_on_the_host(check, dtype):
    limits = np.iinfo(dtype)
    x = np.array([limits.min, limits.max, 0, 1, 2, 7, 64, -1, -3]).astype(dtype)
    ops = "Add Sub Mul Div Pow Max Min Mod BitwiseAnd BitwiseOr BitwiseXor Equal Less LessOrEqual"
    binary = [(op, {}) for op in ops.split()] + [("Mod", {"fmod": 1})]
    binary += [("BitShift", {"direction": direction}) for direction in ("LEFT", "RIGHT")]
    check(*fan_out(binary, [x[:, None], x]))
    check(*fan_out([(op, {}) for op in ("Neg", "Abs", "Sign", "BitwiseNot")], [x]))


def test_comparisons_and_logic(check):
    x = F([np.nan, -np.inf, -2.5, -0.0, 0, 1, 3, np.inf])
    ops = [("Equal", {}), ("Less", {}), ("GreaterOrEqual", {}), ("Mod", {"fmod": 1})]
    check(*fan_out(ops, [x[:, None], x]))
    check(*fan_out([("IsNaN", {})], [x]))
    truths = np.array([False, True])
    check(*fan_out([(op, {}) for op in ("And", "Or", "Xor")], [truths[:, None], truths]))
    check(*fan_out([("Not", {})], [truths]))


@pytest.mark.parametrize("source", [F, H, np.bool_, *INTEGERS])
def test_casts_round_and_wrap_as_on_the_host(check, source):
    if source in (F, H):
        with np.errstate(over="ignore"):
            x = F([np.nan, np.inf, -1e30, 3e9, 65520, 2049, 1e-7, -0.0, 0.5, -1.9]).astype(source)
    else:
        x = np.int64([0, 1, -1, 300, 2049, 70000, 2**24 + 1, 2**62 + 2**38 + 1]).astype(source)
    types = [helper.np_dtype_to_tensor_dtype(np.dtype(t)) for t in (F, H, np.bool_, *INTEGERS)]
    check(*fan_out([("Cast", {"to": to}) for to in types], [x]), rtol=0, atol=0)


@pytest.mark.parametrize(
    "functions",
    [
        "Neg Abs Sign Floor Ceil Round Sqrt Exp",
        "Log Sin Cos Tan Asin Acos Atan Sinh",
        "Cosh Tanh Asinh Acosh Atanh Erf Sigmoid Softplus",
        "HardSwish Gelu GeluTanh Swish Relu LeakyRelu",
    ],
)
def test_functions(check, functions):
    """Each has an input of its own and their sum is one program, which builds one kernel."""
    names = functions.split()
    feeds = {name: random(500, low=-6, high=6, seed=len(name)) for name in names}
    feeds |= {n: random(500, low=0.1, high=0.9) for n in {"Asin", "Acos", "Atanh"} & set(names)}
    feeds |= {n: random(500, low=1, high=9) for n in {"Sqrt", "Log", "Acosh"} & set(names)}
    nodes = [
        node("Gelu", name, f"{name}_y", approximate="tanh")
        if name == "GeluTanh"
        else node(name, name, f"{name}_y")
        for name in names
    ]
    nodes.append(node("Sum", [f"{name}_y" for name in names], "y"))
    assert check(make_model(nodes, feeds, "y", opset=24), feeds, atol=1e-4) == ["gpu.elementwise"]


def test_a_program_broadcasts_and_keeps_nan(check):
    steps = [("Sub", "a b", "c"), ("Div", "c b", "d"), ("Max", "d a", "e"), ("Min", "e b", "f")]
    steps += [("Mul", "f a", "g"), ("Pow", "g p", "y")]
    feeds = {"a": random(3, 1, 50), "b": random(1, 4, 50), "p": F([[2], [3], [-1], [0.5]])}
    feeds["a"][0, 0, 0] = feeds["b"][0, 0, 1] = np.nan
    model = make_model([node(*step) for step in steps], feeds, "y")
    assert check(model, feeds) == ["gpu.elementwise"]


def test_float16_stays_in_memory_and_is_summed_in_float32(check):
    nodes = [
        node("Conv", "x w", "a", pads=[1, 1, 1, 1]),
        node("MaxPool", "a", "b", kernel_shape=[2, 2]),
        node("ReduceSum", "ones", "count", keepdims=0),
    ]
    feeds = {"x": random(1, 8, 6, 6, dtype=H), "ones": np.ones(4096, H)}
    model = make_model(nodes, feeds, "b count", {"w": random(16, 8, 3, 3, dtype=H)})
    assert "cast" not in check(model, feeds)


def test_sizes_become_tensors_on_the_device(check):
    nodes = [node("Shape", "x", "shape"), node("Size", "x", "n"), node("Range", "zero n one", "y")]
    feeds = {"x": random(3, 100)}
    check(make_model(nodes, feeds, "shape y", {"zero": 0, "one": 1}, dynamic=True), feeds)
