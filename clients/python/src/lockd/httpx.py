"""The caller's end of an HTTP call, for httpx.

    billing = httpx.Client(transport=lockd.httpx.Transport())

The block that makes a request waits for the answer, and for each read of its body. With
lockd's middleware at the other end, deadlocks through the call are found. A victim's call
raises Deadlock.
"""

from __future__ import annotations

import functools
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

import httpx

from ._layers import CALL_HEADER, Call

__all__ = ["AsyncTransport", "Transport"]


class Transport(httpx.BaseTransport):
    """For httpx.Client. Settings such as `verify` and `limits` go in base, an httpx.HTTPTransport by default."""

    def __init__(self, base: httpx.BaseTransport | None = None) -> None:
        self._base = base or httpx.HTTPTransport()

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        call, sent = _begin(request, _trace)
        response = call.run(functools.partial(self._base.handle_request, sent), abandoned=httpx.Response.close)
        if call.id and not response.is_closed:
            response.stream = _Body(call, response.stream)
        return response

    def close(self) -> None:
        self._base.close()


class AsyncTransport(httpx.AsyncBaseTransport):
    """For httpx.AsyncClient. Its base is an httpx.AsyncHTTPTransport by default."""

    def __init__(self, base: httpx.AsyncBaseTransport | None = None) -> None:
        self._base = base or httpx.AsyncHTTPTransport()

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        call, sent = _begin(request, _trace_async)
        response = await call.wait(self._base.handle_async_request(sent))
        if call.id and not response.is_closed:
            response.stream = _Body(call, response.stream)
        return response

    async def aclose(self) -> None:
        await self._base.aclose()


def _begin(request: httpx.Request, trace: Callable[..., object]) -> tuple[Call, httpx.Request]:
    """Returns the call, and a request that has its ids. The caller's own never has them, so no redirect does."""
    call = Call(f"{request.method} {request.url.netloc.decode()}{request.url.path}")
    if not call.id and CALL_HEADER not in request.headers:
        return call, request
    headers = request.headers.copy()
    headers.pop(CALL_HEADER, None)  # copied from a request whose caller does not wait for this one
    headers.update(call.headers(headers.get("baggage", "")))
    extensions = {**request.extensions, "trace": functools.partial(trace, call, request.extensions.get("trace"))}
    return call, httpx.Request(
        request.method, request.url, headers=headers, stream=request.stream, extensions=extensions
    )


def _trace(call: Call, theirs: Callable[..., Any] | None, event: str, info: object) -> Any:
    """Hears that httpcore is about to hang up, as after a time-out or a cancellation, or to send the request again."""
    if event.endswith(".response_closed.started"):
        call.given_up = True
    elif event.endswith(".send_request_headers.started"):
        call.given_up = False
    return theirs and theirs(event, info)


async def _trace_async(call: Call, theirs: Callable[..., Any] | None, event: str, info: object) -> None:
    told = _trace(call, theirs, event, info)
    if theirs is not None:
        await told


class _Body(httpx.SyncByteStream, httpx.AsyncByteStream):
    """Waits for its call only while it is being read."""

    def __init__(self, call: Call, stream: httpx.SyncByteStream | httpx.AsyncByteStream) -> None:
        self._call = call
        self._stream = stream

    def __iter__(self) -> Iterator[bytes]:
        assert isinstance(self._stream, httpx.SyncByteStream)
        chunks = iter(self._stream)
        while (chunk := self._call.run(lambda: next(chunks, None))) is not None:
            yield chunk

    async def __aiter__(self) -> AsyncIterator[bytes]:
        assert isinstance(self._stream, httpx.AsyncByteStream)
        chunks = aiter(self._stream)
        while (chunk := await self._call.wait(anext(chunks, None))) is not None:
            yield chunk

    def close(self) -> None:
        assert isinstance(self._stream, httpx.SyncByteStream)
        self._stream.close()

    async def aclose(self) -> None:
        assert isinstance(self._stream, httpx.AsyncByteStream)
        await self._stream.aclose()
