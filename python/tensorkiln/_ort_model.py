"""What ONNX Runtime reports of a model: its declared inputs and outputs, and its metadata."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from tensorkiln._core import Anchor, Error, ModelSnapshot, read_model_info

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
    operators: set[str] = field(default_factory=set)


def tensor_type(dtype: str) -> str:
    return f"tensor({_ORT_NAMES[dtype]})"


def dtype_of(arg: NodeArg) -> str | None:
    """Kiln's name for the element type of a plain tensor."""
    return _DTYPES.get(arg.type)


def element_code(dtype: str) -> int:
    return 1 + list(_ORT_NAMES).index(dtype)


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


def read_declarations(model: ModelSnapshot | bytes) -> Declarations:
    metadata, inputs, outputs, operators = read_model_info(model)
    found = Declarations(ModelMetadata(**metadata), operators=set(operators))
    for values, args in ((inputs, found.inputs), (outputs, found.outputs)):
        for name, type_, shape, has_default in values:
            if shape is None:
                found.unranked.add(name)
            ort_type = re.sub(r"\w+", lambda word: _ORT_NAMES.get(word[0], word[0]), type_)
            arg = NodeArg(name, ort_type, shape or [])
            (found.overridable if has_default else args).append(arg)
    return found
