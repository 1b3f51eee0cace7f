import contextlib
import ctypes
import gc
import logging
import pickle
import queue
import sys
import threading
import time
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from rig import PATIENCE, abort_holder, eventually, holders, incidents, later, rest, rival, suspected, waiters

import lockd


def take(c, key):
    with c.lock(key) as hold:
        return hold.fence


def test_a_block_holds_its_key_and_busy_says_where(c, a):
    with c.lock(a, name="first") as hold:
        line = sys._getframe().f_lineno - 1
        assert holders(a)[0]["fence"] == hold.fence
        assert 0 < hold.remaining < 30
        with pytest.raises(lockd.Busy) as busy, lockd.detached(), c.lock(a, wait=0):
            pass
    assert (busy.value.holders[0].name, busy.value.holders[0].labels["program"]) == ("first", "pytest")
    assert busy.value.holders[0].site.startswith(f"test_threads.py:{line} test_a_block")
    assert not holders(a)
    assert hold.remaining == 0
    with pytest.raises(lockd.Closed):
        hold.check()


def test_threads_share_one_lock_object_and_one_connection(c, a, caplog):
    caplog.set_level(logging.INFO, "lockd")
    lock, inside, fences = c.lock(a), threading.Lock(), []

    def work(_):
        with lock as hold:
            assert inside.acquire(blocking=False)
            fences.append(hold.fence)
            inside.release()

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(work, range(300)))
    assert fences == sorted(set(fences))
    assert len(fences) == 300
    assert not caplog.records


def test_a_decorator_takes_its_key_from_the_arguments(c, a):
    @c.lock(lambda account, amount=0: f"{a}/{account}")
    def debit(account, amount=0):
        """Says so."""
        return holders(f"{a}/{account}")[0]["site"], amount

    site, amount = debit(7, amount=3)
    assert (site.split("\n")[0].split()[1], amount, debit.__doc__) == ("debit", 3, "Says so.")
    assert not holders(f"{a}/7")


def test_work_that_would_run_after_its_locks_is_refused(c, a):
    async def coroutine(*_):
        pass

    def generator(*_):
        yield

    for function in (coroutine, generator):
        for use in (c.lock(a), c.retry(), c.do):
            with pytest.raises(TypeError):
                use(function)


def test_a_block_that_loses_raises_deadlock_with_both_lines(c, a, b):
    with rival(b, a), pytest.raises(lockd.Deadlock) as lost, c.lock(a), c.lock(b):
        pass
    incident = pickle.loads(pickle.dumps(lost.value)).incident
    assert incident.id == incidents(a)[0]["id"]
    assert {step.site.split(":")[0] for step in incident.cycle if step.key} == {"test_threads.py", "rig.py"}
    assert not lost.value.final


def test_retry_reruns_a_function_whose_inner_block_loses_with_its_age(c, a, b):
    ages = []

    @c.retry()
    def transfer():
        with c.lock(a):
            ages.append(rest("sessions/" + holders(a)[0]["session"])["started_at"])
            return take(c, b)

    with rival(b, a):
        assert transfer() > 0
    assert len(ages) == 2
    assert ages[0] == ages[1]


def test_a_deadlock_that_was_handled_does_not_rerun_a_later_failure(c, a, b):
    def work(_):
        with contextlib.suppress(lockd.Deadlock), c.lock(a), c.lock(b):
            pass
        raise KeyError

    with rival(b, a), pytest.raises(KeyError):
        c.do(work)


def test_a_lost_block_is_told_in_every_way_and_so_is_its_child(c, a, b):
    told = queue.SimpleQueue()
    with pytest.raises(lockd.Aborted), c.lock(a, ttl=3) as outer:
        outer.on_lost(told.put)
        abort_holder(a)
        with pytest.raises(lockd.Aborted), c.lock(b) as inner:
            inner.sleep(PATIENCE)
        assert isinstance(told.get(timeout=PATIENCE), lockd.Aborted)
        with pytest.raises(lockd.Aborted):
            take(c, b)
        with lockd.detached():
            take(c, b)
    eventually(lambda: not holders(a))


def test_a_held_gil_ends_in_a_clear_loss(c, a):
    with pytest.raises(lockd.SessionGone, match="could not be renewed"), c.lock(a, ttl=2) as hold:
        ctypes.PyDLL(None).sleep(2)  # PyDLL keeps the GIL
        assert isinstance(hold.error, lockd.SessionGone)


