"""Types and helpers that every command shares."""

import sys
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

#: A model's inputs or outputs, by name.
Tensors = dict[str, NDArray[Any]]

#: Child processes start here, so that `python -m benchmarks...` resolves.
REPOSITORY = Path(__file__).resolve().parent.parent

MIB = 1 << 20


class BenchmarkError(Exception):
    """A failure whose message is enough: the command prints it without a traceback."""


def progress(message: str) -> None:
    """Reports on standard error, which leaves standard output to the results."""
    print(message, file=sys.stderr, flush=True)
