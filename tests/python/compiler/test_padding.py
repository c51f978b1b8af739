"""`padding_mask`: only the real tokens are computed, and they get the model's own values."""

import numpy as np
import pytest
import tensorkiln as tk
from encoders import MASKS, PADDING, WIDTH, Encoder, sentences
from harness import assert_refused, assert_same, check, const, random, run, run_onnxruntime

CLOSE = {"rtol": 1e-3, "atol": 2e-4}
BATCHES = {
    "right": ("1110000", "1111111", "1000000"),
    "left": ("0000111", "0111111"),
    "holes": ("1010011", "0101000"),
    "empty row": ("110", "000", "111"),
    "empty": ("00", "00"),
    "full": ("1" * 70,) * 2,
    "long": ("1" * 3 + "0" * 80, "1" * 83, "0" * 30 + "1" * 53),
}


def real_tokens(model, feeds):
    (tokens,) = run_onnxruntime(model, feeds).values()
    return np.where(feeds["attention_mask"][..., None] != 0, tokens, 0)


@pytest.mark.parametrize("mask", MASKS)
def test_real_positions_are_the_models_and_the_others_zero(mask):
    model = Encoder(mask).giving()
    assert "cpu.ragged_attention" in [layer.kernel for layer in tk.compile(model, **PADDING).layers]
    for rows in BATCHES.values():
        feeds = sentences(*rows)
        check(model, feeds, real_tokens(model, feeds), **CLOSE, **PADDING)


@pytest.mark.parametrize("shape", [(1, "length"), (2, 7), ("batch", 7), (None, None)])
def test_fixed_and_unnamed_axes(shape):
    model, feeds = (
        Encoder(shape=shape).giving(),
        sentences(*BATCHES["holes"][: 1 + (shape[0] != 1)]),
    )
    check(model, feeds, real_tokens(model, feeds), **CLOSE, **PADDING)


def test_padded_tokens_are_never_read():
    model, feeds = Encoder().giving(), sentences(*BATCHES["holes"])
    expected = real_tokens(model, feeds)
    feeds["input_ids"][feeds["attention_mask"] == 0] = 10**9
    check(model, feeds, expected, **CLOSE, **PADDING)


def test_pooling_by_the_mask_and_by_the_first_token():
    encoder = Encoder()
    model = encoder.giving(mean=encoder.mean(), first=encoder.dense(encoder.first(), 3))
    check(model, sentences(*BATCHES["right"]), **CLOSE, **PADDING)
    assert_refused(model, "'attention_mask' masks", sentences(*BATCHES["left"]), **PADDING)


@pytest.mark.parametrize(
    "options",
    [{"compute_type": "bfloat16"}, {"quantize": tk.QuantizeOptions(activations="dynamic")}],
    ids=["bfloat16", "int8"],
)
def test_other_precisions(options):
    model, feeds = Encoder().giving(), sentences(*BATCHES["long"])
    (found,) = run(model, feeds, **options, **PADDING).values()
    expected = real_tokens(model, feeds)
    assert 0 < np.linalg.norm(found - expected) < 0.25 * np.linalg.norm(expected)
    assert not found[feeds["attention_mask"] == 0].any()


MIXERS = {
    "ReduceMean": lambda add, x: add("ReduceMean", x, const([1])),
    "ReduceSum": lambda add, x: add("ReduceSum", x, const([1])),
    "Softmax": lambda add, x: add("Softmax", x, axis=1),
    "CumSum": lambda add, x: add("CumSum", x, const(1)),
    "Conv": lambda add, x: add(
        "Conv", add("Transpose", x, perm=[0, 2, 1]), const(random(4, WIDTH, 3)), pads=[1, 1]
    ),
    "DynamicQuantizeLinear": lambda add, x: add("DynamicQuantizeLinear", x, outputs=3)[0],
}


@pytest.mark.parametrize("name", MIXERS)
def test_a_node_that_mixes_in_padding_is_named(name):
    encoder = Encoder()
    model = encoder.giving(y=MIXERS[name](encoder, encoder.tokens))
    assert_refused(model, f"{name}.*padded positions reach real ones", **PADDING)


def test_attention_must_hide_the_padding():
    assert_refused(Encoder(None).giving(), "does not take its mask from that input", **PADDING)
    assert_refused(Encoder().giving(), "no input 'mask'", padding_mask="mask")


def test_batches_join_any_lengths_up_to_a_budget_of_tokens():
    model = Encoder().giving()
    package = tk.compile(model, **PADDING)
    requests = [sentences("1" * length, seed=length) for length in (3, 40, 17, 20) * 2]
    with tk.Runner(package, batching=tk.Batching("batch", timeout=1e6, max_tokens=80)) as runner:
        futures = [runner.run_async(feeds) for feeds in requests]
        for feeds, future in zip(requests, futures, strict=True):
            assert_same(future.result(60), run_onnxruntime(model, feeds), **CLOSE)
        assert runner.statistics().runs == 2
    with pytest.raises(tk.Error, match="max_tokens"):
        tk.Runner(tk.compile(model), batching=tk.Batching("batch", max_tokens=80))


def test_the_command_stores_the_mask(kiln, tmp_path):
    (tmp_path / "m.onnx").write_bytes(Encoder().giving().SerializeToString())
    kiln("compile", "m.onnx", "--padding-mask", "attention_mask")
    assert [x.is_padding_mask for x in tk.Package.load("m.kiln").inputs] == [False, True]
    kiln("verify", "m.onnx", "--padding-mask", "attention_mask", "--dim", "length=9")