def test_an_executor_under_waiting_is_a_certain_wait(c, a):
    with pytest.raises(lockd.Deadlock) as lost, c.lock(a), lockd.waiting(), ThreadPoolExecutor() as pool:
        list(pool.map(lockd.carry(take), [c] * 3, [a] * 3))
    assert lost.value.final


def test_a_thread_started_earlier_is_waited_for_only_once_it_is_named(c, a):
    def guest():
        with contextlib.suppress(lockd.Deadlock):
            take(c, a)

    with pytest.raises(lockd.Deadlock), c.lock(a):
        thread = threading.Thread(target=lockd.carry(guest))
        thread.start()
        with lockd.waiting():
            eventually(lambda: suspected(a))
        assert not incidents(a)
        with lockd.waiting(thread):
            thread.join()


def test_a_block_waits_in_the_acquire_of_a_session_that_it_opened(c, a):
    with pytest.raises(lockd.Deadlock) as lost, c.lock(a), c.open() as other:
        other.lock(a)
    assert lost.value.final


def test_an_outer_session_is_refused_a_key_that_its_inner_block_holds(c, a, b):
    with c.lock(a) as outer, c.lock(b), pytest.raises(lockd.Invalid, match="inner block"):
        outer.lock(b)


def test_a_block_of_another_client_of_the_cluster_is_a_child(c, a):
    with lockd.Client() as other, c.lock(a) as hold:
        assert take(other, a) == hold.fence


def test_an_unlock_from_another_thread_does_not_cost_a_waiting_upgrade_its_grant(c, a):
    with c.open() as reader, c.open() as s:
        reader.lock(a, shared=True)
        s.lock(a, shared=True)
        upgrade = later(s.lock, a)
        eventually(lambda: waiters(a))
        with pytest.raises(lockd.Error, match="another acquire"):
            s.lock(a)
        s.unlock(a)
        reader.unlock(a)
        assert upgrade.result(PATIENCE) == holders(a)[0]["fence"]


def test_closing_a_client_stops_another_threads_block_and_leaves_it_its_lock(a):
    c = lockd.Client()

    def work():
        with c.lock(a) as hold:
            with pytest.raises(lockd.Closed):
                hold.sleep(PATIENCE)
            assert holders(a)

    working = later(work)
    eventually(lambda: holders(a))
    c.close()
    assert isinstance(working.exception(PATIENCE), lockd.Closed)
    eventually(lambda: not holders(a))


def test_a_block_that_outlasts_its_client_releases_at_its_end(a):
    before = set(threading.enumerate())
    c = lockd.Client()
    with pytest.raises(lockd.Closed), c.lock(a, ttl=600):
        (thread,) = set(threading.enumerate()) - before
        later(c.close).result(PATIENCE)
        time.sleep(0.1)
        assert holders(a)
    eventually(lambda: not holders(a))
    eventually(lambda: not thread.is_alive())


def test_a_dropped_client_ends_its_thread_but_not_while_it_has_a_session(a):
    before = set(threading.enumerate())
    session = weakref.ref((c := lockd.Client()).open()._core)
    (thread,) = set(threading.enumerate()) - before
    del c
    gc.collect()
    assert session().error is None
    session().engine.post(session().drop)
    eventually(lambda: gc.collect() is None or not thread.is_alive())


def test_finished_blocks_leave_nothing_behind(c, a):
    with c.lock(a + "/outer") as outer:
        works = []
        for _ in range(50):
            with c.lock(a) as hold:
                works.append(weakref.ref(hold._work))
        del hold
        take(c, a)
        gc.collect()
        assert not any(work() for work in works)
        assert not outer._work.listeners


def test_observe_follows_the_leader(c, a):
    changes = c.observe(a)
    assert next(changes) is None
    with c.campaign(a, "worker-1") as term:
        assert next(changes) == lockd.Leader("worker-1", holders(a)[0]["session"], term.fence)
    assert next(changes) is None


def test_a_session_is_labelled_with_the_current_trace(c, a, monkeypatch):
    span = types.SimpleNamespace(get_span_context=lambda: types.SimpleNamespace(trace_id=0xABC))
    monkeypatch.setitem(sys.modules, "opentelemetry.trace", types.SimpleNamespace(get_current_span=lambda: span))
    with c.lock(a, labels={"team": "red"}):
        labels = rest("sessions/" + holders(a)[0]["session"])["labels"]
    assert (labels["trace_id"], labels["team"]) == ("abc".zfill(32), "red")
