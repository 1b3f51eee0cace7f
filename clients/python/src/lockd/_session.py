"""A session's lease, holds and calls."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ._call import CLOSE, OPEN, RELEASE, RENEW, Answer, Call
from ._claims import EXCLUSIVE, Holds, covers
from ._errors import AT_MOST_REACHED, CLOSED, LEASE_ENDED, Error, error_of
from ._family import Family
from ._options import NO_ID, Spec
from ._system import now as clock

if TYPE_CHECKING:
    from ._engine import Engine
    from ._work import Work

# A lease is renewed when a third of it has passed, or after MAX_RENEWAL_GAP. A cluster that
# has lost sessions grants nothing for up to a minute, in which a client must hear of it.
MAX_RENEWAL_GAP = 20.0
# A lease is cut short by a twentieth, up to MAX_LEEWAY, to leave time to stop; and
# by DRIFT, twice what two clocks under NTP can differ in rate.
MAX_LEEWAY = 0.25
DRIFT = 1 / 500

ALREADY_WAITING = error_of(
    "already_waiting", "a session is one thread of work, and this one is in another acquire: give each its own"
)


class SessionCore:
    """A session as the protocol sees it. Its methods run on its engine's loop, but any thread may read it."""

    id = NO_ID  # drawn at the first sending, and fixed once opened
    # The home has answered. From then on no call may open the session, or one that
    # expired would come back without its holds.
    opened = False
    seq = 0
    labels: Mapping[str, str] | None = None  # in place of the spec's

    # A release is repeated under a new number, and could then free a later hold.
    # So an acquire is deferred until every release has been answered.
    acquiring: Call | None = None
    acquire_deferred = False
    releasing: tuple[Call, ...] = ()
    opening: tuple[Call, ...] = ()
    renewing = False

    deadline = 0.0  # 0 until the first lease
    lapsed = False  # some thread has seen the deadline pass, so no renewal may move it
    capped = False  # at_most has cut its lease short
    renew_at = 0.0
    wake = 0.0  # its key in the engine's schedule

    aborted: Error | None = None
    victim = False  # a deadlock aborted it, or an ancestor
    tagged = False  # a database knows it, so a failed query may mean that it is a victim
    error: Error | None = None  # why it ended
    lost: Error | None = None  # that error, unless its own work closed it
    closed = False  # the cluster needs to hear no more of it

    def __init__(self, engine: Engine, spec: Spec, work: Work, client: object = None) -> None:
        self.engine = engine
        self.spec = spec
        self.work = work
        self.client = client  # which is not collected, and so closed, while the session lives
        self.holds = Holds()
        self.family = Family(self)
        work.session = self

    def opening_fields(self, origin: int) -> tuple[Any, ...]:
        """Returns what the session is opened with, and gives it an id if it has none."""
        spec, family = self.spec, self.family
        if not self.id[0]:
            self.id = (family.find_home(origin), self.engine.nonces.getrandbits(64))
        return (
            spec.name,
            int(spec.ttl * 1e9),
            self.work.priority,
            self.labels or spec.labels or {},
            spec.release_on_deadlock,
            self.work.started_at,
            spec.durable,
            family.parent_id,
            family.serves,
            int(spec.at_least * 1e9),
            int(spec.at_most * 1e9),
        )

    def open(self, call: Call) -> None:
        """Opens the session or, if it is open, renews it."""
        self.engine.admit(self)
        if self.error is not None:
            call.resolve(self.error)
        else:
            self.opening += (call,)
            self.engine.send(call)

    def acquire(self, call: Call) -> None:
        self.engine.admit(self)
        error = self.error or self.work.stopped
        if error is not None:
            call.resolve(error)
        elif self.acquiring is not None:
            call.resolve(ALREADY_WAITING)
        else:
            self.acquiring = call
            if self.releasing:
                self.acquire_deferred = True
            else:
                self.engine.send(call)

    def abandon_acquire(self, error: Error) -> None:
        """Fails the acquire in progress, if any, and undoes it.

        Releasing what it asked for ends its wait or frees its grant, whichever there
        is, and makes any copy that is still on its way stale.
        """
        call, holds = self.acquiring, self.holds
        if call is None:
            return
        self.acquiring, self.acquire_deferred = None, False
        if call.id and call.sent_as == self.id:
            self.lower([c[0] for c in call.claims if not covers(holds[c[0]], c) and holds[c[0]][0] != EXCLUSIVE])
        call.resolve(error)

    def lower(self, keys: list[str]) -> None:
        """Has the home lower each key to what the session knows that it holds."""
        if keys and not self.closed:
            call = Call(self, RELEASE)
            call.claims = [self.holds.keep(key) for key in keys]
            self._send_release(call)

    def release(self, call: Call) -> None:
        call.claims = [claim for claim in call.claims if self.holds.give(claim)]
        needed = bool(call.claims) and not self.closed
        if needed:
            self._send_release(call)
        if not needed or self.error is not None:
            call.resolve(self.error)

    def _send_release(self, call: Call) -> None:
        acquire = self.acquiring
        if acquire and not self.acquire_deferred and {c[0] for c in call.claims} & {c[0] for c in acquire.claims}:
            # The release would free that grant too, so the acquire is made again after it.
            self.engine.withdraw(acquire)
            acquire.uncertain = self.acquire_deferred = True
        self.releasing += (call,)
        self.engine.send(call)

    def released(self, call: Call) -> None:
        self.releasing = tuple(other for other in self.releasing if other is not call)
        if self.acquiring and self.acquire_deferred and not self.releasing:
            self.acquire_deferred = False
            self.engine.send(self.acquiring)

    def extend(self, sent_at: float, answer: Answer, now: float) -> None:
        """Counts the lease that an answer promises from when its call was sent."""
        if self.deadline:
            self.expire(now)
        waited, ttl = answer[4] / 1e9, answer[5] / 1e9
        if ttl <= 0 or self.aborted or self.error:
            return
        lease = self.spec.ttl
        if self.spec.at_most and answer[5] < int(lease * 1e9):
            self.capped = True
        deadline = sent_at + waited + ttl - min(lease / 20, MAX_LEEWAY) - (waited + ttl) * DRIFT
        # A first lease with no time left to renew it is not worth starting.
        if deadline > self.deadline and (self.deadline or deadline - now > ttl / 4):
            self.deadline, self.renew_at = deadline, sent_at + waited + min(lease / 3, MAX_RENEWAL_GAP)
            if self.renew_at < self.wake:
                self.engine.schedule(self, self.renew_at)

    def expire(self, now: float) -> None:
        if self.deadline and (now >= self.deadline or self.lapsed):
            self.end(self.lapse())

    def lapse(self) -> Error:
        """Returns why the lease was not renewed."""
        return self.aborted or (AT_MOST_REACHED if self.capped else LEASE_ENDED)

    def tend(self, now: float) -> None:
        """Renews or ends the session if its time has come, and sets its next."""
        self.expire(now)
        if self.error is not None:
            return
        if now >= self.renew_at:
            self.renew_at = now + min(self.spec.ttl / 3, MAX_RENEWAL_GAP)
            if self.opened and not self.renewing:
                self.renewing = True
                self.engine.send(Call(self, RENEW))
        self.engine.schedule(self, min(self.renew_at, self.deadline or math.inf))

    def abort(self, error: Error, victim: bool) -> None:
        """Notes that the session was aborted.

        A victim that keeps its holds goes on until its deadline, so that it can undo its work
        under their protection. An operator wants the work stopped, and may have freed the holds.
        """
        if self.aborted is None:
            self.aborted, self.victim = error, victim
        if not victim or self.spec.release_on_deadlock or not self.deadline:
            self.end(error)

    def end(self, error: Error, lost: bool = True) -> None:
        """Stops the renewals and tells everyone. It releases no hold, since the work may still be stopping."""
        if self.error is not None:
            return
        self.error = error
        self.engine.forget(self)
        self.family.end()
        for call in self.releasing + self.opening:
            call.resolve(error)
        if self.acquiring is not None:
            self.abandon_acquire(error)
        if lost:
            self.lost = error
            self.work.stop(error)

    def finish(self, call: Call) -> None:
        """Closes the session of work that has ended, once it is known whether that lost a deadlock."""
        self.expire(clock())
        may_have_lost = self.family.may_lose_unheard or (self.tagged and self.work.failed)
        if may_have_lost and self.opened and self.error is None and self.aborted is None:
            question = Call(self, OPEN)  # the answer is noted in the session
            question.wake = lambda: self.engine.post(self.close, call)
            self.open(question)
        else:
            self.close(call)

    def close(self, call: Call) -> None:
        """Ends the session and gives up its holds."""
        engine = self.engine
        needed, self.closed = self.id[0] and not self.closed, True
        self.end(CLOSED, lost=False)
        engine.unclosed.discard(self)
        if needed:
            engine.send(call)
        # The lease frees the locks at the latest, so nobody waits out an outage for this.
        if not needed or self.lost is not None or engine.link.outage is not None:
            call.resolve(None)

    def drop(self) -> None:
        """Closes the session with nobody waiting."""
        self.close(Call(self, CLOSE))
