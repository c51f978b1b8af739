"""Seeded inputs for the zoo's models. Each function's arguments are the dynamic sizes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.common import Tensors
from benchmarks.zoo.synthetic import STACK_WIDTH


def _normal(*shape: int, seed: int = 0) -> NDArray[np.float32]:
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def _ids(batch: int, length: int) -> NDArray[np.int64]:
    """Ordinary words in every vocabulary of the zoo."""
    return np.random.default_rng(0).integers(1000, 20000, (batch, length), dtype=np.int64)


def _mask(batch: int, length: int) -> NDArray[np.int64]:
    """The first row is full, and later rows are padded more and more, up to half."""
    lengths = length - np.arange(batch) * length // (2 * batch)
    return (np.arange(length) < lengths[:, None]).astype(np.int64)


def image(batch: int) -> Tensors:
    return {"image": _normal(batch, 3, 224, 224)}


def pixels(batch: int, height: int = 224, width: int = 224) -> Tensors:
    return {"pixel_values": _normal(batch, 3, height, width)}


def text(batch: int, length: int) -> Tensors:
    return {"input_ids": _ids(batch, length), "attention_mask": _mask(batch, length)}


def bert(batch: int, length: int) -> Tensors:
    return text(batch, length) | {"token_type_ids": np.zeros((batch, length), np.int64)}


def gpt2_past(batch: int, length: int, past: int) -> Tensors:
    layers, heads, head_size = 12, 12, 64
    feeds: dict[str, NDArray[Any]] = {
        "input_ids": _ids(batch, length),
        "attention_mask": np.ones((batch, past + length), np.int64),
        "position_ids": np.tile(np.arange(past, past + length, dtype=np.int64), (batch, 1)),
    }
    names = [f"past.{layer}.{part}" for layer in range(layers) for part in ("key", "value")]
    for seed, name in enumerate(names):
        feeds[name] = _normal(batch, heads, past, head_size, seed=seed)
    return feeds


def t5_decoder(batch: int, length: int, encoded: int) -> Tensors:
    return {
        "input_ids": _ids(batch, length),
        "encoder_hidden_states": _normal(batch, encoded, 512) * np.float32(0.2),
        "encoder_attention_mask": _mask(batch, encoded),
    }


def whisper_encoder(batch: int) -> Tensors:
    return {"input_features": _normal(batch, 80, 3000) * np.float32(0.5)}


def whisper_decoder(batch: int, length: int) -> Tensors:
    return {"input_ids": _ids(batch, length), "encoder_hidden_states": _normal(batch, 1500, 384)}


def piper(phonemes: int) -> Tensors:
    """Both noise scales are zero, which makes the voice deterministic."""
    ids = np.zeros((1, 2 * phonemes + 3), np.int64)  # Zero is the pad that follows each symbol.
    ids[0, 0], ids[0, -1] = 1, 2  # Start and end.
    ids[0, 2:-1:2] = np.random.default_rng(0).integers(14, 39, phonemes)
    return {
        "input": ids,
        "input_lengths": np.array([ids.shape[1]], np.int64),
        "scales": np.array([0, 1, 0], np.float32),  # Noise, length, duration noise.
    }


def matmul_stack(batch: int) -> Tensors:
    return {"x": _normal(batch, STACK_WIDTH)}
