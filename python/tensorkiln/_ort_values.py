"""ONNX Runtime's `OrtValue` and `IOBinding`, over arrays in host memory."""

from __future__ import annotations

import ctypes
import math
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorkiln._core import Error
from tensorkiln._ort_model import element_code, element_dtype, tensor_type

if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import DTypeLike, NDArray


class OrtValue:
    """An input or output. A tensor shares the memory of its array."""

    def __init__(self, value: Any) -> None:
        self._value = value

    @staticmethod
    def ortvalue_from_numpy(
        numpy_obj: NDArray[Any], /, device_type: str = "cpu", device_id: int = 0
    ) -> OrtValue:
        _require_cpu(device_type)
        return OrtValue(numpy_obj)

    @staticmethod
    def ortvalue_from_shape_and_type(
        shape: Sequence[int],
        element_type: DTypeLike | int,
        device_type: str = "cpu",
        device_id: int = 0,
    ) -> OrtValue:
        _require_cpu(device_type)
        return OrtValue(np.zeros(shape, _dtype(element_type)))

    @staticmethod
    def ortvalue_from_numpy_with_onnx_type(
        data: NDArray[Any], /, onnx_element_type: int
    ) -> OrtValue:
        """Takes the array's bytes as elements of that type, which must be as wide."""
        dtype = _dtype(onnx_element_type)
        if dtype.itemsize != data.itemsize:
            raise Error(f"elements of {data.dtype} cannot be read as {dtype}")
        return OrtValue(data.view(dtype))

    @staticmethod
    def from_dlpack(data: Any, /) -> OrtValue:
        return OrtValue(np.from_dlpack(data))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        array = np.asarray(self.numpy(), dtype)
        if copy is False and array is not self._value:
            raise ValueError(f"the value cannot become {array.dtype} without a copy")
        return array.copy() if copy and array is self._value else array

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.numpy().__dlpack_device__()

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._value, list) and all(isinstance(x, np.ndarray) for x in self._value)

    def is_tensor(self) -> bool:
        return isinstance(self._value, np.ndarray)

    def has_value(self) -> bool:
        return self._value is not None

    def numpy(self) -> NDArray[Any]:
        if not isinstance(self._value, np.ndarray):
            raise Error("this OrtValue is not a tensor")
        return self._value

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def data_type(self) -> str:
        return tensor_type(self._element_name())

    def element_type(self) -> int:
        return element_code(self._element_name())

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def data_ptr(self) -> int:
        return self.numpy().ctypes.data

    def device_name(self) -> str:
        return "cpu"

    def update_inplace(self, np_arr: NDArray[Any]) -> None:
        np.copyto(self.numpy(), np.reshape(np_arr, self.numpy().shape), casting="no")

    def _element_name(self) -> str:
        dtype = self.numpy().dtype
        return "string" if dtype.kind in "OSUT" else dtype.name


class IOBinding:
    """The inputs and outputs of `InferenceSession.run_with_iobinding`."""

    def __init__(self, session: object = None) -> None:
        self._inputs: dict[str, Any] = {}
        # The caller's memory, or None where the run is to allocate.
        self._outputs: dict[str, NDArray[Any] | None] = {}
        self._results: list[Any] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue._value

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: DTypeLike | int,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        _require_cpu(device_type)
        self._inputs[name] = _array_at(buffer_ptr, element_type, shape)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._outputs[name] = ortvalue.numpy()

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: DTypeLike | int | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        _require_cpu(device_type)
        if buffer_ptr is None:
            self._outputs[name] = None
        elif element_type is None or shape is None:
            raise Error(f"output '{name}' has a buffer, so it needs an element type and a shape")
        else:
            self._outputs[name] = _array_at(buffer_ptr, element_type, shape)

    def get_outputs(self) -> list[OrtValue]:
        return [OrtValue(result) for result in self._results]

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [r.copy() if isinstance(r, np.ndarray) else r for r in self._results]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._results = []

    def synchronize_inputs(self) -> None:
        """Does nothing: host memory is always up to date."""

    def synchronize_outputs(self) -> None:
        """Does nothing: host memory is always up to date."""


def _require_cpu(device_type: str) -> None:
    if device_type != "cpu":
        raise Error(f"values must be on the device 'cpu', not '{device_type}'")


def _dtype(element_type: DTypeLike | int) -> np.dtype[Any]:
    if not isinstance(element_type, int):
        return np.dtype(element_type)
    name = element_dtype(element_type)
    if name != "string" and name not in np.sctypeDict:
        import_module("ml_dtypes")  # It teaches NumPy the other names.
    return np.dtype(object if name == "string" else name)


def _array_at(address: int, element_type: DTypeLike | int, shape: Sequence[int]) -> NDArray[Any]:
    dtype = _dtype(element_type)
    size = math.prod(shape) * dtype.itemsize
    if size == 0:
        return np.empty(shape, dtype)
    if not address:
        raise Error("the buffer's address is null")
    memory = (ctypes.c_char * size).from_address(address)
    return np.frombuffer(memoryview(memory), dtype).reshape(shape)
