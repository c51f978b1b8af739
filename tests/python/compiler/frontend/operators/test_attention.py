import numpy as np
import pytest
from harness import assert_op_refused, check, check_op, const, op_model, random, run_onnxruntime
from onnx.reference import ReferenceEvaluator

MICROSOFT = {"domain": "com.microsoft"}
both_ways = pytest.mark.parametrize("dynamic", [False, True])


@pytest.mark.parametrize("past", [0, 3])
@pytest.mark.parametrize("attributes", [{}, {"is_causal": 1}, {"softcap": 2.0, "is_causal": 1}])
def test_attention_with_dynamic_sizes(attributes, past):
    q, k, v = random(2, 4, 3, 8), random(2, 2, 3, 8), random(2, 2, 3, 6)
    inputs = [q, k, v, random(3, past + 3), random(2, 2, past, 8, seed=1), random(2, 2, past, 6)]
    model, feeds = op_model("Attention", inputs, opset=24, outputs=3, dynamic=True, **attributes)
    # ONNX Runtime 1.26 caps the scores after it has masked them.
    check(model, feeds, tuple(ReferenceEvaluator(model).run(None, feeds)))


@pytest.mark.parametrize("attributes", [{}, {"softcap": 2.0}])
def test_a_query_that_sees_nothing_gives_zeros(attributes):
    x = np.float32([[[[1, 2], [3, 4]]]])
    mask = np.array([[True, False], [False, False]])
    check_op("Attention", [x, x, x, mask], np.float32([[[[1, 2], [0, 0]]]]), opset=23, **attributes)


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding_with_dynamic_sizes(interleaved):
    inputs = [
        random(2, 3, 16),
        random(9, 2),
        random(9, 2, seed=1),
        np.array([[0, 1, 2], [8, 4, 5]]),
    ]
    attributes = {"num_heads": 2, "rotary_embedding_dim": 4, "interleaved": interleaved}
    check_op("RotaryEmbedding", inputs, opset=23, dynamic=True, **attributes)


def test_bad_attention():
    q, kv = random(1, 3, 2, 4), random(1, 2, 2, 4)
    assert_op_refused("Attention", [q, kv, kv], "heads", opset=23)
    assert_op_refused("Attention", [q[0], q[0], q[0]], "'q_num_heads'", opset=23)
    assert_op_refused("Attention", [q, q, q, None, q], "together", opset=23)
    assert_op_refused("Attention", [q, q, q, random(2, 3)], "'attn_mask'", opset=24)


MASKS = [
    None,
    np.int32([5, 3]),
    np.int32([[1, 1, 0, 1, 1], [1, 1, 1, 0, 0]]),
    np.int32(random(2, 3, 5) > -0.5) | np.int32([1, 0, 0, 0, 0]),
]


@both_ways
@pytest.mark.parametrize("unidirectional", [0, 1])
@pytest.mark.parametrize("mask", [*MASKS, np.int32([5, 4, 1, 2])])
def test_microsoft_attention(mask, unidirectional, dynamic):
    inputs = [random(2, 3, 6), const(random(6, 24)), const(random(24)), mask, random(2, 2, 2, 2, 4)]
    attributes = {"num_heads": 2, "unidirectional": unidirectional}
    check_op("Attention", inputs, outputs=2, dynamic=dynamic, **attributes, **MICROSOFT)


def test_microsoft_attention_with_a_bias_and_other_widths():
    inputs = [random(2, 3, 6), random(6, 22), random(22), None, None, random(1, 2, 3, 3)]
    check_op("Attention", inputs, num_heads=2, qkv_hidden_sizes=[8, 8, 6], scale=0.3, **MICROSOFT)


@both_ways
@pytest.mark.parametrize("unidirectional", [0, 1])
@pytest.mark.parametrize("mask", MASKS)
def test_multi_head_attention(mask, unidirectional, dynamic):
    inputs = [random(2, 3, 8, seed=i) for i in range(3)]
    inputs += [const(random(24)), mask, random(2, 1, 3, 5)]
    inputs += [random(2, 2, 2, 4, seed=i) for i in range(2)]
    attributes = {"num_heads": 2, "unidirectional": unidirectional, "mask_filter_value": -2.0}
    check_op("MultiHeadAttention", inputs, outputs=3, dynamic=dynamic, **attributes, **MICROSOFT)


