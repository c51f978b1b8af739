"""The Open Inference Protocol's inference route."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from starlette.responses import Response

from tensorkiln.serve import _tensors
from tensorkiln.serve._requests import (
    Limits,
    Members,
    Refusal,
    body_of,
    checked,
    member,
    only,
    read_json,
    reply,
    shown,
    to_json,
)

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from starlette.requests import Request

    from tensorkiln._core import Anchor
    from tensorkiln.serve._model import Model

_HEADER = "Inference-Header-Content-Length"
_MAX_RANK = 16

REQUEST: Members = {
    "id": member("string"),
    "inputs": member("array", required=True, description="Each: name, datatype, shape and data"),
    "outputs": member("array", default=[], description="Each has a name. By default, all."),
    "parameters": member("object", default={}, description="timeout and binary_data_output"),
}
_PARAMETERS: Members = {
    "binary_data_output": member("boolean", default=False),
    "timeout": member("integer", minimum=0, maximum=2**63, default=0),
    "priority": only(0),
}
_INPUT: Members = {
    "name": member("string", required=True),
    "datatype": member("string", required=True),
    "shape": member("array", required=True),
    "data": member("array"),
    "parameters": member("object", default={}),
}
_INPUT_PARAMETERS: Members = {"binary_data_size": member("integer", minimum=0, maximum=2**63)}
_OUTPUT: Members = {
    "name": member("string", required=True),
    "parameters": member("object", default={}),
}
_OUTPUT_PARAMETERS: Members = {"binary_data": member("boolean")}


async def infer(request: Request, model: Model, limits: Limits) -> Response:
    body = body_of(request)
    stated = request.headers.get(_HEADER, str(len(body)))
    if not stated.isdecimal() or len(stated) > 18 or int(stated) > len(body):
        raise Refusal(f"{_HEADER} must be a number of bytes within the body's {len(body)}")
    binary = memoryview(body)[int(stated) :]
    if binary and int(stated) == 0:
        content = checked(_describe_bare(model, len(binary)), REQUEST, "the request")
    else:
        content = read_json(body[: int(stated)], REQUEST)
    parameters = checked(content["parameters"], _PARAMETERS, "'parameters'")
    wanted = _wanted_outputs(model, content["outputs"], parameters["binary_data_output"])
    feeds = _read_inputs(model, content["inputs"], binary, limits)

    rows = max((len(x) for x in feeds.values() if x.ndim), default=1) if model.max_batch_size else 1
    if rows > max(model.max_batch_size, 1):
        raise Refusal(f"the batch is {rows}, and max_batch_size is {model.max_batch_size}")
    results = await model.run(feeds, parameters["timeout"] / 1e6 or None)
    model.rows += rows

    outputs, blocks = [], []
    for anchor, is_binary in wanted:
        if results[anchor.name] is None:
            continue
        array = _tensors.as_array(anchor, results[anchor.name])
        output: dict[str, Any] = {"name": anchor.name, "datatype": _tensors.datatype(anchor)}
        if is_binary:
            blocks.append(_tensors.to_binary(array))
            output["parameters"] = {"binary_data_size": len(blocks[-1])}
        else:
            output["data"] = _tensors.to_list(array)
        outputs.append(output | {"shape": array.shape})
    answer = {"model_name": model.name, "model_version": model.version, "outputs": outputs}
    answer |= {"id": content["id"]} if "id" in content else {}
    if not blocks:
        return reply(answer)
    head = to_json(answer)
    headers = {_HEADER: str(len(head))}
    return Response(b"".join([head, *blocks]), 200, headers, "application/octet-stream")


def _anchor(anchors: list[Anchor], name: str, role: str) -> Anchor:
    for anchor in anchors:
        if anchor.name == name:
            return anchor
    known = ", ".join(f"'{anchor.name}'" for anchor in anchors)
    raise Refusal(f"the model has no {role} {shown(name)}; its {role}s are {known}")


def _wanted_outputs(model: Model, entries: list[Any], is_binary: bool) -> list[tuple[Anchor, bool]]:
    anchors = model.package.outputs
    wanted = {}
    for entry in entries:
        output = checked(entry, _OUTPUT, "an output")
        own = checked(output["parameters"], _OUTPUT_PARAMETERS, "an output's 'parameters'")
        anchor = _anchor(anchors, output["name"], "output")
        wanted[anchor.name] = anchor, own.get("binary_data", is_binary)
    return list(wanted.values()) or [(anchor, is_binary) for anchor in anchors]


def _read_inputs(
    model: Model, entries: list[Any], binary: memoryview, limits: Limits
) -> dict[str, NDArray[Any]]:
    anchors = model.runner.inputs
    feeds = {}
    for entry in entries:
        given = checked(entry, _INPUT, "an input")
        anchor, shape = _anchor(anchors, given["name"], "input"), given["shape"]
        what = f"input '{anchor.name}'"
        if anchor.name in feeds:
            raise Refusal(f"{what} is given twice")
        if given["datatype"] != _tensors.datatype(anchor):
            raise Refusal(f"{what} is {_tensors.datatype(anchor)}, not {shown(given['datatype'])}")
        if len(shape) > _MAX_RANK or not all(type(size) is int and size >= 0 for size in shape):
            raise Refusal(f"the shape of {what} must be up to {_MAX_RANK} whole numbers")
        if math.prod(max(size, 1) for size in shape) > limits.max_elements:
            raise Refusal(f"{what} is larger than the limit of {limits.max_elements} elements", 413)
        own = checked(given["parameters"], _INPUT_PARAMETERS, f"the 'parameters' of {what}")
        size = own.get("binary_data_size")
        if (size is None) == ("data" not in given):
            raise Refusal(f"{what} needs either 'data' or 'binary_data_size'")
        if size is None:
            feeds[anchor.name] = _tensors.from_json(anchor, shape, given["data"])
        elif size > len(binary):
            raise Refusal(f"{what} should have {size} bytes, but the body has only {len(binary)}")
        else:
            feeds[anchor.name], binary = (
                _tensors.from_binary(anchor, shape, binary[:size]),
                binary[size:],
            )
    if binary:
        raise Refusal(f"the body has {len(binary)} bytes that belong to no input")
    return feeds


def _describe_bare(model: Model, size: int) -> dict[str, Any]:
    """The request that a body with no JSON stands for."""
    anchor, *others = model.runner.inputs
    shape = _tensors.dims_of(anchor)
    if model.max_batch_size and shape:
        shape[0] = 1
    if others or anchor.dtype == "string" or shape.count(-1) > 1 or 0 in shape:
        raise Refusal(
            "a body with no JSON needs a model with one input, of one unknown size at most"
        )
    if -1 in shape:
        shape[shape.index(-1)] = size // (-math.prod(shape) * _tensors.numpy_type(anchor).itemsize)
    entry = {"name": anchor.name, "datatype": _tensors.datatype(anchor), "shape": shape}
    inputs = [entry | {"parameters": {"binary_data_size": size}}]
    return {"inputs": inputs, "parameters": {"binary_data_output": True}}
