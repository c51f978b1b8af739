"""Reading requests, and refusing them."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from starlette.responses import Response

if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable, Mapping

    from starlette.requests import Request

#: JSON Schemas by name. They check a request's members, and describe them in the OpenAPI page.
Members = dict[str, dict[str, Any]]

_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
}


@dataclass(frozen=True, kw_only=True)
class Limits:
    """A request past one of these is refused at once.

    Attributes:
        max_body_bytes: Of one request. Those in progress may have 16 times as much together.
        max_elements: Of an input tensor, where an empty axis counts as 1.
        max_texts: To embed or to rank, in one request.
        max_requests: In progress, and also how many answers may be generated at once.
        client_seconds: For a client to send its body, and to take each part of the reply.
    """

    max_body_bytes: int = 64 << 20
    max_elements: int = 1 << 26
    max_texts: int = 2048
    max_requests: int = 512
    client_seconds: float = 60


@dataclass(frozen=True)
class Endpoint:
    method: str
    path: str
    summary: str
    handle: Callable[[Request], Awaitable[Response]]
    members: Members = field(default_factory=dict)


class Refusal(Exception):
    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status

    def content(self, is_for_openai: bool) -> dict[str, Any]:
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        detail = {"message": str(self), "type": kind, "param": None, "code": None}
        return {"error": detail if is_for_openai else str(self)}


def reply(content: object, status: int = 200) -> Response:
    return Response(to_json(content), status, media_type="application/json")


def to_json(content: object) -> bytes:
    return json.dumps(content, separators=(",", ":")).encode()


def body_of(request: Request) -> bytes:
    """The gate has read it."""
    return bytes(request.scope["kiln.body"])


def read_json(body: bytes, members: Members) -> dict[str, Any]:
    try:
        content = json.loads(body or b"{}")
    except (ValueError, RecursionError) as error:
        raise Refusal(f"the body is not valid JSON: {error}") from None
    return checked(content, members, "the request")


def checked(content: object, members: Members, what: str) -> dict[str, Any]:
    """Its members that are not null, with defaults for the others."""
    if not isinstance(content, dict):
        raise Refusal(f"{what} must be a JSON object")
    given = {name: value for name, value in content.items() if value is not None}
    for name in given.keys() - members.keys():
        raise Refusal(f"{what} has {shown(name)}, which is not supported")
    for name, schema in members.items():
        if name in given:
            _check(name, given[name], schema)
        elif "default" in schema:
            given[name] = schema["default"]
        elif schema.get("x-required"):
            raise Refusal(f"{what} needs '{name}'")
    return given


def shown(value: object) -> str:
    """A client's value, for a message."""
    text = repr(value) if isinstance(value, str | int | float) else f"this {type(value).__name__}"
    return text if len(text) <= 80 else text[:77] + "..."


def member(*types: str, required: bool = False, **schema: Any) -> dict[str, Any]:
    return {"type": list(types), **schema} | ({"x-required": True} if required else {})


def only(*values: object) -> dict[str, Any]:
    """For a parameter that is supported only where it does nothing."""
    return {"enum": list(values)}


def _check(name: str, value: Any, schema: Mapping[str, Any]) -> None:
    if "enum" in schema and value not in schema["enum"]:
        choices = " or ".join(map(json.dumps, schema["enum"]))
        raise Refusal(f"'{name}' is supported only as {choices}, and not as {shown(value)}")
    if "type" in schema and not any(type(value) in _TYPES[kind] for kind in schema["type"]):
        raise Refusal(f"'{name}' must be of type {' or '.join(schema['type'])}")
    if "minimum" in schema and not schema["minimum"] <= value <= schema["maximum"]:
        raise Refusal(f"'{name}' must be from {schema['minimum']} to {schema['maximum']}")


def texts_or_tokens(value: Any, name: str, most: int) -> list[str] | list[list[int]]:
    """OpenAI's four forms: a text, tokens, or a list of either."""

    def is_tokens(item: object) -> bool:
        return type(item) is list and all(type(x) is int and 0 <= x < 2**31 for x in item)

    items = [value] if isinstance(value, str) or (value and is_tokens(value)) else value
    if len(items) > most:
        raise Refusal(f"'{name}' has {len(items)} items, and the limit is {most}", 413)
    if not items or not (all(type(x) is str for x in items) or all(map(is_tokens, items))):
        raise Refusal(f"'{name}' must be a text, tokens, or a list of one or more of either")
    return list(items)
