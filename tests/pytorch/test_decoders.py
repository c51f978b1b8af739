"""Tiny random models of real families, as Optimum exports them: tokens against ONNX Runtime's."""

import numpy as np
import onnxruntime
import optimum.onnxruntime as peer
import pytest
import tensorkiln as tk
import torch
import transformers as T
from optimum.exporters.onnx import onnx_export_from_model
from optimum.exporters.onnx.model_configs import MistralOnnxConfig
from transformers.models.mixtral.modeling_mixtral import MixtralSparseMoeBlock

VOCABULARY = 300
COMMON = {
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 128,
    "pad_token_id": 0,
}
GROUPED = COMMON | {"num_key_value_heads": 2}
# Windows are shorter than the sequences, so that they take effect.
DECODERS = {
    "llama": T.LlamaConfig(**GROUPED, tie_word_embeddings=True),
    "qwen2": T.Qwen2Config(**GROUPED),
    "qwen3": T.Qwen3Config(**GROUPED, head_dim=24),
    "gemma": T.GemmaConfig(**COMMON, num_key_value_heads=1, head_dim=16),
    "gemma2": T.Gemma2Config(
        **GROUPED,
        head_dim=16,
        sliding_window=12,
        attn_logit_softcapping=2.0,
        attn_implementation="eager",
    ),
    "gemma3": T.Gemma3TextConfig(
        **GROUPED, head_dim=16, sliding_window=12, sliding_window_pattern=2
    ),
    "phi": T.PhiConfig(**COMMON),
    "phi3": T.Phi3Config(**GROUPED),
    "mistral": T.MistralConfig(**GROUPED, sliding_window=12),
    "mixtral": T.MixtralConfig(**GROUPED, num_local_experts=4),
    "gpt2": T.GPT2Config(vocab_size=VOCABULARY, n_embd=64, n_layer=2, n_head=4, n_positions=128),
    "gpt-neox": T.GPTNeoXConfig(**COMMON),
    "opt": T.OPTConfig(**COMMON, ffn_dim=96, word_embed_proj_dim=64),
    "bloom": T.BloomConfig(vocab_size=VOCABULARY, hidden_size=64, n_layer=2, n_head=4),
}
SIDES = {
    "encoder_layers": 1,
    "decoder_layers": 2,
    "encoder_attention_heads": 4,
    "decoder_attention_heads": 4,
    "encoder_ffn_dim": 96,
    "decoder_ffn_dim": 96,
}
PROMPTS = [np.random.default_rng(n).integers(3, VOCABULARY, n).tolist() for n in (1, 7, 40)]
TOKENS = 20


def every_expert_in_turn(block, x):
    """Mixtral's own loop visits only the experts that were chosen, which tracing would fix."""
    rows = x.reshape(-1, x.shape[-1])
    weights, chosen = block.gate(rows).softmax(-1).topk(block.top_k)
    weights, total = weights / weights.sum(-1, keepdim=True), torch.zeros_like(rows)
    for index, expert in enumerate(block.experts):
        row, rank = torch.where(chosen == index)
        total = total.index_put((row,), total[row] + expert(rows[row]) * weights[row, rank, None])
    return total.reshape(x.shape), None


def export(kind, config, task, folder):
    torch.manual_seed(0)
    model = kind.from_config(config).eval()
    for weight in model.parameters():  # Larger weights make each token depend on its context.
        if weight.ndim > 1:
            weight.data.normal_(std=1.5 / weight.shape[-1] ** 0.5)
    custom = None
    if config.model_type == "mixtral":  # Optimum has no recipe for it.
        custom = {"model": MistralOnnxConfig(config, task, use_past=True, use_past_in_inputs=True)}
    onnx_export_from_model(
        model, folder, task=f"{task}-with-past", custom_onnx_configs=custom, do_validation=False
    )


def greedy(session, prompt):
    shapes = {each.name: each.shape for each in session.get_inputs()}
    past = {
        name: np.zeros((1, shape[1], 0, shape[3]), np.float32)
        for name, shape in shapes.items()
        if "past" in name
    }
    tokens, done = list(prompt), 0
    for _ in range(TOKENS):
        feeds = past | {
            "input_ids": np.array([tokens[done:]]),
            "attention_mask": np.ones((1, len(tokens)), np.int64),
            "position_ids": np.arange(done, len(tokens))[None],
        }
        logits, *present = session.run(None, {name: feeds[name] for name in shapes})
        past, done = dict(zip(past, present, strict=True)), len(tokens)
        tokens.append(int(logits[0, -1].argmax()))
    return tokens[len(prompt) :]


def greedy_from(model, start, **source):
    """With none of the rules that `generate` reads from a configuration."""
    tokens, past = [start], None
    for _ in range(TOKENS):
        result = model(
            decoder_input_ids=torch.tensor([tokens[-1:]]), past_key_values=past, **source
        )
        past = result.past_key_values
        tokens.append(int(result.logits[0, -1].argmax()))
    return tokens[1:]


def assert_generates(folder, prompts, expected):
    package = tk.compile(folder)
    options = {"max_tokens": TOKENS, "stop_tokens": []}
    assert [list(tk.Generator(package).generate(p, **options)) for p in prompts] == expected
    generator = tk.Generator(package, threads=2)
    together = [generator.generate(prompt, **options) for prompt in prompts]
    assert list(map(list, together)) == expected


@pytest.mark.parametrize("family", DECODERS)
def test_decoder(family, tmp_path, monkeypatch):
    monkeypatch.setattr(MixtralSparseMoeBlock, "forward", every_expert_in_turn)
    export(T.AutoModelForCausalLM, DECODERS[family], "text-generation", tmp_path)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert_generates(tmp_path, PROMPTS, [greedy(session, prompt) for prompt in PROMPTS])


@pytest.mark.parametrize("family", ["t5", "bart"])
def test_text_to_text(family, tmp_path):
    config = {
        "t5": T.T5Config(
            VOCABULARY,
            64,
            16,
            96,
            2,
            num_heads=4,
            decoder_start_token_id=0,
            relative_attention_num_buckets=8,
            relative_attention_max_distance=12,
        ),
        "bart": T.BartConfig(VOCABULARY, 128, d_model=64, **SIDES),
    }[family]
    export(T.AutoModelForSeq2SeqLM, config, "text2text-generation", tmp_path)
    model = peer.ORTModelForSeq2SeqLM.from_pretrained(tmp_path)
    sources = [torch.tensor([prompt]) for prompt in PROMPTS]
    start = config.decoder_start_token_id
    expected = [greedy_from(model, start, input_ids=x, attention_mask=x * 0 + 1) for x in sources]
    assert_generates(tmp_path, PROMPTS, expected)


def test_speech_to_text(tmp_path):
    ids = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 1}
    config = T.WhisperConfig(VOCABULARY, d_model=64, max_target_positions=64, **SIDES, **ids)
    export(T.AutoModelForSpeechSeq2Seq, config, "automatic-speech-recognition", tmp_path)
    model = peer.ORTModelForSpeechSeq2Seq.from_pretrained(tmp_path)
    sounds = [torch.randn(1, 80, 3000) for _ in range(2)]
    expected = [greedy_from(model, 1, input_features=sound) for sound in sounds]
    assert_generates(tmp_path, [sound.numpy() for sound in sounds], expected)
