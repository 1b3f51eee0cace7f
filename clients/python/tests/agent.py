"""Takes the contract's commands on stdin, as clients/contract/README.md describes: agent.py threads|asyncio

An actor is written once, as a coroutine. With threads it never suspends, and `finish` runs it.
"""

import asyncio
import contextlib
import ctypes
import functools
import inspect
import json
import os
import queue
import socket
import socketserver
import ssl
import sys
import threading
import time
import wsgiref.simple_server

import httpx

import lockd

clients = {}
actors = {}
output = threading.Lock()


class Cancelled(BaseException):
    """Stands for Ctrl-C, which reaches only the main thread."""


class Leave(Exception):
    """Ends the function that is taking commands."""


async def result_of(value):
    return await value if inspect.isawaitable(value) else value


def finish(coroutine):
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value
    raise AssertionError("a thread's actor has suspended")


def options_in(command):
    options = {
        name: command.get(name) for name in ("name", "priority", "labels", "parent", "release_on_deadlock", "durable")
    }
    for name in ("ttl", "at_least", "at_most"):
        options[name] = command.get(f"{name}_ms", 0) / 1000 or None
    return options


def claim_of(claim):
    if claim["mode"] == "permit":
        return lockd.permits(claim["key"], claim["limit"], claim["count"])
    return {"shared": lockd.shared, "exclusive": lockd.exclusive}[claim["mode"]](claim["key"])


class Actor:
    """One thread of work. Each op is a method, and returns the fields of its reply."""

    def __init__(self, name):
        self.name = name
        self.session = self.term = self.failure = None

    @property
    def client(self):
        return clients[self.client_name]

    def reply(self, result="ok", **fields):
        now = time.time()
        if self.session and self.session.remaining:
            fields["deadline_ms"] = int((now + self.session.remaining) * 1000)
        with output:
            print(json.dumps({"actor": self.name, "result": result, **fields}), flush=True)

    async def run(self, client_name):
        self.client_name = client_name
        await self.take_commands()
        self.reply()

    async def take_commands(self):
        while True:
            command = await self.next_command()
            if command["op"] == "throw":
                raise self.failure or Leave
            if command["op"] in ("return", "exit"):
                return
            try:
                self.reply(**await result_of(getattr(self, "op_" + command["op"])(command)) or {})
            except (Cancelled, asyncio.CancelledError) as error:
                self.failure = (self.session and self.session.error) or error
                self.reply("cancelled")
            except Exception as error:
                self.failure = error
                code = error.code if isinstance(error, lockd.Error) else "error"
                incident = getattr(error, "incident", None)
                told = {"incident": incident.id, "victim": incident.victim, "final": incident.final} if incident else {}
                self.reply(code, detail=repr(error), **told)

    def op_connect(self, command):
        tls = ssl.create_default_context(cadata=command["ca"]) if "ca" in command else None
        if "server_name" in command:
            wrap = tls.wrap_bio
            tls.wrap_bio = lambda *bios, **_: wrap(*bios, server_hostname=command["server_name"])
        give_up = command.get("give_up_ms", 10_000) / 1000
        clients[self.client_name] = self.kind(
            command["addrs"], token=command.get("token"), tls=tls, give_up_after=give_up
        )

    def op_disconnect(self, _):
        return self.client.close()

    async def attempt(self, session):
        outer, self.session = self.session, session
        try:
            self.reply("running")
            await self.take_commands()
        finally:
            self.session = outer

    async def op_open(self, command):
        self.session = await result_of(self.client.open(**options_in(command)))

    async def op_lock(self, command):
        wait = command.get("wait_ms", 0)
        claims = [claim_of(claim) for claim in command["claims"]]
        fence = await result_of(self.session.lock(claims, wait=None if wait < 0 else wait / 1000))
        return {"result": "granted", "fence": fence}

    def op_unlock(self, command):
        return self.session.unlock(command["keys"])

    def op_downgrade(self, command):
        return self.session.downgrade(command["key"])

    def op_keep(self, command):
        return self.session.keep_permits(command["key"], command.get("count", 0))

    async def op_id(self, _):
        await result_of(self.session.open())
        return {"value": self.session.id}

    def op_check(self, _):
        self.session.check()

    async def op_watch(self, _):
        with contextlib.suppress(asyncio.CancelledError):
            await result_of(self.session.sleep(3600))
        self.session.check()

    async def op_campaign(self, command):
        self.term = self.client.campaign(command["key"], command["name"], **options_in(command))
        self.session = await result_of(getattr(self.term, self.enter)())
        return {"result": "granted", "fence": self.session.fence}

    def op_close(self, _):
        term, self.term = self.term, None
        return getattr(term, self.exit)(None, None, None) if term else self.session.close()

    async def op_leader(self, command):
        leader = await result_of(self.client.leader(command["key"]))
        return {"value": leader.name if leader else ""}

    def op_spawn(self, command):
        with lockd.detached() if command.get("detached") else contextlib.nullcontext():
            for name in command["actors"]:
                actor_named(name).start(self.client_name)

    async def op_call(self, command):
        (await result_of(self.http.get(command["url"]))).raise_for_status()


