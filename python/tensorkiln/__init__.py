"""Kiln compiles ONNX models ahead of time, and runs them."""

from tensorkiln._compile import compile
from tensorkiln._core import Anchor, Error, Layer, Package, Runner, __version__

__all__ = ["Anchor", "Error", "Layer", "Package", "Runner", "__version__", "compile"]
