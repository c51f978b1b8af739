import numpy as np
import pytest
from harness import assert_op_refused, check, check_op, const, make_model, node, random

MICROSOFT = {"domain": "com.microsoft"}


@pytest.mark.parametrize(
    ("op_type", "has_bias", "attributes"),
    [
        ("Gelu", False, {}),
        ("BiasGelu", True, {}),
        ("FastGelu", False, {}),
        ("FastGelu", True, {}),
        ("QuickGelu", False, {}),
        ("QuickGelu", False, {"alpha": 1.0}),
    ],
)
def test_gelu(op_type, has_bias, attributes):
    inputs = [random(2, 3, 5, low=-4, high=4)] + [const(random(5))] * has_bias
    check_op(op_type, inputs, dynamic=True, **attributes, **MICROSOFT)


@pytest.mark.parametrize(
    ("a", "b", "attributes"),
    [
        ((2, 3, 4), (5, 4), {"transB": 1, "alpha": 0.25}),
        ((2, 4, 3), (2, 4, 5), {"transA": 1}),
        ((3, 2, 6, 4), (5, 2, 6, 4), {"transBatchA": 1, "transBatchB": 1, "transB": 1}),
        ((4,), (4, 5), {"transA": 1}),
    ],
)
def test_fused_matmul(a, b, attributes):
    check_op("FusedMatMul", [random(*a), const(random(*b))], **attributes, **MICROSOFT)


@pytest.mark.parametrize(
    "attributes",
    [
        {"activation": "Relu"},
        {"activation": "LeakyRelu", "activation_alpha": 0.3},
        {"activation": "Selu", "activation_alpha": 1.2, "activation_gamma": 0.8},
        {"activation": "HardSigmoid", "activation_alpha": 0.7, "activation_beta": 0.1},
    ],
)
def test_fused_gemm(attributes):
    inputs = [random(3, 4), const(random(5, 4)), const(random(5))]
    check_op("FusedGemm", inputs, transB=1, **attributes, **MICROSOFT)


@pytest.mark.parametrize("addend", [None, random(1, 3, 3, 3)])
@pytest.mark.parametrize(
    "attributes",
    [
        {"activation": "Tanh"},
        {"activation": "Clip", "activation_params": [-0.5, 0.25]},
        {"activation": "HardSigmoid", "activation_params": [0.7, 0.1]},
    ],
)
def test_fused_conv(attributes, addend):
    inputs = [random(1, 2, 5, 5), const(random(3, 2, 3, 3)), const(random(3)), addend]
    check_op("FusedConv", inputs, **attributes, **MICROSOFT)


def test_only_activations_are_fused():
    inputs = [random(3, 4), random(4, 5)]
    assert_op_refused("FusedGemm", inputs, "not an activation", activation="Shape", **MICROSOFT)


@pytest.mark.parametrize("skip_shape", [(2, 3, 8), (3, 8)])
@pytest.mark.parametrize(
    ("op_type", "names"),
    [
        ("SkipLayerNormalization", "gain"),
        ("SkipLayerNormalization", "gain shift bias"),
        ("SkipSimplifiedLayerNormalization", "gain bias"),
    ],
)
def test_skip_layer_normalization(op_type, names, skip_shape):
    constants = {name: random(8, seed=i) for i, name in enumerate(names.split())}
    feeds = {"x": random(2, 3, 8), "skip": random(*skip_shape, seed=1)}
    nodes = [node(op_type, f"x skip {names}", ["y", "", "", "sum"], **MICROSOFT)]
    check(make_model(nodes, feeds, "y sum", constants, dynamic=True), feeds)


@pytest.mark.parametrize("has_options", [False, True])
def test_embed_layer_normalization(has_options):
    def optional(value):
        return value if has_options else None

    inputs = [
        np.int32([[1, 6, 2], [0, 3, 3]]),
        optional(np.int32([[0, 0, 1], [0, 1, 1]])),
        const(random(7, 8)),
        const(random(5, 8)),
        optional(const(random(2, 8))),
        const(random(8)),
        const(random(8, seed=1)),
        optional(np.int32([[1, 1, 1], [1, 1, 0]])),
        optional(np.int32([[4, 2, 0]])),
    ]
    check_op("EmbedLayerNormalization", inputs, outputs=3, dynamic=True, **MICROSOFT)
