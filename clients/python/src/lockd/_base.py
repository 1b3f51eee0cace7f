"""All of the public classes that does not wait, and so is the same for threads and asyncio."""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import math
import ssl
import sys
import time
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from ._call import ACQUIRE, BRIEF, CLOSE, EARLY, RELEASE, Call
from ._claims import (
    MAX_POOL_LIMIT,
    PERMIT,
    SHARED,
    Key,
    WireClaim,
    checked_key,
    claims_of,
    conflicts,
    covers,
    releases_of,
)
from ._config import Config
from ._engine import Engine
from ._errors import CLOSED, Closed, Deadlock, Error, Invalid, SessionGone, Unavailable, causes
from ._layers import declared, is_call_id
from ._options import Duration, Options, Spec, format_id, integer, seconds, spec_of
from ._session import SessionCore
from ._sites import site_of_function
from ._system import back_off, current_strand, logger, now, shared_lock
from ._work import CURRENT, StandIn, Work, current_scope, new_call_id

if TYPE_CHECKING:
    from typing_extensions import Unpack

T = TypeVar("T")
C = TypeVar("C", bound="BaseClient[Any, Any]")
S = TypeVar("S", bound="BaseSession")
L = TypeVar("L", bound="BaseLock[Any, Any]")

# In a decorator, a key may be a function of the decorated function's arguments.
LockKey = Key | Callable[..., Key]
Modes = tuple[bool, int | None, int | None]  # shared, limit and count


class Block:
    """Has one kind of with statement, and says what to write in place of the other."""

    if not TYPE_CHECKING:  # a type checker refuses the wrong kind by itself

        def __enter__(self, *_: object) -> None:
            raise TypeError("write `async with` for lockd.AsyncClient, or use lockd.Client outside asyncio")

        def __aenter__(self, *_: object) -> None:
            raise TypeError("lockd.Client would block the event loop: use lockd.AsyncClient with `async with`")

        __exit__, __aexit__ = __enter__, __aenter__


class BaseClient(Block, Generic[S, L]):
    """What Client and AsyncClient share."""

    def __init__(
        self,
        addrs: str | Iterable[str] | None = None,
        *,
        token: str | None = None,
        tls: ssl.SSLContext | None = None,
        give_up_after: Duration = 10,
    ) -> None:
        """Makes a client, which connects when the first call is made.

        `addrs` are nodes, or a load balancer, in the order to try them. A bare host gets port 7400, and https
        if `tls` is given. `addrs` and `token` default to LOCKD_ADDR and LOCKD_TOKEN. A call that no lease
        bounds raises Unavailable once the cluster has been so for `give_up_after`.
        """
        self._config = Config(addrs, token, tls, give_up_after)
        self._engines: dict[Hashable, Engine] = {}
        self._closed = False
        weakref.finalize(self, _abandon, self._engines).atexit = False  # type: ignore[misc, unused-ignore]

    @property
    def addrs(self) -> list[str]:
        """The URLs of the nodes, as the client understood them."""
        return [str(node) for node in self._config.nodes]

    def lock(
        self,
        *keys: LockKey,
        shared: bool = False,
        limit: int | None = None,
        count: int | None = None,
        wait: Duration | None = None,
        **options: Unpack[Options],
    ) -> L:
        """Returns a context manager, or a decorator, that holds the keys. See `Session.lock` for the arguments.

        A block cannot be run again, so a victim raises Deadlock. Inside `do`, that is run again.
        With asyncio, the task of a block that must stop is cancelled, and the block raises the reason.
        """
        return self._new_lock(keys, (shared, limit, count), wait, spec_of(options))

    def session(self, **options: Unpack[Options]) -> S:
        """Returns a session for a with block. It opens with its first lock."""
        return self._new_session(spec_of(options))

    def campaign(self, key: str, candidate: str, /, **options: Unpack[Options]) -> L:
        """Returns a context manager whose block leads the election on key. A candidate outlasts outages."""
        lock = self._new_lock([key], (False, None, None), None, spec_of({"name": candidate, **options}))
        lock._campaigns = True
        return lock

    @contextlib.contextmanager
    def serving(self, call_id: str = "") -> Iterator[None]:
        """Begins a block that serves a request, for which the caller with that `Call.id` waits.

        Anything but such an id is ignored, so it may come straight from a stranger.
        """
        if self._closed:  # a server may go on after its client
            yield
            return
        work = StandIn(self._engine(), serving=True)
        work.serves = call_id if is_call_id(call_id) else ""
        try:
            work.enter(current_strand(), None)
            yield
        finally:
            work.leave()

    def _new_session(self, spec: Spec, started_at: int = 0) -> S:
        raise NotImplementedError

    def _new_lock(self, keys: Sequence[LockKey], modes: Modes, wait: Duration | None, spec: Spec) -> L:
        raise NotImplementedError

    def _engine(self) -> Engine:
        raise NotImplementedError

    def _engine_for(self, key: Hashable, start: Callable[[Config], Engine]) -> Engine:
        """Returns a live engine. A fork, or the end of an event loop, leaves the client without one."""
        with shared_lock:
            if self._closed:
                raise CLOSED.again()
            for other, engine in list(self._engines.items()):
                if engine.closed or engine.loop.is_closed():
                    del self._engines[other]
            if key not in self._engines:
                self._engines[key] = start(self._config)
            return self._engines[key]


