"""Runs a statement as a wait that lockd knows of, and ends it when its work must stop."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any, TypeVar

from ._databases import Connection
from ._errors import Error
from ._interruption import interruptible
from ._pool import Pool
from ._system import DaemonThreads, logger
from ._work import Work

T = TypeVar("T")

_helpers = DaemonThreads()


class Query:
    """One statement. It blocks when it is executed and, if its rows are streamed, whenever some are fetched."""

    # The server's word that it has cancelled a statement comes after the rows, and so perhaps in a later part.
    _cancelled_for: Error | None = None

    def __init__(self, pool: Pool, connection: Connection, text: str, site: str, is_async: bool) -> None:
        self._pool, self._connection, self._text, self._site = pool, connection, text, site
        self._is_async = is_async

    def run(self, part: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        """Runs a part that may block."""
        try:
            with self._pool.statement(self._connection, self._site) as work, self._stoppable(work):
                result = part(*args, **kwargs)
        except Exception as error:
            if self._cancelled_for is None:
                raise
            raise self._cancelled_for.again() from error
        # MariaDB gives no error for a cancelled GET_LOCK, so the work could go on as if it had the lock.
        if self._cancelled_for is not None and "GET_LOCK" in self._text.upper():
            self._connection.unfit = True  # it may have got the lock at the last moment
            raise self._cancelled_for.again()
        return result

    def _stoppable(self, work: Work | None) -> contextlib.AbstractContextManager[None]:
        if work is None or work.stopped is not None:
            return contextlib.nullcontext()
        return self._stoppable_in_a_task(work) if self._is_async else self._stoppable_on_a_thread(work)

    @contextlib.contextmanager
    def _stoppable_on_a_thread(self, work: Work) -> Iterator[None]:
        cancels: list[Future[None]] = []
        try:
            with work.telling(lambda _: cancels.append(_helpers.submit(_logged, self._connection.cancel))):
                yield
        finally:
            self._cancelled_for = work.stopped
            for cancel in cancels:
                cancel.result()  # or it might hit the next statement

    @contextlib.contextmanager
    def _stoppable_in_a_task(self, work: Work) -> Iterator[None]:
        try:
            with interruptible(work):
                yield
        except BaseException:
            if work.stopped is not None:
                _logged(self._connection.cancel_abandoned)
            raise


class StreamingCursor:
    """A driver's cursor that reads from the server as it goes. Closing it may read the rest."""

    def __init__(self, cursor: Any, query: Query) -> None:
        self._cursor = cursor
        for name in ("fetchone", "fetchmany", "fetchall", "close"):
            setattr(self, name, functools.partial(query.run, getattr(cursor, name)))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cursor, name)


def _logged(cancel: Callable[[], None]) -> None:
    try:
        cancel()
    except Exception as error:
        logger.warning("could not cancel a statement whose work must stop: %r", error)
