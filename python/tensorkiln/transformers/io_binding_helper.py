"""Converts between ONNX Runtime's names for types, NumPy's types and PyTorch's."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorkiln._ort_model import NodeArg, dtype_of

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from tensorkiln._ort_session import InferenceSession


class TypeHelper:
    @staticmethod
    def get_input_type(ort_session: InferenceSession, name: str) -> str:
        return _type_of(ort_session.get_inputs(), name)

    @staticmethod
    def get_output_type(ort_session: InferenceSession, name: str) -> str:
        return _type_of(ort_session.get_outputs(), name)

    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> Any:
        return np.dtype(_element_name(ort_type)).type

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        return getattr(import_module("torch"), _element_name(ort_type))

    @staticmethod
    def numpy_type_to_torch_type(numpy_type: DTypeLike) -> Any:
        return getattr(import_module("torch"), np.dtype(numpy_type).name)

    @staticmethod
    def torch_type_to_numpy_type(torch_type: Any) -> Any:
        return np.dtype(str(torch_type).removeprefix("torch.")).type

    @staticmethod
    def get_io_numpy_type_map(ort_session: InferenceSession) -> dict[str, Any]:
        values = ort_session.get_inputs() + ort_session.get_outputs()
        return {value.name: TypeHelper.ort_type_to_numpy_type(value.type) for value in values}


def _type_of(values: list[NodeArg], name: str) -> str:
    for value in values:
        if value.name == name:
            return value.type
    raise ValueError(f"the model has no '{name}'")


def _element_name(ort_type: str) -> str:
    name = dtype_of(NodeArg("", ort_type, []))
    if name is None or name == "string":
        raise ValueError(f"'{ort_type}' is no tensor of numbers")
    return name
