"""What an acquire asks for, and what a session holds."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ._errors import Invalid, error_of
from ._options import integer, text

NONE, SHARED, EXCLUSIVE, PERMIT = range(4)

MAX_KEY_BYTES = 1024
MAX_KEYS = 10_000
MAX_POOL_LIMIT = 1_000_000
# This leaves room in a message for the largest session fields.
MAX_CLAIM_BYTES = (2 << 20) - (32 << 10)
CLAIM_OVERHEAD = 16

# Key, mode, limit and count. In a release, the mode and the count are what to keep.
WireClaim = tuple[str, int, int, int]


@dataclass(frozen=True)
class Claim:
    """A key in some mode, for a request that mixes modes. `exclusive`, `shared` and `permits` make one."""

    wire: WireClaim


Key = str | Claim | Iterable[str | Claim]


def exclusive(key: str) -> Claim:
    """Claims key for one session alone."""
    return Claim((checked_key(key), EXCLUSIVE, 0, 0))


def shared(key: str) -> Claim:
    """Claims key along with other readers."""
    return Claim((checked_key(key), SHARED, 0, 0))


def permits(key: str, limit: int, count: int = 1) -> Claim:
    """Claims count permits, in all, of a pool that has limit of them."""
    limit = integer("limit", limit, 1, MAX_POOL_LIMIT)
    return Claim((checked_key(key), PERMIT, limit, integer("count", count, 1, limit)))


def checked_key(key: object) -> str:
    if key == "":
        raise Invalid("key: a key cannot be empty")
    return text("key", key, MAX_KEY_BYTES)


def claims_of(keys: Sequence[Key], is_shared: bool, limit: int | None, count: int | None) -> Sequence[WireClaim]:
    """Checks the arguments of an acquire. A repeated key gets its strongest claim."""
    is_pool = limit is not None or count is not None
    if len(keys) == 1 and not is_pool:
        key = keys[0]
        if type(key) is str and 0 < len(key) <= MAX_KEY_BYTES and key.isascii():
            return ((key, SHARED if is_shared else EXCLUSIVE, 0, 0),)
    if is_pool and (is_shared or limit is None):
        raise Invalid("limit: permits need the pool's limit, and cannot be shared")
    merged: dict[str, WireClaim] = {}
    for item in _flatten(keys):
        if isinstance(item, Claim):
            claim = item.wire
        elif limit is not None:
            claim = permits(item, limit, 1 if count is None else count).wire
        else:
            claim = (checked_key(item), SHARED if is_shared else EXCLUSIVE, 0, 0)
        first = merged.setdefault(claim[0], claim)
        if first[2] != claim[2]:
            raise Invalid(f"key: {claim[0]!r:.80} is named twice with different limits, or as both a pool and a lock")
        merged[claim[0]] = max(first, claim)
    if not merged:
        raise Invalid("key: name at least one key")
    return _within_limits(list(merged.values()))


def releases_of(keys: Sequence[Key]) -> Sequence[WireClaim]:
    """Checks the arguments of an unlock."""
    names = dict.fromkeys(item.wire[0] if isinstance(item, Claim) else checked_key(item) for item in _flatten(keys))
    return _within_limits([(key, NONE, 0, 0) for key in names])


def _flatten(keys: Sequence[Key]) -> Iterator[str | Claim]:
    for item in keys:
        if isinstance(item, str | bytes | Claim) or not isinstance(item, Iterable):
            yield item
        else:
            yield from item


def _within_limits(claims: list[WireClaim]) -> list[WireClaim]:
    if len(claims) > MAX_KEYS:
        raise Invalid(f"key: {len(claims)} keys are more than the limit of {MAX_KEYS} in one call")
    size = sum(CLAIM_OVERHEAD + len(claim[0].encode()) for claim in claims)
    if size > MAX_CLAIM_BYTES:
        raise error_of("too_large", f"the keys take {size} bytes, more than the limit of {MAX_CLAIM_BYTES} in one call")
    return claims


# How a session has a key: its mode, its permits, the acquires that no unlock has
# paired with, and how many of those are exclusive.
Held = tuple[int, int, int, int]
NOT_HELD: Held = (NONE, 0, 0, 0)


def covers(held: Held, claim: WireClaim) -> bool:
    """Whether granting the claim would change nothing."""
    return (held[0] == claim[1] or (held[0] == EXCLUSIVE and claim[1] == SHARED)) and held[1] >= claim[3]


def conflicts(held: Held, claim: WireClaim) -> bool:
    """Whether another session's hold is in the claim's way, whatever a pool's limit."""
    return held[0] != NONE and (held[0] != claim[1] or held[0] == EXCLUSIVE)


class Holds(dict[str, Held]):
    """What a session holds. The counting is done here and not on the wire, where any call may be repeated.

    An unlock does not say which acquire it pairs with. It is taken to pair with the
    weakest, so the key stays as strong as any acquire that may remain.
    """

    def __missing__(self, key: str) -> Held:
        return NOT_HELD

    def take(self, claim: WireClaim) -> Held:
        """Records a grant, and returns how the key was held before."""
        key, mode, _, count = claim
        before = self.get(key, NOT_HELD)
        exclusives = before[3] + (mode == EXCLUSIVE)
        if before is not NOT_HELD and covers(before, claim):
            mode, count = before[:2]
        self[key] = (mode, count, before[2] + 1, exclusives)
        return before

    def give(self, keep: WireClaim) -> bool:
        """Records a release, and reports whether the home must be told."""
        key, kept_mode, _, kept_count = keep
        mode, count, takes, exclusives = self[key]
        if takes == 0:
            return False
        if kept_mode == NONE:
            takes -= 1
            exclusives = min(exclusives, takes)
        elif (kept_mode == PERMIT) != (mode == PERMIT):
            return True  # for the home to refuse
        elif kept_mode == PERMIT:
            count = min(count, kept_count)
        elif exclusives > 1:
            exclusives -= 1
        else:
            mode, exclusives = SHARED, 0
        gone = takes == 0 or (mode == PERMIT and count == 0)
        return self._change(key, NOT_HELD if gone else (mode, count, takes, exclusives))

    def take_back(self, key: str, before: Held) -> bool:
        """Undoes a grant that its caller never saw, and reports whether the home must be told."""
        if self[key][2] == before[2] + 1:
            return self._change(key, before)
        return self.give((key, NONE, 0, 0))  # another thread has unlocked it meanwhile

    def keep(self, key: str) -> WireClaim:
        """Returns the claim of a release that lowers key to what is recorded here."""
        return (key, self[key][0], 0, self[key][1])

    def _change(self, key: str, held: Held) -> bool:
        before = self.pop(key)
        if held is not NOT_HELD:
            self[key] = held
        return held[:2] != before[:2]
