"""Finding a decoder's cache, and reading its folder."""

import functools

import numpy as np
import onnx
import pytest
import tensorkiln as tk
from decoders import (
    CONTEXT,
    FORMS,
    VOCABULARY,
    WINDOW,
    Decoder,
    expected_logits,
    prompt,
    step_feeds,
    write_folder,
    write_translator,
)
from harness import assert_same, const, node, op_model, random, run

INT4 = tk.QuantizeOptions(weights="int4", activations="dynamic")
TOKENS = prompt(WINDOW + 9)


def on_reference(model, **options):
    runner = tk.Runner(tk.compile(model, backend="reference", **options))
    return lambda _, feeds: runner.run(feeds)


@pytest.mark.parametrize("form", FORMS)
def test_a_step_computes_what_the_model_does(form):
    model = Decoder(form).model()
    generator = tk.Generator(tk.Package.from_bytes(tk.compile(model).to_bytes()))
    assert (generator.vocabulary_size, generator.context_length) == (VOCABULARY, CONTEXT)
    assert_same(
        generator.logits(TOKENS), expected_logits(model, TOKENS, on_reference(model)), atol=2e-3
    )


@pytest.mark.parametrize("form", ["concat", "grouped", "borrowed"])
def test_the_reference_agrees_with_onnxruntime(form):
    model = Decoder(form).model()
    ours = expected_logits(model, TOKENS, on_reference(model))
    assert_same(ours, expected_logits(model, TOKENS), atol=2e-3)


def test_the_main_program_keeps_the_models_inputs_and_reads_shared_heads_in_place():
    model = Decoder("concat").model()
    feeds = step_feeds(model, TOKENS, 0)
    assert_same(run(model, feeds), run(model, feeds, "reference"), atol=2e-3)
    assert not any(
        layer.type.startswith("float32[batch, 2, 2") for layer in tk.compile(model).layers
    )


@pytest.mark.parametrize(("quantize", "bytes_per_weight"), [(None, 4), (INT4, 1)])
def test_each_weight_is_stored_once(quantize, bytes_per_weight):
    model = Decoder("grouped", context=16).model()
    package = tk.compile(model, quantize=quantize)
    weights = sum(np.prod(each.dims) for each in model.graph.initializer) - VOCABULARY * 64
    stored = sum(blob.byte_size for blob in package.blobs() if blob.kind == "tensor")
    assert stored < 1.1 * bytes_per_weight * weights


def test_int4_steps_round_as_the_main_program_does():
    model = Decoder("grouped").model()
    logits = tk.Generator(tk.compile(model, quantize=INT4), cache_type="float32").logits(TOKENS[:1])
    assert_same(
        logits, expected_logits(model, TOKENS[:1], on_reference(model, quantize=INT4)), atol=1e-3
    )


def test_a_prompt_gives_the_token_that_all_its_logits_do():
    """Only its last row goes through the layers that follow the last attention."""
    generator = tk.Generator(tk.compile(Decoder("grouped").model(), quantize=INT4))
    for length in (1, 2, 40, 300):
        tokens = prompt(length, seed=length)
        assert next(generator.generate(tokens)) == generator.logits(tokens)[-1].argmax()


def test_an_encoder_and_its_decoder(tmp_path):
    encoder, first, step = write_translator(tmp_path)
    generator = tk.Generator(tk.Package.from_bytes(tk.compile(tmp_path).to_bytes()), threads=2)
    sources = [prompt(n) for n in (1, 300)]
    for source, generation in [(x, generator.generate(x, max_tokens=20)) for x in sources]:
        encoded = run(encoder, {"input_ids": [source], "attention_mask": [source]})["y"]
        cache = run(first, {"encoder_hidden_states": encoded})
        cache = {name.replace("present", "past_key_values"): x for name, x in cache.items()}
        tokens, reference = list(generation), on_reference(step)
        logits = expected_logits(step, [2, *tokens], lambda m, x, r=reference, c=cache: r(m, x | c))
        assert logits[:-1].argmax(1).tolist() == tokens
        assert (
            list(generator.generate(source, decoder_prompt=[2, *tokens[:9]], max_tokens=11))
            == tokens[9:]
        )
    with pytest.raises(tk.Error, match="takes tokens, not features"):
        generator.generate(random(4, 4))
    with pytest.raises(tk.Error, match="1 tokens and their source do not fit"):
        next(tk.Generator(tmp_path, cache_bytes=100_000).generate(sources[1]))
    with pytest.raises(tk.Error, match="compile the folder that holds both"):
        tk.Generator(tmp_path / "decoder_with_past_model.onnx")


