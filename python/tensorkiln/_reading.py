"""The arguments that say how to read a model, which compiling, profiling and tuning all take."""

from __future__ import annotations

from operator import index
from typing import TYPE_CHECKING

from tensorkiln import _core

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence
    from os import PathLike
    from typing import Protocol, TypeAlias

    from numpy.typing import ArrayLike

    class ModelProto(Protocol):
        """As much of `onnx.ModelProto` as Kiln uses, so that it does not depend on `onnx`."""

        def SerializeToString(self) -> bytes: ...

    Model: TypeAlias = str | PathLike[str] | bytes | bytearray | memoryview | ModelProto
    Paths: TypeAlias = str | PathLike[str] | Iterable[str | PathLike[str]]


def model_source(model: Model) -> str | PathLike[str] | bytes:
    if isinstance(model, bytearray | memoryview):
        return bytes(model)
    return model.SerializeToString() if hasattr(model, "SerializeToString") else model


def reading_options(
    dims: Mapping[str, int] | None,
    input_shapes: Mapping[str, Sequence[int | None]] | None,
    frozen_inputs: Mapping[str, ArrayLike] | None,
    plugins: Paths | None,
) -> _core.CompileOptions:
    options = _core.CompileOptions()
    options.set_shapes(
        {name: checked_size(size) for name, size in (dims or {}).items()},
        {
            name: [None if size is None else checked_size(size) for size in shape]
            for name, shape in (input_shapes or {}).items()
        },
        dict(frozen_inputs or {}),
    )
    options.set_plugins(plugins)
    return options


def checked_size(value: int) -> int:
    size = index(value)
    if size.bit_length() > 63:
        raise _core.Error(f"the size {size} does not fit in 64 bits")
    return size
