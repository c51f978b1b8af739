"""ONNX Runtime's `OrtValue` and `IOBinding`, over arrays and tensors on a GPU."""

from __future__ import annotations

import ctypes
import math
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorkiln._core import DeviceTensor, Error, synchronize
from tensorkiln._ort_model import element_code, element_dtype, tensor_type

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

    from numpy.typing import DTypeLike, NDArray

    _Tensor = NDArray[Any] | DeviceTensor
    # Of the outputs' names, the inputs, the outputs' memory and the GPU for the other outputs.
    _Run = Callable[[list[str], Mapping[str, Any], Mapping[str, Any], str | None], list[Any]]

# DLPack's device types for memory that the host can read: its own, and CUDA's pinned memory.
_DLPACK_HOST = (1, 3)


class OrtValue:
    """An input or output. A tensor on the CPU shares the memory of its array."""

    def __init__(self, value: Any) -> None:
        self._value = value

    @staticmethod
    def ortvalue_from_numpy(
        numpy_obj: NDArray[Any], /, device_type: str = "cpu", device_id: int = 0
    ) -> OrtValue:
        gpu = _gpu(device_type, device_id)
        return OrtValue(DeviceTensor(numpy_obj, gpu) if gpu else numpy_obj)

    @staticmethod
    def ortvalue_from_shape_and_type(
        shape: Sequence[int],
        element_type: DTypeLike | int,
        device_type: str = "cpu",
        device_id: int = 0,
    ) -> OrtValue:
        zeros = np.zeros(shape, _dtype(element_type))
        return OrtValue.ortvalue_from_numpy(zeros, device_type, device_id)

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
        is_on_host = data.__dlpack_device__()[0] in _DLPACK_HOST
        return OrtValue(np.from_dlpack(data) if is_on_host else DeviceTensor.from_dlpack(data))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        array = np.asarray(self.numpy(), dtype)
        if copy is False and array is not self._value:
            raise ValueError(f"the value cannot become {array.dtype} without a copy")
        return array.copy() if copy and array is self._value else array

    def __dlpack__(self, **options: Any) -> Any:
        return self._tensor().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._tensor().__dlpack_device__()

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._value, list) and all(isinstance(x, np.ndarray) for x in self._value)

    def is_tensor(self) -> bool:
        return isinstance(self._value, np.ndarray | DeviceTensor)

    def has_value(self) -> bool:
        return self._value is not None

    def numpy(self) -> NDArray[Any]:
        """A copy, if the tensor is on a GPU."""
        tensor = self._tensor()
        return tensor.numpy() if isinstance(tensor, DeviceTensor) else tensor

    def shape(self) -> list[int]:
        return list(self._tensor().shape)

    def data_type(self) -> str:
        return tensor_type(self._element_name())

    def element_type(self) -> int:
        return element_code(self._element_name())

    def tensor_size_in_bytes(self) -> int:
        return self._tensor().nbytes

    def data_ptr(self) -> int:
        tensor = self._tensor()
        return tensor._address if isinstance(tensor, DeviceTensor) else tensor.ctypes.data

    def device_name(self) -> str:
        return self._value.device.split(":")[0] if isinstance(self._value, DeviceTensor) else "cpu"

    def update_inplace(self, np_arr: NDArray[Any]) -> None:
        tensor = self._tensor()
        values = np.reshape(np_arr, tensor.shape)
        if isinstance(tensor, DeviceTensor):
            tensor.assign(values)
        else:
            np.copyto(tensor, values, casting="no")

    def _tensor(self) -> _Tensor:
        if not isinstance(self._value, np.ndarray | DeviceTensor):
            raise Error("this OrtValue is not a tensor")
        return self._value

    def _element_name(self) -> str:
        dtype = self._tensor().dtype
        return "string" if dtype.kind in "OSUT" else dtype.name


class IOBinding:
    """The inputs and outputs of `InferenceSession.run_with_iobinding`."""

    def __init__(self, session: object = None) -> None:
        self._inputs: dict[str, Any] = {}
        # The caller's memory, or None where the run is to allocate.
        self._outputs: dict[str, _Tensor | None] = {}
        # Where the run is to allocate, if not on the host.
        self._gpus: dict[str, str] = {}
        # The GPUs of buffers that were bound by address, which carries no order of work.
        self._unordered: set[str] = set()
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
        gpu = _gpu(device_type, device_id)
        self._inputs[name] = self._tensor_at(gpu, buffer_ptr, element_type, shape)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._gpus.pop(name, None)
        self._outputs[name] = ortvalue._tensor()

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: DTypeLike | int | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        gpu = _gpu(device_type, device_id)
        self._gpus.pop(name, None)
        if buffer_ptr is None:
            self._outputs[name] = None
            if gpu:
                self._gpus[name] = gpu
        elif element_type is None or shape is None:
            raise Error(f"output '{name}' has a buffer, so it needs an element type and a shape")
        else:
            self._outputs[name] = self._tensor_at(gpu, buffer_ptr, element_type, shape)

    def get_outputs(self) -> list[OrtValue]:
        return [OrtValue(result) for result in self._results]

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [np.array(r) if OrtValue(r).is_tensor() else r for r in self._results]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._gpus.clear()
        self._results = []

    def synchronize_inputs(self) -> None:
        """Waits for the GPUs of the buffers that were bound by address. Each run does so too."""
        for gpu in self._unordered:
            synchronize(gpu)

    def synchronize_outputs(self) -> None:
        """Does nothing: a run returns once its outputs are complete."""

    def _tensor_at(
        self, gpu: str | None, address: int, element_type: DTypeLike | int, shape: Sequence[int]
    ) -> _Tensor:
        if gpu is None:
            return _array_at(address, element_type, shape)
        tensor = DeviceTensor._at_address(gpu, _dtype(element_type).name, list(shape), address)
        if gpu.startswith("cuda"):
            self._unordered.add(gpu)
        return tensor

    def _run(self, run: _Run) -> None:
        if not self._outputs:
            raise Error("the binding has no outputs")
        self.synchronize_inputs()
        memory = {name: tensor for name, tensor in self._outputs.items() if tensor is not None}
        names = list(self._outputs)
        outputs = run(names, self._inputs, memory, next(iter(self._gpus.values()), None))
        results = dict(zip(names, outputs, strict=True))
        for name in results.keys() - memory.keys():
            results[name] = _moved(results[name], self._gpus.get(name))
        self._results = list(results.values())


def _gpu(device_type: str, device_id: int) -> str | None:
    """Kiln's name for the device, or None for the CPU."""
    if device_type not in ("cpu", "cuda", "opencl"):
        raise Error(f"values must be on the device 'cpu', 'cuda' or 'opencl', not '{device_type}'")
    return None if device_type == "cpu" else f"{device_type}:{device_id}"


def _moved(value: Any, gpu: str | None) -> Any:
    if not isinstance(value, DeviceTensor) or value.device == gpu:
        return value
    return DeviceTensor(value.numpy(), gpu) if gpu else value.numpy()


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
