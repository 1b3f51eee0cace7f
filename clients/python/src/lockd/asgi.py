"""The callee's end of an HTTP call, for ASGI.

app.add_middleware(lockd.asgi.Middleware, client=client)
"""

from __future__ import annotations

import contextlib
from collections.abc import Awaitable, Callable
from typing import Any

from ._layers import call_in, waiting
from ._tasks import AsyncClient
from ._threads import Client

__all__ = ["Middleware"]

Application = Callable[[Any, Any, Any], Awaitable[None]]


class Middleware:
    """Makes each request one thread of work, for which its caller waits.

    Some frameworks run a handler on another task or thread, as FastAPI does a plain def, and Django
    any view. Give them `waits=True`. It says that a request waits for all that it starts, so
    whatever it leaves running in the background must be started under `lockd.detached()`.
    """

    def __init__(self, app: Application, client: Client | AsyncClient, *, waits: bool = False) -> None:
        self.app = app
        self._client = client
        self._waiting = waiting if waits else contextlib.nullcontext

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        call_id = call_in(_header(scope, b"lockd-call"), _header(scope, b"baggage"))
        with self._client.serving(call_id), self._waiting():
            await self.app(scope, receive, send)


def _header(scope: Any, name: bytes) -> str:
    return b",".join(value for key, value in scope["headers"] if key.lower() == name).decode("latin-1")