@pytest.mark.parametrize("shape", [(2, 5, 8), (2, 2, 5, 4)])
def test_multi_head_cross_attention(shape):
    inputs = [random(2, 3, 8), random(*shape), random(*shape, seed=1), const(random(24))]
    check_op("MultiHeadAttention", inputs, num_heads=2, **MICROSOFT)


def test_packed_multi_head_attention():
    """ONNX Runtime takes these forms only on a GPU."""
    packed = random(2, 3, 2, 3, 4)
    parts = [packed[:, :, :, i].reshape(2, 3, 8) for i in range(3)]
    attributes = {"num_heads": 2, **MICROSOFT}
    expected = run_onnxruntime(*op_model("MultiHeadAttention", parts, **attributes))
    check_op("MultiHeadAttention", [packed], expected, **attributes)
    check_op("MultiHeadAttention", [parts[0], packed[:, :, :, 1:]], expected, **attributes)


GROUPS = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3, **MICROSOFT}


def grouped_inputs(tokens, capacity, totals):
    batch = len(totals)
    return [
        random(batch, tokens, 64),
        *(random(batch, tokens, 32, seed=i) for i in range(2)),
        *(random(batch, 2, capacity, 16, seed=i) for i in range(2)),
        np.int32(totals) - 1,
        np.array(max(totals), np.int32),
    ]


@both_ways
@pytest.mark.parametrize(
    ("tokens", "capacity", "totals"), [(4, 0, [4, 4]), (1, 5, [6, 3]), (1, 8, [4, 6]), (3, 2, [5])]
)
@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"do_rotary": 1, "local_window_size": 2},
        {"do_rotary": 1, "rotary_interleaved": 1, "softcap": 1.5, "smooth_softmax": 1},
    ],
)
def test_group_query_attention(tokens, capacity, totals, attributes, dynamic):
    inputs = grouped_inputs(tokens, capacity, totals)
    if attributes:
        inputs += [const(random(9, 8, seed=i)) for i in range(2)]
    check_op("GroupQueryAttention", inputs, dynamic=dynamic, **attributes, **GROUPS)


def test_group_query_attention_packed_with_positions_bias_and_sinks():
    inputs = grouped_inputs(1, 4, [5, 5])
    inputs[:3] = [np.concatenate(inputs[:3], axis=2), None, None]
    inputs += [
        random(9, 8),
        random(9, 8, seed=1),
        np.array([[7], [2]]),
        random(2, 1, 1, 5),
        random(4),
    ]
    check_op("GroupQueryAttention", inputs, do_rotary=1, scale=0.4, **GROUPS)


def test_group_query_attention_refusals():
    assert_op_refused("GroupQueryAttention", grouped_inputs(1, 2, [5]), "'seqlens_k'", **GROUPS)
    assert_op_refused("GroupQueryAttention", grouped_inputs(1, 2, [3, 0]), "'seqlens_k'", **GROUPS)
    inputs = grouped_inputs(1, 2, [3])
    assert_op_refused(
        "GroupQueryAttention", inputs, "quantized", k_quant_type="PER_TENSOR", **GROUPS
    )


@both_ways
@pytest.mark.parametrize("shape", [(2, 3, 16), (2, 2, 3, 8)])
@pytest.mark.parametrize("positions", [[4], [[0, 1, 2], [8, 4, 5]]])
@pytest.mark.parametrize(
    ("pairs", "attributes"),
    [(4, {}), (2, {"rotary_embedding_dim": 4, "num_heads": 2, "interleaved": 1})],
)
def test_microsoft_rotary_embedding(pairs, attributes, positions, shape, dynamic):
    inputs = [
        random(*shape),
        np.array(positions),
        *(const(random(9, pairs, seed=i)) for i in (0, 1)),
    ]
    check_op("RotaryEmbedding", inputs, dynamic=dynamic, **attributes, **MICROSOFT)
