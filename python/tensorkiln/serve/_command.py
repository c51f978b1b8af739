"""`kiln serve`, once the command has checked its options."""

from __future__ import annotations

import logging
import os
import signal
import socket
import sys
from collections import defaultdict

import uvicorn

from tensorkiln._core import Error
from tensorkiln.serve import Limits, application
from tensorkiln.serve._gate import is_loopback

_LIMITS = ("max_body_bytes", "max_elements", "max_texts", "max_requests")


def main(arguments: list[str]) -> int:
    """`arguments` are names and values in turn."""
    logging.basicConfig(format="kiln: %(message)s")
    given = defaultdict(list)
    for name, value in zip(arguments[::2], arguments[1::2], strict=True):
        given[name.removeprefix("--").replace("-", "_")].append(value)
    try:
        _serve(given)
    except (Error, OSError) as error:
        print(f"kiln: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("kiln: interrupted", file=sys.stderr)
        return 130
    return 0


def _serve(given: defaultdict[str, list[str]]) -> None:
    last = {name: values[-1] for name, values in given.items()}
    if "MODEL" not in last and "model_repository" not in last:
        raise Error("name a model, or give --model-repository")
    if last.get("api_key") == "":
        raise Error("the API key is empty")
    is_open = "no_api_key" in last
    key = None if is_open else last.get("api_key", os.environ.get("KILN_API_KEY"))
    host, port = last.get("host", "127.0.0.1"), int(last.get("port", 8000))
    with _bind(host, port, may_leave_loopback=bool(key) or is_open) as listener:
        app = application(
            *given["MODEL"],
            repository=last.get("model_repository"),
            api_key=key,
            any_host=is_open,
            limits=Limits(**{name: int(last[name]) for name in _LIMITS if name in last}),
            threads=int(last.get("threads", 0)),
            plugins=given["plugin"],
        )
        config = uvicorn.Config(
            app, log_config=None, access_log=False, ws="none", lifespan="off", proxy_headers=False
        )
        server = uvicorn.Server(config)
        # uvicorn finishes what it has accepted, and then passes the signal on to this handler.
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: setattr(server, "should_exit", True))
        listener.listen(config.backlog)
        shown = f"[{host}]" if ":" in host else host
        print(f"Listening on http://{shown}:{listener.getsockname()[1]}", flush=True)
        server.run([listener])


def _bind(host: str, port: int, may_leave_loopback: bool) -> socket.socket:
    if not may_leave_loopback and not is_loopback(host):
        raise Error(
            f"anyone who can reach '{host}' could use the server; set KILN_API_KEY, or give "
            "--api-key or --no-api-key"
        )
    listener = socket.socket(
        socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP
    )
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise Error(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    return listener
