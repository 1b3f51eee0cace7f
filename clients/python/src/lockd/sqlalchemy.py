"""Makes a SQLAlchemy engine's pool, and its waits for rows, part of the deadlocks that lockd finds.

lockd.sqlalchemy.attach(engine, client)
"""

from __future__ import annotations

import contextlib
import functools
import math
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sqlalchemy import Engine, QueuePool, event
from sqlalchemy.pool import ConnectionPoolEntry
from sqlalchemy.util.queue import Empty

from ._databases import Connection, identify
from ._interruption import interruptible
from ._pool import Pool
from ._query import Query, StreamingCursor
from ._sites import site_of
from ._system import now, shared_lock
from ._tasks import AsyncClient
from ._threads import Client
from ._work import Work

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncEngine

__all__ = ["attach"]

# How often a thread that waits for a connection looks whether it must stop.
STOP_POLL = 0.02


def attach(engine: Engine | AsyncEngine, client: Client | AsyncClient) -> None:
    """Attaches an engine, once, before it is used.

    From then on a connection belongs to the block, or else the thread or task, that took it.
    A victim's wait for a connection or a row raises Deadlock.
    """
    inner = engine if isinstance(engine, Engine) else engine.sync_engine
    if isinstance(client, AsyncClient) and not inner.dialect.is_async:
        raise TypeError("use lockd.Client for an engine that blocks, and lockd.AsyncClient for an AsyncEngine")
    if not hasattr(inner.dialect, "_lockd"):
        vars(inner.dialect)["_lockd"] = _Attachment(inner, client)


class _Attachment:
    """SQLAlchemy has events for a checkout. It has none around a wait, so those methods are wrapped."""

    def __init__(self, engine: Engine, client: Client | AsyncClient) -> None:
        self._engine = engine
        self._client = client
        self._is_async = engine.dialect.is_async
        self._watched: object = None  # the engine's pool, which `dispose` replaces
        self._watch_pool()
        event.listen(engine, "checkout", self._checked_out, insert=True)
        event.listen(engine, "checkin", self._checked_in)
        event.listen(engine, "checkin", _discard_if_unfit)
        event.listen(engine, "detach", self._checked_in)
        for name in ("do_execute", "do_executemany", "do_execute_no_params"):
            setattr(engine.dialect, name, functools.partial(self._execute, getattr(engine.dialect, name)))
        vars(engine.dialect)["do_commit"] = functools.partial(self._commit, engine.dialect.do_commit)

    def _watch_pool(self) -> None:
        theirs, url = self._engine.pool, self._engine.url
        limit = 0
        if isinstance(theirs, QueuePool) and theirs._max_overflow >= 0 and theirs.size():
            limit = theirs.size() + theirs._max_overflow
            if theirs is not self._watched:
                vars(theirs._pool)["get"] = functools.partial(self._get, theirs._pool.get)
        self._pool = Pool(self._client, "/".join(filter(None, (url.host, url.database))) or url.drivername, limit)
        self._watched = theirs

    def _current_pool(self) -> Pool:
        if self._watched is not self._engine.pool or self._pool.pid != os.getpid():
            with shared_lock:
                if self._watched is not self._engine.pool or self._pool.pid != os.getpid():
                    self._watch_pool()
        return self._pool

    def _site(self) -> str:
        if self._is_async:  # this runs on a greenlet, whose parent has the program's frames
            return site_of(sys.modules["greenlet"].getcurrent().parent.gr_frame)
        return site_of(sys._getframe(2))

    def _checked_out(self, dbapi: Any, entry: ConnectionPoolEntry, _: object) -> None:
        if "lockd" not in entry.info:
            connect = functools.partial(self._engine.pool._invoke_creator, entry)
            entry.info["lockd"] = identify(self._engine.dialect.name, dbapi, entry.driver_connection, connect)
        self._checked_in(dbapi, entry)  # a listener may have turned down its last connection
        pool = self._current_pool()
        pool.take(entry, entry.info["lockd"], self._site())
        if entry.record_info is not None:
            entry.record_info["lockd"] = pool

    def _checked_in(self, _: object, entry: ConnectionPoolEntry) -> None:
        pool = (entry.record_info or {}).pop("lockd", None)
        if pool is not None:
            pool.give_back(entry)

    def _get(self, get: Callable[..., Any], block: bool = True, timeout: float | None = None) -> Any:
        """Takes a connection from the pool's queue."""
        if not block:
            return get(False)
        with contextlib.suppress(Empty):
            return get(False)
        with self._current_pool().exhausted(self._site()) as work:
            if work is None or work.stopped is not None:
                return get(True, timeout)
            if self._is_async:
                with interruptible(work):
                    return get(True, timeout)
            return _get_unless_stopped(get, math.inf if timeout is None else timeout, work)

    def _execute(self, execute: Callable[..., None], cursor: Any, text: str, *args: Any, **kwargs: Any) -> None:
        context: Any = kwargs.get("context", args[-1] if args else None)
        connection = _watched(getattr(context, "root_connection", None))
        if connection is None:
            execute(cursor, text, *args, **kwargs)
            return
        query = Query(self._current_pool(), connection, text, self._site(), self._is_async)
        query.run(execute, cursor, text, *args, **kwargs)
        if context._is_server_side and not isinstance(cursor, StreamingCursor):
            context.cursor = StreamingCursor(cursor, query)

    def _commit(self, commit: Callable[[Any], None], dbapi: Any) -> None:
        """A commit can wait for a row too, to check a deferred constraint."""
        connection = _watched(dbapi)
        if connection is None:
            commit(dbapi)
        else:
            Query(self._current_pool(), connection, "COMMIT", self._site(), self._is_async).run(commit, dbapi)


def _watched(theirs: Any) -> Connection | None:
    """Returns what lockd knows of one of SQLAlchemy's connections, if a watcher can report its waits."""
    try:
        connection: Connection | None = theirs.info.get("lockd")
    except (AttributeError, NotImplementedError):  # SQLAlchemy is setting the connection up
        return None
    return connection if connection and connection.name else None


def _discard_if_unfit(_: object, entry: ConnectionPoolEntry) -> None:
    if "lockd" in entry.info and entry.info["lockd"].unfit:
        entry.invalidate()


def _get_unless_stopped(get: Callable[..., Any], timeout: float, work: Work) -> Any:
    deadline = now() + timeout
    while work.stopped is None:
        left = deadline - now()
        if left <= STOP_POLL:
            return get(True, max(left, 0))
        with contextlib.suppress(Empty):
            return get(True, STOP_POLL)
    raise work.stopped.again()
