"""How a program says that it waits, or does not, for other tasks, threads and services."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import functools
import re
import sys
import threading
from collections.abc import Awaitable, Callable, Hashable, Iterator
from concurrent.futures import Future
from typing import Any, ParamSpec, TypeVar

from ._errors import Invalid
from ._interruption import interruptible, watch_cancellation
from ._sites import site_of
from ._system import DaemonThreads, current_strand, shared_lock
from ._work import CURRENT, Group, Scope, Wait, Work, current_scope, group_of, groups_of, new_call_id

P = ParamSpec("P")
T = TypeVar("T")

CALL_HEADER = "Lockd-Call"
# OpenTelemetry carries baggage through services that know nothing of lockd, but also into
# queues and background work. So the id in it is a second one, and is never certain.
BAGGAGE_MEMBER = "lockd-call"
# What every carrier of baggage must pass on. Beyond it, one may drop all.
MAX_BAGGAGE_BYTES = 8192
MAX_BAGGAGE_MEMBERS = 64

_helpers = DaemonThreads()


@contextlib.contextmanager
def _under(scope: Scope | None) -> Iterator[None]:
    before = CURRENT.get()
    CURRENT.set(scope)
    try:
        yield
    finally:
        CURRENT.set(before)


def detached() -> contextlib.AbstractContextManager[None]:
    """Begins a block in which work starts afresh: it is nobody's child, and nobody waits for it."""
    return _under(None)


def carry(function: Callable[P, T]) -> Callable[P, T]:
    """Returns a function that runs, on any thread, as work that the caller started. Tasks do so by themselves."""
    scope = current_scope()

    @functools.wraps(function)
    def carried(*args: P.args, **kwargs: P.kwargs) -> T:
        with _under(scope):
            return function(*args, **kwargs)

    return carried


@contextlib.contextmanager
def waiting(*started: asyncio.Future[Any] | threading.Thread) -> Iterator[None]:
    """Says that the caller waits for the tasks and threads that it starts in this block, and for those named.

    A deadlock through them is then broken, where it would otherwise be only suspected.
    If the caller becomes the victim, they are stopped too.
    """
    strands = [_strand_of(one) for one in started]
    scope, own = current_scope(), current_strand()
    if scope is None or scope.work.strand != own:  # whoever waits for this strand waits for those too
        with _under(scope and group_of(scope, own)):
            yield
        return

    waiter, block = scope.work, Group(scope.work)
    groups = {block}
    with shared_lock:
        for strand in strands:
            known = (group for work in waiter.outward() if (group := groups_of(work).get(strand)))
            groups.add(next(known, None) or groups_of(waiter).setdefault(strand, block))
    site = site_of(sys._getframe())
    with contextlib.ExitStack() as undo:
        undo.callback(_stop_waiting, waiter, block, groups)
        for group in groups:
            group.waiter, group.site = waiter, site
            undo.enter_context(waiter.telling(group.stop))
        with _under(block):
            yield
    if block.stopped is not None:
        raise block.stopped.again()


def _strand_of(started: object) -> Hashable:
    if isinstance(started, asyncio.Task):
        return started
    if isinstance(started, threading.Thread) and started.ident is not None:
        return started.ident
    raise Invalid(
        "waiting: name only tasks and threads that have been started, and start anything else inside the block"
    )


def _stop_waiting(waiter: Work, block: Group, groups: set[Group]) -> None:
    for group in groups:
        group.waiter = None
    with shared_lock:
        for strand, group in list(groups_of(waiter).items()):
            if group is block:
                del groups_of(waiter)[strand]


