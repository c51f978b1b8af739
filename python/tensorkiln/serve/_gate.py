"""What every request passes through: access, limits, cancellation and errors."""

from __future__ import annotations

import asyncio
import hmac
import ipaddress
import logging
import time
import zlib
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException

from tensorkiln import _core
from tensorkiln.serve._requests import Limits, Refusal, reply

if TYPE_CHECKING:
    from starlette.types import ASGIApp, Message, Receive, Scope, Send

    from tensorkiln.serve._metrics import Metrics

_BODIES_AT_ONCE = 16
_STATUSES = {_core.QueueFull: 503, _core.Cancelled: 503, _core.DeadlineExceeded: 504}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def as_refusal(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, HTTPException):
        return Refusal(error.detail, error.status_code)
    if isinstance(error, _core.Error):
        return Refusal(str(error), _STATUSES.get(type(error), 400))
    logging.getLogger("tensorkiln").error("a request failed", exc_info=error)
    return Refusal("the server failed; its log has the cause", 500)


class Gate:
    def __init__(
        self, app: ASGIApp, metrics: Metrics, limits: Limits, api_key: str | None, any_host: bool
    ) -> None:
        self._app, self._metrics, self._limits = app, metrics, limits
        self._key = api_key.encode(errors="surrogateescape") if api_key else None
        self._any_host = any_host
        self._requests = self._bytes = 0
        metrics.in_progress.set_function(lambda: self._requests)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        exchange = _Exchange(scope, receive, send, self._limits.client_seconds)
        start = time.perf_counter()
        self._requests += 1
        try:
            self._admit(exchange)
            scope["kiln.body"] = await self._read_body(exchange)
            await exchange.serve(self._app)
        except _ClientGone:
            exchange.status = 499
        except Exception as error:
            await exchange.refuse(as_refusal(error))
        finally:
            self._requests -= 1
            self._bytes -= exchange.bytes_read
            self._metrics.count(scope, exchange.status, time.perf_counter() - start)
        return None

    def _admit(self, exchange: _Exchange) -> None:
        if exchange.path in ("/v2/health/live", "/v2/health/ready", "/health"):
            return
        headers = exchange.headers
        if self._key:
            scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(key.strip(), self._key):
                raise Refusal("send the API key, as 'Authorization: Bearer KEY'", 401)
        elif not self._any_host:
            # A web page can have a browser send requests to its user's own machine.
            urls = (
                b"//" + headers.get(b"host", b"localhost"),
                headers.get(b"origin", b"//localhost"),
            )
            if not all(map(_names_loopback, urls)):
                raise Refusal("a server with no API key answers only requests for localhost", 403)
        if self._requests > self._limits.max_requests:
            raise Refusal(f"{self._limits.max_requests} requests are in progress already", 503)

    async def _read_body(self, exchange: _Exchange) -> bytes:
        most = self._limits.max_body_bytes
        too_large = f"the body is larger than the limit of {most} bytes"

        def hold(count: int) -> None:
            exchange.bytes_read += count
            self._bytes += count
            if self._bytes > _BODIES_AT_ONCE * most:
                raise Refusal("the requests in progress hold too much memory", 503)

        async def read() -> bytes:
            chunks, has_more = [], True
            while has_more:
                message = await exchange.receive()
                if message["type"] != "http.request":
                    raise _ClientGone
                chunks.append(message.get("body", b""))
                has_more = message.get("more_body", False)
                hold(len(chunks[-1]))
                if exchange.bytes_read > most:
                    raise Refusal(too_large, 413)
            return b"".join(chunks)

        if int(exchange.headers.get(b"content-length", 0)) > most:
            raise Refusal(too_large, 413)
        try:
            body = await asyncio.wait_for(read(), self._limits.client_seconds)
        except asyncio.TimeoutError:
            raise Refusal("the body took too long to arrive", 408) from None
        if (encoding := exchange.headers.get(b"content-encoding", b"identity")) != b"identity":
            body = _inflated(body, encoding, most + 1)
            if len(body) > most:
                raise Refusal(too_large, 413)
            hold(len(body))
        return body


class _ClientGone(Exception):
    pass


class _Exchange:
    """One request and its reply."""

    def __init__(self, scope: Scope, receive: Receive, send: Send, patience: float) -> None:
        self._scope, self.receive, self._send, self._patience = scope, receive, send, patience
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.path: str = scope["path"].removeprefix(scope.get("root_path", "").rstrip("/"))
        self.status = self.bytes_read = 0
        self._is_gone = self._is_answered = False

    async def serve(self, app: ASGIApp) -> None:
        """Cancels the work if the client leaves, or stops reading."""
        loop = asyncio.get_running_loop()

        def abandon(_: object = None) -> None:
            self._is_gone = not self._is_answered and work.cancel()

        async def send(message: Message) -> None:
            self.status = message.get("status", self.status)
            timer = loop.call_later(self._patience, abandon)
            try:
                await self._send(message)
            finally:
                timer.cancel()
            self._is_answered = "body" in message and not message.get("more_body")

        work = asyncio.ensure_future(app(self._scope, loop.create_future, send))
        departure = asyncio.ensure_future(self.receive())
        departure.add_done_callback(abandon)
        try:
            await work
        except asyncio.CancelledError:
            if self._is_gone:
                raise _ClientGone from None
            raise
        finally:
            departure.remove_done_callback(abandon)
            departure.cancel()

    async def refuse(self, refusal: Refusal) -> None:
        has_begun, self.status = self.status != 0, refusal.status
        if not has_begun:
            response = reply(refusal.content(self.path.startswith("/v1/")), refusal.status)
            if refusal.status == 401:
                response.headers["WWW-Authenticate"] = "Bearer"
            await response(self._scope, self.receive, self._send)


def _names_loopback(url: bytes) -> bool:
    try:
        return is_loopback(urlsplit(url.decode("latin-1")).hostname or "")
    except ValueError:
        return False


def _inflated(body: bytes, encoding: bytes, most: int) -> bytes:
    if encoding.lower() not in (b"gzip", b"deflate"):
        raise Refusal("the Content-Encoding must be gzip or deflate", 415)
    try:
        return zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(body, most)
    except zlib.error as error:
        raise Refusal(f"the body cannot be decompressed: {error}") from None
