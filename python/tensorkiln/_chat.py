"""`kiln chat`, once the command has checked its options."""

from __future__ import annotations

import signal
import sys
import time
from typing import TYPE_CHECKING

from tensorkiln._core import Error
from tensorkiln._generator import Generator
from tensorkiln.text import ChatTemplate, sampling_defaults

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

_SAMPLING = {"max_tokens": int, "temperature": float, "top_k": int, "top_p": float, "seed": int}
# A model's text must not steer the terminal.
_VISIBLE = {c: f"\\x{c:02x}" for c in (*range(32), *range(127, 160)) if chr(c) not in "\t\n"}


class _Chat:
    def __init__(self, given: dict[str, str]) -> None:
        self._generator = Generator(given["MODEL"], threads=int(given.get("threads", 0)))
        self._template = ChatTemplate(self._generator.package)
        self._messages = (
            [{"role": "system", "content": given["system"]}] if "system" in given else []
        )
        self._options = sampling_defaults(self._generator.package) | {
            name: kind(given[name]) for name, kind in _SAMPLING.items() if name in given
        }

    def answer(self, question: str) -> None:
        messages = [*self._messages, {"role": "user", "content": question}]
        prompt = self._template.prompt(messages)
        times = [time.perf_counter()]
        generation = self._generator.generate(prompt, **self._options)
        pieces = []
        try:
            for piece in self._template.tokenizer.stream(_timed(generation, times)):
                pieces.append(piece)
                print(
                    piece.translate(_VISIBLE) if sys.stdout.isatty() else piece, end="", flush=True
                )
        finally:
            generation.cancel()
            print(flush=True)
        self._messages = [*messages, {"role": "assistant", "content": "".join(pieces)}]
        made = len(times) - 1
        if made > 0:
            read = (len(prompt) - generation.reused_tokens) / (times[1] - times[0])
            rate = f" at {(made - 1) / (times[-1] - times[1]):.1f}" if made > 1 else ""
            cut = "; the answer was cut short" if generation.ending == "length" else ""
            print(
                f"[read the prompt at {read:.0f} tokens a second, and made {made}{rate}{cut}]",
                file=sys.stderr,
            )


def _timed(tokens: Iterable[int], times: list[float]) -> Iterator[int]:
    for token in tokens:
        times.append(time.perf_counter())
        yield token


def _converse(chat: _Chat) -> None:
    is_person = sys.stdin.isatty()
    while True:
        if is_person:
            print("> ", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.readline()):
            return
        try:
            if line.strip():
                chat.answer(line.strip())
        except (Error, KeyboardInterrupt) as problem:
            if not is_person:
                raise
            print(problem, file=sys.stderr)


def main(arguments: list[str]) -> int:
    """`arguments` are names and values in turn."""
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    names = (name.removeprefix("--").replace("-", "_") for name in arguments[::2])
    given = dict(zip(names, arguments[1::2], strict=True))
    try:
        chat = _Chat(given)
        if "prompt" in given:
            chat.answer(given["prompt"])
        else:
            _converse(chat)
    except Error as error:
        print(f"kiln: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("kiln: interrupted", file=sys.stderr)
        return 130
    return 0
