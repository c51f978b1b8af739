"""ONNX Runtime's other name for `onnxruntime_pybind11_state`."""

from tensorkiln._ort_installed import installed_attribute as __getattr__  # noqa: F401
from tensorkiln.capi.onnxruntime_pybind11_state import *  # noqa: F403
