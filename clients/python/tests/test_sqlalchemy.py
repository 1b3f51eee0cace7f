"""Needs real databases and their watchers, so internal/testrig/pythonsuite runs it."""

import asyncio
import contextlib
import json
import os
import threading
import time

import pytest
import sqlalchemy
from rig import PATIENCE, eventually, holders, in_a_loop, later, rest, until, waiters
from sqlalchemy.ext.asyncio import create_async_engine

import lockd

DATABASES = json.loads(os.environ.get("LOCKD_TEST_DATABASES", "{}"))
pytestmark = pytest.mark.skipif(not DATABASES, reason="run go test ./internal/testrig/pythonsuite")

UPDATE = sqlalchemy.text("UPDATE accounts SET balance = balance + 1 WHERE id = 1")
BALANCE = sqlalchemy.text("SELECT balance FROM accounts WHERE id = 1")
UPDATE_LATE = sqlalchemy.text("UPDATE accounts SET balance = balance + 1 WHERE id = 60")
# The rows are wide, so that a server sends the first before it comes to the last.
LOCK_ALL = sqlalchemy.text("SELECT repeat('x', 4000) FROM accounts ORDER BY id FOR UPDATE")
CREATE_SEATS = sqlalchemy.text("CREATE TABLE IF NOT EXISTS seats (id int UNIQUE DEFERRABLE INITIALLY DEFERRED)")
TAKE_SEAT = sqlalchemy.text("INSERT INTO seats VALUES (1)")
BLOCKING = [
    ("postgres", "postgresql+psycopg"),
    ("postgres", "postgresql+psycopg2"),
    ("pgbouncer", "postgresql+psycopg2"),
    ("mariadb", "mysql+pymysql"),
]
ASYNC = [("postgres", "postgresql+psycopg"), ("postgres", "postgresql+asyncpg")]


def url_of(database):
    return sqlalchemy.make_url(DATABASES[database[0]]).set(drivername=database[1], query={})


@contextlib.contextmanager
def attached(c, size, database=BLOCKING[0], **settings):
    engine = sqlalchemy.create_engine(url_of(database), pool_size=1, max_overflow=size - 1, **settings)
    lockd.sqlalchemy.attach(engine, c)
    lockd.sqlalchemy.attach(engine, c)
    engine.dispose()  # as after a fork
    try:
        yield engine
    finally:
        engine.dispose()


@contextlib.asynccontextmanager
async def attached_async(c, size, database):
    engine = create_async_engine(url_of(database), pool_size=size, max_overflow=0)
    lockd.sqlalchemy.attach(engine, c)
    try:
        yield engine
    finally:
        await engine.dispose()


@pytest.fixture
def new_incidents():
    known = {incident["id"] for incident in rest("deadlocks")["deadlocks"]}
    return lambda: [incident for incident in rest("deadlocks")["deadlocks"] if incident["id"] not in known]


def outcomes(*functions):
    return sorted(type(future.exception(PATIENCE)).__name__ for future in [later(f) for f in functions])


def test_a_keys_holder_needs_a_connection_that_its_waiters_have(c, a, new_incidents):
    with attached(c, 2) as engine:

        def waiter():
            with engine.connect(), c.lock(a):
                pass

        with c.lock(a, priority=1):
            waiting = [later(waiter), later(waiter)]
            eventually(lambda: len(waiters(a)) == 2)
            engine.connect().close()
        assert sorted(type(w.exception(PATIENCE)).__name__ for w in waiting) == ["Deadlock", "NoneType"]
    (incident,) = eventually(new_incidents)
    (step,) = [step for step in incident["cycle"] if step["mode"] == "connection"]
    assert step["site"].startswith("test_sqlalchemy.py:")
    assert step["held_site"].split("\n")[0].endswith(" waiter")
    eventually(lambda: not rest("sessions")["sessions"])


def test_every_request_has_one_connection_and_asks_for_a_second(c, new_incidents):
    with attached(c, 3) as engine:
        together = threading.Barrier(3)

        def request():
            with c.serving():
                with contextlib.suppress(lockd.Deadlock), engine.connect():
                    together.wait()
                    return engine.connect().close()
                c.do(lambda _: engine.connect().close())  # the victim's request goes on
                raise KeyError

        assert outcomes(request, request, request) == ["KeyError", "NoneType", "NoneType"]
    assert len(eventually(new_incidents)) == 1


def test_a_connection_outlives_the_block_that_took_it(c, a):
    with attached(c, 1) as engine:
        with c.lock(a):
            connection = engine.connect()
        with connection, pytest.raises(lockd.Deadlock) as lost:
            engine.connect()
        assert lost.value.final
        engine.connect().close()


def test_a_pool_with_a_holder_that_can_finish_is_only_busy(c, a, new_incidents):
    with attached(c, 2, pool_timeout=0.3) as engine, later(engine.connect).result(), c.lock(a), engine.connect():
        began = time.monotonic()
        with pytest.raises(sqlalchemy.exc.TimeoutError):
            engine.connect()
        assert time.monotonic() - began >= 0.29
    assert not new_incidents()


