"""What the client needs of its process: a clock, threads, and who is running."""

from __future__ import annotations

import asyncio
import functools
import logging
import os
import queue
import random
import socket
import sys
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")

logger = logging.getLogger("lockd")
logger.addHandler(logging.NullHandler())

# Seconds on a clock that never goes back. Unlike time.monotonic on Linux and macOS,
# it counts the time that the machine spends suspended.
now: Callable[[], float]
if sys.platform == "win32":
    now = time.monotonic
else:
    now = functools.partial(time.clock_gettime, getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))

# Guards the little that callers' threads change together. A fork never finds it held by another thread.
shared_lock = threading.RLock()
if sys.platform != "win32":
    os.register_at_fork(
        before=shared_lock.acquire, after_in_parent=shared_lock.release, after_in_child=shared_lock.release
    )

# The program may seed the module's own generator, and a fork would copy any other.
entropy = random.SystemRandom()


def current_strand() -> Hashable:
    """Returns the running task, or else the thread's id. A strand does one thing at a time."""
    loop = asyncio._get_running_loop()
    return (loop and asyncio.current_task(loop)) or threading.get_ident()


def is_running(strand: Hashable) -> bool:
    if isinstance(strand, asyncio.Task):
        return not strand.done()
    return strand in sys._current_frames()


def back_off(first: float, longest: float) -> Iterator[float]:
    """Yields jittered pauses that double from first to longest."""
    while True:
        yield first * entropy.uniform(0.5, 1.5)
        first = min(2 * first, longest)


def program_name() -> str:
    directory, name = os.path.split(sys.argv[0] if sys.argv else "")
    if name == "__main__.py":
        name = os.path.basename(directory)
    return clean_text(name, 256) if name not in ("", "-", "-c", "-m") else "python"


def describe_process() -> str:
    """Returns the lines that become a session's labels program, host and pid."""
    return f"{program_name()}\n{clean_text(socket.gethostname(), 256)}\n{os.getpid()}"


def clean_text(text: str, limit: int) -> str:
    """Returns text as one printable line of at most limit bytes."""
    return "".join(c if c.isprintable() else "?" for c in text[:limit]).encode()[:limit].decode(errors="ignore")


# The mailboxes of the threads that have no job.
_idle: list[queue.SimpleQueue[Callable[[], None]]] = []
_MAX_IDLE = 16
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_idle.clear)


def _take_jobs(mailbox: queue.SimpleQueue[Callable[[], None]]) -> None:
    while True:
        mailbox.get()()
        if len(_idle) >= _MAX_IDLE:
            return
        _idle.append(mailbox)


class DaemonThreads(ThreadPoolExecutor):
    """Runs each job on a thread that does not hold up the exit, and takes jobs even after the main thread has ended."""

    def submit(self, job: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()

        def run() -> None:
            try:
                future.set_result(job(*args, **kwargs))
            except BaseException as error:
                future.set_exception(error)

        try:
            mailbox = _idle.pop()
        except IndexError:
            mailbox = queue.SimpleQueue()
            threading.Thread(target=_take_jobs, args=(mailbox,), name="lockd-job", daemon=True).start()
        mailbox.put(run)
        return future
