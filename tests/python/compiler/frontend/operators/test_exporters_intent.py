"""Where ONNX's text and the exporters' intent differ, Kiln gives what ONNX Runtime gives."""

import harness
import numpy as np
import pytest
from harness import check, check_op, const, make_graph, make_model, node, op_model, random

MICROSOFT = {"domain": "com.microsoft"}
IMAGE = random(1, 2, 15, 10)


@pytest.mark.parametrize("opset", [13, 19])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("scale", [0.5, 1.7])
def test_corners_align_with_the_rounded_size(scale, mode, opset):
    scales = const([1, 1, scale, scale], np.float32)
    corners = {"coordinate_transformation_mode": "align_corners"}
    check_op("Resize", [IMAGE, None, scales], mode=mode, opset=opset, dynamic=True, **corners)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("scales", [[1.05, 1.05], [1, 1.05], [1.05, 2], [1.08, 1.08]])
def test_a_resize_that_keeps_every_size_copies(scales, dynamic):
    scales = np.float32([1, 1, *scales])
    check_op("Resize", [IMAGE, None, const(scales)], mode="linear", dynamic=dynamic)
    check_op("Resize", [IMAGE, None, scales], mode="linear")
    check_op("Upsample", [IMAGE, const(scales)], mode="linear", opset=9, dynamic=dynamic)


@pytest.mark.parametrize("bounds", [(0, 0.3, 0.1), (0.1, 0.4, 0.1), (0, 1, 0.01), (0.6, 0, -0.2)])
def test_the_length_of_a_float_range(bounds):
    check_op("Range", [np.array(x, np.float32) for x in bounds])
    check_op("Range", [const(x, np.float32) for x in bounds])


@pytest.mark.parametrize("counter", [[], [1]])
@pytest.mark.parametrize("condition", [[], [1]])
def test_a_loops_body_gets_the_ranks_that_it_declares(counter, condition):
    inputs = {"i": ("int64", counter), "go": ("bool", condition)}
    steps = [
        node("Identity", "go", "again"),
        node("Identity", "go", "flag"),
        node("Neg", "i", "each"),
    ]
    body = make_graph(steps, inputs, "again each flag")
    feeds = {"n": np.array(3), "c": np.array(True)}
    model = make_model([node("Loop", "n c", "y flags", body=body)], feeds, "y flags")
    check(model, feeds, (-np.arange(3).reshape(3, *counter), np.ones((3, *condition), bool)))


def test_unbind():
    check_op("SplitToSequence", [IMAGE, const(1)], list(IMAGE.swapaxes(0, 1)), axis=1, keepdims=0)
    check_op(
        "SplitToSequence", [IMAGE, np.array(1)], list(IMAGE.swapaxes(0, 1)), axis=1, keepdims=0
    )


@pytest.mark.parametrize("empty", [(0,), (5, 0), (2, 0)])
def test_concat_skips_an_empty_operand(empty):
    x, nothing = random(2, 3), random(*empty)
    for parts in ([nothing, x], [x, nothing]):
        check_op("Concat", parts, x, axis=1)


@pytest.mark.parametrize(("size", "shape"), [(0, (2, 12)), (1, (2, 12)), (3, (2, 12))])
def test_a_computed_size_may_be_a_code(size, shape):
    nodes = [
        node("Shape", "other", "n"),
        node("Sub", "n one", "rows"),
        node("Concat", "rows columns", "target", axis=0),
        node("Reshape", "x target", "y"),
    ]
    feeds = {"x": random(2, 3, 4), "other": random(size)}
    model = make_model(nodes, feeds, "y", {"one": [1], "columns": [12]}, dynamic="other")
    check(model, feeds, feeds["x"].reshape(shape))


Q, K, V = random(2, 2, 3, 8), random(2, 2, 7, 8), random(2, 2, 7, 8, seed=1)


def attention(*inputs, **attributes):
    model, feeds = op_model("Attention", inputs, opset=25, dynamic=True, **attributes)
    model.ir_version = 13
    return model, feeds


@pytest.mark.parametrize("softcap", [0.0, 2.0])
@pytest.mark.parametrize("cache", ["none", "past", "external"])
@pytest.mark.parametrize(
    "limits",
    [
        {"is_causal": 1},
        {"is_causal": 1, "left_window_size": 1},
        {"left_window_size": 2, "right_window_size": 1},
        {"right_window_size": 0},
    ],
    ids=str,
)
def test_attention_over_a_cache_and_a_window(limits, cache, softcap):
    more = {"none": [], "past": [None, K, V], "external": [None, None, None, np.array([5, 7])]}[
        cache
    ]
    check(
        *attention(Q, K, V, *more, outputs=3 if cache == "past" else 1, softcap=softcap, **limits)
    )


def test_an_external_cache_may_hold_anything_beyond_its_keys():
    lengths = np.array([5, 2])
    k = np.where(np.arange(7)[:, None] < lengths[:, None, None, None], K, np.float32(np.nan))
    expected = harness.run_onnxruntime(*attention(Q, K, V, None, None, None, lengths))
    check(*attention(Q, k, V, None, None, None, lengths), expected)


def test_one_causal_query_over_many_keys():
    check(*attention(Q[:, :, :1], K, V, is_causal=1))


@pytest.mark.parametrize("queries", [1, 3, 7, 9])
def test_unidirectional_attention_with_other_numbers_of_keys(queries):
    inputs = [random(2, queries, 16), random(2, 7, 16, seed=1), random(2, 7, 16, seed=2)]
    for dynamic in (False, True):
        check_op(
            "MultiHeadAttention",
            inputs,
            num_heads=2,
            unidirectional=1,
            dynamic=dynamic,
            **MICROSOFT,
        )


def test_the_operators_of_pytorchs_export_helpers():
    for dtype in (np.float32, np.float64):
        check_op("Inverse", [random(2, 3, 4, 4, dtype=dtype)], dynamic=True, **MICROSOFT)
    check_op(
        "Inverse", [np.float32([[0, 2], [4, 0]])], np.float32([[0, 0.25], [0.5, 0]]), **MICROSOFT
    )
    check_op("GridSample", [IMAGE, random(1, 3, 4, 2)], mode="bicubic", **MICROSOFT)
    check_op("Trilu", [random(3, 4), np.array(1)], upper=0, **MICROSOFT)
