"""Describes the routes, for programs and for people. The page loads nothing from elsewhere."""

from __future__ import annotations

import json
import re
from html import escape
from typing import TYPE_CHECKING, Any

from starlette.responses import HTMLResponse, Response

from tensorkiln._core import __version__
from tensorkiln.serve._requests import Endpoint, reply

if TYPE_CHECKING:
    from starlette.requests import Request


def describing(endpoints: list[Endpoint], has_key: bool) -> list[Endpoint]:
    async def document(_: Request) -> Response:
        paths = {each.path: {each.method.lower(): _operation(each)} for each in endpoints}
        content = {"openapi": "3.1.0", "info": {"title": "Kiln", "version": __version__}}
        schemes = {"securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}}
        security = {"components": schemes, "security": [{"key": []}]} if has_key else {}
        return reply({**content, **security, "paths": paths})

    async def page(_: Request) -> Response:
        head = '<!doctype html><title>Kiln</title><h1>Kiln</h1><a href="openapi.json">OpenAPI</a>'
        return HTMLResponse(head + "".join(map(_section, endpoints)))

    return [Endpoint("GET", "/openapi.json", "", document), Endpoint("GET", "/docs", "", page)]


def _operation(endpoint: Endpoint) -> dict[str, Any]:
    operation: dict[str, Any] = {
        "summary": endpoint.summary,
        "parameters": [
            {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
            for name in re.findall(r"\{(\w+)\}", endpoint.path)
        ],
        "responses": {"200": {"description": "Done"}, "default": {"description": "An 'error'"}},
    }
    if members := endpoint.members:
        required = [name for name, schema in members.items() if schema.get("x-required")]
        schema = {"type": "object", "properties": members, "required": required}
        operation["requestBody"] = {"content": {"application/json": {"schema": schema}}}
    return operation


def _section(endpoint: Endpoint) -> str:
    def facts(schema: dict[str, Any]) -> str:
        return "; ".join(f"{k.removeprefix('x-')}: {json.dumps(v)}" for k, v in schema.items())

    rows = "".join(
        f"<li><code>{name}</code> {escape(facts(schema))}</li>"
        for name, schema in endpoint.members.items()
    )
    title = f"{endpoint.method} {endpoint.path}"
    return f"<h2>{title}</h2><p>{escape(endpoint.summary)}</p><ul>{rows}</ul>"
