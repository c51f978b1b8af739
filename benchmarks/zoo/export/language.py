# mypy: disable-error-code="import-not-found"
"""Recipes for text and speech models."""

import torch
import transformers

from benchmarks.zoo.export.recipe import BATCH, TOKENS, Axes, Recipe

_ENCODED: Axes = {0: "batch", 1: "encoder_sequence"}


def _ids(length: int = 8) -> torch.Tensor:
    return torch.randint(1000, 2000, (2, length))


def _mask(length: int = 8) -> torch.Tensor:
    """Has padding, so that tracing cannot take a shortcut for masks of all ones."""
    mask = torch.ones(2, length, dtype=torch.int64)
    mask[1, -1] = 0
    return mask


def distilbert(repository: str) -> Recipe:
    model = transformers.DistilBertForSequenceClassification.from_pretrained(repository)
    return Recipe(
        model,
        lambda ids, mask: (model(input_ids=ids, attention_mask=mask).logits,),
        {"input_ids": (_ids(), TOKENS), "attention_mask": (_mask(), TOKENS)},
        {"logits": BATCH},
    )


def gpt2(repository: str) -> Recipe:
    model = transformers.GPT2LMHeadModel.from_pretrained(repository)
    return Recipe(
        model,
        lambda ids, mask: (model(input_ids=ids, attention_mask=mask, use_cache=False).logits,),
        {"input_ids": (_ids(), TOKENS), "attention_mask": (_mask(), TOKENS)},
        {"logits": TOKENS},
    )


def gpt2_past(repository: str) -> Recipe:
    """One graph for both the prompt (an empty past) and each later token."""
    model = transformers.GPT2LMHeadModel.from_pretrained(repository)
    config = model.config
    slots = [f"{layer}.{part}" for layer in range(config.n_layer) for part in ("key", "value")]
    past_length, length = 5, 3
    past_shape = (2, config.n_head, past_length, config.n_embd // config.n_head)

    def forward(
        ids: torch.Tensor, mask: torch.Tensor, positions: torch.Tensor, *past: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        result = model(
            input_ids=ids,
            attention_mask=mask,
            position_ids=positions,
            past_key_values=tuple(zip(past[::2], past[1::2], strict=True)),
        )
        return result.logits, *(tensor for layer in result.past_key_values for tensor in layer)

    inputs = {
        "input_ids": (_ids(length), TOKENS),
        "attention_mask": (_mask(past_length + length), {0: "batch", 1: "total_sequence"}),
        "position_ids": (past_length + torch.arange(length).repeat(2, 1), TOKENS),
    }
    outputs = {"logits": TOKENS}
    for slot in slots:
        inputs[f"past.{slot}"] = (torch.randn(past_shape), {0: "batch", 2: "past_sequence"})
        outputs[f"present.{slot}"] = {0: "batch", 2: "total_sequence"}
    return Recipe(model, forward, inputs, outputs)


def t5_encoder(repository: str) -> Recipe:
    model = transformers.T5EncoderModel.from_pretrained(repository)
    return Recipe(
        model,
        lambda ids, mask: (model(input_ids=ids, attention_mask=mask).last_hidden_state,),
        {"input_ids": (_ids(), TOKENS), "attention_mask": (_mask(), TOKENS)},
        {"last_hidden_state": TOKENS},
    )


def t5_decoder(repository: str) -> Recipe:
    model = transformers.T5ForConditionalGeneration.from_pretrained(repository)

    def forward(
        ids: torch.Tensor, encoded: torch.Tensor, mask: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        result = model(
            decoder_input_ids=ids, encoder_outputs=(encoded,), attention_mask=mask, use_cache=False
        )
        return (result.logits,)

    inputs = {
        "input_ids": (_ids(), TOKENS),
        "encoder_hidden_states": (torch.randn(2, 11, model.config.d_model), _ENCODED),
        "encoder_attention_mask": (_mask(11), _ENCODED),
    }
    return Recipe(model, forward, inputs, {"logits": TOKENS})


def whisper_encoder(repository: str) -> Recipe:
    model = transformers.WhisperModel.from_pretrained(repository).encoder
    return Recipe(
        model,
        lambda features: (model(features).last_hidden_state,),
        {"input_features": (torch.randn(2, model.config.num_mel_bins, 3000), BATCH)},
        {"last_hidden_state": BATCH},
    )


def whisper_decoder(repository: str) -> Recipe:
    model = transformers.WhisperForConditionalGeneration.from_pretrained(repository)

    def forward(ids: torch.Tensor, encoded: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return (model(decoder_input_ids=ids, encoder_outputs=(encoded,), use_cache=False).logits,)

    inputs = {
        "input_ids": (_ids(), TOKENS),
        "encoder_hidden_states": (torch.randn(2, 11, model.config.d_model), _ENCODED),
    }
    return Recipe(model, forward, inputs, {"logits": TOKENS})
