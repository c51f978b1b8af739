"""Generating text for an event loop."""

from __future__ import annotations

import asyncio
import contextlib
import threading
from typing import TYPE_CHECKING

from tensorkiln.text import Tokenizer, sampling_defaults

if TYPE_CHECKING:
    from collections.abc import AsyncGenerator, Iterable, Iterator, Sequence

    from tensorkiln._generator import Generation
    from tensorkiln.serve._model import Model


class Writer:
    """What a model needs to continue a text."""

    def __init__(self, model: Model) -> None:
        self.generator = model.new_generator()
        self.tokenizer = Tokenizer(model.package)
        self.defaults = {"temperature": 1} | sampling_defaults(model.package)
        self.has_encoder = not any("past" in anchor.name for anchor in model.package.inputs)


class Answer:
    def __init__(
        self, generation: Generation, tokenizer: Tokenizer, after: list[int], stops: Sequence[str]
    ) -> None:
        """The text follows the tokens `after`, and ends before the first of `stops`."""
        self.generation, self._tokenizer = generation, tokenizer
        self._after, self._stops = after, stops
        self.tokens = 0
        self.finish_reason = "stop"

    def pieces(self) -> Iterator[str]:
        held = ""
        for piece in self._tokenizer.stream(self._counted(self.generation), after=self._after):
            held += piece
            if found := [held.index(stop) for stop in self._stops if stop in held]:
                self.generation.cancel()
                yield held[: min(found)]
                return
            # What may begin a stop string waits for the next piece.
            safe = next(i for i in range(len(held) + 1) if self._may_begin_stop(held[i:]))
            yield held[:safe]
            held = held[safe:]
        if self.generation.ending == "length":
            self.finish_reason = "length"
        yield held

    def _may_begin_stop(self, text: str) -> bool:
        return not text or any(stop.startswith(text) for stop in self._stops)

    def _counted(self, tokens: Iterable[int]) -> Iterator[int]:
        for token in tokens:
            self.tokens += 1
            yield token


async def interleave(answers: Sequence[Answer]) -> AsyncGenerator[tuple[int, str | None]]:
    """Each answer's index and pieces as they come, and then None. Closing it cancels them all."""
    loop = asyncio.get_running_loop()
    news: asyncio.Queue[tuple[int, str | Exception | None]] = asyncio.Queue()

    def tell(index: int, piece: str | Exception | None) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(news.put_nowait, (index, piece))

    # A generator works on the threads that wait for it.
    def work(index: int) -> None:
        try:
            for piece in filter(None, answers[index].pieces()):
                tell(index, piece)
            tell(index, None)
        except Exception as error:
            tell(index, error)

    try:
        for index in range(len(answers)):
            threading.Thread(target=work, args=[index]).start()
        unfinished = len(answers)
        while unfinished:
            index, piece = await news.get()
            if isinstance(piece, Exception):
                raise piece
            unfinished -= piece is None
            yield index, piece
    finally:
        for answer in answers:
            answer.generation.cancel()
