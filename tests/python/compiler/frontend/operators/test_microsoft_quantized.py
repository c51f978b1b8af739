import numpy as np
import pytest
from harness import assert_same, check_op, const, op_model, random, run, run_onnxruntime

DOMAIN = "com.microsoft"
pytestmark = pytest.mark.parametrize("dtype", [np.uint8, np.int8])


def grid(dtype, scale, zero_point=3):
    return [const(scale, np.float32), const(np.iinfo(dtype).min + 128 + zero_point, dtype)]


def operand(dtype, *shape, scale=0.0213, seed=0):
    limits = np.iinfo(dtype)
    values = random(*shape, dtype=dtype, low=limits.min, high=limits.max + 1, seed=seed)
    return [values, *grid(dtype, scale, seed)]


def check_quantized(op_type, inputs, **attributes):
    check_op(op_type, inputs, domain=DOMAIN, dynamic=True, **attributes)


@pytest.mark.parametrize("op_type", ["QLinearAdd", "QLinearMul"])
def test_arithmetic_broadcasts(op_type, dtype):
    second = operand(dtype, 3, 1, scale=0.0171, seed=1)
    check_quantized(op_type, [*operand(dtype, 2, 3, 4), *second, *grid(dtype, 0.0307)])


@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [
        ("QLinearSigmoid", {}),
        ("QLinearLeakyRelu", {"alpha": 0.1}),
        ("QLinearGlobalAveragePool", {}),
        ("QLinearGlobalAveragePool", {"channels_last": 1}),
        ("QLinearAveragePool", {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "strides": [2, 1]}),
        ("QLinearAveragePool", {"kernel_shape": [3, 2], "channels_last": 1}),
    ],
)
def test_one_operand(op_type, attributes, dtype):
    check_quantized(op_type, [*operand(dtype, 2, 3, 4, 5), *grid(dtype, 0.0113)], **attributes)


@pytest.mark.parametrize("version", [11, 13])
def test_softmax_has_the_meaning_of_the_opset_that_it_names(version, dtype):
    inputs = [*operand(dtype, 2, 3, 4), *grid(dtype, 1 / 256, -128)]
    model, feeds = op_model("QLinearSoftmax", inputs, domain=DOMAIN, axis=1)
    model.graph.node[0].attribute.add(name="opset", i=version, type="INT")
    assert_same(run(model, feeds), run_onnxruntime(model, feeds))


def test_concat_and_where_bring_operands_to_one_scale(dtype):
    parts = [*operand(dtype, 2, 3), *operand(dtype, 2, 3, scale=0.0171, seed=1)]
    check_quantized("QLinearConcat", [*grid(dtype, 0.0307), *parts], axis=-1)
    check_quantized("QLinearWhere", [random(2, 3) > 0, *parts, *grid(dtype, 0.0307)])


@pytest.mark.parametrize("is_quantized", [False, True])
def test_gemm_with_a_scale_for_each_column(is_quantized, dtype):
    weights = const(random(5, 4, dtype=np.int8, low=-60, high=60))
    columns = [weights, const(random(5, low=0.01, high=0.02)), const(np.zeros(5, np.int8))]
    bias = const(random(5, dtype=np.int32, low=-999, high=999))
    inputs = [*operand(dtype, 3, 4), *columns, bias, *(grid(dtype, 0.0307) if is_quantized else [])]
    check_quantized("QGemm", inputs, transB=1, alpha=0.5)


def column_weights(dtype, depth, columns):
    """Small enough that ONNX Runtime's sums of pairs cannot saturate."""
    values = random(depth, columns, dtype=dtype, low=0, high=64)
    zero_points = random(columns, dtype=dtype, low=28, high=36)
    return const(values), const(random(columns, low=0.002, high=0.004)), const(zero_points)


def test_products_with_real_results(dtype):
    weights, scales, zero_points = column_weights(dtype, 20, 6)
    inputs = [random(2, 3, 20), weights, scales, zero_points, const(random(6))]
    check_quantized("DynamicQuantizeMatMul", inputs)
    a, scale, zero_point = operand(dtype, 2, 3, 20)
    check_quantized("MatMulIntegerToFloat", [a, weights, scale, scales, zero_point, zero_points])


@pytest.mark.parametrize("per_column", [False, True])
def test_lstm_is_the_float_one_of_its_real_weights(dtype, per_column):
    x, bias, state = random(5, 2, 6), const(random(2, 32)), random(2, 2, 4)
    shape = (2, 16) if per_column else (2,)
    stored, grids, real = [], [], []
    for depth in (6, 4):
        zero = 0 if dtype == np.int8 else 30
        values = random(2, depth, 16, dtype=dtype, low=zero - 30, high=zero + 30, seed=depth)
        scales = random(*shape, low=0.01, high=0.02, seed=depth)
        stored.append(const(values))
        grids += [const(scales), const(np.full(shape, zero, dtype))]
        weights = (values.astype(np.float32) - zero) * scales.reshape(2, 1, -1)
        real.append(const(weights.transpose(0, 2, 1)))
    rest = [bias, None, state, state, None]
    options = {"outputs": 3, "hidden_size": 4, "direction": "bidirectional"}
    model, feeds = op_model(
        "DynamicQuantizeLSTM", [x, *stored, *rest, *grids], domain=DOMAIN, **options
    )
    in_float = run_onnxruntime(*op_model("LSTM", [x, *real, *rest], **options))
    for backend in ("cpu", "reference"):
        assert_same(run(model, feeds, backend=backend), in_float)
    for name, rounded in run_onnxruntime(model, feeds).items():
        np.testing.assert_allclose(rounded, in_float[name], atol=0.01)


def test_attention(dtype):
    x, scale, zero_point = operand(np.uint8, 2, 5, 8)
    weights, scales, zero_points = column_weights(dtype, 8, 24)
    inputs = [x, weights, const(random(24)), scale, scales, np.int32([5, 3]), zero_point]
    check_quantized("QAttention", [*inputs, zero_points], num_heads=2)


def test_embedding_and_layer_norm(dtype):
    shapes = [(30, 8), (6, 8), (2, 8), (8,), (8,)]
    parts = [operand(dtype, *shape, seed=seed) for seed, shape in enumerate(shapes)]
    tables, scales, zero_points = zip(*parts, strict=True)
    words, segments = (random(2, 5, dtype=np.int32, low=0, high=high) for high in (30, 2))
    inputs = [words, segments, *map(const, tables), np.ones_like(words), *scales, *zero_points]
    check_quantized("QEmbedLayerNormalization", inputs, outputs=2, epsilon=1e-5)
