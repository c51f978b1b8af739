"""Finds the real ONNX Runtime, if it is installed, whatever `onnxruntime` now names."""

import sys
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

_EXTENSION = "onnxruntime.capi.onnxruntime_pybind11_state"


def installed_folders(*subpackage: str) -> list[str]:
    """For a package's `__path__`. Empty if ONNX Runtime is not installed."""
    spec = PathFinder.find_spec("onnxruntime")
    folders = spec.submodule_search_locations if spec else None
    return [str(Path(folder, *subpackage)) for folder in folders or ()]


def installed_attribute(name: str) -> Any:
    """From ONNX Runtime's extension module, whose helpers its quantization tools call."""
    extension = None if name.startswith("__") else installed_extension()
    if extension is None:
        raise AttributeError(f"Kiln has no counterpart of ONNX Runtime's '{name}'")
    return getattr(extension, name)


@cache
def installed_extension() -> ModuleType | None:
    spec = PathFinder.find_spec(_EXTENSION, installed_folders("capi"))
    if spec is None or spec.loader is None:
        return None
    # It cannot be initialized twice, and loading it must not displace Kiln's stand-in.
    present = sys.modules.get(_EXTENSION)
    if present is not None and getattr(present, "__file__", None) == spec.origin:
        return present
    extension = module_from_spec(spec)
    spec.loader.exec_module(extension)
    if present is not None:
        sys.modules[_EXTENSION] = present
    return extension
