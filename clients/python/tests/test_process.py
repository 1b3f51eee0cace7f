"""Forks, signals and exits, each in a process of its own."""

import contextlib
import os
import pathlib
import signal
import subprocess
import sys
import textwrap

import pytest
from rig import PATIENCE, eventually, holders, waiters

import lockd

PRELUDE = "import asyncio, lockd, multiprocessing, os, sys, threading, time\nkey = sys.argv[1]\n"


@contextlib.contextmanager
def program(source, key):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(source), key]
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(pathlib.Path(lockd.__file__).parents[1]), *sys.path])}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    # A shell has its background jobs ignore Ctrl-C.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, env=env, text=True, **pipes) as process:
        signal.signal(signal.SIGINT, before)
        try:
            yield process
        finally:
            process.kill()


def output_of(source, key):
    with program("import warnings; warnings.filterwarnings('ignore', '.*fork')\n" + textwrap.dedent(source), key) as p:
        out, err = p.communicate(timeout=PATIENCE)
    assert (p.returncode, err) == (0, "")
    return out.split()


def test_a_forked_process_shares_neither_session_nor_socket(a):
    source = """
        c = lockd.Client()
        try:
            with c.lock(key) as hold:
                if child := os.fork():
                    os.waitpid(child, 0)
                    hold.lock(key + "/after")
                    print("parent-holds", c.leader(key).fence == hold.fence)
                else:
                    print(type(hold.error).__name__)
                    try:
                        c.do(lambda s: s.lock(key, wait=0))
                    except lockd.Busy:
                        print("busy")
        except lockd.Closed:
            print("child-is-told", flush=True)
    """
    assert output_of(source, a) == ["Closed", "busy", "child-is-told", "parent-holds", "True"]


def test_workers_forked_from_a_used_client_exclude_each_other(a):
    source = """
        c, async_c = lockd.Client(), lockd.AsyncClient()
        fork = multiprocessing.get_context("fork")
        counter = fork.Value("i", 0, lock=False)

        def add(_):
            before = counter.value
            time.sleep(0.001)
            counter.value = before + 1

        async def add_async():
            async with async_c.lock(key):
                add(None)

        def work(i):
            c.lock(key)(add)(i) if i % 2 else asyncio.run(add_async())

        work(0), work(1)
        with fork.Pool(3) as pool:
            pool.map(work, range(30))
        work(1)
        print(counter.value)
    """
    assert output_of(source, a) == ["33"]


def test_a_forked_process_does_not_keep_its_dead_parent_in_a_queue(c, a):
    source = """
        c = lockd.Client()
        s = c.open()
        if os.fork():
            s.lock(key)
        sys.stdin.read()
    """
    with c.lock(a), program(source, a) as parent:
        eventually(lambda: waiters(a))
        parent.kill()
        parent.wait()
        eventually(lambda: not waiters(a), within=10)  # sooner than the node's pings would tell


@pytest.mark.parametrize(
    "source",
    [
        "lockd.Client().open().lock(key)",
        "lockd.Client().lock(key).__enter__()",
        "async def main(): await lockd.AsyncClient().lock(key).__aenter__()\nasyncio.run(main())",
    ],
)
def test_an_exit_is_not_held_up_and_releases(source, a):
    assert output_of(source, a) == []
    assert not holders(a)


def test_a_thread_can_connect_by_name_after_the_main_thread_has_ended(a):
    source = """
        def work():
            threading.main_thread().join()
            print(c.do(lambda s: s.lock(key)) > 0)

        c = lockd.Client(os.environ["LOCKD_ADDR"].replace("127.0.0.1", "localhost"))
        threading.Thread(target=work).start()
    """
    if sys.version_info[:2] == (3, 12) and sys.version_info[2] < 3:
        pytest.skip("this Python starts no thread after the main one has ended")
    assert output_of(source, a) == ["True"]


@pytest.mark.parametrize(
    "source",
    [
        """
        c = lockd.Client()
        with c.lock(key), c.lock(key + "/taken"):
            pass
        """,
        """
        async def main(c=lockd.AsyncClient()):
            async with c.lock(key), c.lock(key + "/taken"):
                pass
        asyncio.run(main())
        """,
    ],
    ids=["threads", "asyncio"],
)
def test_ctrl_c_ends_the_wait_and_releases(source, c, a):
    with c.lock(a + "/taken"), program(source, a) as process:
        eventually(lambda: waiters(a + "/taken"))
        process.send_signal(signal.SIGINT)
        _, err = process.communicate(timeout=PATIENCE)
        assert err.endswith("KeyboardInterrupt\n")
        assert (holders(a), waiters(a + "/taken")) == ([], [])


def test_importing_lockd_imports_no_adapters_library(a):
    assert output_of("print('httpx' in sys.modules, 'sqlalchemy' in sys.modules)", a) == ["False", "False"]
