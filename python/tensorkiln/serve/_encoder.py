"""Sentence embeddings and scores of pairs, as the model's folder defines them."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorkiln._core import Error
from tensorkiln.serve._model import TOKEN_INPUTS
from tensorkiln.text import Tokenizer, read_settings

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

    from numpy.typing import NDArray

    from tensorkiln.serve._model import Model

    _Floats = NDArray[np.float32]

#: A sequence's tokens, and the segment of each.
Encoded = tuple[list[int], list[int]]

#: So many sequences are padded together, which bounds the memory for a long request.
_CHUNK = 64

#: In the order in which several are joined, with the key that older folders use for each.
_POOLINGS: dict[str, tuple[str, Callable[[_Floats], Any]]] = {
    "cls": ("cls_token", lambda x: x[0]),
    "max": ("max_tokens", lambda x: x.max(0)),
    "mean": ("mean_tokens", lambda x: x.sum(0) / len(x)),
    "mean_sqrt_len_tokens": ("mean_sqrt_len_tokens", lambda x: x.sum(0) / len(x) ** 0.5),
    "weightedmean": ("weightedmean_tokens", lambda x: np.average(x, 0, np.arange(len(x)) + 1)),
    "lasttoken": ("lasttoken", lambda x: x[-1]),
}


class Encoder:
    """Runs texts through a model that takes nothing but tokens."""

    def __init__(self, model: Model) -> None:
        self._dtypes = {anchor.name: anchor.dtype for anchor in model.runner.inputs}
        if "input_ids" not in self._dtypes or not self._dtypes.keys() <= TOKEN_INPUTS:
            raise Error("it is no text encoder, whose inputs are input_ids, a mask and the like")
        files = model.package.files
        settings = read_settings(files, "sentence_bert_config.json")
        self.max_length = settings.get("max_seq_length") or _longest_sequence(files)
        if type(self.max_length) is not int or self.max_length < 1:
            raise Error("max_seq_length must be a positive whole number")
        self._lowers = bool(settings.get("do_lower_case"))
        self._tokenizer = Tokenizer(model.package, max_length=self.max_length)

    def encode(self, *texts: str) -> Encoded:
        """One text or a pair. What passes `max_length` is cut off."""
        return self._tokenizer.encode_segments(*(t.lower() if self._lowers else t for t in texts))

    async def run(
        self,
        model: Model,
        items: Sequence[Encoded],
        read: Callable[[dict[str, Any], int, int], Any],
    ) -> list[Any]:
        """Gives `read(outputs, row, length)` for each item."""
        for tokens, _ in items:
            if not 0 < len(tokens) <= self.max_length:
                raise Error(f"an input has {len(tokens)} tokens, not from 1 to {self.max_length}")
        order = sorted(range(len(items)), key=lambda i: len(items[i][0]))
        size = _CHUNK if model.skips_padding else 1
        results: list[Any] = [None] * len(items)
        for start in range(0, len(order), size):
            chunk = order[start : start + size]
            outputs = await model.run(self._feeds([items[i] for i in chunk]))
            for row, i in enumerate(chunk):
                results[i] = read(outputs, row, len(items[i][0]))
        model.rows += len(items)
        model.prompt_tokens += sum(len(tokens) for tokens, _ in items)
        return results

    def _feeds(self, items: Sequence[Encoded]) -> dict[str, NDArray[Any]]:
        shape = len(items), len(items[-1][0])
        feeds = {name: np.zeros(shape, dtype) for name, dtype in self._dtypes.items()}
        for row, (tokens, segments) in enumerate(items):
            values: dict[str, Any] = {"input_ids": tokens, "token_type_ids": segments}
            values |= {"attention_mask": 1, "position_ids": range(len(tokens))}
            for name, array in feeds.items():
                array[row, : len(tokens)] = values[name]
        return feeds


class Embedder:
    def __init__(self, model: Model) -> None:
        self.encoder: Encoder = model.part(Encoder)
        files = model.package.files
        modules = read_settings(files, "modules.json", list)
        kinds = [str(m.get("type")).rpartition(".")[2] for m in modules if isinstance(m, dict)]
        self.normalizes = "Normalize" in kinds
        settings = read_settings(files, "config_sentence_transformers.json")
        self.prompt = (settings.get("prompts") or {}).get(settings.get("default_prompt_name"), "")

        ranks = {anchor.name: len(anchor.shape or ()) for anchor in model.package.outputs}
        self._output = "sentence_embedding" if "sentence_embedding" in ranks else next(iter(ranks))
        self._poolings: list[str] = []
        if self._output == "sentence_embedding":
            return
        if ranks[self._output] != 3 or self._output == "logits":
            raise Error(f"its output '{self._output}' is not an embedding of each token")
        for kind in {*kinds} - {"Transformer", "Pooling", "Normalize"}:
            raise Error(f"its {kind} module is not in its ONNX file; export all of it with Optimum")
        pooling = read_settings(files, "1_Pooling/config.json")
        if ("Pooling" in kinds and not pooling) or (
            self.prompt and pooling.get("include_prompt") is False
        ):
            raise Error("its pooling must be in 1_Pooling/config.json, and include any prompt")
        older = [mode for mode, (key, _) in _POOLINGS.items() if pooling.get(f"pooling_mode_{key}")]
        modes = pooling.get("pooling_mode") or older or "mean"
        self._poolings = list(map(str, modes)) if isinstance(modes, list) else [str(modes)]
        for mode in {*self._poolings} - _POOLINGS.keys():
            raise Error(f"its pooling '{mode}' is not known")

    async def embed(self, model: Model, items: Sequence[Encoded], width: int | None) -> _Floats:
        """`width` keeps the first of the dimensions, before they are normalized."""

        def pool(outputs: dict[str, Any], row: int, length: int) -> _Floats:
            x = outputs[self._output][row].astype(np.float32)
            pooled = [_POOLINGS[mode][1](x[:length]) for mode in self._poolings]
            return np.concatenate(pooled or [x], dtype=np.float32)

        vectors: _Floats = np.array(await self.encoder.run(model, items, pool))
        if width and width > vectors.shape[1]:
            raise Error(f"'dimensions' is {width}, but the model has only {vectors.shape[1]}")
        vectors = vectors[:, :width]
        if self.normalizes:
            vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return vectors


class Ranker:
    def __init__(self, model: Model) -> None:
        self.encoder: Encoder = model.part(Encoder)
        output = model.package.outputs[0]
        if len(output.shape or ()) != 2 or (output.shape or ())[1] != 1:
            raise Error(f"its output '{output.name}' is not one score for each pair of texts")
        self._output = output.name

    async def score(self, model: Model, items: Sequence[Encoded]) -> list[float]:
        return await self.encoder.run(
            model, items, lambda outputs, row, _: float(outputs[self._output][row, 0])
        )


async def off_the_loop(work: Callable[[], Any], characters: int) -> Any:
    """Tokenizing a sentence takes less time than going to a thread, and a book far more."""
    return work() if characters < 4096 else await asyncio.to_thread(work)


def _longest_sequence(files: Mapping[str, bytes]) -> int:
    lengths = [
        read_settings(files, "tokenizer_config.json").get("model_max_length"),
        read_settings(files, "config.json").get("max_position_embeddings"),
    ]
    # A tokenizer with no limit states an enormous one.
    return min((n for n in lengths if type(n) is int and 0 < n < 2**20), default=512)
