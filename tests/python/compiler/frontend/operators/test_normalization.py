import numpy as np
import pytest
from harness import assert_op_refused, check_op, const, random

both_ways = pytest.mark.parametrize("dynamic", [False, True])


def batch_norm_inputs(x, *shape):
    parameters = [random(*shape, seed=i) for i in range(3)] + [random(*shape, low=0.5, high=2)]
    return [x, *map(const, parameters)]


@both_ways
@pytest.mark.parametrize("shape", [(4, 3), (2, 3, 5), (2, 3, 2, 4), (0, 3, 2)])
def test_batch_normalization(shape, dynamic):
    check_op("BatchNormalization", batch_norm_inputs(random(*shape), 3), dynamic=dynamic)


def test_batch_normalization_for_each_activation():
    inputs = batch_norm_inputs(random(2, 3, 4), 3, 4)
    check_op("BatchNormalization", inputs, opset=7, spatial=0)


@pytest.mark.parametrize("variance", [1e-4, 0.3], ids=["overflowing", "rounding"])
def test_half_batch_normalization_far_from_zero(variance):
    x = np.float16([[999], [1000], [1000.5]])
    gain, bias, mean, variance = (np.float16([value]) for value in (1, 0.25, 1000, variance))
    expected = (np.float64(x) - 1000) / np.sqrt(np.float64(variance) + 1e-5) + 0.25
    inputs = [x, *map(const, (gain, bias, mean, variance))]
    check_op("BatchNormalization", inputs, np.float16(expected))


def test_old_batch_normalization_trains_if_it_has_more_outputs():
    x = random(4, 3)
    inputs = batch_norm_inputs(x, 3)
    gain, bias, mean, variance = (parameter.value for parameter in inputs[1:])
    y = (x - x.mean(0)) / np.sqrt(x.var(0) + np.float32(1e-5)) * gain + bias
    expected = (y, (mean + x.mean(0)) / 2, (variance + x.var(0)) / 2)
    check_op("BatchNormalization", inputs, expected, opset=9, momentum=0.5)


@both_ways
@pytest.mark.parametrize("op_type", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("attributes", [{}, {"axis": 0}, {"axis": -2}])
def test_softmax(op_type, opset, attributes, dynamic):
    check_op(op_type, [random(2, 3, 4)], opset=opset, dynamic=dynamic, **attributes)


@both_ways
@pytest.mark.parametrize("gain_shape", [(3, 4), (4,), (3, 1), (2, 1, 4)])
def test_layer_normalization_broadcasts_its_gain(gain_shape, dynamic):
    x, gain, bias = random(2, 3, 4), random(*gain_shape), random(4, seed=1)
    centered = x - x.mean((1, 2), keepdims=True)
    expected = centered / np.sqrt(x.var((1, 2), keepdims=True) + np.float32(1e-5)) * gain + bias
    inputs = [x, const(gain), const(bias)]
    check_op("LayerNormalization", inputs, expected, axis=1, dynamic=dynamic)


@pytest.mark.parametrize(
    ("op_type", "outputs"), [("LayerNormalization", 3), ("SimplifiedLayerNormalization", 2)]
)
def test_norms_of_onnx_runtime_in_the_default_domain(op_type, outputs):
    check_op(op_type, [random(2, 3, 8), const(random(8))], opset=13, outputs=outputs, dynamic=True)


def test_statistics_of_float16_do_not_overflow():
    x = np.float16([[300, -300, 300, -300]])
    check_op("RMSNormalization", [x, const(np.ones(4, np.float16))], np.sign(x), opset=23)


@pytest.mark.parametrize(("opset", "parameters"), [(18, 2), (21, 6)])
def test_group_normalization(opset, parameters):
    x, gain, bias = random(2, 6, 5), random(parameters, 1), random(parameters, 1, seed=1)
    groups = x.reshape(2, 2, -1)
    deviation = np.sqrt(groups.var(2, keepdims=True) + np.float32(1e-5))
    normal = (groups - groups.mean(2, keepdims=True)) / deviation
    expected = (normal.reshape(2, parameters, -1) * gain + bias).reshape(x.shape)
    inputs = [x, const(gain.ravel()), const(bias.ravel())]
    check_op("GroupNormalization", inputs, expected, opset=opset, num_groups=2, dynamic=True)


def test_lrn_with_an_even_window_reaches_further_up():
    x = np.float32([[[1], [2], [3]]])
    expected = x / np.float32([[[1 + 5], [1 + 13], [1 + 9]]])
    check_op("LRN", [x], expected, size=2, alpha=2.0, beta=1.0, dynamic=True)


@both_ways
@pytest.mark.parametrize("bias_shape", [(), (4,), (2, 1), (2, 4)])
def test_gemm(bias_shape, dynamic):
    inputs = [random(3, 2), const(random(4, 3)), const(random(*bias_shape))]
    check_op("Gemm", inputs, transA=1, transB=1, alpha=0.5, beta=-2.0, dynamic=dynamic)


def test_integer_gemm():
    a, b = np.int32([[1, 2]]), np.int32([[3], [4]])
    check_op("Gemm", [a, b, np.int32([5])], np.int32([[27]]), alpha=2.0)
    assert_op_refused("Gemm", [a, b], "integers cannot be scaled by 0.5", alpha=0.5)


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_losses(reduction):
    inputs = [random(2, 3, 2), np.array([[0, -100], [2, 1]]), random(3, low=0.5, high=2)]
    for op_type in ("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"):
        check_op(op_type, inputs, reduction=reduction, ignore_index=-100, dynamic=True)


def test_bad_input():
    x = random(2, 3, 4)
    assert_op_refused("BatchNormalization", batch_norm_inputs(x, 4), "'scale'")
    assert_op_refused("GroupNormalization", [x, random(3), random(3)], "channels", num_groups=2)
    assert_op_refused("LayerNormalization", [x, random(3)], "'Scale'")
    assert_op_refused("Gemm", [random(1, 3), random(3, 2), random(4, 2)], "'C'")
    assert_op_refused("SoftmaxCrossEntropyLoss", [random(1, 3), np.array([3])], "index 3")
