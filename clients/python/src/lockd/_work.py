"""Who waits for whom inside the program.

A context variable carries the work that is going on. Tasks and threads inherit it, whether or
not anyone waits for them, so it proves nothing by itself. Work on the same strand is a child.
Work on another is a guest, and is certainly waited for only during `waiting`.

All of this runs on the callers' threads, and on the engine's loop.
"""

from __future__ import annotations

import contextlib
import os
import time
import weakref
from collections.abc import Callable, Hashable, Iterator
from contextvars import ContextVar, Token
from typing import TYPE_CHECKING, Any

from ._errors import Error
from ._system import logger, now, shared_lock

if TYPE_CHECKING:
    from ._declaration import Declaration
    from ._engine import Engine
    from ._session import SessionCore

# What a wait for guests is called on the wire.
WHAT_AWAIT = "Await"
# So many guests' strands of one work have a group each. Any more share one that is never awaited.
MAX_GROUPS = 256

NO_STRAND = object()  # that of work that has ended

CURRENT: ContextVar[Scope | None] = ContextVar("lockd", default=None)


def new_call_id() -> str:
    return os.urandom(16).hex()


def current_scope() -> Scope | None:
    return _live(CURRENT.get())


def _live(scope: Scope | None) -> Scope | None:
    while scope is not None and scope.work.ended:
        scope = scope.work.around
    return scope


class Scope:
    """What a context carries. It can be stopped, and then stops what runs under it."""

    stopped: Error | None = None
    listeners: set[Callable[[Error], object]]

    @property
    def work(self) -> Work:
        raise NotImplementedError

    def stop(self, error: Error) -> None:
        if self.stopped is None:
            self.stopped = error
            for listener in tuple(self.listeners):
                try:
                    listener(error)
                except Exception:  # the others must hear of it, and the engine must go on
                    logger.exception("could not tell work that it must stop")

    @contextlib.contextmanager
    def telling(self, listener: Callable[[Error], object]) -> Iterator[None]:
        """Calls listener, on any thread, if the scope is stopped during the block."""
        self.listeners.add(listener)
        try:
            yield
        finally:
            self.listeners.discard(listener)


class Work(Scope):
    """A block, the function of a `do`, the serving of a request, or a session with no block."""

    session: SessionCore | None = None
    strand: Hashable = None  # None for a session with no block
    outer: Work | None = None  # the work around it on the same strand
    around: Scope | None = None  # that work, or the group in which it is a guest
    serves = ""  # the id under which someone may wait for it
    serving = False  # it is a request
    priority = 0
    ended = False
    failed = False  # it ended with an exception
    reopen_at = 0.0  # before this, no wait tries again to open its session

    reruns = False  # it is the function of a `do`
    loss: Error | None = None  # a deadlock that a rerun of it can get past

    groups: weakref.WeakValueDictionary[Hashable, Group] | None = None  # by the guests' strands
    _token: Token[Scope | None] | None = None
    _link: Wait | None = None

    def __init__(self, engine: Engine, started_at: int = 0) -> None:
        self.engine = engine
        self.started_at = started_at or time.time_ns()
        self.listeners = set()
        self.waits: set[Wait] = set()  # that are going on, and its checkouts

    @property
    def work(self) -> Work:
        return self

    def enter(self, strand: Hashable, scope: Scope | None) -> None:
        """Begins the work, as a child or a guest of scope. `leave` must follow, even if this raises."""
        self.strand = strand
        self._token = CURRENT.set(self)
        if scope is None:
            return
        outer = scope.work
        if outer.strand != strand:
            around: Scope = group_of(scope, strand)
        elif self.engine.config.shares_sessions_with(outer.engine.config) or not outer.is_block():
            around = self._nest_in(outer)
        else:  # another token cannot name the outer session, and another cluster does not know it
            around = outer
            self._link_to(outer, "a block of another client")
        if isinstance(around, Group):
            self.serves = around.admit()
        self.around = around
        around.listeners.add(self.stop)
        if around.stopped is not None:
            raise around.stopped.again()

    def _nest_in(self, outer: Work) -> Work:
        self.outer, self.serves = outer, outer.serves
        # The outer session may not be open, and then cannot pass these on itself.
        self.started_at, self.priority = min(self.started_at, outer.started_at), self.priority or outer.priority
        outer.retain()
        if outer.has_checkouts() and not outer.is_open():  # it may open later, too late to be the parent
            self._link_to(outer, "Do")
        return outer

    def _link_to(self, outer: Work, what: str) -> None:
        self.serves = new_call_id()
        self._link = Wait(outer, self.serves, what, certain=True)
        self._link.begin()

    def leave(self) -> None:
        if self.ended:
            return
        self.ended = True
        token, self._token = self._token, None
        if token is not None and CURRENT.get() is self:
            try:  # noqa: SIM105 (this is the hot path)
                CURRENT.reset(token)
            except ValueError:  # it was entered in another context, which will pass over it
                pass
        for wait in tuple(self.waits):
            wait.outlive_owner()
        # Tasks that it started may keep it. If it kept its own task or what was around it, work
        # that starts its own successor would keep every forebear.
        self.strand = self.strand and NO_STRAND
        self.listeners.clear()
        around = self.around
        if around is None:
            return
        around.listeners.discard(self.stop)
        if self._link is not None:
            self._link.end()
        if isinstance(around, Group):
            around.dismiss()
        if self.outer is not None:
            self.outer.release()
        self.around = _live(around)

    def retain(self) -> None:
        """Notes something that needs the work until `release`. A block outlasts all that anyway."""

    def release(self) -> None:
        """Pairs with `retain`."""

    def stop(self, error: Error) -> None:
        if not self.ended:
            super().stop(error)
            if self.session is not None and self.session.error is None:
                self.engine.post(self.session.abandon_acquire, error)

    def is_block(self) -> bool:
        return True

    def is_open(self) -> bool:
        return self.session is not None and self.session.opened and self.session.error is None

    def has_checkouts(self) -> bool:
        return any(not wait.blocks for wait in tuple(self.waits))

    def is_blocked(self) -> bool:
        """Whether it may be waiting for something that lockd knows of."""
        session = self.session
        if session is not None and (session.acquiring is not None or session.family.children > 0):
            return True
        return any(wait.blocks for wait in tuple(self.waits))

    def outward(self) -> Iterator[Work]:
        """Yields the work, and each around it on its strand."""
        work: Work | None = self
        while work is not None:
            yield work
            work = work.outer


