"""The failures that callers tell apart."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Step:
    """One wait of a deadlock's cycle. Its blocker is the next step's session."""

    session: str
    name: str
    key: str  # empty for a wait that has `via`
    mode: str
    blocker: str
    via: str
    site: str  # of the wait
    held_site: str  # of the blocker's hold
    labels: Mapping[str, str]


@dataclass(frozen=True)
class Incident:
    """One deadlock, and how it was broken."""

    id: str
    victim: str
    summary: str
    cause: str
    cure: str
    final: bool  # a retry would deadlock again by itself
    cycle: tuple[Step, ...]  # starts at the victim


@dataclass(frozen=True)
class Holder:
    """A session that is in the way of a request."""

    session: str
    name: str
    key: str
    site: str
    labels: Mapping[str, str]


class Error(Exception):
    """A call failed. `code` is one of the API's codes, and `detail` says what to do."""

    code = "internal"

    def __init__(self, detail: str) -> None:
        super().__init__(detail)
        self.detail = detail

    def again(self) -> Error:
        """Returns a copy to raise. One failure can end many calls, and each needs its own traceback."""
        return copy.copy(self)


class Invalid(Error, ValueError):
    """An argument is malformed or out of range."""

    code = "invalid"


class Busy(Error):
    """The lock was not granted within the wait. Nothing new is held."""

    code = "busy"
    holders: tuple[Holder, ...] = ()


class Aborted(Error):
    """The session can only release and close."""

    code = "aborted"


class Deadlock(Aborted):
    """The session, or work that waits for it, is a deadlock's victim."""

    code = "deadlock"
    incident: Incident | None = None

    @property
    def final(self) -> bool:
        """Whether a retry would deadlock again by itself."""
        return self.incident is not None and self.incident.final


class SessionGone(Error):
    """The session's locks can no longer be counted on."""

    code = "session_gone"


class Closed(SessionGone):
    """This program closed the session or its client."""


class Unavailable(Error):
    """No node answered, or none was able to serve."""

    code = "unavailable"


CLOSED = Closed("the session or its client has been closed")
FORKED = Closed("the session belongs to the process that this one was forked from: take the lock anew")
LEASE_ENDED = SessionGone("the lease could not be renewed in time: stop the work that its locks protect")
AT_MOST_REACHED = SessionGone("the session has reached its at_most: stop the work that its locks protect")

_CLASSES = {kind.code: kind for kind in (Invalid, Busy, Aborted, Deadlock, SessionGone, Unavailable)}


def error_of(code: str, detail: str) -> Error:
    error = _CLASSES.get(code, Error)(detail)
    error.code = code
    return error


def error_in(problem: Mapping[str, Any]) -> Error:
    """Reads a problem as the stream has it."""
    incident = problem.get("Deadlock")
    error = error_of("deadlock" if incident else problem["Code"], problem["Detail"])
    if isinstance(error, Deadlock) and incident:
        cycle = tuple(_read(Step, step) for step in incident.get("Cycle") or ())
        error.incident = _read(Incident, incident, id=incident["ID"], final=bool(incident.get("Final")), cycle=cycle)
    if isinstance(error, Busy):
        error.holders = tuple(_read(Holder, holder) for holder in problem.get("Holders") or ())
    return error


def _read(kind: type[T], record: Mapping[str, Any], **known: Any) -> T:
    """Makes a dataclass from a map whose keys are its fields in CamelCase."""
    for name in kind.__annotations__.keys() - known:
        known[name] = record.get(name.title().replace("_", "")) or ({} if name == "labels" else "")
    return kind(**known)


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yields the error, and each that it was raised from or while handling."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__