def cache_that_is_changed():
    model = Decoder("concat").model()
    concat = next(each for each in model.graph.node if each.op_type == "Concat")
    model.graph.node.insert(0, node("Abs", [concat.input[0]], "changed"))
    concat.input[0] = "changed"
    return model


def mask_that_keeps_the_first_key():
    class Anchored(Decoder):
        def _key_positions(self):
            keys = super()._key_positions()
            return self("Where", self("Equal", keys, const(0)), self("ReduceMax", keys), keys)

    return Anchored("distances").model()


def extra_input():
    decoder = Decoder("concat")
    decoder.types["mood"] = ("float32", [1])
    return decoder.model()


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: op_model("Relu", [random(3)])[0], "it has no key-value cache"),
        (cache_that_is_changed, "its cache cannot be found: input 'past_key_values.0.key' goes to"),
        (mask_that_keeps_the_first_key, "its mask depends on more than the distance"),
        (extra_input, "input 'mood': a generator does not know what to give it"),
    ],
)
def test_a_model_that_cannot_generate_still_compiles_and_says_why(make, reason):
    package = tk.Package.from_bytes(tk.compile(make()).to_bytes())
    with pytest.raises(tk.Error, match=f"the package cannot generate.*{reason}"):
        tk.Generator(package)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"backend": "reference"}, "the reference backend"),
        ({"dims": {"batch": 1}}, "fixed sizes"),
        ({"for_generation": False}, "generation turned off"),
    ],
)
def test_options_that_rule_generation_out(options, reason):
    with pytest.raises(tk.Error, match=reason):
        tk.Generator(tk.compile(Decoder("concat").model(), **options))


def test_tokens_that_share_a_scale_are_never_batched():
    class Dynamic(Decoder):
        def _norm(self, x):
            bytes_, scale, zero = self("DynamicQuantizeLinear", super()._norm(x), outputs=3)
            return self("DequantizeLinear", bytes_, scale, zero)

    generator = tk.Generator(tk.compile(Dynamic("concat").model()))
    start = functools.partial(generator.generate, max_tokens=30)
    alone = [list(start(prompt(n))) for n in (3, 50)]
    assert list(map(list, [start(prompt(n)) for n in (3, 50)])) == alone


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_folder_gives_its_settings_and_files(tmp_path, line_end):
    config = '\ufeff{\n\t"max_position_embeddings": 50,\n'
    config += '\t"as_python_writes": [NaN, Infinity, -Infinity, "\\"NaN\\\\", NaN],\n'
    config += '\t"eos_token_id": 1, "note": "\\ud83d\\ude00"\n}\n'
    files = {"config_json": config.replace("\n", line_end), "tokenizer_json": "{}"}
    folder = write_folder(
        tmp_path / "model", generation_config_json={"eos_token_id": [4, 5]}, **files
    )
    (folder / "onnx").mkdir()
    (folder / "model.onnx").rename(folder / "onnx/model.onnx")
    package = tk.Package.from_bytes(tk.compile(folder).to_bytes())
    generator = tk.Generator(package)
    assert (generator.context_length, generator.stop_tokens) == (50, [4, 5])
    assert package.files["tokenizer.json"] == b"{}"
    assert len(package.files) == 3


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"config_json": "[1, 2]"}, "config.json does not hold a JSON object"),
        ({"config_json": '{"a": '}, "config.json"),
        ({"config_json": {"eos_token_id": "end"}}, "eos_token_id must hold whole numbers"),
        ({"config_json": {"eos_token_id": np.nan}}, "eos_token_id must hold whole numbers"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, files, message):
    with pytest.raises(tk.Error, match=message):
        tk.compile(write_folder(tmp_path, **files))


def test_a_folder_must_say_which_model(tmp_path):
    with pytest.raises(tk.Error, match="the folder has no ONNX file"):
        tk.compile(tmp_path)
    onnx.save(op_model("Relu", [random(3)])[0], tmp_path / "a.onnx")
    assert len(tk.compile(tmp_path).inputs) == 1
    (tmp_path / "b.onnx").touch()
    with pytest.raises(tk.Error, match=r"name one of 'a\.onnx', 'b\.onnx'"):
        tk.compile(tmp_path)
