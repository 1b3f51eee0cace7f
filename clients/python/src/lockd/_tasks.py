"""The client for asyncio."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import sys
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from ._base import Attempts, BaseClient, BaseLock, BaseSession, LockKey, Modes, check_function, checked_result
from ._call import CLOSE, OPEN, Call
from ._claims import Key, claims_of
from ._config import Config
from ._engine import Engine
from ._errors import Error, Invalid
from ._interruption import Interruption, interruptible
from ._leader import OBSERVE_EVERY, Leader, find_leader, find_leader_again
from ._options import Duration, Options, Spec, seconds, spec_of
from ._sites import site_of
from ._system import DaemonThreads, current_strand

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

P = ParamSpec("P")
T = TypeVar("T")

_helpers = DaemonThreads()


class AsyncClient(BaseClient["AsyncSession", "AsyncLock"]):
    """Client, for asyncio. It renews on the event loop, so a loop that is blocked for a whole lease loses it."""

    async def open(self, **options: Unpack[Options]) -> AsyncSession:
        """See `Client.open`. No task is cancelled when such a session is lost."""
        session = self.session(**options)
        try:
            await session.open()
        except BaseException:
            await session.close()
            raise
        return session

    async def do(self, work: Callable[[AsyncSession], Awaitable[T]], /, **options: Unpack[Options]) -> T:
        """See `Client.do`."""
        attempts = Attempts(self, options)
        while True:
            session = attempts.next_session()
            try:
                async with session:
                    return checked_result(await work(session))
            except Exception as error:
                pause = attempts.pause_after(error)
                if pause is None:
                    raise
            await asyncio.sleep(pause)

    def retry(
        self, **options: Unpack[Options]
    ) -> Callable[[Callable[P, Awaitable[T]]], Callable[P, Coroutine[Any, Any, T]]]:
        """See `Client.retry`."""
        spec_of(options)

        def decorate(function: Callable[P, Awaitable[T]]) -> Callable[P, Coroutine[Any, Any, T]]:
            check_function(function, is_async=True)

            @functools.wraps(function)
            async def retried(*args: P.args, **kwargs: P.kwargs) -> T:
                return await self.do(lambda _: function(*args, **kwargs), **options)

            return retried

        return decorate

    async def leader(self, key: str) -> Leader | None:
        """See `Client.leader`."""
        return await asyncio.get_running_loop().run_in_executor(_helpers, find_leader, self._config, key)

    async def observe(self, key: str) -> AsyncIterator[Leader | None]:
        """See `Client.observe`."""
        loop, last = asyncio.get_running_loop(), await self.leader(key)
        yield last
        while not self._closed:
            await asyncio.sleep(OBSERVE_EVERY)
            leader = await loop.run_in_executor(_helpers, find_leader_again, self._config, key, last)
            if leader != last:
                last = leader
                yield leader

    async def close(self) -> None:
        """See `Client.close`. The end of `asyncio.run` does the same for its loop."""
        self._closed = True
        for engine in list(self._engines.values()):
            if engine.loop is asyncio.get_running_loop():
                await engine.close(current_strand())
            else:
                engine.post(engine.begin_closing)

    aclose = close

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _new_session(self, spec: Spec, started_at: int = 0) -> AsyncSession:
        return AsyncSession(self, spec, started_at)

    def _new_lock(self, keys: Sequence[LockKey], modes: Modes, wait: Duration | None, spec: Spec) -> AsyncLock:
        return AsyncLock(self, keys, modes, wait, spec)

    def _engine(self) -> Engine:
        loop = asyncio.get_running_loop()
        engine = self._engines.get(loop)
        return engine if engine is not None and not engine.closed else self._engine_for(loop, _LoopEngine)


class _LoopEngine(Engine):
    """An engine on the program's loop.

    It has no task, which the program would wait for or cancel. Instead it leaves an asynchronous
    generator suspended, since asyncio.run closes those last, after its tasks have released their locks.
    """

    def __init__(self, config: Config) -> None:
        super().__init__(config, asyncio.get_running_loop())
        self._life = self._live()
        with contextlib.suppress(StopIteration):
            self._life.asend(None).send(None)

    async def _live(self) -> AsyncGenerator[None, None]:
        try:
            yield
        finally:
            if not self.stopped:
                await self.close()


class AsyncSession(BaseSession):
    """Session, for asyncio."""

    _interruption: Interruption | None = None

    def lock(
        self,
        *keys: Key,
        shared: bool = False,
        limit: int | None = None,
        count: int | None = None,
        wait: Duration | None = None,
    ) -> Coroutine[Any, Any, int]:
        """See `Session.lock`. If it is cancelled, the session holds what it held before."""
        # The site is taken here, since the coroutine may run as a task with no caller.
        call = self._acquire_call(claims_of(keys, shared, limit, count), wait, site_of(sys._getframe(1)))
        return self._granted(call) if self._work.strand is not None else self._granted_with_no_block(call)

    async def unlock(self, *keys: Key) -> None:
        """See `Session.unlock`. If it is cancelled, the release goes on."""
        await self._run(self._core.release, self._unlock_call(keys))

    async def downgrade(self, key: str) -> None:
        """See `Session.downgrade`."""
        await self._run(self._core.release, self._downgrade_call(key))

    async def keep_permits(self, key: str, count: int) -> None:
        """See `Session.keep_permits`."""
        await self._run(self._core.release, self._keep_call(key, count))

    async def open(self) -> None:
        """See `Session.open`."""
        self._prepare_to_open()
        await self._run(self._core.open, Call(self._core, OPEN))

    @property
    def id(self) -> str:
        """See `Session.id`. The session must be open."""
        self._need_open()
        return self._give_id(tag=False)

    @property
    def tag(self) -> str:
        """See `Session.tag`. The session must be open."""
        self._need_open()
        return self._give_id(tag=True)

    async def sleep(self, duration: Duration) -> None:
        """See `Session.sleep`."""
        self.check()
        with interruptible(self._work):
            await asyncio.sleep(seconds("duration", duration))
        self.check()

    def on_lost(self, callback: Callable[[Error], object]) -> None:
        """Calls back once, on the event loop, when the work must stop."""
        self._on_lost(lambda error: self._engine.loop.call_soon_threadsafe(callback, error))

    async def close(self) -> None:
        """See `Session.close`."""
        await self._run(self._core.close, Call(self._core, CLOSE))

    aclose = close

    async def __aenter__(self) -> Self:
        self._enter_task()
        return self

    async def __aexit__(self, _: object, error: BaseException | None, traceback: object) -> None:
        interrupted = self._interruption is not None and self._interruption.end(error)
        call = self._leave(error)
        if isinstance(error, GeneratorExit) and self._engine.loop.is_closed():  # the collector ends the task
            return
        await self._run(self._core.finish, call)
        if error is None or interrupted or isinstance(error, Exception):
            self._conclude(error)

    def _enter_task(self) -> None:
        task = asyncio.current_task()
        if task is None or task.get_loop() is not self._engine.loop:
            raise Invalid("a session of AsyncClient belongs to the event loop that it was made on")
        if not self._core.id[0] and self._interruption is None:
            self._interruption = Interruption(task)
            self._work.listeners.add(self._interruption)
        self._enter(task)

    def _need_open(self) -> None:
        if not self._core.opened:
            raise Invalid("a session has no id until it is open: lock a key or await its open() first")

    async def _granted_with_no_block(self, call: Call) -> int:
        with self._seen_waiting(call) as scope, interruptible(scope):
            return await self._granted(call)

    async def _granted(self, call: Call) -> int:
        await self._run(self._core.acquire, call)
        self.check()  # another task may have blocked the loop since the grant
        return call.fence

    async def _run(self, start: Callable[[Call], None], call: Call) -> None:
        answered = self._engine.loop.create_future()
        call.wake = lambda: None if answered.done() else answered.set_result(None)
        try:
            start(call)
            await answered
        except BaseException:
            call.cancel()
            raise
        if call.error is not None and call.op != CLOSE:
            raise call.error.again()


class AsyncHold(AsyncSession):
    """The session of an `AsyncClient.lock` block."""

    fence: int
    """See `Hold.fence`."""


class AsyncLock(BaseLock[AsyncClient, AsyncHold]):
    """What `AsyncClient.lock` returns."""

    async def __aenter__(self) -> AsyncHold:
        claims, site = self._claims(), self._site + site_of(sys._getframe(1))
        while True:
            hold = AsyncHold(self._client, self._spec)
            try:
                try:
                    hold._enter_task()
                    hold.fence = await hold._granted(hold._acquire_call(claims, self._wait, site))
                    self._holds.append(hold)
                    return hold
                except BaseException as error:
                    await hold.__aexit__(None, error, None)
                    raise
            except Exception as error:
                if not self._stands_again(hold, error):
                    raise

    def __aexit__(self, _: object, error: BaseException | None, traceback: object) -> Coroutine[Any, Any, None]:
        hold = self._own_hold()
        self._holds.remove(hold)
        return hold.__aexit__(None, error, None)

    def __call__(self, function: Callable[P, Awaitable[T]]) -> Callable[P, Coroutine[Any, Any, T]]:
        check_function(function, is_async=True)

        @functools.wraps(function)
        async def locked(*args: P.args, **kwargs: P.kwargs) -> T:
            async with self._for_call(function, args, kwargs):
                return await function(*args, **kwargs)

        return locked
