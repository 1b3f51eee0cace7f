"""Tells lockd who has a pool's connections, who waits for one, and who is blocked in a statement."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Hashable, Iterator
from typing import Any

from ._base import BaseClient
from ._databases import Connection
from ._errors import Closed, Error
from ._layers import going_on
from ._system import current_strand, now
from ._work import StandIn, Wait, Work, current_scope, new_call_id

CHECKOUT, POOL, STATEMENT = 1, 2, 3  # the kinds of declaration


class Pool:
    """One pool in one process. A connection belongs to the work, or else the thread or task, that took it."""

    def __init__(self, client: BaseClient[Any, Any], name: str, limit: int) -> None:
        self.id = new_call_id()
        self.pid = os.getpid()
        self.limit = limit
        self.changed_at = 0.0  # when a connection was last taken or given back
        self._client = client
        self._name = name
        self._checkouts: dict[Hashable, _Checkout] = {}

    def take(self, slot: Hashable, connection: Connection, site: str) -> None:
        work = self._own_work()
        self.give_back(slot)
        self.changed_at = now()
        if work is not None:
            checkout = self._checkouts[slot] = _Checkout(work, self, slot, connection, site)
            checkout.begin()

    def give_back(self, slot: Hashable) -> bool:
        """Reports whether the slot was taken. Any thread may give it back."""
        self.changed_at = now()
        checkout = self._checkouts.pop(slot, None)
        if checkout is not None:
            checkout.end()
            checkout.owner.release()
        return checkout is not None

    @contextlib.contextmanager
    def exhausted(self, site: str) -> Iterator[Work | None]:
        """Declares a wait for a connection. It gives the work whose stop must end that, if there is any."""
        with self._working() as work:
            # Nobody can be waiting for work that has nothing and serves nobody.
            if work is None or not any(w.serves or w.is_open() or w.has_checkouts() for w in work.outward()):
                yield work
                return
            with going_on(_PoolWait(work, self, self._name, site)):
                yield work

    @contextlib.contextmanager
    def statement(self, connection: Connection, site: str) -> Iterator[Work | None]:
        """Declares a wait for the database, as `exhausted` does one for the pool."""
        with self._working() as work:
            if work is None:
                yield None
                return
            with going_on(_Statement(work, connection, site)):
                yield work

    @contextlib.contextmanager
    def _working(self) -> Iterator[Work | None]:
        work = self._own_work()
        try:
            yield work
        finally:
            if work is not None:
                work.release()

    def _own_work(self) -> Work | None:
        """Returns the work of this strand, which the caller must release. A closed client has none."""
        scope, strand = current_scope(), current_strand()
        # A request gets a stand-in of its own, which can be a victim and end while the request goes on.
        if scope is not None and scope.work.strand == strand and not scope.work.serving:
            scope.work.retain()
            return scope.work
        try:
            work = StandIn(self._client._engine())
        except Closed:
            return None
        with contextlib.suppress(Error):  # work that has been stopped may need the database to undo itself
            work.enter(strand, scope)
        return work


class _Checkout(Wait):
    blocks = False

    def __init__(self, owner: Work, pool: Pool, slot: Hashable, connection: Connection, site: str) -> None:
        super().__init__(owner, new_call_id(), "", site, certain=True)
        self._pool, self._slot, self._connection = pool, slot, connection

    def is_due(self) -> bool:
        return self.owner.is_blocked()

    def details(self) -> tuple[Any, ...]:
        return (CHECKOUT, self._pool.id, 0, self._connection.name if self._connection.has_backend() else "")

    def outlive_owner(self) -> None:
        """Passes the connection to the work around the block that took it."""
        if self.owner.strand == current_strand() and self._pool.give_back(self._slot):
            self._pool.take(self._slot, self._connection, self.site)


class _PoolWait(Wait):
    def __init__(self, owner: Work, pool: Pool, name: str, site: str) -> None:
        super().__init__(owner, new_call_id(), name, site, certain=True)
        self._pool = pool

    def is_due(self) -> bool:
        return now() - self._pool.changed_at >= self.declare_after  # a pool that moves is only busy

    def details(self) -> tuple[Any, ...]:
        return (POOL, self._pool.id, self._pool.limit, "")


class _Statement(Wait):
    declare_after = 0.025

    def __init__(self, owner: Work, connection: Connection, site: str) -> None:
        super().__init__(owner, new_call_id(), "", site, certain=True)
        self._connection = connection

    def details(self) -> tuple[Any, ...]:
        return (STATEMENT, "", 0, self._connection.name)