class StandIn(Work):
    """Work with no block of the program's: a request that is being served, or a strand that has a connection.

    It gets a session only if lockd must be told of it, and ends when nothing needs it any more.
    """

    def __init__(self, engine: Engine, serving: bool = False) -> None:
        super().__init__(engine)
        self.serving = serving
        self._uses = 1

    def retain(self) -> None:
        with shared_lock:
            self._uses += 1

    def release(self) -> None:
        with shared_lock:
            self._uses -= 1
            unused = self._uses == 0 and not self.ended
        if unused:
            self.leave()

    def leave(self) -> None:
        super().leave()
        if self.session is not None:
            self.engine.post(self.session.drop)

    def stop(self, error: Error) -> None:
        # It holds no key, so an outage that ends its session is no reason to stop the program.
        if error.code in ("deadlock", "aborted") or (self.around is not None and self.around.stopped is error):
            super().stop(error)

    def is_block(self) -> bool:
        return False


class Group(Scope):
    """Some guests of one work. They all serve one id, so one wait stands for any number of them."""

    waiter: Work | None = None  # who is in `waiting` for them
    site = ""

    def __init__(self, host: Work) -> None:
        self._host = host
        self._id = new_call_id()
        self._guests = 0
        self._wait: Wait | None = None
        self.listeners = set()

    @property
    def work(self) -> Work:
        return self._host

    def admit(self) -> str:
        """Counts a guest, and returns the id that it serves."""
        with shared_lock:
            self._guests += 1
            if self._guests == 1:
                self._wait = Wait(self._host, self._id, WHAT_AWAIT, group=self)
                self._wait.begin()
        return self._id

    def dismiss(self) -> None:
        with shared_lock:
            self._guests -= 1
            if self._guests == 0 and self._wait is not None:
                self._wait.end()
                self._wait = None


def group_of(scope: Scope, strand: Hashable) -> Group:
    """Returns the group of a guest on strand, which has inherited scope."""
    if isinstance(scope, Group) and scope.waiter is not None:
        return scope
    host = scope.work
    with shared_lock:
        groups = groups_of(host)
        key = strand if strand in groups or len(groups) < MAX_GROUPS else None
        return groups.get(key) or groups.setdefault(key, Group(host))


def groups_of(host: Work) -> weakref.WeakValueDictionary[Hashable, Group]:
    if host.groups is None:
        host.groups = weakref.WeakValueDictionary()
    return host.groups


class Wait:
    """A time in which some work waits, or may wait, for the sessions that serve an id.

    Nearly all are over in a moment, and have then cost no message.
    """

    declare_after = 0.005
    blocks = True  # a checkout does not, but is declared in the same way
    since = 0.0
    over = False
    declaration: Declaration | None = None
    # Whoever serves it may know that it is given up, and act on that, before the waiter has run again to end it.
    is_given_up: Callable[[], bool] | None = None

    def __init__(
        self, owner: Work, call_id: str, what: str, site: str = "", certain: bool = False, group: Group | None = None
    ) -> None:
        self.owner = owner
        self.id = call_id
        self.what = what
        self.site = site
        self.certain = certain  # the owner's strand is blocked in it
        self.group = group  # it is certain while this is awaited

    def begin(self) -> None:
        self.since = now()
        self.owner.waits.add(self)
        self.owner.engine.declarer.add(self)

    def end(self) -> None:
        self.over = True
        self.owner.waits.discard(self)
        self.owner.engine.declarer.remove(self)

    def waiter(self) -> tuple[Work, bool]:
        """Returns the work that waits just now, and whether that is certain."""
        waiter = self.group.waiter if self.group else None
        return (self.owner, self.certain) if waiter is None else (waiter, True)

    def is_due(self) -> bool:
        """Whether lockd should be told by now."""
        return True

    def outlive_owner(self) -> None:
        """Notes that the owner has ended first. Nothing is declared in its name any more."""

    def details(self) -> tuple[Any, ...]:
        """Returns the fields that go on the wire after `what`."""
        return ()
