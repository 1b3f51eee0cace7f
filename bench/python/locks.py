"""Measures one Python client, and prints what languages.go reads.

Usage: python locks.py LIBRARY ADDRESSES TASKS MILLISECONDS
"""

import asyncio
import importlib
import itertools
import json
import os
import platform
import sys
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

MISSING = 3  # the exit code that tells of a library that is not installed
LEASE = 30

# Each of these returns a function that locks a key and unlocks it, in the way that the library's guide shows.
Pair = Callable[[str], None]
AsyncPair = Callable[[str], Awaitable[None]]


def lockd_threads(lockd: Any, addrs: list[str]) -> Pair:
    c = lockd.Client(addrs)

    def pair(key: str) -> None:
        with c.lock(key):
            pass

    return pair


def lockd_asyncio(lockd: Any, addrs: list[str]) -> AsyncPair:
    c = lockd.AsyncClient(addrs)

    async def pair(key: str) -> None:
        async with c.lock(key):
            pass

    return pair


def etcd3_threads(etcd3: Any, addrs: list[str]) -> Pair:
    host, port = addrs[0].removeprefix("http://").split(":")
    etcd = etcd3.client(host, int(port))

    def pair(key: str) -> None:
        with etcd.lock(key, ttl=LEASE):
            pass

    return pair


def redis_threads(redis: Any, addrs: list[str]) -> Pair:
    server = redis.Redis.from_url("redis://" + addrs[0])

    def pair(key: str) -> None:
        with server.lock(key, timeout=LEASE):
            pass

    return pair


def redis_asyncio(_: Any, addrs: list[str]) -> AsyncPair:
    server = importlib.import_module("redis.asyncio").Redis.from_url("redis://" + addrs[0])

    async def pair(key: str) -> None:
        async with server.lock(key, timeout=LEASE):
            pass

    return pair


THREADS = {"lockd": lockd_threads, "etcd3": etcd3_threads, "redis": redis_threads}
ASYNCIO = {"lockd": lockd_asyncio, "redis": redis_asyncio}


class Meter:
    """Hands out fresh keys, and counts each task's pairs after a warm-up."""

    def __init__(self, tasks: int, seconds: float) -> None:
        self.seconds = seconds
        self.pairs = [0] * tasks
        self.over = threading.Event()
        self.prefix = f"bench/{os.getpid()}/"
        self.numbers = itertools.count()

    def next_key(self) -> str:
        return f"{self.prefix}{next(self.numbers)}"

    def measure(self) -> float:
        time.sleep(self.seconds / 3)
        began, before = time.perf_counter(), sum(self.pairs)
        time.sleep(self.seconds)
        # A short run on a busy machine may need longer for one pair.
        while sum(self.pairs) == before and time.perf_counter() - began < LEASE:
            time.sleep(self.seconds)
        rate = (sum(self.pairs) - before) / (time.perf_counter() - began)
        self.over.set()
        return rate


def run_threads(pair: Pair, meter: Meter) -> float:
    def work(task: int) -> None:
        while not meter.over.is_set():
            pair(meter.next_key())
            meter.pairs[task] += 1

    pair(meter.next_key())  # to connect
    with ThreadPoolExecutor(len(meter.pairs)) as pool:
        running = pool.map(work, range(len(meter.pairs)))
        rate = meter.measure()
        list(running)  # raises what a thread has
    return rate


async def run_tasks(connect: Callable[[], AsyncPair], meter: Meter) -> float:
    pair = connect()
    await pair(meter.next_key())  # to connect

    async def work(task: int) -> None:
        while not meter.over.is_set():
            await pair(meter.next_key())
            meter.pairs[task] += 1

    running = asyncio.gather(*map(work, range(len(meter.pairs))))
    rate = await asyncio.to_thread(meter.measure)
    await running
    return rate


def main(library: str, addresses: str, tasks: str, milliseconds: str) -> None:
    name, style = library.split("-")
    try:
        module = importlib.import_module(name)
    except ModuleNotFoundError:
        sys.exit(MISSING)
    addrs, meter = addresses.split(","), Meter(int(tasks), int(milliseconds) / 1000)
    if style == "threads":
        rate = run_threads(THREADS[name](module, addrs), meter)
    else:
        rate = asyncio.run(run_tasks(lambda: ASYNCIO[name](module, addrs), meter))
    versions = f"Python {platform.python_version()}"
    if name != "lockd":
        versions += f", {name} {module.__version__}"
    print(json.dumps({"rate": rate, "versions": versions}))


if __name__ == "__main__":
    main(*sys.argv[1:])
