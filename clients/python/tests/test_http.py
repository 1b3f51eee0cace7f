"""What the contract's calls between services leave out."""

import asyncio
import threading

import httpx
import pytest
from rig import PATIENCE, eventually, holders, in_a_loop, incidents, later, rest, suspected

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
