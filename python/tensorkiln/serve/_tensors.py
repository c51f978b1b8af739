"""Tensors as the Open Inference Protocol sends them, in JSON or in binary."""

from __future__ import annotations

import json
import math
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorkiln.serve._requests import Refusal

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tensorkiln._core import Anchor

_DATATYPES = {"bool": "BOOL", "string": "BYTES", "bfloat16": "BF16"}
_DATATYPES |= {f"float{bits}": f"FP{bits}" for bits in (16, 32, 64)}


def datatype(anchor: Anchor) -> str:
    """What is no tensor, such as a sequence of maps, goes out as one string of JSON."""
    return (
        _DATATYPES.get(anchor.dtype, anchor.dtype.upper()) if anchor.kind == "tensor" else "BYTES"
    )


def config_type(anchor: Anchor) -> str:
    return "TYPE_" + datatype(anchor).replace("BYTES", "STRING")


def dims_of(anchor: Anchor) -> list[int]:
    shape = (1,) if anchor.shape is None else anchor.shape
    return [size if isinstance(size, int) else -1 for size in shape]


def numpy_type(anchor: Anchor) -> np.dtype[Any]:
    if anchor.kind != "tensor" or anchor.dtype.startswith("complex"):
        raise Refusal(f"the protocol cannot send what '{anchor.name}' takes")
    if anchor.dtype != "string" and anchor.dtype not in np.sctypeDict:
        import_module("ml_dtypes")  # It teaches NumPy the other names.
    return np.dtype(object if anchor.dtype == "string" else anchor.dtype)


def from_json(anchor: Anchor, shape: list[int], data: list[Any]) -> NDArray[Any]:
    dtype = numpy_type(anchor)
    try:
        given = np.array(data, object)
    except ValueError:
        raise Refusal(f"the data of input '{anchor.name}' is not nested evenly") from None
    elements = given.ravel()
    allowed = {str} if dtype.kind == "O" else {bool, int, float}
    if not {*map(type, elements)} <= allowed:
        raise Refusal(f"the data of input '{anchor.name}' is not all {datatype(anchor)}")
    if given.size != math.prod(shape) or (given.ndim > 1 and list(given.shape) != shape):
        raise Refusal(f"input '{anchor.name}' has shape {shape}, but data of {list(given.shape)}")
    try:
        with np.errstate(over="raise"):
            array = elements.astype(dtype)
        is_exact = dtype.kind not in "biu" or bool((array.astype(object) == elements).all())
    except (ArithmeticError, ValueError):
        is_exact = False
    if not is_exact:
        raise Refusal(f"input '{anchor.name}' has a number that is no value of {datatype(anchor)}")
    return array.reshape(shape)


def from_binary(anchor: Anchor, shape: list[int], data: memoryview) -> NDArray[Any]:
    dtype, count = numpy_type(anchor), math.prod(shape)
    if dtype.kind == "O":
        strings: list[str] = []
        end = 0
        while end < len(data) and len(strings) < count:
            start = end + 4
            end = start + int.from_bytes(data[end:start], "little")
            strings.append(str(data[start:end], "utf-8", "surrogateescape"))
        if end == len(data) and len(strings) == count:
            return np.array(strings, object).reshape(shape)
    elif len(data) == count * dtype.itemsize:
        is_bool = dtype.kind == "b"
        return (np.frombuffer(data, "u1") != 0 if is_bool else np.frombuffer(data, dtype)).reshape(
            shape
        )
    raise Refusal(
        f"input '{anchor.name}' has {len(data)} bytes, which are not {datatype(anchor)} {shape}"
    )


def as_array(anchor: Anchor, value: Any) -> NDArray[Any]:
    if anchor.kind == "tensor":
        return np.asarray(value, numpy_type(anchor))
    return np.array([json.dumps(value, default=np.ndarray.tolist)], object)


def to_list(array: NDArray[Any]) -> list[Any]:
    return list((array.astype(float) if array.dtype.kind == "V" else array).ravel().tolist())


def to_binary(array: NDArray[Any]) -> bytes:
    if array.dtype.kind != "O":
        return array.tobytes()
    strings = (text.encode(errors="surrogateescape") for text in array.flat)
    return b"".join(len(text).to_bytes(4, "little") + text for text in strings)