class ThreadActor(Actor):
    kind, enter, exit = lockd.Client, "__enter__", "__exit__"
    http = httpx.Client(transport=lockd.httpx.Transport(), timeout=None)

    def __init__(self, name):
        super().__init__(name)
        self.mailbox = queue.SimpleQueue()

    def start(self, client_name):
        self.thread = threading.Thread(target=lockd.carry(finish), args=(self.run(client_name),), daemon=True)
        self.thread.start()
        return self.thread

    def cancel(self):
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self.thread.ident), ctypes.py_object(Cancelled))

    async def next_command(self):
        return self.mailbox.get()

    def op_do(self, command):
        self.client.do(lambda session: finish(self.attempt(session)), **options_in(command))

    def op_await(self, command):
        with lockd.waiting():
            for thread in [actor_named(name).start(self.client_name) for name in command["actors"]]:
                thread.join()

    def op_serve(self, _):
        def app(environ, start_response):
            finish(actor_named(environ["PATH_INFO"][1:]).run(self.client_name))
            start_response("200 OK", [])
            return [b"served"]

        class Server(socketserver.ThreadingMixIn, wsgiref.simple_server.WSGIServer):
            daemon_threads = True

        server = wsgiref.simple_server.make_server("127.0.0.1", 0, lockd.wsgi.Middleware(app, self.client), Server)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return {"value": f"http://127.0.0.1:{server.server_port}"}


class TaskActor(Actor):
    kind, enter, exit = lockd.AsyncClient, "__aenter__", "__aexit__"
    http = httpx.AsyncClient(transport=lockd.httpx.AsyncTransport(), timeout=None)

    def __init__(self, name):
        super().__init__(name)
        self.mailbox = asyncio.Queue()

    def start(self, client_name):
        self.task = asyncio.create_task(self.run(client_name))
        return self.task

    def cancel(self):
        self.task.cancel()

    async def next_command(self):
        while True:
            with contextlib.suppress(asyncio.CancelledError):  # told to stop while idle
                return await self.mailbox.get()

    def op_do(self, command):
        return self.client.do(self.attempt, **options_in(command))

    async def op_await(self, command):
        with lockd.waiting():
            await asyncio.gather(*(actor_named(name).start(self.client_name) for name in command["actors"]))

    def op_serve(self, _):
        import uvicorn

        async def app(scope, receive, send):
            await actor_named(scope["path"][1:]).run(self.client_name)
            await send({"type": "http.response.start", "status": 200})
            await send({"type": "http.response.body", "body": b"served"})

        listener = socket.create_server(("127.0.0.1", 0))
        config = uvicorn.Config(lockd.asgi.Middleware(app, self.client), lifespan="off", ws="none", log_level="error")
        self.server = asyncio.create_task(uvicorn.Server(config).serve([listener]))
        return {"value": f"http://127.0.0.1:{listener.getsockname()[1]}"}


def actor_named(name):
    return actors.setdefault(name, {"threads": ThreadActor, "asyncio": TaskActor}[sys.argv[1]](name))


def dispatch(command):
    actor = actor_named(command["actor"])
    if command["op"] == "start":
        actor.start(command["client"])
    elif command["op"] == "cancel":
        actor.cancel()
    else:
        actor.mailbox.put_nowait(command)


def main():
    deliver = dispatch
    if sys.argv[1] == "asyncio":
        loop = asyncio.new_event_loop()
        threading.Thread(target=loop.run_forever, daemon=True).start()
        deliver = functools.partial(loop.call_soon_threadsafe, dispatch)
    for line in sys.stdin:
        deliver(json.loads(line))
    os._exit(0)


main()
