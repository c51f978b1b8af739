"""Kiln compiles ONNX models ahead of time, and runs them."""

import typing as _typing

from tensorkiln._core import (
    Anchor,
    AnchorFilter,
    AnchorQueue,
    Blob,
    Cancelled,
    DeadlineExceeded,
    DeviceInfo,
    DeviceLease,
    DeviceManager,
    DeviceTensor,
    DeviceUsage,
    Error,
    Forecast,
    Layer,
    Metadata,
    NeedsSpecialization,
    Package,
    Partition,
    Placement,
    Profile,
    Program,
    QueueFull,
    Session,
    TensorProfile,
    Trace,
    __version__,
    read_blobs,
    read_weights,
    write_blobs,
)
from tensorkiln._runner import Runner, Stream

if _typing.TYPE_CHECKING:
    from tensorkiln._compile import compile
    from tensorkiln._generator import Generation, Generator
    from tensorkiln._gradients import SGD, Adagrad, Adam, Gradients, Training
    from tensorkiln._ort_model import ModelMetadata, NodeArg
    from tensorkiln._ort_options import (
        ExecutionMode,
        ExecutionOrder,
        GraphOptimizationLevel,
        RunOptions,
        SessionOptions,
        disable_telemetry_events,
        enable_telemetry_events,
        get_build_info,
        get_version_string,
        preload_dlls,
        set_default_logger_severity,
        set_default_logger_verbosity,
        set_seed,
    )
    from tensorkiln._ort_providers import get_all_providers, get_available_providers, get_device
    from tensorkiln._ort_replace import replace_onnxruntime
    from tensorkiln._ort_session import InferenceSession
    from tensorkiln._ort_values import IOBinding, OrtValue
    from tensorkiln._profile import profile
    from tensorkiln._quantize import QuantizableLayer, QuantizeOptions, quantizable_layers
    from tensorkiln._serving import Batching, Latency, Statistics
    from tensorkiln._tune import LayerHarm, Quality, TradeOff, Tuning, tune
else:
    _LAZY_MODULES = (
        *("_serving", "_quantize", "_gradients", "_compile", "_profile", "_generator"),
        *("_ort_options", "_ort_providers", "_ort_model", "_ort_values", "_ort_session"),
        *("_ort_replace", "_tune"),
    )

    def __getattr__(name):
        """Loads the modules above on first use, so that a program that needs none starts sooner."""
        from importlib import import_module

        if name == "capi":
            return import_module("tensorkiln.capi")
        if name in __all__:
            for module in _LAZY_MODULES:
                if name in (names := vars(import_module(f"tensorkiln.{module}"))):
                    return globals().setdefault(name, names[name])
        raise AttributeError(f"module 'tensorkiln' has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})


__all__ = [
    "SGD",
    "Adagrad",
    "Adam",
    "Anchor",
    "AnchorFilter",
    "AnchorQueue",
    "Batching",
    "Blob",
    "Cancelled",
    "DeadlineExceeded",
    "DeviceInfo",
    "DeviceLease",
    "DeviceManager",
    "DeviceTensor",
    "DeviceUsage",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "Forecast",
    "Generation",
    "Generator",
    "Gradients",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "Latency",
    "Layer",
    "LayerHarm",
    "Metadata",
    "ModelMetadata",
    "NeedsSpecialization",
    "NodeArg",
    "OrtValue",
    "Package",
    "Partition",
    "Placement",
    "Profile",
    "Program",
    "Quality",
    "QuantizableLayer",
    "QuantizeOptions",
    "QueueFull",
    "RunOptions",
    "Runner",
    "Session",
    "SessionOptions",
    "Statistics",
    "Stream",
    "TensorProfile",
    "Trace",
    "TradeOff",
    "Training",
    "Tuning",
    "__version__",
    "compile",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "preload_dlls",
    "profile",
    "quantizable_layers",
    "read_blobs",
    "read_weights",
    "replace_onnxruntime",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
    "tune",
    "write_blobs",
]
