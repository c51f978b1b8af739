"""Weights in blocks, and packages that generate or that skip their padding."""

import json
import tempfile
from pathlib import Path

import numpy as np
import tensorkiln as tk
from decoders import Decoder, prompt, step_feeds, write_folder, write_translator
from harness import const, random
from sheet import Sheet, weights

_INT4 = tk.QuantizeOptions(weights="int4", activations="dynamic")


def _store_tokens(store, name):
    generator = tk.Generator(store.folder / f"{name}.0.kiln")
    tokens = list(generator.generate(prompt(45), max_tokens=3))
    (store.folder / f"{name}.tokens").write_text(json.dumps([prompt(45), tokens]) + "\n")


def block_weights(store):
    add = Sheet()
    x = add.input(random(3, 40, dtype=np.int8, low=-127, high=128).astype(np.float32))
    for bits, scale in [(4, 2**-4), (8, 0.001)]:  # The second needs float32 scales.
        levels = const(random(18, 2, 4 * bits, dtype=np.uint8, low=0, high=256))
        scales = const(np.round(random(18, 2) * 9) * scale, np.float32)
        for zero_points in (None, const(random(18, bits // 4, dtype=np.uint8, low=0, high=256))):
            form = {"K": 40, "N": 18, "bits": bits, "block_size": 32, "accuracy_level": 4}
            y = add("MatMulNBits", x, levels, scales, zero_points, domain="com.microsoft", **form)
            add("Tanh", add("Add", add("Mul", y, const(0.01, np.float32)), weights(18)))
    store("block-weights", add)


def block_inputs(store):
    add = Sheet()
    x = add.input(random(13, 40, dtype=np.int8, low=-120, high=121).astype(np.float32))
    add.feeds[x][:, [0, 32]] = 120  # So that no level lies near a tie.
    levels = const(random(18, 2, 16, dtype=np.uint8, low=0, high=256))
    form = {"K": 40, "N": 18, "bits": 4, "block_size": 32}
    add("MatMulNBits", x, levels, const(random(18, 2) / 99), domain="com.microsoft", **form)
    store("block-floats", add)

    narrow = Sheet()
    narrow("MatMul", add.feeds[x], const(random(40, 18) / 99))
    store("block-narrow", narrow, quantize=_INT4)
    store("block-narrow-opencl", narrow, quantize=_INT4, backend="opencl")


def static_cache(store):
    model = Decoder("scatter", context=16).model()
    store("decoder-static", model, step_feeds(model, [3], 0))


def generators(store):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for form in ("distances", "grouped"):
            model = Decoder(form, context=64).model()
            write_folder(folder / form, model, tokenizer_json="{}", config_json={"eos_token_id": 1})
            options = {"quantize": _INT4} if form == "grouped" else {}
            store(f"decoder-{form}", folder / form, step_feeds(model, [3], 0), **options)
            _store_tokens(store, f"decoder-{form}")
        write_translator(folder / "both")
        store(
            "decoder-source",
            folder / "both",
            dict.fromkeys(["input_ids", "attention_mask"], np.array([[3]])),
        )
        _store_tokens(store, "decoder-source")


def profile_of_squares(store):
    add = Sheet()
    add("MatMul", random(2, 3), weights(3, 2))
    tk.profile(add.model(), [add.feeds], bins=4).save(store.folder / "profile-squares.yaml")


def skipped_padding(store):
    add = Sheet()
    x, mask = add.input(random(2, 4, 8)), add.input(np.bool_([[0, 1, 1, 1], [1, 0, 1, 0]]))
    keys = add("Expand", add("Unsqueeze", mask, const([1, 2])), const([4, 1]))
    add("Attention", x, add("Sin", x), x, keys, q_num_heads=2, kv_num_heads=2)
    store("skipped-padding", add, padding_mask=mask)
