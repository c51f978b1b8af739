"""Puts Kiln in the place of the module `onnxruntime`."""

from __future__ import annotations

import sys
import warnings
from importlib import import_module, metadata
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tensorkiln
from tensorkiln._ort_installed import installed_extension, installed_folders
from tensorkiln._ort_options import API_VERSION
from tensorkiln._ort_session import COMPILE_OPTIONS, InferenceSession

if TYPE_CHECKING:
    from collections.abc import Iterator
    from os import PathLike


def replace_onnxruntime(**options: Any) -> None:
    """Makes later imports of `onnxruntime` get Kiln. Call it before a library imports that.

    If ONNX Runtime is installed, its tools, such as `onnxruntime.quantization`, stay importable.

    Args:
        options: Keywords of `compile`, for every session that is made from an ONNX model.
    """
    if unknown := sorted(options.keys() - COMPILE_OPTIONS):
        raise TypeError(f"'{unknown[0]}' is not an option of tensorkiln.compile")
    present = sys.modules.get("onnxruntime")
    if present is not None and not issubclass(present.InferenceSession, InferenceSession):
        message = "onnxruntime was imported already, so the libraries that have it go on using it"
        warnings.warn(message, stacklevel=2)
        installed_extension()  # Remembers it, before it leaves `sys.modules`.
    for name in [name for name in sys.modules if name.partition(".")[0] == "onnxruntime"]:
        del sys.modules[name]

    spec = ModuleSpec("onnxruntime", None, origin=tensorkiln.__file__, is_package=True)
    module = module_from_spec(spec)
    vars(module).update(
        __file__=tensorkiln.__file__,
        __version__=API_VERSION,
        __getattr__=_kiln_attribute,
        InferenceSession=type("InferenceSession", (InferenceSession,), {"_defaults": options}),
    )
    sys.modules["onnxruntime"] = module
    # `capi` must be Kiln's. Any other subpackage is better taken whole from ONNX Runtime.
    module.__path__ = list(tensorkiln.__path__)
    import_module("onnxruntime.capi.onnxruntime_pybind11_state")
    module.__path__ = [*installed_folders(), *tensorkiln.__path__]
    if not any(metadata.distributions(name="onnxruntime")):
        sys.meta_path.append(_DistributionFinder())


def _kiln_attribute(name: str) -> Any:
    if name not in tensorkiln.__all__:
        raise AttributeError(f"Kiln has no counterpart of 'onnxruntime.{name}'")
    return getattr(tensorkiln, name)


class _Distribution(metadata.Distribution):
    def read_text(self, filename: str) -> str | None:
        return f"Name: onnxruntime\nVersion: {API_VERSION}\n" if filename == "METADATA" else None

    def locate_file(self, path: str | PathLike[str]) -> Path:
        return Path(tensorkiln.__file__).parents[1] / path


class _DistributionFinder(metadata.DistributionFinder):
    """Answers the libraries that ask for ONNX Runtime's installed version before they import it."""

    def find_spec(self, *arguments: Any, **keywords: Any) -> None:
        return None

    def find_distributions(
        self, context: metadata.DistributionFinder.Context | None = None
    ) -> Iterator[metadata.Distribution]:
        if context is not None and context.name == "onnxruntime":
            yield _Distribution()
