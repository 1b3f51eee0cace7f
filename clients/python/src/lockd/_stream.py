"""One WebSocket to one node."""

from __future__ import annotations

import asyncio
import logging
import os
from collections.abc import Callable, Iterable
from typing import Any, cast

import msgpack
from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.http11 import Response
from websockets.protocol import State
from websockets.typing import Subprotocol
from websockets.uri import parse_uri

from ._config import Node, failure_of
from ._errors import Unavailable

PROTOCOL = "lockd.v2"
MAX_MESSAGE_BYTES = (2 << 20) - 16
MAX_MESSAGE_CALLS = 4096
MAX_TEXT_NUMBER = 1024
# How often a node that knows no view is asked again.
READY_POLL = 0.02
NOTICE_LEAVING, NOTICE_ROLE = 1, 2
ROLE_PREFERRED = 2
NOT_READY = Unavailable("the node is not part of an active view")

# At the debug level, the library would log the token.
_quiet = logging.Logger("lockd.stream", logging.CRITICAL)


class Stream(asyncio.Protocol):
    """A connection. It is ready once its node knows a view, and from then on its owner gets the messages."""

    origin = 0  # the last that was not 0
    greeted = False  # the node has spoken
    is_preferred = False  # when it became ready, its node was the one that grants a key soonest
    failure: Exception | None = None
    on_message: Callable[..., None] | None = None
    on_failure: Callable[[Exception], None] | None = None

    def __init__(self, node: Node, headers: dict[str, str]) -> None:
        self.node = node
        self.settled = asyncio.Event()  # it is ready, or has failed
        self._transport: asyncio.Transport | None = None
        self._socket = ClientProtocol(
            parse_uri(f"ws{str(node).removeprefix('http')}/v1/stream"),
            subprotocols=[Subprotocol(PROTOCOL)],
            max_size=None,
            logger=_quiet,
        )
        request = self._socket.connect()
        request.headers.update(headers)
        self._socket.send_request(request)
        self._packer = msgpack.Packer()
        self._fragments: list[bytes | bytearray | memoryview] = []
        self._numbers: dict[str, int] = {}

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._write()

    def connection_lost(self, error: Exception | None) -> None:
        if self.failure is None:
            self.data_received(b"")  # an HTTP answer may end with its connection
            self.fail(error or ConnectionError("the connection was closed"))

    def data_received(self, data: bytes) -> None:
        socket = self._socket
        try:
            if data:
                socket.receive_data(data)
            else:
                socket.receive_eof()
            for event in socket.events_received():
                if isinstance(event, Response):
                    self._check_upgrade(event)
                elif isinstance(event, Frame) and self.failure is None:
                    self._read(event)
            if socket.handshake_exc is not None:
                raise ConnectionError(f"{socket.handshake_exc}: check the scheme, and that this is a node's HTTP port")
            if socket.state > State.OPEN:
                raise ConnectionError(f"the connection was closed: {socket.close_rcvd or socket.parser_exc}")
        except Exception as error:
            self.fail(error)
        self._write()  # an answer to a ping

    def _check_upgrade(self, response: Response) -> None:
        if response.status_code == 101:
            return
        body = response.body or b""
        error = failure_of(response.status_code, body)
        if b'"Sec-WebSocket-Protocol"' in body:
            raise ConnectionError(
                f"it is older than this client, and does not speak {PROTOCOL}: upgrade the nodes first"
            )
        raise error

    def _read(self, frame: Frame) -> None:
        if frame.opcode is not Opcode.BINARY and frame.opcode is not Opcode.CONT:
            return
        self._fragments.append(frame.data)
        if not frame.fin:
            return
        message = msgpack.unpackb(b"".join(self._fragments), unicode_errors="replace")
        self._fragments.clear()
        self.origin, self.greeted = message[0] or self.origin, True
        if self.on_message is not None:
            self.on_message(*message)
        elif self.origin:
            notices = message[2] if len(message) > 2 else None
            self.is_preferred = any(notice[:2] == [NOTICE_ROLE, ROLE_PREFERRED] for notice in notices or ())
            self.settled.set()
        else:
            asyncio.get_running_loop().call_later(READY_POLL, self.probe)

    def send(self, calls: Iterable[tuple[Any, ...]]) -> None:
        """Sends the calls in as few messages as the limits allow."""
        batch: list[bytes] = []
        size = 0
        for packed in map(self._packer.pack, calls):
            if len(batch) == MAX_MESSAGE_CALLS or size + len(packed) > MAX_MESSAGE_BYTES:
                self._send_message(batch)
                batch, size = [], 0
            batch.append(packed)
            size += len(packed)
        if batch:
            self._send_message(batch)

    def probe(self) -> None:
        """Sends a message with no calls, which a live node answers at once."""
        self._send_message([])

    def shorten(self, text: str) -> tuple[str, int]:
        """Returns a site or a process as it is sent: in full only the first time."""
        number = self._numbers.get(text)
        if number or not text:
            return "", number or 0
        if len(self._numbers) == MAX_TEXT_NUMBER:
            self._numbers.clear()
        number = self._numbers[text] = len(self._numbers) + 1
        return text, number

    def _send_message(self, batch: list[bytes]) -> None:
        if self.failure is None:
            header = self._packer.pack_array_header
            self._socket.send_binary(header(1) + header(len(batch)) + b"".join(batch))
            self._write()

    def _write(self) -> None:
        for data in self._socket.data_to_send():
            if data and self._transport is not None and self.failure is None:
                self._transport.write(data)

    def fail(self, error: Exception) -> None:
        """Ends the connection, unless it has ended."""
        if self.failure is None:
            self.failure = error
            self.settled.set()
            if self._transport is not None:
                self._transport.abort()
            if self.on_failure is not None:
                self.on_failure(error)

    def disown(self) -> None:
        """Lets go of the socket in a forked process, so that the node still sees when the parent dies."""
        socket = self._transport.get_extra_info("socket") if self._transport else None
        if socket is not None and socket.fileno() >= 0:
            # The number stays taken, since the transport still believes that it owns it.
            with open(os.devnull, "rb") as nothing:
                os.dup2(nothing.fileno(), socket.fileno(), inheritable=False)
