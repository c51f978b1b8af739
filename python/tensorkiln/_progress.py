from __future__ import annotations

import sys
import time

_WIDTH = 30
_INTERVAL = 0.1
_CLEAR_LINE = "\r\x1b[K"


class ProgressBar:
    """Draws on standard error, and clears its line at the end. By default, only on a terminal."""

    def __init__(self, label: str, visible: bool | None) -> None:
        self._label = label
        self._visible = sys.stderr is not None and (
            sys.stderr.isatty() if visible is None else visible
        )
        self._start = time.monotonic()
        self._drawn = -_INTERVAL

    def __enter__(self) -> ProgressBar:
        return self

    def __exit__(self, *_: object) -> None:
        self._draw("")

    def show(self, done: int, total: int) -> None:
        """`total` is 0 if it is not known."""
        elapsed = time.monotonic() - self._start
        if done != total and elapsed - self._drawn < _INTERVAL:
            return
        self._drawn = elapsed
        if not 0 < done <= total:
            self._draw(f"{self._label} {done}")
            return
        bar = "#" * (_WIDTH * done // total)
        left = elapsed * (total - done) / done
        self._draw(f"{self._label} [{bar:<{_WIDTH}}] {done}/{total}, {left:.0f} s left")

    def _draw(self, text: str) -> None:
        if self._visible:
            print(_CLEAR_LINE + text, end="", file=sys.stderr, flush=True)
