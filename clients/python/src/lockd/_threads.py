"""The client for threads."""

from __future__ import annotations

import asyncio
import atexit
import contextvars
import functools
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from ._base import Attempts, BaseClient, BaseLock, BaseSession, LockKey, Modes, check_function, checked_result
from ._call import CLOSE, OPEN, Call
from ._claims import Key, claims_of
from ._config import Config
from ._engine import CLOSE_TIMEOUT, Engine
from ._errors import Error
from ._leader import OBSERVE_EVERY, Leader, find_leader, find_leader_again
from ._options import Duration, Options, Spec, seconds, spec_of
from ._sites import site_of
from ._system import DaemonThreads, current_strand

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

P = ParamSpec("P")
T = TypeVar("T")

# A blocked caller wakes this often. Windows delivers Ctrl-C only then.
SIGNAL_POLL = 0.25


class Client(BaseClient["Session", "Lock"]):
    """Talks to one cluster. Threads share it, and a forked process gets a connection of its own."""

    def open(self, **options: Unpack[Options]) -> Session:
        """Opens a session with no block, which renews itself until it is closed. It is nobody's child."""
        session = self.session(**options)
        try:
            session.open()
        except BaseException:
            session.close()
            raise
        return session

    def do(self, work: Callable[[Session], T], /, **options: Unpack[Options]) -> T:
        """Calls work in a session of its own, and again if that or a block inside it loses a deadlock.

        A victim keeps its locks until work returns, so undo its changes before that.
        A final deadlock would only close again, and is raised.
        """
        attempts = Attempts(self, options)
        while True:
            session = attempts.next_session()
            try:
                with session:
                    return checked_result(work(session))
            except Exception as error:
                pause = attempts.pause_after(error)
                if pause is None:
                    raise
            time.sleep(pause)

    def retry(self, **options: Unpack[Options]) -> Callable[[Callable[P, T]], Callable[P, T]]:
        """Returns a decorator that calls a function as `do` does, for one that locks in with blocks."""
        spec_of(options)

        def decorate(function: Callable[P, T]) -> Callable[P, T]:
            check_function(function, is_async=False)

            @functools.wraps(function)
            def retried(*args: P.args, **kwargs: P.kwargs) -> T:
                return self.do(lambda _: function(*args, **kwargs), **options)

            return retried

        return decorate

    def leader(self, key: str) -> Leader | None:
        """Returns who leads the election on key."""
        return find_leader(self._config, key)

    def observe(self, key: str) -> Iterator[Leader | None]:
        """Yields the leader, and then each change. It looks four times a second, and outlasts outages."""
        last = self.leader(key)
        yield last
        while not self._closed:
            time.sleep(OBSERVE_EVERY)
            leader = find_leader_again(self._config, key, last)
            if leader != last:
                last = leader
                yield leader

    def close(self) -> None:
        """Ends every session, and waits up to 2 s for the locks to be released.

        A block on another thread is told to stop, and keeps its locks until it ends.
        """
        self._closed = True
        _close(list(self._engines.values()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _new_session(self, spec: Spec, started_at: int = 0) -> Session:
        return Session(self, spec, started_at)

    def _new_lock(self, keys: Sequence[LockKey], modes: Modes, wait: Duration | None, spec: Spec) -> Lock:
        return Lock(self, keys, modes, wait, spec)

    def _engine(self) -> Engine:
        engine = self._engines.get(None)
        return engine if engine is not None and not engine.closed else self._engine_for(None, _start_engine)


class Session(BaseSession):
    """One thread of work. Any thread may call it, but it acquires one request at a time."""

    def lock(
        self,
        *keys: Key,
        shared: bool = False,
        limit: int | None = None,
        count: int | None = None,
        wait: Duration | None = None,
    ) -> int:
        """Takes all the keys or none, and returns the fence.

        They are exclusive, unless `shared`. With `limit` each is a pool of that size, of which the
        session then has `count` permits in all. After `wait` it raises Busy, so 0 only tries.
        After any failure, the session holds what it held before.
        """
        return self._acquire(self._acquire_call(claims_of(keys, shared, limit, count), wait, site_of(sys._getframe(1))))

    def unlock(self, *keys: Key) -> None:
        """Pairs with one `lock` of each key, and frees a key that has none left."""
        self._run(self._core.release, self._unlock_call(keys))

    def downgrade(self, key: str) -> None:
        """Turns one exclusive `lock` of key into a shared one."""
        self._run(self._core.release, self._downgrade_call(key))

    def keep_permits(self, key: str, count: int) -> None:
        """Gives back all but count of the session's permits of the pool."""
        self._run(self._core.release, self._keep_call(key, count))

    def open(self) -> None:
        """Opens the session before its first lock, or renews it."""
        self._prepare_to_open()
        self._run(self._core.open, Call(self._core, OPEN))

    @property
    def id(self) -> str:
        """The session's id, which another process can give as its `parent`. Asking opens the session."""
        if not self._core.opened:
            self.open()
        return self._give_id(tag=False)

    @property
    def tag(self) -> str:
        """What makes a PostgreSQL transaction this session's, as its application_name."""
        if not self._core.opened:
            self.open()
        return self._give_id(tag=True)

    def sleep(self, duration: Duration) -> None:
        """Sleeps, but raises as soon as the work must stop."""
        stopped = threading.Event()
        with self._work.telling(lambda _: stopped.set()):
            self.check()
            stopped.wait(min(seconds("duration", duration), threading.TIMEOUT_MAX))
        self.check()

    def on_lost(self, callback: Callable[[Error], object]) -> None:
        """Calls back once, on a thread of its own, when the work must stop. That is before the lease can end."""
        self._on_lost(lambda error: threading.Thread(target=callback, args=(error,), daemon=True).start())

    def close(self) -> None:
        """Ends the session and releases its locks. Closing again, or after a loss, is harmless."""
        self._run(self._core.close, Call(self._core, CLOSE))

    def __enter__(self) -> Self:
        self._enter(current_strand())
        return self

    def __exit__(self, _: object, error: BaseException | None, traceback: object) -> None:
        try:
            self._run(self._core.finish, self._leave(error))
        except BaseException:
            self._give_up()
            raise
        if error is None or isinstance(error, Exception):
            self._conclude(error)

    def _give_up(self) -> None:
        """Ends the block, wherever Ctrl-C has interrupted its end."""
        self._engine.post(self._core.drop)
        self._work.leave()

    def _acquire(self, call: Call) -> int:
        if self._work.strand is None:
            with self._seen_waiting(call) as scope:
                if scope is not None:
                    with scope.telling(lambda error: self._engine.post(self._core.abandon_acquire, error)):
                        return self._granted(call)
        return self._granted(call)

    def _granted(self, call: Call) -> int:
        self._run(self._core.acquire, call)
        self.check()  # this thread may have woken late
        return call.fence

    def _run(self, start: Callable[[Call], None], call: Call) -> None:
        answered = threading.Lock()
        answered.acquire()
        call.wake = answered.release
        try:
            self._engine.post(start, call)
            while not answered.acquire(True, SIGNAL_POLL):
                pass
        except BaseException:
            self._engine.post(call.cancel)
            raise
        if call.error is not None and call.op != CLOSE:
            raise call.error.again()


class Hold(Session):
    """The session of a `Client.lock` block."""

    fence: int
    """Greater than that of every earlier conflicting grant. Have what the lock protects refuse a lower one."""


class Lock(BaseLock[Client, Hold]):
    """What `Client.lock` returns."""

    def __enter__(self) -> Hold:
        claims, site = self._claims(), self._site + site_of(sys._getframe(1))
        while True:
            hold = Hold(self._client, self._spec)
            try:
                try:
                    hold._enter(current_strand())
                    hold.fence = hold._granted(hold._acquire_call(claims, self._wait, site))
                    self._holds.append(hold)
                    return hold
                except BaseException as error:
                    hold.__exit__(None, error, None)
                    raise
            except Exception as error:
                if not self._stands_again(hold, error):
                    raise

    def __exit__(self, _: object, error: BaseException | None, traceback: object) -> None:
        try:
            hold = self._own_hold()
        except BaseException:  # Ctrl-C
            self._own_hold()._give_up()
            raise
        try:
            self._holds.remove(hold)
            hold.__exit__(None, error, None)
        except BaseException:
            hold._give_up()
            raise

    def __call__(self, function: Callable[P, T]) -> Callable[P, T]:
        check_function(function, is_async=False)

        @functools.wraps(function)
        def locked(*args: P.args, **kwargs: P.kwargs) -> T:
            with self._for_call(function, args, kwargs):
                return checked_result(function(*args, **kwargs))

        return locked


_threads: weakref.WeakKeyDictionary[Engine, threading.Thread] = weakref.WeakKeyDictionary()


def _start_engine(config: Config) -> Engine:
    loop = asyncio.SelectorEventLoop()
    loop.set_default_executor(DaemonThreads())  # for looking up host names
    engine = Engine(config, loop)

    def run() -> None:
        try:
            loop.run_until_complete(engine.done)
        finally:
            loop.close()

    # An idle client does not keep the process alive.
    thread = _threads[engine] = threading.Thread(
        target=contextvars.Context().run, args=(run,), name="lockd", daemon=True
    )
    thread.start()
    return engine


def _close(engines: list[Engine]) -> None:
    for engine in engines:
        engine.post(engine.begin_closing, current_strand())
    for engine in engines:
        _threads[engine].join(CLOSE_TIMEOUT)


atexit.register(lambda: _close(list(_threads)))
