"""Cancels a task whose work must stop, as asyncio.timeout does one whose time is up."""

from __future__ import annotations

import asyncio
import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

from ._errors import Error
from ._work import Scope


class Interruption:
    """Cancels the task at most once, and only before `end`."""

    _sent = False
    _over = False
    _cancelling = 0

    def __init__(self, task: asyncio.Task[Any]) -> None:
        self._task = task
        if sys.version_info >= (3, 11):
            self._cancelling = task.cancelling()

    def __call__(self, _: Error) -> None:
        # From a callback, the task is sure to be suspended, so it gets the exception where it is now.
        with contextlib.suppress(RuntimeError):  # its loop is closed
            self._task.get_loop().call_soon_threadsafe(self._cancel)

    def _cancel(self) -> None:
        if not self._over and not self._sent:
            self._sent = self._task.cancel()

    def end(self, error: BaseException | None) -> bool:
        """Reports whether error is this cancellation, and nobody else's too."""
        self._over = True
        if not self._sent:
            return False
        if sys.version_info >= (3, 11) and self._task.uncancel() > self._cancelling:
            return False
        return isinstance(error, asyncio.CancelledError)


def watch_cancellation() -> Callable[[], bool]:
    """Returns what tells whether the running task has a newer cancellation to act on. Python 3.10 does not say."""
    if sys.version_info >= (3, 11):
        task = asyncio.current_task()
        if task is not None:
            before = task.cancelling()
            return lambda: task.cancelling() > before
    return lambda: False


@contextlib.contextmanager
def interruptible(scope: Scope | None) -> Iterator[None]:
    """Cancels what the block awaits if scope is stopped meanwhile, and then raises the reason."""
    task = asyncio.current_task()
    if scope is None or task is None:
        yield
        return
    interruption = Interruption(task)
    try:
        with scope.telling(interruption):
            yield
    except BaseException as error:
        if interruption.end(error) and scope.stopped is not None:
            raise scope.stopped.again() from None
        raise
    interruption.end(None)
