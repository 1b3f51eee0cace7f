"""What the contract's calls between services leave out."""

import asyncio
import contextlib
import socket
import sys
import threading

import httpx
import pytest
from rig import PATIENCE, declared_by_holder, eventually, holders, in_a_loop, incidents, later, rest, suspected, waiters

import lockd

URL = "http://billing.test/charge?card=secret"


def calling(app):
    return httpx.Client(transport=lockd.httpx.Transport(httpx.WSGITransport(app)))


def test_only_a_block_sends_ids_and_other_baggage_is_kept(c, a):
    echo = httpx.MockTransport(lambda request: httpx.Response(200, json=dict(request.headers)))
    http = httpx.Client(transport=lockd.httpx.Transport(echo))
    copied = {"Lockd-Call": "0" * 32, "baggage": "user=7, lockd-call=" + "1" * 32}
    assert "lockd-call" not in http.get(URL, headers=copied).json()
    with c.lock(a):
        answer = http.get(URL, headers=copied)
        full = http.get(URL, headers={"baggage": "a=" + "b" * 8180}).json()
    call, (kept, uncertain) = answer.json()["lockd-call"], answer.json()["baggage"].split(",")
    assert kept == "user=7"
    assert len({call, uncertain.removeprefix("lockd-call="), "0" * 32, "1" * 32}) == 4
    assert answer.request.headers["lockd-call"] == "0" * 32
    assert "lockd-call" not in full["baggage"]


def test_a_read_of_the_body_is_a_wait(c, a):
    def app(_, start_response):
        start_response("200 OK", [])
        yield b"first"
        with c.lock(a):
            yield b"second"

    closed = threading.Event()

    class Streaming(httpx.BaseTransport):
        """Serves the whole request on one thread, as a server does."""

        def handle_request(self, request):
            environ = {"HTTP_LOCKD_CALL": request.headers["lockd-call"]}

            def serve():
                body = lockd.wsgi.Middleware(app, c)(environ, lambda *_: None)
                try:
                    return b"".join(body)
                finally:
                    body.close()
                    closed.set()

            served = later(serve)
            return httpx.Response(200, content=(served.result() for _ in range(1)))

    with pytest.raises(lockd.Deadlock) as lost, c.lock(a):
        httpx.Client(transport=lockd.httpx.Transport(Streaming())).get(URL)
    assert "GET billing.test/charge" in lost.value.incident.summary
    assert "secret" not in lost.value.incident.summary
    assert closed.wait(PATIENCE)


class Callee:
    """Never answers. Once its caller has hung up, it asks for that caller's key."""

    def __init__(self, key):
        self.key = key

    @contextlib.contextmanager
    def listening(self):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"

    def trace(self, event, info):
        """Holds the caller up inside its call."""
        if event == "http11.receive_response_headers.started":
            self.call_id = httpx.Headers(info["request"].headers)["lockd-call"]
            eventually(lambda: declared_by_holder(self.key))
        elif event == "http11.response_closed.complete":
            self.hear_of_hang_up(self.call_id)

    def hear_of_hang_up(self, call_id):
        self.served = later(self._serve, call_id)
        eventually(lambda: waiters(self.key) and not declared_by_holder(self.key))

    def _serve(self, call_id):
        with lockd.Client() as c, c.serving(call_id), c.lock(self.key) as hold:
            return hold.fence


def test_a_call_that_has_timed_out_is_no_wait_even_before_it_returns(c, a):
    callee = Callee(a)
    with callee.listening() as url, httpx.Client(transport=lockd.httpx.Transport()) as http, c.lock(a) as hold:
        timeout = httpx.Timeout(None, read=0.01)
        with pytest.raises(httpx.ReadTimeout):
            http.get(url, timeout=timeout, extensions={"trace": callee.trace})
    assert callee.served.result(PATIENCE) > hold.fence
    assert not incidents(a)


@in_a_loop
async def test_a_cancelled_request_is_no_wait_even_before_it_returns(c, a):
    callee = Callee(a)

    async def trace(event, info):
        await asyncio.to_thread(callee.trace, event, info)
        if event == "http11.receive_response_headers.started":
            asyncio.current_task().cancel()

    with callee.listening() as url:
        async with httpx.AsyncClient(transport=lockd.httpx.AsyncTransport()) as http, c.lock(a) as hold:
            with pytest.raises(asyncio.CancelledError):
                await http.get(url, timeout=None, extensions={"trace": trace})
    assert await asyncio.wrap_future(callee.served) > hold.fence
    assert not incidents(a)


@in_a_loop
async def test_any_cancelled_call_is_no_wait_while_it_cleans_up(c, a):
    callee = Callee(a)

    async def step(call):
        await asyncio.to_thread(eventually, lambda: declared_by_holder(a))
        asyncio.current_task().cancel()
        try:
            await asyncio.Event().wait()
        finally:
            call.given_up = sys.version_info < (3, 11)  # later ones tell of the cancellation
            await asyncio.to_thread(callee.hear_of_hang_up, call.id)

    async with c.lock(a) as hold:
        call = lockd.Call("a slow call")
        with pytest.raises(asyncio.CancelledError):
            await call.wait(step(call))
    assert await asyncio.wrap_future(callee.served) > hold.fence
    assert not incidents(a)


def test_a_cycle_through_baggage_alone_is_only_suspected(c, a):
    def app(_, start_response):
        with c.lock(a):
            start_response("200 OK", [])
            return []

    def proxy(environ, start_response):
        del environ["HTTP_LOCKD_CALL"]
        proxy.served = later(lockd.wsgi.Middleware(app, c), environ, lambda *_: None)
        eventually(lambda: suspected(a))
        start_response("200 OK", [])
        return []

    with c.lock(a):
        calling(proxy).get(URL)
    proxy.served.result(PATIENCE)
    assert not incidents(a)


@pytest.mark.parametrize("header", ["", "x" * 32, "é" * 5000, "0" * 32 + "," + "1" * 32])
def test_a_strangers_header_is_ignored(c, a, header):
    def app(*_):
        with c.lock(a):
            return [rest("sessions/" + holders(a)[0]["session"]).get("serves")]

    assert lockd.wsgi.Middleware(app, c)({"HTTP_LOCKD_CALL": header, "HTTP_BAGGAGE": header}, None) == [None]


@in_a_loop
async def test_an_asgi_app_that_waits_for_its_threads(c, a):
    with lockd.Client() as blocking:

        async def app(*_):
            app.thread = asyncio.ensure_future(asyncio.to_thread(blocking.do, lambda s: s.lock(a)))
            await asyncio.shield(app.thread)

        served = httpx.ASGITransport(lockd.asgi.Middleware(app, blocking, waits=True))
        with pytest.raises(lockd.Deadlock) as lost:
            async with c.lock(a):
                await httpx.AsyncClient(transport=lockd.httpx.AsyncTransport(served)).get(URL)
        assert lost.value.final
        assert await app.thread > 0
