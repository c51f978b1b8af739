"""Generates tokens from a decoder's package."""

from __future__ import annotations

from operator import index
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorkiln import _core
from tensorkiln._reading import checked_size

if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Literal

    from numpy.typing import ArrayLike, NDArray

    from tensorkiln._reading import Paths


class Generation:
    """An iterator over one request's tokens. Dropping it cancels the request."""

    def __init__(self, core: _core.Generation) -> None:
        self._core = core

    def __iter__(self) -> Generation:
        return self

    def __next__(self) -> int:
        token = self._core.next()
        if token is None:
            raise StopIteration
        return token

    def cancel(self) -> None:
        """Ends the iteration. Any thread may call it."""
        self._core.cancel()

    close = cancel

    @property
    def ending(self) -> str | None:
        """Why it ended: "stop", "length", "cancelled" or "error". None until it has."""
        return self._core.ending or None

    @property
    def reused_tokens(self) -> int:
        """How many of the prompt's tokens were in the cache already. It is 0 at first."""
        return self._core.reused_tokens


class Generator:
    """Generates tokens. Any number of threads may share it, and their requests share each step.

    Args:
        package: A `Package` or its path. An ONNX file or a model's folder is compiled first.
        threads: With 0, every core that the process may use.
        cache_bytes: The most memory that keys and values may take, by default 4 GiB. Requests wait
            while it is full.
        cache_type: By default it is float16 if the model's own cache is, or if its layers round
            their inputs to integers.
        plugins: The libraries that implement the package's custom operators.
        shares_cores: As for a `Runner`.

    Raises:
        Error: The package cannot generate. The message says why.
    """

    def __init__(
        self,
        package: _core.Package | Paths,
        *,
        threads: int = 0,
        cache_bytes: int | None = None,
        cache_type: Literal["float32", "float16"] | None = None,
        plugins: Paths | None = None,
        shares_cores: bool = False,
    ) -> None:
        if cache_type not in (None, "float32", "float16"):
            raise _core.Error(f"cache_type must be 'float32' or 'float16', not {cache_type!r}")
        if isinstance(package, str | PathLike) and _is_model(Path(package)):
            from tensorkiln._compile import compile

            package = compile(package, plugins=plugins)
        limit = None if cache_bytes is None else checked_size(cache_bytes)
        is_half = None if cache_type is None else cache_type == "float16"
        self._core = _core.Generator(package, threads, limit, is_half, plugins, bool(shares_cores))

    def generate(
        self,
        prompt: ArrayLike,
        *,
        max_tokens: int | None = None,
        repetition_penalty: float = 1,
        temperature: float | None = None,
        top_k: int = 0,
        top_p: float = 1,
        min_p: float = 0,
        seed: int | None = None,
        stop_tokens: Iterable[int] | None = None,
        decoder_prompt: Iterable[int] | None = None,
    ) -> Generation:
        """Continues a prompt. The filters apply in the order of these arguments.

        Args:
            prompt: One sequence of tokens. If the model has an encoder, this is that one's input,
                which may be float features.
            max_tokens: By default, until a stop token or the end of the context.
            repetition_penalty: Divides the positive logit of each token that the sequence has, and
                multiplies a negative one.
            temperature: With 0, the likeliest token is taken. That is the default, unless a filter
                or a seed is set, which makes it 1.
            top_k: Keeps so many of the likeliest tokens, or with 0, all.
            top_p: Keeps the fewest tokens whose probabilities reach this sum.
            min_p: Drops the tokens that are less than this share as likely as the likeliest.
            seed: The same seed gives the same tokens, whatever else is running.
            stop_tokens: These end the generation, and are not yielded. By default, the model's own.
            decoder_prompt: If the model has an encoder, the tokens that the decoder begins with.
                By default, the model's start token.

        Raises:
            Error: The prompt or an option does not suit the model.
        """
        options = _core.GenerationOptions()
        options.repetition_penalty = float(repetition_penalty)
        options.top_k, options.top_p, options.min_p = (
            checked_size(top_k),
            float(top_p),
            float(min_p),
        )
        if max_tokens is not None:
            options.max_tokens = checked_size(max_tokens)
        if temperature is not None:
            options.temperature = float(temperature)
        if seed is not None:
            options.seed = index(seed) % 2**64
        if stop_tokens is not None:
            options.stop_tokens = [checked_size(token) for token in stop_tokens]
        if decoder_prompt is not None:
            options.decoder_prompt = [checked_size(token) for token in decoder_prompt]
        return Generation(self._core.generate(_source(prompt), options))

    def logits(self, tokens: ArrayLike) -> NDArray[np.float32]:
        """[tokens, vocabulary]: row i scores the token that follows token i."""
        return self._core.logits(_tokens(_array(tokens)))

    @property
    def package(self) -> _core.Package:
        return self._core.package

    @property
    def vocabulary_size(self) -> int:
        return self._core.vocabulary_size

    @property
    def context_length(self) -> int:
        """The most tokens that a prompt and its continuation may have, but for the last made."""
        return self._core.context_length

    @property
    def stop_tokens(self) -> list[int]:
        return self._core.stop_tokens

    @property
    def threads(self) -> int:
        return self._core.threads


def _is_model(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() == ".onnx"


def _array(prompt: ArrayLike) -> NDArray[Any]:
    if isinstance(prompt, str | bytes):
        raise _core.Error("the prompt must be tokens, not text; see tensorkiln.text.Tokenizer")
    try:
        return np.asarray(prompt)
    except ValueError as error:
        raise _core.Error(f"the prompt must be one sequence: {error}") from None


def _tokens(array: NDArray[Any]) -> NDArray[np.int64]:
    if array.size and array.dtype.kind not in "iu":
        raise _core.Error(f"tokens must be integers of at most 64 bits, not {array.dtype}")
    if array.ndim != 1 and array.shape[:-1] != (1,):
        raise _core.Error(f"the prompt must be one sequence, but its shape is {array.shape}")
    return array.reshape(-1).astype(np.int64)


def _source(prompt: ArrayLike) -> NDArray[Any]:
    array = _array(prompt)
    if array.dtype.kind != "f" or array.ndim < 2 or not array.size:
        return _tokens(array)
    return (array[0] if array.ndim > 2 and len(array) == 1 else array).astype(np.float32)
