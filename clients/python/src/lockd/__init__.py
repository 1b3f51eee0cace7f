"""The client of lockd, a distributed lock service that finds and breaks deadlocks.

    with lockd.Client() as c, c.lock("account/7") as hold:
        debit(7, hold.fence)

The adapters are in lockd.httpx, lockd.wsgi, lockd.asgi and lockd.sqlalchemy.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from ._claims import Claim, exclusive, permits, shared
from ._errors import Aborted, Busy, Closed, Deadlock, Error, Holder, Incident, Invalid, SessionGone, Step, Unavailable
from ._layers import Call, carry, detached, waiting
from ._leader import Leader
from ._options import Options
from ._tasks import AsyncClient, AsyncHold, AsyncLock, AsyncSession
from ._threads import Client, Hold, Lock, Session

__all__ = [
    "Aborted",
    "AsyncClient",
    "AsyncHold",
    "AsyncLock",
    "AsyncSession",
    "Busy",
    "Call",
    "Claim",
    "Client",
    "Closed",
    "Deadlock",
    "Error",
    "Hold",
    "Holder",
    "Incident",
    "Invalid",
    "Leader",
    "Lock",
    "Options",
    "Session",
    "SessionGone",
    "Step",
    "Unavailable",
    "carry",
    "detached",
    "exclusive",
    "permits",
    "shared",
    "waiting",
]

for _error in (Aborted, Busy, Closed, Deadlock, Error, Invalid, SessionGone, Unavailable):
    _error.__module__ = __name__  # for tracebacks

if TYPE_CHECKING:
    from . import asgi as asgi
    from . import httpx as httpx
    from . import sqlalchemy as sqlalchemy
    from . import wsgi as wsgi
else:

    def __getattr__(name: str) -> ModuleType:
        """Imports an adapter, and so its library, when it is first used."""
        if name not in ("asgi", "httpx", "sqlalchemy", "wsgi"):
            raise AttributeError(f"module 'lockd' has no attribute {name!r}")
        return importlib.import_module(f"lockd.{name}")
