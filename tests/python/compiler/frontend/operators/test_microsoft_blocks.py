"""Weights in blocks, and mixtures of experts, against ONNX Runtime."""

import numpy as np
import pytest
import tensorkiln as tk
from harness import assert_same, check_op, const, op_model, random, run, run_onnxruntime
from onnx import TensorProto, helper

F = np.float32
MS = {"domain": "com.microsoft"}


def packed(*shape, seed=0):
    return const(random(*shape, dtype=np.uint8, low=0, high=256, seed=seed))


def nbits(bits, block_size, has_zero_points, depth=160, columns=19):
    blocks = -(-depth // block_size)
    zero_points = packed(columns, -(-blocks * bits // 8)) if has_zero_points else None
    inputs = [
        random(2, 3, depth),
        packed(columns, blocks, block_size * bits // 8),
        const(random(columns, blocks) / 2**bits),
        zero_points,
    ]
    return inputs, {"K": depth, "N": columns, "bits": bits, "block_size": block_size, **MS}


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("block_size", [16, 32, 128])
@pytest.mark.parametrize("has_zero_points", [False, True])
def test_accuracy_level_4_rounds_the_input_in_blocks(bits, block_size, has_zero_points):
    inputs, attributes = nbits(bits, block_size, has_zero_points)
    x = inputs[0].reshape(-1, 32)
    scale = abs(x).max(1, keepdims=True) / F(127)
    rounded = (np.round(x / scale) * scale).reshape(inputs[0].shape)
    expected = run_onnxruntime(*op_model("MatMulNBits", [rounded, *inputs[1:]], **attributes))
    check_op("MatMulNBits", inputs, expected["y0"], accuracy_level=4, **attributes)

    model, feeds = op_model("MatMulNBits", inputs, **attributes)
    dynamic = tk.QuantizeOptions(activations="dynamic")
    assert_same(run(model, feeds, quantize=dynamic), expected)
    kernels = [layer.kernel for layer in tk.compile(model, quantize=dynamic).layers]
    assert (kernels == ["cpu.block_matmul"]) == (block_size > 16)


def test_float_products_keep_the_weights_as_small_as_the_file_has_them():
    inputs, attributes = nbits(4, 32, has_zero_points=False, depth=256, columns=64)
    check_op("MatMulNBits", [inputs[0][:1, :1], *inputs[1:]], **attributes)
    package = tk.compile(op_model("MatMulNBits", inputs, **attributes)[0])
    assert [layer.kernel for layer in package.layers] == ["cpu.block_matmul"]
    stored = sum(blob.byte_size for blob in package.blobs() if blob.kind == "tensor")
    assert stored < 1.01 * 64 * (256 // 2 + 256 // 32 * 4)


def test_group_indices():
    inputs, attributes = nbits(4, 32, has_zero_points=False)
    check_op(
        "MatMulNBits", [*inputs, const(random(160, dtype=np.int32, low=0, high=5))], **attributes
    )


def test_group_indices_that_follow_the_blocks_change_nothing():
    """With packed zero points, ONNX Runtime 1.32 differs from itself here."""
    inputs, attributes = nbits(4, 32, has_zero_points=True)
    expected = run_onnxruntime(*op_model("MatMulNBits", inputs, **attributes))
    check_op(
        "MatMulNBits", [*inputs, const(np.arange(160) // 32, np.int32)], expected, **attributes
    )


@pytest.mark.parametrize("kind", [0, 1])
def test_bitsandbytes_codes(kind):
    stored, form = (
        [packed(84), const(random(11))],
        {"K": 24, "N": 7, "block_size": 16, "quant_type": kind, **MS},
    )
    weights = run_onnxruntime(*op_model("MatMulBnb4", [np.eye(24, dtype=F), *stored], **form))["y0"]
    check_op("MatMulBnb4", [random(3, 24), *stored], random(3, 24) @ weights, **form)
    check_op("MatMulBnb4", [random(3, 7), *stored], random(3, 7) @ weights.T, transB=0, **form)


@pytest.mark.parametrize(("bits", "block_size"), [(2, 32), (4, 16), (4, 32), (8, 64)])
@pytest.mark.parametrize("has_zero_points", [False, True])
def test_gathering_rows_of_bytes(bits, block_size, has_zero_points):
    blocks = 128 // block_size
    zero_points = packed(21, -(-blocks * bits // 8)) if has_zero_points else None
    inputs = [
        packed(21, 16 * bits),
        np.array([[0, -1], [20, 7]]),
        const(random(21, blocks)),
        zero_points,
    ]
    check_op("GatherBlockQuantized", inputs, bits=bits, block_size=block_size, **MS)


@pytest.mark.parametrize(("gather_axis", "quantize_axis"), [(0, 2), (1, 1), (2, 1), (1, 0)])
def test_gathering_from_int4_along_any_axes(gather_axis, quantize_axis):
    int4 = helper.tensor_dtype_to_np_dtype(TensorProto.INT4)
    shape, blocks = [20, 36, 18], [20, 36, 18]
    blocks[quantize_axis] = -(-shape[quantize_axis] // 16)
    data, zero_points = (
        const(random(*s, dtype=np.int8, low=-8, high=8), int4) for s in (shape, blocks)
    )
    inputs = [data, np.array([[0, 17], [-1, 3]]), const(random(*blocks)), zero_points]
    check_op(
        "GatherBlockQuantized",
        inputs,
        gather_axis=gather_axis,
        quantize_axis=quantize_axis,
        block_size=16,
        **MS,
    )


def test_a_row_that_is_out_of_range_is_zeros():
    inputs = [const(np.full((2, 16), 0x99, np.uint8)), np.array([2, 1, -3]), const([[1], [3]], F)]
    expected = np.repeat(F([[0], [3], [0]]), 32, 1)
    check_op("GatherBlockQuantized", inputs, expected, block_size=32, **MS)


ACTIVATIONS = [
    {"activation_type": "relu"},
    {"activation_type": "gelu"},
    {"activation_type": "silu", "normalize_routing_weights": 1},
    {
        "activation_type": "swiglu",
        "swiglu_fusion": 1,
        "swiglu_limit": 0.5,
        "activation_alpha": 1.7,
        "activation_beta": 1.0,
    },
]


@pytest.mark.parametrize("form", ACTIVATIONS, ids=lambda form: form["activation_type"])
@pytest.mark.parametrize("tokens", [1, 9])
def test_experts(form, tokens):
    wide = 48 if "swiglu_fusion" in form else 24
    first, second = const(random(5, wide, 16) / 2), const(random(5, 16, 24) / 2)
    inputs = [
        random(1, tokens, 16),
        random(tokens, 5),
        first,
        const(random(5, wide)),
        second,
        const(random(5, 16)),
    ]
    check_op("MoE", inputs, k=2, **form, **MS)


@pytest.mark.parametrize(("bits", "block_size"), [(4, 0), (8, 0), (4, 32)])
@pytest.mark.parametrize("form", ACTIVATIONS[2:], ids=lambda form: form["activation_type"])
def test_quantized_experts(bits, block_size, form):
    def layer(outputs, inputs):
        shape = (5, outputs, inputs // block_size) if block_size else (5, outputs)
        return (
            packed(5, outputs, inputs * bits // 8),
            const(random(*shape) / 2**bits),
            const(random(5, outputs)),
        )

    inputs = [
        random(9, 64),
        random(9, 5),
        *layer(64 if "swiglu_fusion" in form else 32, 64),
        *layer(64, 32),
    ]
    blocks = {"block_size": block_size} if block_size else {}
    check_op("QMoE", inputs, k=2, expert_weight_bits=bits, atol=1e-4, **blocks, **form, **MS)


def test_an_expert_that_no_row_chose_cannot_spoil_the_result():
    first = np.stack([np.eye(4, dtype=F), np.full((4, 4), np.nan, F)])
    inputs = [random(3, 4, low=0), F([[1, 0]] * 3), const(first), None, const(first)]
    check_op("MoE", inputs, inputs[0], normalize_routing_weights=1, **MS)


@pytest.mark.parametrize("beams", [1, 3])
def test_attention_in_a_shared_buffer(beams):
    new = [random(2 * beams, 1, 64, seed=seed) for seed in range(3)]
    pasts = [random(2 * beams, 2, 6, 32, seed=seed) for seed in range(2)]
    rows = random(2, beams, 6, dtype=np.int32, low=0, high=beams)
    joined = []
    for past, x in zip(pasts, new[1:], strict=True):
        chosen = np.take_along_axis(past.reshape(2, beams, 2, 6, 32), rows[:, :, None, :, None], 1)
        joined.append(chosen.reshape(past.shape)[:, :, :4])
        past = past.copy()
        past[:, :, 4] = x.reshape(-1, 2, 32)
        joined.append(past)
    plain = op_model(
        "MultiHeadAttention", [*new, None, None, None, *joined[::2]], outputs=3, num_heads=2, **MS
    )
    expected = (run_onnxruntime(*plain)["y0"], *joined[1::2])
    check_op(
        "MultiHeadAttention",
        [*new, None, None, None, *pasts, np.int32([4]), rows],
        expected,
        num_heads=2,
        **MS,
    )
