"""GroupQueryAttention's sliding cache, bidirectional form, padded chunks and norms."""

import numpy as np
import pytest
from harness import BACKENDS, assert_same, check, const, op_model, random, run, run_onnxruntime

HEADS, GROUPS, DEPTH = 4, 2, 16


def step(tokens, ends, past, more=(), **attributes):
    """A model and its feeds. `ends` are each sample's length after the step."""
    batch, seed = len(ends), int(max(ends))
    q, k, v = (
        random(batch, tokens, n * DEPTH, seed=seed + i)
        for i, n in enumerate((HEADS, GROUPS, GROUPS))
    )
    inputs = [q, k, v, *past, np.int32(ends) - 1, np.array(max(ends), np.int32), *more]
    counts = {"num_heads": HEADS, "kv_num_heads": GROUPS}
    return op_model(
        "GroupQueryAttention", inputs, outputs=3, domain="com.microsoft", **counts, **attributes
    )


def cache(batch, capacity):
    return [random(batch, GROUPS, capacity, DEPTH, seed=seed) for seed in (1, 2)]


def test_bidirectional():
    check(*step(5, [5, 5], cache(2, 0), causal=0))
    check(*step(3, [7], cache(1, 4), causal=0))


@pytest.mark.parametrize("capacity", [4, 6])
@pytest.mark.parametrize("chunks", [[1] * 12, [3, 1, 5, 1, 2], [9, 1, 8]])
def test_a_sliding_cache(chunks, capacity):
    tables = [
        const(f(np.arange(32 * 8, dtype=np.float32).reshape(32, 8))) for f in (np.cos, np.sin)
    ]
    past, total, evicted_at_once = cache(1, capacity), 0, capacity - 4 + 1
    for tokens in chunks:
        total += tokens
        sliding = {"local_window_size": 4, "sliding_window_cache": 1, "do_rotary": 1}
        model, feeds = step(tokens, [total], past, tables, **sliding)
        expected = run_onnxruntime(model, feeds)
        resident = total - evicted_at_once * -(-max(total - capacity, 0) // evicted_at_once)
        for backend in BACKENDS:
            actual = run(model, feeds, backend)
            assert_same(actual["y0"], expected["y0"])
            for name in ("y1", "y2"):
                assert actual[name].shape == expected[name].shape
                assert_same(actual[name][:, :, :resident], expected[name][:, :, :resident])
        past = [actual["y1"], actual["y2"]]


def test_padded_chunks():
    valid, ends = [2, 4], [5, 10]
    model, feeds = step(4, ends, cache(2, 12), [None] * 9 + [np.int32(valid)])
    expected = run_onnxruntime(model, feeds)
    for backend in BACKENDS:
        actual = run(model, feeds, backend)
        for i in range(2):
            assert_same(actual["y0"][i, : valid[i]], expected["y0"][i, : valid[i]])
            assert_same(actual["y1"][i, :, : ends[i]], expected["y1"][i, :, : ends[i]])


def test_norms_of_queries_and_keys():
    gains = [random(DEPTH, seed=seed) for seed in (1, 2)]
    model, feeds = step(
        3, [3], cache(1, 0), [None] * 7 + gains, qk_norm_epsilon=0.1, k_norm_epsilon=0.2
    )
    plain, normalized = step(3, [3], cache(1, 0))
    for name, gain, epsilon in zip(("x0", "x1"), gains, (0.1, 0.2), strict=True):
        heads = feeds[name].reshape(1, 3, -1, DEPTH)
        heads = heads / np.sqrt((heads**2).mean(-1, keepdims=True) + epsilon) * gain
        normalized[name] = heads.reshape(1, 3, -1)
    check(model, feeds, run_onnxruntime(plain, normalized))
