"""What ONNX Runtime reports of a model: its declared inputs and outputs, and its metadata.

A package keeps none of the declarations, so they are read from the file, with no need of `onnx`.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from tensorkiln._core import Anchor, Error

# ONNX's element types in order from 1: the name in Kiln and NumPy, and the one in ONNX Runtime.
_ELEMENTS = [
    (pair.partition("=")[0], pair.rpartition("=")[2])
    for pair in (
        *("float32=float", "uint8", "int8", "uint16", "int16", "int32", "int64", "string", "bool"),
        *("float16", "float64=double", "uint32", "uint64", "complex64", "complex128", "bfloat16"),
        *("float8_e4m3fn=float8e4m3fn", "float8_e4m3fnuz=float8e4m3fnuz"),
        *("float8_e5m2=float8e5m2", "float8_e5m2fnuz=float8e5m2fnuz", "uint4", "int4"),
        *("float4_e2m1fn=float4e2m1", "float8_e8m0fnu=float8e8m0", "uint2", "int2"),
    )
]
_ORT_NAMES = dict(_ELEMENTS)
_DTYPES = {f"tensor({theirs})": ours for ours, theirs in _ELEMENTS}


@dataclass
class NodeArg:
    """An input or output. In `shape`, a dynamic axis is its name, or None if it has none."""

    name: str
    #: Such as "tensor(float)" or "seq(map(int64,tensor(float)))".
    type: str
    shape: list[int | str | None]


@dataclass
class ModelMetadata:
    producer_name: str = ""
    graph_name: str = ""
    graph_description: str = ""
    domain: str = ""
    description: str = ""
    version: int = 0
    custom_metadata_map: dict[str, str] = field(default_factory=dict)


@dataclass
class Declarations:
    metadata: ModelMetadata = field(default_factory=ModelMetadata)
    inputs: list[NodeArg] = field(default_factory=list)
    outputs: list[NodeArg] = field(default_factory=list)
    #: Initializers that are listed as inputs too.
    overridable: list[NodeArg] = field(default_factory=list)
    #: The names of the tensors whose rank is not declared.
    unranked: set[str] = field(default_factory=set)


def tensor_type(dtype: str) -> str:
    return f"tensor({_ORT_NAMES[dtype]})"


def dtype_of(arg: NodeArg) -> str | None:
    """Kiln's name for the element type of a plain tensor."""
    return _DTYPES.get(arg.type)


def element_dtype(code: int) -> str:
    if not 0 < code <= len(_ELEMENTS):
        raise Error(f"{code} is not an element type")
    return _ELEMENTS[code - 1][0]


def describe_anchor(anchor: Anchor) -> NodeArg:
    type_ = tensor_type(anchor.dtype)
    if anchor.key_dtype is not None:
        type_ = f"map({_ORT_NAMES[anchor.key_dtype]},{type_})"
    if anchor.kind in ("sequence", "map_sequence"):
        type_ = f"seq({type_})"
    shape = enumerate(anchor.shape or ())
    return NodeArg(
        anchor.name,
        f"optional({type_})" if anchor.optional else type_,
        [None if size == f"{anchor.name}:{axis}" else size for axis, size in shape],
    )


def read_declarations(model: memoryview) -> Declarations | None:
    """None if `model` is not well formed. The numbers are those of the fields in onnx.proto."""
    try:
        top = _Message(model)
        graph = top.child(7)
        found = Declarations(
            ModelMetadata(
                producer_name=top.text(2),
                graph_name=graph.text(2),
                graph_description=graph.text(10),
                domain=top.text(4),
                description=top.text(6),
                version=top.number(5, default=2**63 - 1),
                custom_metadata_map={entry.text(1): entry.text(2) for entry in top.children(14)},
            )
        )
        constants = {tensor.text(8) for tensor in graph.children(5)}
        constants |= {sparse.child(1).text(8) for sparse in graph.children(15)}
        for value in graph.children(11):
            args = found.overridable if value.text(1) in constants else found.inputs
            args.append(_read_value(value, found.unranked))
        found.outputs = [_read_value(value, found.unranked) for value in graph.children(12)]
    except (Error, RecursionError):
        return None
    return found


def _read_value(value: _Message, unranked: set[str]) -> NodeArg:
    name, type_ = value.text(1), value.child(2)
    held = type_.child(9).child(1) if type_.has(9) else type_
    tensor = held.child(1)
    if held.has(1) and not tensor.has(2):
        unranked.add(name)
    shape: list[int | str | None] = []
    for axis in tensor.child(2).children(1):
        size = axis.number(1, default=-1)
        shape.append(size if size >= 0 else axis.text(2) or None)
    return NodeArg(name, _type_text(type_), shape)


def _type_text(type_: _Message) -> str:
    """Empty if the type is not declared."""
    if code := type_.child(1).number(1):
        return tensor_type(element_dtype(code))
    if type_.has(5):
        key = _ORT_NAMES[element_dtype(type_.child(5).number(1))]
        return f"map({key},{_type_text(type_.child(5).child(2))})"
    for number, word in ((4, "seq"), (9, "optional")):
        if type_.has(number):
            return f"{word}({_type_text(type_.child(number).child(1))})"
    return ""


class _Message:
    """One level of a protocol buffer. It keeps offsets, so weights are neither read nor copied."""

    def __init__(self, data: memoryview, start: int = 0, end: int | None = None) -> None:
        self._data = data
        self._position = start
        self._end = len(data) if end is None else end
        self._numbers: dict[int, int] = {}
        self._spans: dict[int, list[tuple[int, int]]] = {}
        while self._position < self._end:
            number, wire_type = divmod(self._varint(), 8)
            if wire_type == 0:
                self._numbers[number] = self._varint()
                continue
            size = self._varint() if wire_type == 2 else {1: 8, 5: 4}.get(wire_type)
            if size is None or self._position + size > self._end:
                raise Error("the model is malformed")
            self._spans.setdefault(number, []).append((self._position, self._position + size))
            self._position += size

    def has(self, number: int) -> bool:
        return number in self._spans

    def number(self, number: int, default: int = 0) -> int:
        value = self._numbers.get(number, default)
        return value - 2**64 if value >= 2**63 else value

    def text(self, number: int) -> str:
        return str(self._data[slice(*self._last(number))], "utf-8", "surrogateescape")

    def child(self, number: int) -> _Message:
        return _Message(self._data, *self._last(number))

    def children(self, number: int) -> Iterator[_Message]:
        return (_Message(self._data, *span) for span in self._spans.get(number, ()))

    def _last(self, number: int) -> tuple[int, int]:
        return self._spans.get(number, [(0, 0)])[-1]

    def _varint(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            if self._position == self._end:
                break
            byte = self._data[self._position]
            self._position += 1
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise Error("the model is malformed")