def test_the_database_works_while_lockd_is_closed():
    c = lockd.Client()
    with attached(c, 1) as engine:
        c.close()
        with c.serving(), engine.connect() as connection:
            assert connection.scalar(BALANCE) is not None


@pytest.mark.parametrize("database", BLOCKING, ids="-".join)
def test_a_key_against_a_row(c, a, database):
    with attached(c, 2, database) as engine, engine.connect() as first:
        before, runs = first.scalar(BALANCE), []

        def key_then_row(s):
            runs.append(s.lock(a))
            with engine.begin() as connection:
                connection.execute(UPDATE)

        def row_then_key(s):
            with first.begin():
                first.execute(UPDATE)
                s.victim = later(c.do, key_then_row)
                eventually(lambda: holders(a))
                s.lock(a)
            return s.victim

        first.rollback()
        c.do(row_then_key).result(PATIENCE)
        assert (len(runs), first.scalar(BALANCE)) == (2, before + 2)


def test_work_that_waits_for_its_own_row_is_final(c):
    with attached(c, 2) as engine, engine.connect() as first, engine.connect() as second:
        first.execute(UPDATE)
        with pytest.raises(lockd.Deadlock) as lost:
            second.execute(UPDATE)
        assert lost.value.final


@pytest.mark.parametrize("database", BLOCKING[:-1], ids="-".join)
def test_a_commit_that_waits_to_check_a_constraint(c, database):
    with attached(c, 2, database) as engine, engine.connect() as first, engine.connect() as second:
        first.execute(CREATE_SEATS)
        first.commit()
        first.execute(TAKE_SEAT)
        second.execute(TAKE_SEAT)
        with pytest.raises(lockd.Deadlock) as lost:
            second.commit()
        assert lost.value.final


@pytest.mark.parametrize("database", ASYNC, ids="-".join)
@in_a_loop
async def test_a_commit_that_waits_to_check_a_constraint_in_a_task(c, database):
    async with attached_async(c, 2, database) as engine, engine.connect() as first, engine.connect() as second:
        await first.execute(CREATE_SEATS)
        await first.commit()
        await first.execute(TAKE_SEAT)
        await second.execute(TAKE_SEAT)
        with pytest.raises(lockd.Deadlock) as lost:
            await second.commit()
        assert lost.value.final


@pytest.mark.parametrize("database", BLOCKING, ids="-".join)
def test_a_stream_that_blocks_after_its_first_rows(c, database):
    with attached(c, 2, database) as engine, engine.connect() as first, engine.connect() as second:
        first.execute(UPDATE_LATE)
        rows = second.execute(LOCK_ALL, execution_options={"yield_per": 1})
        assert rows.fetchone()
        with pytest.raises(lockd.Deadlock) as lost:
            list(rows)
        assert lost.value.final


@pytest.mark.parametrize("database", ASYNC, ids="-".join)
@in_a_loop
async def test_a_stream_that_blocks_after_its_first_rows_in_a_task(c, database):
    async with attached_async(c, 2, database) as engine, engine.connect() as first, engine.connect() as second:
        await first.execute(UPDATE_LATE)
        rows = await second.stream(LOCK_ALL)
        assert await rows.fetchone()
        with pytest.raises(lockd.Deadlock) as lost:
            await rows.all()
        assert lost.value.final


def test_a_victims_get_lock_fails_and_its_connection_is_not_used_again(c):
    get_lock = sqlalchemy.text("SELECT get_lock(DATABASE(), 100)")
    with attached(c, 2, BLOCKING[-1]) as engine, engine.connect() as first:
        assert first.scalar(get_lock) == 1
        with engine.connect() as second:
            driver = second.connection.driver_connection
            with pytest.raises(lockd.Deadlock):
                second.scalar(get_lock)
            assert driver.open
        assert not driver.open


@pytest.mark.parametrize("database", ASYNC, ids="-".join)
@in_a_loop
async def test_tasks_that_each_ask_for_a_second_connection(c, database, new_incidents):
    async with attached_async(c, 2, database) as engine:
        arrived = []

        async def request():
            async with engine.connect():
                arrived.append(None)
                await until(lambda: len(arrived) == 2)
                async with engine.connect():
                    pass

        results = await asyncio.gather(request(), request(), return_exceptions=True)
        assert sorted(type(result).__name__ for result in results) == ["Deadlock", "NoneType"]
    assert eventually(new_incidents)[0]["cycle"][0]["site"].startswith("test_sqlalchemy.py:")


@pytest.mark.parametrize("database", ASYNC, ids="-".join)
@in_a_loop
async def test_a_key_against_a_row_in_tasks(c, a, database):
    async with attached_async(c, 2, database) as engine:
        runs = []

        async def key_then_row(s):
            runs.append(await s.lock(a))
            async with engine.begin() as connection:
                await connection.execute(UPDATE)

        async with engine.begin() as connection:
            await connection.execute(UPDATE)
            before = await connection.scalar(BALANCE)
            with lockd.detached():
                victim = asyncio.create_task(c.do(key_then_row))
            await until(lambda: holders(a))
            async with c.lock(a):
                pass
        await victim
        async with engine.connect() as connection:
            assert (len(runs) >= 2, await connection.scalar(BALANCE)) == (True, before + 1)
