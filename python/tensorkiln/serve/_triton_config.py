"""Reads the keys of Triton's config.pbtxt that matter for an ONNX model."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

from tensorkiln._core import Error

if TYPE_CHECKING:
    from collections.abc import Iterator

_TYPES = "INVALID BOOL UINT8 UINT16 UINT32 UINT64 INT8 INT16 INT32 INT64 FP16 FP32 FP64 STRING BF16"
DATA_TYPES = [f"TYPE_{name}" for name in _TYPES.split()]
KINDS = ["KIND_AUTO", "KIND_GPU", "KIND_CPU", "KIND_MODEL"]

#: A star marks a repeated field.
_MESSAGES = {
    "Config": {
        "name": "string",
        "platform": "string",
        "backend": "string",
        "max_batch_size": "int32",
        "default_model_filename": "string",
        "input": "*Tensor",
        "output": "*Tensor",
        "dynamic_batching": "Batching",
        "instance_group": "*Instances",
        "version_policy": "Versions",
        "parameters": "*Parameter",
    },
    "Tensor": {"name": "string", "data_type": "DataType", "dims": "*int64"},
    "Batching": {"max_queue_delay_microseconds": "uint64", "default_queue_policy": "Queue"},
    "Queue": {"max_queue_size": "uint32"},
    "Instances": {"kind": "Kind", "count": "int32"},
    "Versions": {"latest": "Latest", "all": "All", "specific": "Specific"},
    "Latest": {"num_versions": "uint32"},
    "All": {},
    "Specific": {"versions": "*int64"},
    "Parameter": {"key": "string", "value": "Text"},
    "Text": {"string_value": "string"},
}
_ENUMS = {"DataType": DATA_TYPES, "Kind": KINDS}


def parse(text: str) -> tuple[Any, list[str]]:
    """The configuration, and the paths of the keys that it does not read."""
    config = _classes()["Config"]()
    try:
        text_format.Parse(text, config, allow_unknown_field=True)
    except (text_format.ParseError, RecursionError) as error:
        raise Error(f"config.pbtxt: {error}") from None
    return config, list(dict.fromkeys(_unread_keys(text)))


@cache
def _classes() -> dict[str, Any]:
    """All are kept: protobuf would collect and remake the inner ones, and can crash as it does."""
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="config.proto")
    for name, values in _ENUMS.items():
        enum = file.enum_type.add(name=name)
        for number, value in enumerate(values):
            enum.value.add(name=value, number=number)
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, (key, form) in enumerate(fields.items(), 1):
            label = field.LABEL_REPEATED if form[0] == "*" else field.LABEL_OPTIONAL
            added, kind = message.field.add(name=key, number=number, label=label), form.lstrip("*")
            if kind.islower():
                added.type = field.Type.Value(f"TYPE_{kind.upper()}")
            else:
                added.type_name = kind
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {
        name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
        for name in _MESSAGES
    }


def _unread_keys(text: str) -> Iterator[str]:
    """The parser skips them without a word, so its tokens are walked again."""
    tokenizer = text_format.Tokenizer(text.split("\n"))
    # For each open brace: its key, and that key's fields if it is read.
    opened: list[tuple[str, dict[str, str] | None]] = [("", _MESSAGES["Config"])]
    key = previous = ""
    while not tokenizer.AtEnd():
        token, fields = tokenizer.token, opened[-1][1]
        if token in (":", "{", "<", "[") and previous.isidentifier():
            key = previous
            if fields is not None and key not in fields:
                yield ".".join([*(name for name, _ in opened[1:]), key])
        if token in ("{", "<"):
            opened.append((key, _MESSAGES.get((fields or {}).get(key, "").lstrip("*"))))
        elif token in ("}", ">"):
            key = opened.pop()[0]
        previous = token
        tokenizer.NextToken()
