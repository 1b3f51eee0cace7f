"""The callee's end of an HTTP call, for WSGI.

app.wsgi_app = lockd.wsgi.Middleware(app.wsgi_app, client)
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ._layers import call_in
from ._threads import Client

__all__ = ["Middleware"]

Application = Callable[[dict[str, Any], Callable[..., Any]], Iterable[bytes]]


class Middleware:
    """Makes each request one thread of work, for which its caller waits."""

    def __init__(self, app: Application, client: Client) -> None:
        self.app = app
        self._client = client

    def __call__(self, environ: dict[str, Any], start_response: Callable[..., Any]) -> Iterable[bytes]:
        call_id = call_in(environ.get("HTTP_LOCKD_CALL", ""), environ.get("HTTP_BAGGAGE", ""))
        with contextlib.ExitStack() as serving:
            serving.enter_context(self._client.serving(call_id))
            body = self.app(environ, start_response)
            # These run none of the program's code, and the server knows them by their type.
            file_wrapper = environ.get("wsgi.file_wrapper")
            if type(body) in (list, tuple, file_wrapper):
                return body
            if hasattr(body, "close"):
                serving.callback(body.close)
            return _Body(body, serving.pop_all())


class _Body:
    """A body whose chunks are still to be made. The request is served until it is closed."""

    def __init__(self, body: Iterable[bytes], serving: contextlib.ExitStack) -> None:
        self._body = body
        self.close = serving.close

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._body)
