"""Kiln compiles ONNX models ahead of time, and runs them."""

from tensorkiln._compile import compile
from tensorkiln._core import (
    Anchor,
    Error,
    Layer,
    Package,
    Profile,
    Program,
    Runner,
    TensorProfile,
    __version__,
    read_weights,
)
from tensorkiln._profile import profile

__all__ = [
    "Anchor",
    "Error",
    "Layer",
    "Package",
    "Profile",
    "Program",
    "Runner",
    "TensorProfile",
    "__version__",
    "compile",
    "profile",
    "read_weights",
]
