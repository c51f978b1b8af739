"""Kiln compiles ONNX models ahead of time, and runs them."""

from tensorkiln._compile import compile
from tensorkiln._core import Anchor, Error, Package, Runner, __version__

__all__ = ["Anchor", "Error", "Package", "Runner", "__version__", "compile"]
