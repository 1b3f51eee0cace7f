"""One operation on a session, and what each answer to it means."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from ._claims import Held, WireClaim
from ._errors import CLOSED, Aborted, Deadlock, Error
from ._options import NO_ID

if TYPE_CHECKING:
    from ._session import SessionCore
    from ._stream import Stream

OPEN, RENEW, CLOSE, ACQUIRE, RELEASE, AWAIT = 1, 2, 3, 4, 5, 8
# Flags. One leaves details out of an answer. The other lets a close be answered before the backups have it.
BRIEF, EARLY = 1, 32

# The longest that one sending waits. A longer wait comes back for its place in the queue.
POLL = 25.0

# An answer is [id, problem, session, fence, waited, ttl, holds, released, info, provisional].
Answer = Sequence[Any]


class Call:
    """One operation on a session, sent as often as it takes to get an answer.

    Until it is retired it is in exactly one place: the engine's queue, pending or
    delayed, or its session's deferred acquire.
    """

    claims: Sequence[WireClaim] = ()
    declared: tuple[Any, ...] | None = None  # of an await
    wait = 0.0  # how much longer an acquire or an await may wait
    site = ""
    flags = BRIEF
    wake: Callable[[], object] | None = None  # called once, when it is resolved

    # Of the last sending.
    id = 0
    sent_as = NO_ID
    sent_at = 0.0
    uncertain = False  # some sending's outcome will never be known

    # The caller has its result. A release or a close goes on after that; no other call is sent again.
    resolved = False
    error: Error | None = None
    fence = 0
    held_before: Sequence[Held] = ()  # of each claim, once an acquire is granted

    def __init__(self, session: SessionCore, op: int) -> None:
        self.session = session
        self.op = op

    def is_wanted(self) -> bool:
        return (not self.resolved and self.session.error is None) or self.op in (RELEASE, CLOSE)

    def sending(self, number: int, stream: Stream, now: float) -> tuple[Any, ...]:
        """Returns the call as it goes on the wire this time. A repeat gets a new id and a new sequence number."""
        session, op = self.session, self.op
        fields = None
        seq = wait = 0
        if op in (ACQUIRE, OPEN):
            if not session.opened:
                fields = session.opening_fields(stream.origin)
            elif op == OPEN:
                op = RENEW
        if op == ACQUIRE and self.id:
            self.wait = max(0.0, self.wait - (now - self.sent_at))
        if op in (ACQUIRE, RELEASE):
            seq = session.seq = session.seq + 1
        if self.wait:
            wait = int(min(self.wait, POLL) * 1e9)
        self.id, self.sent_as, self.sent_at = number, session.id, now
        record = (number, op, session.id, fields, seq, self.claims, wait, 0, self.flags, "", "", self.declared)
        if fields or self.site:
            return record + stream.shorten(self.site) + stream.shorten(session.engine.process if fields else "")
        return record

    def succeeded(self, answer: Answer, now: float) -> None:
        session = self.session
        session.opened = True
        if session.error is None:
            session.extend(self.sent_at, answer, now)
        if self.op in (ACQUIRE, OPEN):
            if self.resolved or session.error is not None:
                self.resolve(session.error)
                return
            if not session.deadline:  # the first answer came too late to count on
                self.uncertain = True
                session.engine.send(self)
                return
            self.fence = answer[3]
            self.held_before = list(map(session.holds.take, self.claims))
        self.retire(None)

    def refused(self, error: Error, answer: Answer, origin: int, now: float) -> None:
        session, code = self.session, error.code
        if code == "session_gone":
            self._gone(error, answer[2][0], origin, now)
            return
        if code in ("deadlock", "aborted", "busy", "stale", "superseded", "already_waiting"):
            session.opened = True
        if code == "busy" and session.error is None:
            session.extend(self.sent_at, answer, now)

        if isinstance(error, Deadlock):
            session.family.lose(error)
            self.retire(error)
        elif isinstance(error, Aborted):
            session.abort(error, victim=False)
            self.retire(error)
        elif code == "busy" and self.wait > POLL:
            session.engine.send(self)
        elif code == "stale" or (code == "limit" and self.op in (RENEW, RELEASE, CLOSE)):
            session.engine.delayed.append(self)
        elif code == "invalid":  # no sending of an invalid call changes anything
            self.retire(error)
        elif session.acquiring is self and self.uncertain:
            session.abandon_acquire(error)
        else:
            if self.op == RELEASE:  # or its renewals would keep a hold that the caller has let go of
                session.end(error)
            self.retire(error)

    def _gone(self, error: Error, parents_origin: int, origin: int, now: float) -> None:
        """Handles the news that the home does not know the session."""
        session = self.session
        opens_child = not session.opened and session.family.parent_id != NO_ID and self.op in (OPEN, ACQUIRE)
        if self.op == CLOSE:
            self.retire(None)
        elif opens_child and parents_origin not in (0, session.id[0]):  # the parent has moved
            session.id, session.family.origin = NO_ID, parents_origin
            session.engine.send(self)
        elif opens_child and self.uncertain:
            # Either the parent has ended, or an earlier sending opened a child that has.
            session.id, self.uncertain = NO_ID, False
            session.engine.send(self)
        elif not session.opened and not opens_child:
            # Either the origin has retired, or the call that would have opened the
            # session may yet arrive. In both cases this id is no use.
            session.id = NO_ID
            self.restart(origin)
        else:
            session.closed, session.deadline = True, min(session.deadline, now)
            session.end(error)
            self.retire(error)

    def restart(self, origin: int) -> None:
        """Deals with a call that was sent under an id that the session has given up."""
        if self.op not in (OPEN, ACQUIRE):
            self.retire(None)
        elif origin == self.sent_as[0]:  # give the node time to learn a new one
            self.session.engine.delayed.append(self)
        else:
            self.session.engine.send(self)

    def retire(self, error: Error | None) -> None:
        """Resolves a call that will not be sent again."""
        session = self.session
        if session.acquiring is self:
            session.acquiring, session.acquire_deferred = None, False
        elif self.op == RELEASE:
            session.released(self)
        elif self.op == RENEW:
            session.renewing = False
        elif self.op == OPEN:
            session.opening = tuple(call for call in session.opening if call is not self)
        self.resolve(error)

    def resolve(self, error: Error | None) -> None:
        """Gives the caller its result, unless it has one."""
        if not self.resolved:
            self.resolved, self.error = True, error
            if self.wake is not None:
                self.wake()

    def cancel(self) -> None:
        """Notes that the caller has stopped waiting. It may have done so just before the start, or after the grant."""
        session = self.session
        if session.acquiring is self:
            session.abandon_acquire(CLOSED)
        elif self.held_before:
            taken, self.held_before = zip(self.claims, self.held_before, strict=True), ()
            session.lower([claim[0] for claim, held in taken if session.holds.take_back(claim[0], held)])
        elif self.op == CLOSE:
            session.close(self)
        self.resolve(CLOSED)