def _abandon(engines: dict[Hashable, Engine]) -> None:
    for engine in list(engines.values()):
        engine.post(engine.begin_closing)


class BaseSession(Block):
    """What Session and AsyncSession share."""

    def __init__(self, client: BaseClient[Any, Any], spec: Spec, started_at: int = 0) -> None:
        self._engine = engine = client._engine()
        self._work = work = Work(engine, spec.started_at or started_at)
        work.priority = spec.priority
        self._core = SessionCore(engine, spec, work, client)

    @property
    def error(self) -> Error | None:
        """Why the work must stop, or None while its locks can be counted on. It reads the clock."""
        core = self._core
        if core.deadline and now() >= core.deadline:
            core.lapsed = True
        return core.error or self._work.stopped or (core.lapse() if core.lapsed else None)

    def check(self) -> None:
        """Raises `error`, if there is one. It is right even just after the process or its loop was blocked."""
        error = self.error
        if error is not None:
            raise error.again()

    @property
    def remaining(self) -> float:
        """For how many seconds the locks are sure to be held, even if no renewal gets through."""
        return 0.0 if self._core.error else max(0.0, self._core.deadline - now())

    def _on_lost(self, tell: Callable[[Error], object]) -> None:
        untold = [tell]

        def once(error: Error) -> None:
            with contextlib.suppress(IndexError):
                untold.pop()(error.again())

        self._work.listeners.add(once)
        if self._work.stopped is not None:
            once(self._work.stopped)

    def _give_id(self, tag: bool) -> str:
        core = self._core
        if tag:
            core.tagged = True
        elif self._work.strand is not None and not self._work.ended:
            core.family.may_lose_unheard = True
            self._engine.post(core.family.expect_joiners)
        return ("lockd:" if tag else "") + format_id(core.id)

    def _prepare_to_open(self) -> None:
        """Lets the work that opens a session with no block be seen to wait in its acquires."""
        if self._work.strand is None and not self._core.opened and current_scope() is not None:
            self._work.serves = new_call_id()

    def _acquire_call(self, claims: Sequence[WireClaim], wait: Duration | None, site: str) -> Call:
        call = Call(self._core, ACQUIRE)
        call.claims, call.site = claims, site
        call.wait = math.inf if wait is None else max(0.0, seconds("wait", wait))
        if call.wait and CURRENT.get() is not self._work:
            self._refuse_wait_for_inner(claims)
        return call

    def _refuse_wait_for_inner(self, claims: Sequence[WireClaim]) -> None:
        """Fails if the caller is in an inner block that has one of the keys. lockd cannot see that wait."""
        scope = current_scope()
        works = list(scope.work.outward()) if scope and scope.work.strand == current_strand() else []
        if self._work not in works:
            return
        inner = [work.session for work in works[: works.index(self._work)] if work.session and work.is_open()]
        for session, claim in itertools.product(inner, claims):
            if conflicts(session.holds[claim[0]], claim) and not covers(self._core.holds[claim[0]], claim):
                raise Invalid(
                    f"an outer block's session would wait for ever for {claim[0]!r}, which the block that it is "
                    "used in holds: lock with the inner block's session"
                )

    def _seen_waiting(self, call: Call) -> contextlib.AbstractContextManager[Any]:
        """Declares the caller's wait in an acquire of a session with no block."""
        scope = current_scope() if call.wait and self._work.serves else None
        return declared(scope, self._work.serves, "an acquire in another session", call.site)

    def _release_call(self, claims: Sequence[WireClaim]) -> Call:
        call = Call(self._core, RELEASE)
        call.claims = claims
        return call

    def _unlock_call(self, keys: Sequence[Key]) -> Call:
        return self._release_call(releases_of(keys))

    def _downgrade_call(self, key: str) -> Call:
        return self._release_call([(checked_key(key), SHARED, 0, 0)])

    def _keep_call(self, key: str, count: int) -> Call:
        return self._release_call([(checked_key(key), PERMIT, 0, integer("count", count, 0, MAX_POOL_LIMIT))])

    def _enter(self, strand: Hashable) -> None:
        work, core = self._work, self._core
        if work.strand is not None or core.error is not None:
            raise Invalid("a session serves one block: make another with the client")
        if core.id[0]:  # it is open, and so too late to be anyone's child: the block only closes it
            return
        if "opentelemetry.trace" in sys.modules:
            core.labels = _with_trace(core.spec)
        try:
            work.enter(strand, current_scope())
        except BaseException:
            work.leave()
            raise

    def _leave(self, error: BaseException | None) -> Call:
        """Ends the block, and returns the call that closes its session."""
        self._work.failed = error is not None
        self._work.leave()
        call = Call(self._core, CLOSE)
        call.flags = BRIEF | EARLY
        return call

    def _conclude(self, error: BaseException | None) -> None:
        """Raises why the block, which ended with error, cannot be trusted, unless error tells that."""
        core = self._core
        cause = core.lost or (self._work.stopped if error else None)
        if isinstance(core.aborted, Deadlock):
            chosen = core.family.is_chosen(core.aborted)
            if error is None and cause is None and chosen and not core.family.waited_via(core.aborted):
                return  # its own acquire or query failed, and it chose to do without
            cause = core.aborted
            rerunner = next((work for work in self._work.outward() if work.reruns), None)
            if rerunner is not None and chosen and not core.aborted.final:
                rerunner.loss = cause
        if cause is not None and not _tells_of(error, cause):
            raise cause.again() from error

    def __repr__(self) -> str:
        name = format_id(self._core.id) if self._core.opened else "unopened"
        return f"<lockd.{type(self).__name__} {name}>"


