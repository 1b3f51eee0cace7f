"""Keeps an engine connected to some live node while it has calls to make."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ._call import Answer
from ._config import Config, Node
from ._errors import CLOSED, Error, Unavailable
from ._stream import NOT_READY, NOTICE_LEAVING, Stream
from ._system import back_off, logger, now

if TYPE_CHECKING:
    from ._engine import Engine

DIAL_TIMEOUT = 3.0
DIAL_STAGGER = 0.1  # the head start that each node has on the next
# This outlasts the 5 s for which a node waits for a view.
VIEW_TIMEOUT = 8.0
# A node that owes answers may withhold them for a fifth of the shortest lease, within these bounds.
MIN_PATIENCE, MAX_PATIENCE = 0.25, 2.0
# A live node answers a probe at once, so a client that knows another leaves a silent one after
# FIRST_SILENCE. In case the network is only slow, that time doubles with each stream that falls
# silent, until none has for CALM_AFTER.
FIRST_SILENCE, CALM_AFTER = 0.5, 60.0


class Link:
    """The choice of a node, and the judgement of when to leave it."""

    stream: Stream | None = None
    outage: Error | None = None  # why there is no stream, once dialling has failed
    reached = False  # some node has answered at some time
    shortest_ttl = math.inf

    _dialling: asyncio.Task[None] | None = None
    _first = 0  # the index of the node in use, or of the one to try first
    _failing_since = 0.0  # 0 unless the cluster seems unavailable
    _pause = 0.0  # before the next dial
    _silence = FIRST_SILENCE  # how long a node may be silent, after one was at _silent_at
    _silent_at = -math.inf

    # Of the present stream.
    _began = 0.0
    _served = False  # some call has had a real answer
    _answered_at = 0.0
    _heard_at = 0.0
    _probed_at = 0.0  # 0 unless a probe is unanswered
    _overdue = False
    _unready_since = 0.0  # 0 while the node knows a view

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._nodes = engine.config.nodes
        self._pauses = back_off(0.005, 0.25)

    def connect(self) -> None:
        if self._dialling is None or self._dialling.done():
            self._dialling = self._engine.loop.create_task(self._connect(), name="lockd-dial")

    async def _connect(self) -> None:
        engine = self._engine
        while engine.queue and self.stream is None:
            await asyncio.sleep(self._pause)
            self._began, self._pause = now(), next(self._pauses)
            try:
                stream = await self._dial()
            except Error as error:
                self._note_failure(error)
                continue
            if not self.reached and not stream.is_preferred:  # after a failure, being quick to go on counts for more
                stream = await self._preferred_or(stream)
            self._first = self._nodes.index(stream.node)
            if stream.failure is not None:
                continue
            self.stream, self.outage, self.reached = stream, None, True
            self._served = self._overdue = False
            self._heard_at, self._probed_at, self._unready_since = now(), 0.0, 0.0
            stream.on_message, stream.on_failure = self._deliver, self._lose
            engine.flush()

    async def _dial(self) -> Stream:
        """Returns a stream to the first node that is ready. It tries the next as soon as one fails or is slow."""
        config = self._engine.config
        untried = self._nodes[self._first :] + self._nodes[: self._first]
        # The time is counted in turns, so that a blocked loop or a held GIL uses little of it.
        turns = 2 * len(untried) + min(DIAL_TIMEOUT, max(config.give_up_after, 1)) / DIAL_STAGGER
        streams: list[Stream] = []
        attempts: list[asyncio.Task[None]] = []
        ready = None
        try:
            while ready is None and turns > 0:
                turns -= 1
                if untried:
                    streams.append(Stream(untried.pop(0), config.headers))
                    attempts.append(asyncio.create_task(_open(streams[-1], config), name="lockd-dial"))
                going = [attempt for attempt in attempts if not attempt.done()]
                if not going:
                    break
                await asyncio.wait(going, timeout=DIAL_STAGGER, return_when=asyncio.FIRST_COMPLETED)
                ready = next((s for s in streams if s.settled.is_set() and s.failure is None), None)
        finally:
            for attempt, stream in zip(attempts, streams, strict=True):
                attempt.cancel()
                if stream is not ready:
                    stream.fail(NOT_READY if stream.greeted else TimeoutError("no answer in time"))
        if ready is None:
            self.reached = self.reached or any(isinstance(stream.failure, Unavailable) for stream in streams)
            raise summary({stream.node: stream.failure for stream in streams if stream.failure})
        return ready

    async def _preferred_or(self, first: Stream) -> Stream:
        """Returns a stream to the preferred node in place of the first, if one can be had at once."""
        config = self._engine.config
        others = [Stream(node, config.headers) for node in self._nodes if node != first.node]
        attempts = [asyncio.create_task(_open(other, config), name="lockd-dial") for other in others]
        best = None
        try:
            with suppress(asyncio.TimeoutError):
                for settled in asyncio.as_completed(attempts, timeout=DIAL_STAGGER):
                    await settled
                    if best := next((other for other in others if other.is_preferred and other.failure is None), None):
                        return best
            best = first
            return best
        finally:
            for attempt in attempts:
                attempt.cancel()
            for stream in (first, *others):
                if stream is not best:
                    stream.fail(CLOSED)

    def _note_failure(self, error: Error) -> None:
        self.outage = error
        self._failing_since = self._failing_since or self._began
        # Where no node has ever answered, the address is more likely wrong than the
        # cluster down, and waiting would only hide that.
        too_long = now() - self._failing_since > self._engine.config.give_up_after
        self._engine.note_outage(error, hopeless=too_long or not self.reached or not isinstance(error, Unavailable))
        if not self._engine.queue:
            self._failing_since = 0.0

    def _deliver(self, origin: int, answers: Sequence[Answer] = (), notices: Sequence[Any] = (), *_: object) -> None:
        stream, at = self.stream, now()
        assert stream is not None
        self._heard_at, self._probed_at, self._overdue = at, 0.0, False
        self._unready_since = 0.0 if origin else self._unready_since or at
        unable = None
        for answer in answers:
            error = self._engine.receive(answer, stream.origin, at)
            if error is None:
                self._served, self._answered_at = True, at
            else:
                unable = error
        if unable is not None:
            stream.fail(unable)
        elif notices and len(self._nodes) > 1 and any(notice[:1] == [NOTICE_LEAVING] for notice in notices):
            stream.fail(ConnectionError("the node is leaving"))

    def _lose(self, error: Exception) -> None:
        node, lasted = self._nodes[self._first], now() - self._began
        self.stream, self._first = None, (self._first + 1) % len(self._nodes)
        self._engine.requeue()
        if lasted > 1:
            self._pauses, self._pause = back_off(0.005, 0.25), 0.0
        if self._served or not isinstance(error, Unavailable) or lasted > VIEW_TIMEOUT:
            self._failing_since = 0.0
        else:
            self._note_failure(summary({node: error}))
        if error is not CLOSED:
            logger.info("lost the connection to %s: %r", node, error)
            self._engine.flush()

    def watch(self, at: float) -> None:
        """Tells a long wait from a dead node by probing, and drops a dead one."""
        stream = self.stream
        if stream is None:
            return
        patience = min(MAX_PATIENCE, max(self.shortest_ttl / 5, MIN_PATIENCE))
        silence = patience
        if len(self._nodes) > 1:
            silence = min(patience, self._silence if at - self._silent_at < CALM_AFTER else FIRST_SILENCE)

        if self._probed_at:
            if self._overdue:
                self._silence, self._silent_at = 2 * silence, at
                stream.fail(TimeoutError("the node has stopped answering"))
            # This process may have been paused, so the socket is read once more first.
            self._overdue = at - self._probed_at > silence
        elif not self._engine.pending:
            self._heard_at = self._answered_at = at
        elif self._unready_since and self._heard_at - self._unready_since > patience and len(self._nodes) > 1:
            stream.fail(ConnectionError(NOT_READY.detail))
        elif at - self._heard_at > silence / 4:
            self._probed_at = at
            if self._is_stalled(self._heard_at - patience):
                stream.fail(NOT_READY)
            stream.probe()

    def _is_stalled(self, overdue: float) -> bool:
        """Whether the node answers probes but not even the calls that never wait, as one does that is cut off."""
        calls = self._engine.pending.values()
        return self._answered_at <= overdue and any(not call.wait and call.sent_at < overdue for call in calls)

    def close(self) -> None:
        if self._dialling is not None:
            self._dialling.cancel()
        if self.stream is not None:
            self.stream.fail(CLOSED)

    async def wait_closed(self) -> None:
        if self._dialling is not None:
            await asyncio.wait([self._dialling])
        await asyncio.sleep(0)  # in which the transport closes its socket

    def disown(self) -> None:
        if self.stream is not None:
            self.stream.disown()


async def _open(stream: Stream, config: Config) -> None:
    """Returns when the stream is ready or has failed."""
    node = stream.node
    try:
        await asyncio.get_running_loop().create_connection(
            lambda: stream, node.host, node.port, ssl=config.tls if node.secure else None
        )
    except Exception as error:
        stream.fail(error)
    await stream.settled.wait()


def summary(failures: dict[Node, Exception]) -> Error:
    """Returns a refusal that any node would give too, or else says what each node did."""
    for error in failures.values():
        if isinstance(error, Error) and not isinstance(error, Unavailable):
            return error
    causes = "; ".join(f"{node}: {str(error) or type(error).__name__}" for node, error in failures.items())
    return Unavailable(f"the cluster is unavailable: {causes}")
