"""The fields that a session is opened with."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from typing import Any, TypedDict

from ._errors import Invalid

Duration = float | timedelta
SessionID = tuple[int, int]  # origin and nonce

NO_ID: SessionID = (0, 0)
DAY = 24 * 3600
MAX_LABELS = 32
MAX_NAME_BYTES = 256


class Options(TypedDict, total=False):
    """The keywords that set a session's fields. None is the same as leaving one out."""

    name: str | None
    """For listings and incidents."""
    labels: Mapping[str, str] | None
    ttl: Duration | None
    """The lease, from 1 s to 24 h; 30 s by default. It is how long the locks outlive a dead client."""
    priority: int | None
    """The higher survives a deadlock."""
    started_at: datetime | None
    """The start of an earlier attempt at the same work. Of equal priorities, the oldest survives."""
    durable: bool | None
    """The holds outlive a loss of power, and each change waits for disks."""
    release_on_deadlock: bool | None
    """A victim's locks are freed before it hears of it. This suits work that has nothing to undo."""
    parent: str | None
    """The id of a session, in another process, that waits for this one."""
    at_least: Duration | None
    """Each key stays held this long after its grant, even if the session unlocks it, closes or dies."""
    at_most: Duration | None
    """The session ends this long after its first grant, so that work that hangs does not keep its locks."""


class Spec:
    """Options that have been checked."""

    name = ""
    labels: Mapping[str, str] | None = None
    ttl = 30.0
    priority = 0
    started_at = 0  # in nanoseconds since 1970
    durable = False
    release_on_deadlock = False
    parent = NO_ID
    at_least = 0.0
    at_most = 0.0


_DEFAULT = Spec()


def spec_of(options: Mapping[str, Any]) -> Spec:
    if not options:
        return _DEFAULT
    spec = Spec()
    for name, value in options.items():
        if name not in _READERS:
            raise TypeError(f"{name!r} is not an option of a session: use {', '.join(_READERS)}, or a lock's wait")
        if value is not None:
            setattr(spec, name, _READERS[name](name, value))
    if spec.at_most and spec.at_most < max(1, spec.at_least):
        raise Invalid("at_most: give 1 second or more, and no less than at_least")
    spec.ttl = min(spec.ttl, spec.at_most or spec.ttl)
    return spec


def seconds(field: str, value: object) -> float:
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, bool) or not isinstance(value, int | float) or value != value:
        raise Invalid(f"{field}: {value!r:.40} is not a time: give a number of seconds, or a timedelta")
    return value


def integer(field: str, value: object, least: int, most: int) -> int:
    if not isinstance(value, int) or not least <= value <= most:
        raise Invalid(f"{field}: {value!r:.40} is out of range: give a whole number from {least} to {most}")
    return int(value)


def text(field: str, value: object, limit: int = MAX_NAME_BYTES) -> str:
    if not isinstance(value, str):
        raise Invalid(f"{field}: give a str, not {type(value).__name__}")
    try:
        size = len(value.encode())
    except UnicodeEncodeError:
        raise Invalid(f"{field}: it is not valid UTF-8") from None
    if size > limit:
        raise Invalid(f"{field}: {size} bytes are more than the limit of {limit}")
    return value


def format_id(session: SessionID) -> str:
    return f"{session[0]:x}-{session[1]:016x}"


def _between(least: int, most: int, field: str, value: object) -> float:
    duration = seconds(field, value)
    if not least <= duration <= most:
        raise Invalid(f"{field}: {duration:g} seconds are out of range: give {least} to {most}")
    return duration


def _labels(field: str, value: object) -> dict[str, str]:
    if not isinstance(value, Mapping) or "" in value:
        raise Invalid(f"{field}: give a dict of names and texts")
    if len(value) > MAX_LABELS:
        raise Invalid(f"{field}: {len(value)} labels are more than the limit of {MAX_LABELS}")
    return {text(field, name): text(f"{field}[{name!r}]", label) for name, label in value.items()}


def _instant(field: str, value: object) -> int:
    if not isinstance(value, datetime) or not 1700 <= value.year <= 2250:
        raise Invalid(f"{field}: give a datetime between the years 1700 and 2250")
    return int(value.timestamp() * 1e9)


def _parent(field: str, value: object) -> SessionID:
    typed = text(field, value).strip().lower()
    if not typed:
        return NO_ID
    parts = re.fullmatch(r"([1-9a-f][0-9a-f]{0,15})-([0-9a-f]{16})", typed)
    if not parts:
        raise Invalid(
            f"{field}: it is not a session's id, such as Session.id gives and lockd run puts in LOCKD_SESSION"
        )
    return int(parts[1], 16), int(parts[2], 16)


_READERS: dict[str, Callable[[str, object], object]] = {
    "name": text,
    "labels": _labels,
    "ttl": functools.partial(_between, 1, DAY),
    "priority": lambda field, value: integer(field, value, -(2**63), 2**63 - 1),
    "started_at": _instant,
    "durable": lambda _, value: bool(value),
    "release_on_deadlock": lambda _, value: bool(value),
    "parent": _parent,
    "at_least": functools.partial(_between, 0, DAY),
    "at_most": functools.partial(_between, 0, 365 * DAY),
}
