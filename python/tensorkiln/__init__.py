"""Kiln compiles ONNX models ahead of time, and runs them."""

from tensorkiln._compile import compile
from tensorkiln._core import (
    Anchor,
    Error,
    Layer,
    Package,
    Program,
    Runner,
    __version__,
    read_weights,
)

__all__ = [
    "Anchor",
    "Error",
    "Layer",
    "Package",
    "Program",
    "Runner",
    "__version__",
    "compile",
    "read_weights",
]
