"""What the tests share."""

import asyncio
import contextlib
import functools
import json
import os
import time
import urllib.parse
import urllib.request
from concurrent.futures import Future

import lockd
from lockd._system import DaemonThreads

PATIENCE = 30


def eventually(condition, within=PATIENCE):
    deadline = time.monotonic() + within
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.005)
    return result


def rest(path, method="GET", **query):
    url = f"{os.environ['LOCKD_ADDR']}/v1/{path}?{urllib.parse.urlencode(query)}"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(urllib.request.Request(url, method=method)) as answer:
        return json.loads(answer.read() or "{}")


def holders(key):
    return [holder for lock in rest("locks", key=key)["locks"] for holder in lock["holders"]]


def waiters(key):
    return [waiter for lock in rest("locks", key=key)["locks"] for waiter in lock["waiters"]]


def incidents(key):
    return [i for i in rest("deadlocks")["deadlocks"] if any(step["key"] == key for step in i["cycle"])]


def suspected(key):
    return any(stuck.get("suspected") and key in stuck["keys"] for stuck in rest("stuck")["stuck"])


def declared_by_holder(key):
    return rest("sessions/" + holders(key)[0]["session"]).get("awaits")


def abort_holder(key):
    rest(f"sessions/{holders(key)[0]['session']}/abort", "POST")


def later(function, *args) -> Future:
    """Calls a function on another thread, which inherits nothing."""
    return DaemonThreads().submit(function, *args)


@contextlib.contextmanager
def rival(held, wanted):
    """Holds one key, and asks for the other once someone has that. It wins any deadlock, and then finishes."""
    with lockd.Client() as client:
        session = client.open(priority=1)
        session.lock(held)

        def finish():
            eventually(lambda: holders(wanted))
            session.lock(wanted)
            session.close()

        finishing = later(finish)
        yield
        finishing.result(PATIENCE)


def in_a_loop(test):
    """Runs an async test, with an AsyncClient for its argument `c`."""

    @functools.wraps(test)
    def run(**fixtures):
        async def main():
            async with lockd.AsyncClient() as client:
                await asyncio.wait_for(test(**fixtures | {"c": client}), PATIENCE)

        asyncio.run(main())

    return run


async def until(condition):
    await asyncio.to_thread(eventually, condition)