def _tells_of(error: BaseException | None, cause: Error) -> bool:
    incident = getattr(cause, "incident", None)
    return any(isinstance(e, type(cause)) and getattr(e, "incident", None) == incident for e in causes(error))


def _with_trace(spec: Spec) -> dict[str, str] | None:
    get_span = getattr(sys.modules["opentelemetry.trace"], "get_current_span", None)
    trace = get_span().get_span_context().trace_id if get_span else 0
    return {"trace_id": f"{trace:032x}", **(spec.labels or {})} if trace else None


class Attempts(Generic[S]):
    """The runs of one `do`. Each has the age of the first, so none loses for ever."""

    _session: S  # of the latest run
    _pauses: Iterator[float] | None = None

    def __init__(self, client: BaseClient[S, Any], options: Options) -> None:
        self._client, self._spec, self._started_at = client, spec_of(options), time.time_ns()

    def next_session(self) -> S:
        self._session = self._client._new_session(self._spec, self._started_at)
        self._session._work.reruns = True
        return self._session

    def pause_after(self, error: Exception) -> float | None:
        """Returns how long to pause before the next run, or None if error stands."""
        loss = self._session._work.loss
        if loss is None or not _tells_of(error, loss):
            return None
        logger.warning("running a deadlock's victim again: %s", loss)
        self._pauses = self._pauses or back_off(0.002, 0.25)
        return next(self._pauses)


class BaseLock(Block, Generic[C, S]):
    """A request that is yet to be made. Each use is a session of its own, so threads and tasks may share it."""

    _campaigns = False
    _site = ""  # of the function that it decorates

    def __init__(self, client: C, keys: Sequence[LockKey], modes: Modes, wait: Duration | None, spec: Spec) -> None:
        self._client, self._keys, self._modes, self._wait, self._spec = client, keys, modes, wait, spec
        self._holds: list[S] = []

    def _claims(self) -> Sequence[WireClaim]:
        return claims_of(self._keys, *self._modes)  # type: ignore[arg-type]  # it refuses a function

    def _stands_again(self, hold: S, error: Exception) -> bool:
        """Whether a candidate whose wait has failed should stand again, as after an outage."""
        scope = current_scope()
        if not self._campaigns or isinstance(error, Closed) or (scope is not None and scope.work.stopped):
            return False
        outage = isinstance(error, Unavailable) and hold._engine.link.reached
        return outage or (isinstance(error, SessionGone) and hold._core.opened)

    def _own_hold(self) -> S:
        """Returns the hold of the block that is ending."""
        holds = self._holds[::-1]
        if len(holds) == 1:
            return holds[0]
        strand = current_strand()
        return next((hold for hold in holds if hold._work.strand == strand), holds[0])

    def _for_call(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """Returns the lock for one call of a decorated function."""
        keys = [key(*args, **kwargs) if callable(key) else key for key in self._keys]
        lock = type(self)(self._client, keys, self._modes, self._wait, self._spec)
        lock._campaigns, lock._site = self._campaigns, site_of_function(inspect.unwrap(function)) + "\n"
        return lock


def check_function(function: object, is_async: bool) -> None:
    """Refuses a function whose body would run after its locks were released."""
    while isinstance(function, functools.partial):
        function = function.func
    if not callable(function):
        raise TypeError(f"{function!r:.40} is not a function")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError("a generator runs after its call has returned: use a with block inside it")
    if inspect.iscoroutinefunction(function) != is_async:
        raise TypeError("use lockd.AsyncClient for an async def, and lockd.Client for a plain one")


def checked_result(result: T) -> T:
    """Returns a function's result, unless that is work which is yet to run."""
    if isinstance(result, (GeneratorType, AsyncGeneratorType)):
        raise TypeError("a generator runs after its call has returned: use a with block inside it")
    if isinstance(result, CoroutineType):
        result.close()
        raise TypeError(
            "the function returned a coroutine, which would run without its locks: await it, with AsyncClient"
        )
    return result
