"""ONNX Runtime's options and module-level functions, as far as ordinary code uses them."""

from __future__ import annotations

from enum import IntEnum
from os import PathLike
from typing import TYPE_CHECKING, Any

from tensorkiln import _core

if TYPE_CHECKING:
    from collections.abc import Sequence

    from tensorkiln._ort_values import OrtValue

#: The release of ONNX Runtime whose API Kiln follows.
API_VERSION = "1.32.0"

#: Options of `compile` that module-level functions have set.
process_options: dict[str, Any] = {}


class GraphOptimizationLevel(IntEnum):
    """Accepted for compatibility. Kiln always optimizes."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    """Accepted for compatibility."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    """Accepted for compatibility."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class SessionOptions:
    """Threads, profiling, sizes, initializers and plugins take effect. The rest are ignored."""

    def __init__(self) -> None:
        self.intra_op_num_threads = 0
        self.enable_profiling = False
        self.profile_file_prefix = "onnxruntime_profile_"

        self.inter_op_num_threads = 0
        self.graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
        self.execution_mode = ExecutionMode.ORT_SEQUENTIAL
        self.execution_order = ExecutionOrder.DEFAULT
        self.enable_cpu_mem_arena = True
        self.enable_mem_pattern = True
        self.enable_mem_reuse = True
        self.use_deterministic_compute = False
        self.use_per_session_threads = True
        self.optimized_model_filepath = ""
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""

        self._dims: dict[str, int] = {}
        self._initializers: dict[str, Any] = {}
        self._plugins: list[str | PathLike[str]] = []
        self._entries: dict[str, str] = {}

    def add_free_dimension_override_by_name(self, name: str, value: int, /) -> None:
        self._dims[name] = value

    def add_initializer(self, name: str, value: OrtValue, /) -> None:
        """Replaces an initializer's value. Each session has its own copy."""
        self._initializers[name] = value.numpy()

    def add_external_initializers(
        self, names: Sequence[str], values: Sequence[OrtValue], /
    ) -> None:
        """The same for several, whose files of external data may then be missing."""
        for name, value in zip(names, values, strict=True):
            self.add_initializer(name, value)

    def register_custom_ops_library(self, library: str | PathLike[str], /) -> None:
        """Takes a plugin for Kiln. A library that was built for ONNX Runtime is refused."""
        self._plugins.append(library)

    def add_session_config_entry(self, key: str, value: str, /) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str, /) -> str:
        return _entry(self._entries, key)


class RunOptions:
    """`terminate` takes effect. The rest tune ONNX Runtime alone."""

    def __init__(self) -> None:
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self.only_execute_path_to_fetches = False
        self._stop = _core.StopSource()
        self._entries: dict[str, str] = {}

    @property
    def terminate(self) -> bool:
        """While this is true, every run with these options ends with `Cancelled`."""
        return self._stop.stop_requested

    @terminate.setter
    def terminate(self, value: bool) -> None:
        if value:
            self._stop.request_stop()
        elif self.terminate:
            self._stop = _core.StopSource()

    def add_run_config_entry(self, key: str, value: str, /) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str, /) -> str:
        return _entry(self._entries, key)


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise _core.Error(f"the options have no entry '{key}'")
    return entries[key]


def get_version_string() -> str:
    return API_VERSION


def get_build_info() -> str:
    return f"Kiln {_core.__version__}, with the API of ONNX Runtime {API_VERSION}"


def set_seed(seed: int, /) -> None:
    """Seeds the random nodes that have no seed, in the sessions that are made from now on."""
    process_options["seed"] = seed


def preload_dlls(*arguments: Any, **keywords: Any) -> None:
    """Does nothing: Kiln finds the libraries that it needs."""


def set_default_logger_severity(severity: int, /) -> None:
    """Does nothing: Kiln writes no log."""


def set_default_logger_verbosity(verbosity: int, /) -> None:
    """Does nothing: Kiln writes no log."""


def disable_telemetry_events() -> None:
    """Does nothing: Kiln has no telemetry."""


def enable_telemetry_events() -> None:
    """Does nothing: Kiln has no telemetry."""
