"""Stands in for `onnxruntime.capi`, when Kiln has taken ONNX Runtime's place."""

from tensorkiln._ort_installed import installed_folders

__path__ += installed_folders("capi")

from . import onnxruntime_pybind11_state  # noqa: E402, F401
