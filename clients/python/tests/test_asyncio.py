import asyncio
import gc
import sys
import time
import weakref

import pytest
from rig import PATIENCE, abort_holder, holders, in_a_loop, incidents, rival, suspected, until, waiters

import lockd
from lockd._stream import Stream


async def take(c, key):
    async with c.lock(key) as hold:
        return hold.fence


@in_a_loop
async def test_a_blocked_loop_ends_in_a_clear_loss(c, a, b):
    with pytest.raises(lockd.SessionGone, match="could not be renewed"):
        async with c.lock(a, ttl=2) as outer, c.lock(b, ttl=2):
            time.sleep(2)
            assert outer.error is not None
            await asyncio.sleep(PATIENCE)
    await take(c, a)  # the task is not left cancelled
    assert sys.version_info < (3, 11) or asyncio.current_task().cancelling() == 0


@in_a_loop
async def test_a_loop_that_is_blocked_while_it_connects_still_connects(c, a):
    await take(c, a)  # so the node is ready
    async with lockd.AsyncClient(give_up_after=1) as impatient:
        first = asyncio.create_task(take(impatient, a))
        for _ in range(4):
            await asyncio.sleep(0)
        time.sleep(1.1)
        assert await first > 0


@in_a_loop
async def test_a_loss_cancels_the_block_and_calls_back(c, a):
    told = asyncio.Queue()
    with pytest.raises(lockd.Aborted):
        async with c.lock(a, ttl=3) as hold:
            hold.on_lost(told.put_nowait)
            abort_holder(a)
            await asyncio.Event().wait()
    assert isinstance(await told.get(), lockd.Aborted)


@in_a_loop
async def test_a_block_that_outlasts_its_client_releases_at_its_end(c, a):
    with pytest.raises(lockd.Closed):
        async with c.lock(a, ttl=600):
            closing = asyncio.create_task(c.close())
            try:
                await asyncio.Event().wait()
            finally:
                await closing
                assert holders(a)
    await until(lambda: not holders(a))


@in_a_loop
async def test_a_close_that_has_no_time_left_still_sends_its_releases(c, a, monkeypatch):
    monkeypatch.setattr("lockd._engine.CLOSE_TIMEOUT", 0)
    session = await c.open(ttl=600)
    await session.lock(a)
    await c.close()
    await until(lambda: not holders(a))


@in_a_loop
async def test_a_time_out_is_a_time_out_and_leaves_no_waiter(c, a):
    async with await c.open() as holder:
        await holder.lock(a)
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(take(c, a), 0.05)
        assert not waiters(a)


@in_a_loop
async def test_a_cancellation_at_any_step_of_an_acquire_leaves_what_was_held(c, a, b):
    async with await c.open() as s:
        await s.lock(a, shared=True)
        for granted in (False, True):
            upgrade = asyncio.create_task(s.lock(a, b))
            await asyncio.sleep(0)
            if granted:  # cancel it between the grant and its waking
                call = s._core.acquiring
                call.wake = lambda wake=call.wake, task=upgrade: (wake(), task.cancel())
            else:
                upgrade.cancel()
            with pytest.raises(asyncio.CancelledError):
                await upgrade
            await s.lock(a + "/next")
            assert ([holder["mode"] for holder in holders(a)], holders(b)) == (["shared"], [])
        await s.unlock(a)
        assert not holders(a)


@in_a_loop
async def test_a_task_that_inherits_the_context_neither_borrows_nor_costs_a_victim(c, a, b):
    async with c.lock(a) as hold:
        assert await take(c, a) == hold.fence
        background = asyncio.create_task(take(c, a))
        with lockd.waiting():
            await asyncio.gather(take(c, b), until(lambda: suspected(a)))
        assert not background.done()
    assert await background > hold.fence
    assert not incidents(a)


@in_a_loop
async def test_a_blocking_client_tells_tasks_apart(c, a):
    with lockd.Client() as blocking:

        async def try_it():
            with pytest.raises(lockd.Busy), blocking.lock(a, wait=0):
                pass

        with blocking.lock(a) as hold:
            await asyncio.create_task(try_it())
            assert await take(c, a) == hold.fence


async def by_gather(c, key):
    with lockd.waiting():
        await asyncio.gather(take(c, key), take(c, key))


async def by_task_group(c, key):
    with lockd.waiting():
        async with asyncio.TaskGroup() as group:
            group.create_task(take(c, key))


async def by_name(c, key):
    task = asyncio.create_task(take(c, key))
    await until(lambda: waiters(key) or task.done())
    with lockd.waiting(task):
        await task


async def by_thread(_, key):
    def blocking():
        with lockd.Client() as c, c.lock(key):
            pass

    with lockd.waiting():
        await asyncio.to_thread(blocking)


@pytest.mark.parametrize("wait", [by_gather, by_name, by_thread] + [by_task_group] * (sys.version_info >= (3, 11)))
@in_a_loop
async def test_a_victim_that_waits_for_other_work_is_rerun(c, a, b, wait):
    runs = []

    @c.retry()
    @c.lock(a)
    async def work():
        runs.append(None)
        await wait(c, b)

    with rival(b, a):
        await work()
    assert len(runs) == 2


@in_a_loop
async def test_calls_made_together_share_messages_within_the_limits(c, a, monkeypatch):
    sizes, send = [], Stream._send_message
    monkeypatch.setattr(Stream, "_send_message", lambda self, batch: (sizes.append(len(batch)), send(self, batch)))
    await asyncio.gather(*(take(c, f"{a}/{i}") for i in range(4200)))
    assert max(sizes) == 4096
    await asyncio.gather(*(take(c, [f"{a}/{i}/{k}".ljust(1024) for k in range(700)]) for i in range(3)))


@in_a_loop
async def test_work_that_starts_its_own_successor_keeps_no_forebear(c, a):
    works, last = [], asyncio.Event()

    async def step():
        async with c.lock(a) as hold:
            works.append(weakref.ref(hold._work))
            if len(works) < 20:
                step.task = asyncio.create_task(step())
                await asyncio.sleep(0)
            else:
                await asyncio.sleep(0.05)
                gc.collect()
                step.alive = sum(work() is not None for work in works)
                last.set()

    await step()
    await last.wait()
    await step.task
    assert step.alive <= 3


def test_a_client_serves_one_loop_after_another_and_each_end_releases(a):
    c = lockd.AsyncClient()

    async def forget_to_close():
        await (await c.open()).lock(a, wait=0)
        assert asyncio.all_tasks() == {asyncio.current_task()}

    for _ in range(2):
        asyncio.run(forget_to_close())
        assert not holders(a)


def test_a_plain_def_is_refused():
    with pytest.raises(TypeError, match="Client for a plain"):
        lockd.AsyncClient().lock("key")(lambda: None)
