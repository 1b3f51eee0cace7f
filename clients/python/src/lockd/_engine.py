"""The protocol's side of a client, which threads and asyncio share.

An engine lives on one event loop: the program's for an AsyncClient, and a private one on
a daemon thread for a Client. Only that loop changes sessions and calls. Other threads post
what they want done, so neither Ctrl-C nor a fork can leave a change half made.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import heapq
import itertools
import os
import random
import sys
import weakref
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from ._call import CLOSE, Answer, Call
from ._config import Config
from ._declaration import Declarer
from ._errors import CLOSED, FORKED, Error, Unavailable, error_in
from ._link import Link
from ._session import SessionCore
from ._stream import Stream
from ._system import describe_process, is_running, now
from ._work import CURRENT

# How late the client may notice a silent node, or that the machine was suspended.
TICK = 0.05
# How long closing a client waits to hear that its locks are released.
CLOSE_TIMEOUT = 2.0

engines: weakref.WeakSet[Engine] = weakref.WeakSet()


class Engine:
    """Sends the calls of many sessions in batches, repeats them after a failure, and keeps their leases."""

    def __init__(self, config: Config, loop: asyncio.AbstractEventLoop) -> None:
        self.config = config
        self.loop = loop
        # Its callbacks run in this, and so keep no caller's context alive.
        self.context = contextvars.Context()
        self.process = describe_process()
        self.nonces = random.Random(os.urandom(32))  # a fork makes another engine, so none are repeated
        self.link = Link(self)
        self.declarer = Declarer(self)

        self.queue: list[Call] = []  # to be sent, in order
        self.pending: dict[int, Call] = {}  # sent on the present stream, in order
        self.delayed: list[Call] = []  # to be queued at the next tick
        self._call_ids = itertools.count(1)
        self._flush_due = False

        self.unclosed: set[SessionCore] = set()
        # Most sessions end before the next tick, and never enter the schedule.
        self._young: set[SessionCore] = set()
        self._schedule: list[tuple[float, int, weakref.ref[SessionCore]]] = []
        self._timer: asyncio.TimerHandle | None = None

        self._inbox: deque[tuple[Callable[..., object], tuple[Any, ...]]] = deque()
        self._awake = False
        self.closed = False  # it takes no more sessions
        self.stopped = False  # and its loop does nothing more for it
        self.done = loop.create_future()  # and its socket is closed
        self._closing: asyncio.Task[None] | None = None
        self._outlived = False  # closing is over, but some block still runs, and has yet to release
        engines.add(self)

    def post(self, action: Callable[..., object], *args: Any) -> None:
        """Has the loop call action, in turn. Any thread may post."""
        self._inbox.append((action, args))
        if self.stopped or self.loop.is_closed():
            self.closed = self.stopped = True
            self._read_inbox()  # all that is left to do is to refuse
        elif not self._awake:
            try:
                self._awake = True
                with contextlib.suppress(RuntimeError):  # the loop has just stopped, and read the inbox
                    self.loop.call_soon_threadsafe(self._read_inbox, context=self.context)
            except BaseException:  # Ctrl-C
                self._awake = False
                raise

    def _read_inbox(self) -> None:
        self._awake = False
        while self._inbox:
            try:
                action, args = self._inbox.popleft()
            except IndexError:  # once it has stopped, several threads may read
                return
            action(*args)

    def admit(self, session: SessionCore) -> None:
        """Takes a session into the engine's care, if this is its first call."""
        if session in self.unclosed or session.error is not None:
            return
        if self.closed:
            session.end(CLOSED)
            return
        self.unclosed.add(session)
        self._young.add(session)
        if session.spec.ttl < self.link.shortest_ttl:
            self.link.shortest_ttl = session.spec.ttl

    def schedule(self, session: SessionCore, wake: float) -> None:
        session.wake = wake
        heapq.heappush(self._schedule, (wake, next(self._call_ids), weakref.ref(session)))

    def forget(self, session: SessionCore) -> None:
        """Stops tending a session that has ended."""
        session.wake = 0.0
        self._young.discard(session)
        if session.work.strand is None or session.work.ended:  # no block will close it
            self.unclosed.discard(session)

    def send(self, call: Call) -> None:
        if self.stopped:
            call.retire(CLOSED)
            return
        self.queue.append(call)
        if not self._flush_due:
            # Every caller that the last answers woke runs first, so their calls share a message.
            self._flush_due = True
            self.loop.call_soon(self.flush, context=self.context)

    def flush(self) -> None:
        self._flush_due = False
        if self.stopped or not self.queue:
            return
        if self._timer is None:
            self._timer = self.loop.call_later(TICK, self._tick, context=self.context)
        if self.link.stream is None:
            self.link.connect()
        else:
            self.link.stream.send(self._sendings(self.link.stream))

    def _sendings(self, stream: Stream) -> Iterator[tuple[Any, ...]]:
        calls, self.queue, sent_at = self.queue, [], now()
        for call in calls:
            if call.is_wanted():
                number = next(self._call_ids)
                self.pending[number] = call
                yield call.sending(number, stream, sent_at)

    def receive(self, answer: Answer, origin: int, at: float) -> Error | None:
        """Handles an answer. If the node is unable to serve, it returns why, and leaves the call to be repeated."""
        if len(answer) > 9 and answer[9]:  # the keys are free, but the close is repeated until its real answer
            if answer[0] in self.pending:
                self.pending[answer[0]].resolve(None)
            return None
        error = error_in(answer[1]) if answer[1] else None
        if isinstance(error, Unavailable):
            return error
        call = self.pending.pop(answer[0], None)
        if call is None:
            pass
        elif call.sent_as != call.session.id:
            call.restart(origin)
        elif error is None:
            call.succeeded(answer, at)
        else:
            call.refused(error, answer, origin, at)
        return None

    def withdraw(self, call: Call) -> None:
        """Takes a call out of whichever list has it."""
        self.pending.pop(call.id, None)
        self.queue = [other for other in self.queue if other is not call]
        self.delayed = [other for other in self.delayed if other is not call]

    def requeue(self) -> None:
        """Puts what a broken stream left unanswered back at the queue's front."""
        for call in self.pending.values():
            call.uncertain = True
        self.queue = [call for call in (*self.pending.values(), *self.queue) if call.is_wanted()]
        self.pending.clear()

    def note_outage(self, error: Error, hopeless: bool) -> None:
        """Lets go of those who wait for a close. If it is hopeless, it fails the calls that no lease bounds."""
        waiting, self.queue, self.delayed = self.queue + self.delayed, [], []
        for call in waiting:
            session = call.session
            if hopeless and (session.error is not None or not session.deadline):
                session.end(error)
                call.retire(error)
            elif call.is_wanted():
                self.queue.append(call)
                if call.op == CLOSE:
                    call.resolve(None)

    def _tick(self) -> None:
        at, schedule = now(), self._schedule
        while self._young:
            self._young.pop().tend(at)
        while schedule and schedule[0][0] <= at:
            wake, _, reference = heapq.heappop(schedule)
            session = reference()
            if session is not None and session.wake == wake:
                session.tend(at)
        self.queue += self.delayed
        self.delayed = []
        self.flush()
        self.link.watch(at)
        if self._has_work():
            # Sleeping a little at least lets renewals share a message.
            pause = min(TICK, max(schedule[0][0] - at, 0.005)) if schedule else TICK
            self._timer = self.loop.call_later(pause, self._tick, context=self.context)
        else:
            self._timer = None
            schedule.clear()
            if self._outlived:
                self._closing = self.loop.create_task(self.close())

    def _has_work(self) -> bool:
        return bool(self.unclosed or self.queue or self.pending or self.delayed)

    def begin_closing(self, strand: Hashable = None) -> None:
        if not self.closed:
            self.closed = True
            self._closing = self.loop.create_task(self.close(strand))

    async def close(self, strand: Hashable = None) -> None:
        """Ends every session. A block that runs on another strand keeps its locks until it ends."""
        self.closed, self._outlived = True, False
        for session in list(self.unclosed):
            runs_on = session.work.strand
            is_callers = runs_on is not None and runs_on == strand
            session.end(CLOSED, lost=not is_callers and not session.work.ended)
            if is_callers or not is_running(runs_on) or not session.work.is_block():
                session.drop()
        try:
            limit = now() + CLOSE_TIMEOUT
            while not self.stopped and self._has_work() and self.link.outage is None and now() < limit:
                await asyncio.sleep(0.001)
        except BaseException:
            self._stop()
            raise
        self._outlived = bool(self.unclosed) and self._timer is not None and not self.stopped
        if self._outlived:
            return
        if self.link.stream is not None:
            self.flush()  # a block may have ended at the last moment
        self._stop()
        await self.link.wait_closed()
        if not self.done.done():
            self.done.set_result(None)

    def _stop(self) -> None:
        if not self.stopped:
            if self._timer is not None:
                self._timer.cancel()
            self.link.close()
            self.stopped = True
            self.note_outage(CLOSED, hopeless=True)
            self._read_inbox()

    def disown(self) -> None:
        """Cuts a forked process off from its parent's sessions and socket, with no word to the node."""
        self.closed = self.stopped = True
        self._inbox.clear()
        self.link.disown()
        for session in self.unclosed:
            session.closed = session.work.ended = True
            session.error = session.lost = FORKED


# Collecting these would close their loops, and so change the epoll set that the parent still uses.
_inherited: list[Engine] = []


def _after_fork() -> None:
    CURRENT.set(None)
    for engine in list(engines):
        if not engine.stopped:
            _inherited.append(engine)
            engine.disown()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)
