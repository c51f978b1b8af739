"""Pieces of the Markdown reports."""

import os
import platform
from collections.abc import Sequence
from pathlib import Path


def table(header: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int = 1) -> str:
    """A table that also reads well unrendered. Numbers follow the text, aligned to the right."""
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]

    def line(cells: Sequence[str]) -> str:
        padded = (
            cell.ljust(width) if index < text_columns else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(cells, widths, strict=True))
        )
        return f"| {' | '.join(padded)} |"

    rule = ["-" * (w - 1) + ("-" if i < text_columns else ":") for i, w in enumerate(widths)]
    return "\n".join(map(line, (header, rule, *rows)))


def milliseconds(seconds: float) -> str:
    value = seconds * 1e3
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def threads(count: int) -> str:
    return "1 thread" if count == 1 else f"{count} threads"


def processor() -> str:
    """The processor's name, its vector extensions, and how many cores this process may use."""
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    facts = {key.strip(): value.strip() for key, _, value in lines}
    flags = facts.get("flags", facts.get("Features", "")).split()
    vectors = [
        f for f in ("avx2", "avx512f", "avx512_bf16", "amx_tile", "asimd", "sve") if f in flags
    ]
    details = ", ".join([f"cores: {len(os.sched_getaffinity(0))}", *vectors])
    return f"{facts.get('model name', platform.machine())} ({details})"
