"""A session's part in the sessions around it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ._errors import Deadlock
from ._options import NO_ID, format_id
from ._work import Wait, new_call_id

if TYPE_CHECKING:
    from ._session import SessionCore


class Family:
    """Who waits for a session, and whom it waits for. Its methods run on the engine's loop."""

    parent: SessionCore | None = None  # if that has the same engine
    parent_id = NO_ID
    children = 0  # that are open on this engine
    origin = 0  # of the parent's home, if the home has said that it moved
    serves = ""
    # The session can become a victim with no acquire going on to tell of it: through a
    # declared wait, or a child in another process.
    may_lose_unheard = False
    # A wait that nobody serves. Its poll is answered when such a child makes the session a victim.
    listening: Wait | None = None

    def __init__(self, session: SessionCore) -> None:
        self.session = session

    def find_home(self, origin: int) -> int:
        """Returns the origin for the session's id: that of its parent's home if it has one, and else origin."""
        work = self.session.work
        if self.parent_id == NO_ID:
            self.parent_id, self.serves = self.session.spec.parent, work.serves
        if self.parent_id == NO_ID and work.outer is not None:
            config = work.engine.config
            parent = next((outer.session for outer in work.outer.outward() if outer.is_open()), None)
            if parent is not None and config.shares_sessions_with(parent.engine.config):
                self._link(parent)
        return self.origin or self.parent_id[0] or origin

    def _link(self, parent: SessionCore) -> None:
        self.parent_id = parent.id
        if parent.work.serves == self.serves:
            self.serves = ""  # the caller waits for it through its parent
        if parent.engine is self.session.engine:
            self.parent = parent
            parent.family.children += 1
        else:
            parent.family.may_lose_unheard = True

    def end(self) -> None:
        if self.parent is not None:
            self.parent.family.children -= 1
        if self.listening is not None:
            self.listening.end()

    def expect_joiners(self) -> None:
        """Notes that a block has given out its session's id."""
        if self.listening is None and self.session.error is None:
            self.listening = Wait(self.session.work, new_call_id(), "any process that joins it")
            self.listening.begin()

    def lose(self, error: Deadlock) -> None:
        """Notes a deadlock that has aborted the session, as its victim or with it."""
        waits_for_joiner = self.session.aborted is None and self.children == 0 and self.waited_via(error) == "child"
        for session in self._up_to_victim(error):
            session.abort(error, victim=True)
        if waits_for_joiner:  # nothing else would wake it
            self.interrupt(error)

    def interrupt(self, error: Deadlock) -> None:
        """Stops the work of a victim that is blocked in a declared wait. Its holds stay until it closes."""
        for session in self._up_to_victim(error):
            session.work.stop(error)

    def _up_to_victim(self, error: Deadlock) -> Iterator[SessionCore]:
        session: SessionCore | None = self.session
        while session is not None:
            yield session
            session = None if session.family.is_chosen(error) else session.family.parent

    def is_chosen(self, error: Deadlock) -> bool:
        """Whether the deadlock that aborted the session chose it, and not an ancestor."""
        return error.incident is None or self.parent_id == NO_ID or error.incident.victim == format_id(self.session.id)

    def waited_via(self, error: Deadlock) -> str:
        """Returns what the session waited through. It is empty for a key or a row, or if it is not on the cycle."""
        own, cycle = format_id(self.session.id), error.incident.cycle if error.incident else ()
        return next((step.via for step in cycle if step.session == own), "")
