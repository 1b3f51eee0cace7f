"""Where in the program's own code a lock is asked for."""

from __future__ import annotations

import asyncio.events
import functools
import os
import sys
from types import FrameType

from ._system import clean_text

MAX_FRAMES = 4
MAX_DEPTH = 64  # frames that are looked at

_OWN, _LIBRARY, _PLUMBING, _TASK_ROOT = range(4)
_LOCKD_DIR = os.path.dirname(__file__) + os.sep
_STANDARD_DIR = os.path.dirname(functools.__file__) + os.sep
_ADAPTED = ("httpx/", "sqlalchemy/")


def site_of(frame: FrameType | None) -> str:
    """Returns the innermost frames of the program's own code, from frame outward, one a line."""
    own: list[str] = []
    installed: list[FrameType] = []
    for _ in range(MAX_DEPTH):
        if frame is None:
            break
        kind, path = _classify(frame.f_code.co_filename)
        if kind == _OWN:
            own.append(f"{path}:{frame.f_lineno} {frame.f_code.co_name}")
            if len(own) == MAX_FRAMES:
                break
        elif kind == _LIBRARY:
            installed.append(frame)
        elif kind == _TASK_ROOT:
            break
        frame = frame.f_back
    # A program that is itself installed cannot be told from its libraries.
    return "\n".join(own or map(_describe, installed[:MAX_FRAMES]))


def site_of_function(function: object) -> str:
    """Returns where a function is defined."""
    code = getattr(function, "__code__", None)
    return f"{_classify(code.co_filename)[1]}:{code.co_firstlineno} {code.co_name}" if code else ""


def _describe(frame: FrameType) -> str:
    return f"{_classify(frame.f_code.co_filename)[1]}:{frame.f_lineno} {frame.f_code.co_name}"


@functools.lru_cache(maxsize=4096)
def _classify(filename: str) -> tuple[int, str]:
    """Returns whose code a file has, and its path from the directory that it is imported from."""
    roots = [os.path.join(os.path.abspath(root), "") for root in sys.path]
    root = max((root for root in roots if filename.startswith(root)), key=len, default=None)
    path = filename.removeprefix(root) if root else os.path.basename(filename)
    path = clean_text(path.replace(os.sep, "/")[-200:], 200)
    if filename == asyncio.events.__file__:
        return _TASK_ROOT, path
    if filename.startswith((_LOCKD_DIR, "<frozen")) or path.startswith(_ADAPTED):
        return _PLUMBING, path
    if "site-packages" in filename or "dist-packages" in filename:
        return _LIBRARY, path
    return _PLUMBING if filename.startswith(_STANDARD_DIR) else _OWN, path
