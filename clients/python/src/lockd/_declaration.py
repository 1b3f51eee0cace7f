"""Tells lockd of the waits that last."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from ._call import AWAIT, OPEN, POLL, Call
from ._errors import Deadlock
from ._options import Spec
from ._session import SessionCore
from ._system import clean_text, now, program_name
from ._work import Wait, Work, new_call_id

if TYPE_CHECKING:
    from ._engine import Engine

# An uncertain wait can lead only to a report, so there is no hurry to tell of it.
SUSPECT_AFTER = 0.1
# The pause after a refusal, such as at the limit of waits.
REDECLARE_AFTER = 1.0
MAX_WHAT_BYTES = 256


class Declarer:
    """Keeps an engine's young waits, under one timer. Any thread may add and remove them."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._young: set[Wait] = set()
        self._armed = False

    def add(self, wait: Wait) -> None:
        self._young.add(wait)
        if not self._armed:
            self._armed = True
            self._engine.post(self._arm)

    def remove(self, wait: Wait) -> None:
        self._young.discard(wait)
        if wait.declaration is not None:
            self._engine.post(wait.declaration.look)

    def _arm(self) -> None:
        if not self._engine.closed:
            self._engine.loop.call_later(Wait.declare_after, self._declare_old)

    def _declare_old(self) -> None:
        self._armed = False  # first, so that a wait that is added meanwhile is not missed
        if self._engine.closed:
            return
        at = now()
        for wait in tuple(self._young):
            if at - wait.since >= wait.declare_after:
                self._young.discard(wait)
                wait.declaration = Declaration(wait, self._engine)
                wait.declaration.look()
        if self._young and not self._armed:
            self._armed = True
            self._arm()


class Declaration:
    """Tells lockd of one wait, by a long poll, for as long as it lasts.

    Each poll is sent only after a fresh look at the wait, which is what lets the
    detector take it as a confirmation.
    """

    _speaker: SessionCore | None = None  # the session that the home has the wait from
    _poll: Call | None = None  # the one that is unanswered
    _timer: asyncio.TimerHandle | None = None

    def __init__(self, wait: Wait, engine: Engine) -> None:
        self._wait = wait
        self._engine = engine
        self._id, self._details = wait.id, wait.details()
        # What a victim waits for while it undoes its work is not to be cancelled.
        sessions = (work.session for work in wait.owner.outward())
        self._muted = wait.blocks and wait.group is None and any(s and s.victim for s in sessions)

    def look(self) -> None:
        wait = self._wait
        if self._timer is not None:
            self._timer.cancel()
        if wait.over or wait.owner.ended or self._muted or self._engine.closed:
            self._move_to(None)
            return
        details = wait.details()
        if details != self._details:  # an id stands for one thing only
            self._move_to(None)
            self._id, self._details = new_call_id(), details

        waiter, certain = wait.waiter()
        age = now() - wait.since
        due = self._speaker is not None or (wait.is_due() and (certain or age >= SUSPECT_AFTER))
        given_up = wait.is_given_up is not None and wait.is_given_up()
        self._move_to(self._speaker_for(waiter) if due and not given_up else None)
        if self._speaker is not None:
            self._send(self._speaker, uncertain=not certain)
        # Nothing tells of a group that comes to be awaited, or of a session that opens and must take over.
        self._look_after(SUSPECT_AFTER if self._speaker else min(max(age / 4, 0.01), SUSPECT_AFTER))

    def _look_after(self, pause: float) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer = self._engine.loop.call_later(pause, self.look)

    def _speaker_for(self, waiter: Work) -> SessionCore | None:
        """Returns the session of the innermost work that others may be waiting for, once that is open."""
        works = [work for work in waiter.outward() if work.engine is self._engine and not work.ended]
        work = next((work for work in works if work.is_open() or work.has_checkouts()), None)
        if work is None and waiter.serves and works:
            work = works[-1]  # so that a chain of calls can pass through a service that takes no lock
        if work is None:
            return None
        if not work.is_open():
            self._open(work)
            return None
        return work.session

    def _open(self, work: Work) -> None:
        session = work.session
        if not work.is_block() and (session is None or (session.error and not session.victim)):
            if session is not None:
                session.drop()
            spec = Spec()
            spec.name = program_name()
            session = SessionCore(self._engine, spec, work)
            if work.ended:  # just now, and too soon to see the session
                return
        if session is not None and session.error is None and not session.opening and now() >= work.reopen_at:
            work.reopen_at = now() + REDECLARE_AFTER
            call = Call(session, OPEN)
            call.wake = lambda: self._engine.post(self.look)
            session.open(call)

    def _move_to(self, speaker: SessionCore | None) -> None:
        if self._speaker is not None and self._speaker is not speaker:
            self._replace_poll(self._speaker, uncertain=False, wait=0)
            self._poll = None
        self._speaker = speaker

    def _send(self, speaker: SessionCore, uncertain: bool) -> None:
        if self._poll is not None and self._poll.declared and self._poll.declared[1] == uncertain:
            return
        speaker.family.may_lose_unheard |= not uncertain
        poll = self._replace_poll(speaker, uncertain, POLL)
        poll.wake = lambda: self._answered(poll)

    def _replace_poll(self, speaker: SessionCore, uncertain: bool, wait: float) -> Call:
        if self._poll is not None:
            self._poll.wake = None
            self._poll.resolve(None)  # so that it is not sent again
        poll = self._poll = Call(speaker, AWAIT)
        poll.declared = (self._id, uncertain, clean_text(self._wait.what, MAX_WHAT_BYTES), *self._details)
        poll.wait, poll.site = wait, self._wait.site or (self._wait.group.site if self._wait.group else "")
        self._engine.send(poll)
        return poll

    def _answered(self, poll: Call) -> None:
        self._poll = None
        if poll.error is None or self._engine.closed:
            self.look()
        elif isinstance(poll.error, Deadlock) and self._wait.waiter()[1] and not self._wait.over:
            self._muted = True
            poll.session.family.interrupt(poll.error)
        else:
            self._look_after(REDECLARE_AFTER)
