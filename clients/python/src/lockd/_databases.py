"""Names a database connection as lockd's watchers do, and cancels its statement."""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import Callable
from typing import Any

from ._system import logger

POSTGRES_NAME = (
    "to_hex(floor(extract(epoch FROM backend_start))::bigint) || '.' || to_hex(pid)"
    " || '/' || to_char(backend_start, 'US')"
)
MYSQL_SERVER = "CONCAT(@@hostname, ':', @@port, ':', @@datadir)"


class Connection:
    """A connection to a database whose waits no watcher reports."""

    name = ""
    unfit = False  # it must be closed when it is given back

    def has_backend(self) -> bool:
        """Whether what the server has under the name is this connection's just now."""
        return True

    def cancel(self) -> None:
        """Cancels the statement that another thread is blocked in."""

    def cancel_abandoned(self) -> None:
        """Cancels the statement of a task that was cancelled, if the driver has not."""


class Postgres(Connection):
    """A connection of psycopg, psycopg2 or asyncpg. The asynchronous ones cancel a statement with its task."""

    def __init__(self, dbapi: Any, driver: Any) -> None:
        self._driver = driver
        pid, name = _select(dbapi, f"SELECT pid, {POSTGRES_NAME} FROM pg_stat_activity WHERE pid = pg_backend_pid()")
        own_pid = driver.get_server_pid() if hasattr(driver, "get_server_pid") else driver.info.backend_pid
        # A pooler gives the connection one backend after another, and only application_name follows it to each.
        self._pooled = pid != own_pid or not name
        if self._pooled:
            name = f"lockd-conn-{os.urandom(8).hex()}"
            # The backend may still have the name of an earlier connection. PostgreSQL keeps 63 bytes.
            own = "regexp_replace(current_setting('application_name'), ' ?lockd-conn-[0-9a-f]{16}', '', 'g')"
            renamed = f"ltrim(left({own}, 35) || ' {name}')"
            _select(dbapi, f"SELECT set_config('application_name', {renamed}, false)")
        self.name = name

    def has_backend(self) -> bool:
        if not self._pooled:
            return True
        # Between transactions, a pooler may leave the name on a backend that serves someone else.
        try:
            if hasattr(self._driver, "is_in_transaction"):
                return bool(self._driver.is_in_transaction())
            return bool(self._driver.info.transaction_status)
        except Exception:  # it has been closed
            return False

    def cancel(self) -> None:
        self._driver.cancel()


class MySQL(Connection):
    def __init__(self, dbapi: Any, connect: Callable[[], Any]) -> None:
        self._connect = connect
        server, self._id = _select(dbapi, f"SELECT CAST({MYSQL_SERVER} AS BINARY), CONNECTION_ID()")
        self.name = f"mysql-{hashlib.sha256(server).hexdigest()[:16]}-{self._id}"

    def cancel(self) -> None:
        with contextlib.closing(self._connect()) as other, contextlib.closing(other.cursor()) as cursor:
            cursor.execute(f"KILL QUERY {self._id:d}")

    cancel_abandoned = cancel


def identify(dialect: str, dbapi: Any, driver: Any, connect: Callable[[], Any]) -> Connection:
    """Asks the server what a new connection is called. `connect` makes another, outside the pool."""
    if dialect not in ("postgresql", "mysql", "mariadb"):
        return Connection()
    try:
        connection = Postgres(dbapi, driver) if dialect == "postgresql" else MySQL(dbapi, connect)
        dbapi.commit()
        return connection
    except Exception as error:
        logger.warning("lockd will not see this connection's waits for rows: %r", error)
        with contextlib.suppress(Exception):  # the program's own statement will tell what is wrong
            dbapi.rollback()
        return Connection()


def _select(dbapi: Any, query: str) -> Any:
    with contextlib.closing(dbapi.cursor()) as cursor:
        cursor.execute(query)
        return cursor.fetchone()
