"""Kiln as a plugin execution provider for ONNX Runtime 1.23 and later."""

from pathlib import Path

from tensorkiln._core import Error

__all__ = ["get_ep_name", "get_ep_names", "get_library_path"]


def get_library_path() -> str:
    """For `onnxruntime.register_execution_provider_library`."""
    path = Path(__file__).with_name("libonnxruntime_providers_kiln.so")
    if not path.exists():
        raise Error("this Kiln was built without ONNX Runtime's headers, so it has no provider")
    return str(path)


def get_ep_name() -> str:
    """The `ep_name` of Kiln's device among `onnxruntime.get_ep_devices()`."""
    return "KilnExecutionProvider"


def get_ep_names() -> list[str]:
    return [get_ep_name()]