class Call:
    """A call to another service, at the caller's end. With `serving` at the other, it adapts lockd to any protocol.

    Send `id` with the request, and do whatever waits for the answer through `run` or `wait`.
    Outside any block `id` is empty, and those two add nothing.
    """

    def __init__(self, what: str) -> None:
        """`what` is a few words for incidents, such as "POST billing/charge"."""
        self._what = what
        self._scope = current_scope()
        self._site = site_of(sys._getframe()) if self._scope else ""
        self._uncertain_id = ""
        self.id = new_call_id() if self._scope else ""
        """While the caller waits, whoever has this can make it a victim. Send it to the callee alone."""
        self.given_up = False
        """Set it before a step hangs up, as at a time-out. The call is then no wait, even before the step returns."""

    def headers(self, baggage: str = "") -> dict[str, str]:
        """Returns the HTTP headers to send. `baggage` is the header of that name, if the request has one."""
        if not self.id:
            return {}
        self._uncertain_id = self._uncertain_id or new_call_id()
        members = [member for member in baggage.split(",") if member.strip() and _id_in(member) is None]
        members.append(f"{BAGGAGE_MEMBER}={self._uncertain_id}")
        line = ",".join(members)
        fits = len(members) <= MAX_BAGGAGE_MEMBERS and len(line) <= MAX_BAGGAGE_BYTES
        return {CALL_HEADER: self.id, "baggage": line} if fits else {CALL_HEADER: self.id}

    def run(self, step: Callable[[], T], abandoned: Callable[[T], object] | None = None) -> T:
        """Returns what step does, or raises as soon as the caller must stop.

        A thread cannot be interrupted, so step runs on another. If the caller
        has gone by the time that it returns, its result goes to `abandoned`.
        """
        with self._waiting(lambda: self.given_up) as scope:
            if scope is None:
                return step()
            over = threading.Event()
            with scope.telling(lambda _: over.set()):
                stopped_before = scope.stopped
                future: Future[T] = _helpers.submit(contextvars.copy_context().run, step)
                future.add_done_callback(lambda _: over.set())
                try:
                    over.wait()
                    if scope.stopped is not None and scope.stopped is not stopped_before:
                        raise scope.stopped.again()
                except BaseException:
                    future.add_done_callback(functools.partial(_hand_over, abandoned))
                    raise
            return future.result()

    async def wait(self, step: Awaitable[T]) -> T:
        """Returns what step does, or cancels it and raises as soon as the caller must stop."""
        cancelled = watch_cancellation()
        with self._waiting(lambda: self.given_up or cancelled()) as scope, interruptible(scope):
            return await step

    @contextlib.contextmanager
    def _waiting(self, is_given_up: Callable[[], bool]) -> Iterator[Scope | None]:
        scope = current_scope() if self.id else None
        with declared(scope, self.id, self._what, self._site, is_given_up) as stoppable:
            if scope is None or not self._uncertain_id:
                yield stoppable
                return
            with going_on(Wait(scope.work, self._uncertain_id, self._what, self._site), is_given_up):
                yield stoppable


def _hand_over(abandoned: Callable[[T], object] | None, future: Future[T]) -> None:
    if abandoned is not None and future.exception() is None:
        abandoned(future.result())


@contextlib.contextmanager
def going_on(wait: Wait, is_given_up: Callable[[], bool] | None = None) -> Iterator[None]:
    wait.is_given_up = is_given_up
    try:
        wait.begin()
        yield
    finally:
        wait.end()


@contextlib.contextmanager
def declared(
    scope: Scope | None, call_id: str, what: str, site: str, is_given_up: Callable[[], bool] | None = None
) -> Iterator[Scope | None]:
    """Declares that the calling strand waits for whoever serves the id. It gives the scope whose stop ends that."""
    if scope is None:
        yield None
        return
    strand = current_strand()
    group = None if scope.work.strand == strand else group_of(scope, strand)
    with going_on(Wait(scope.work, call_id, what, site, certain=group is None, group=group), is_given_up):
        yield group or scope.work


def call_in(header: str, baggage: str) -> str:
    """Returns the id that an HTTP request serves, or nothing."""
    members = baggage.split(",") if len(baggage) <= MAX_BAGGAGE_BYTES else []
    return next((found for found in (header.strip(), *map(_id_in, members)) if found and is_call_id(found)), "")


def is_call_id(text: str) -> bool:
    return re.fullmatch("[0-9a-f]{32}", text) is not None


def _id_in(member: str) -> str | None:
    name, _, value = member.partition("=")
    return value.partition(";")[0].strip() if name.strip() == BAGGAGE_MEMBER else None
