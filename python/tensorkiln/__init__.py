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
from tensorkiln._gradients import SGD, Adagrad, Adam, Gradients, Training
from tensorkiln._profile import profile

__all__ = [
    "SGD",
    "Adagrad",
    "Adam",
    "Anchor",
    "Error",
    "Gradients",
    "Layer",
    "Package",
    "Profile",
    "Program",
    "Runner",
    "TensorProfile",
    "Training",
    "__version__",
    "compile",
    "profile",
    "read_weights",
]
