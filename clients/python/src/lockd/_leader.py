"""Who leads an election."""

from __future__ import annotations

import contextlib
import http.client
import json
import time
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from ._claims import checked_key
from ._config import Config, Node, failure_of
from ._errors import Unavailable
from ._link import VIEW_TIMEOUT, summary
from ._system import back_off, now

OBSERVE_EVERY = 0.25


@dataclass(frozen=True)
class Leader:
    """Who leads an election."""

    name: str  # what it campaigned as, such as its address
    session: str
    fence: int  # greater than that of every leader before


def find_leader(config: Config, key: str) -> Leader | None:
    """Asks the nodes in turn, and blocks until one tells."""
    for lock in _get(config, "/v1/locks?" + urlencode({"key": checked_key(key)}))["locks"]:
        holders = [holder for holder in lock["holders"] if not holder.get("borrowed")]
        if len(holders) == 1 and holders[0]["mode"] == "exclusive" and not holders[0].get("lingers_until"):
            return Leader(holders[0]["name"], holders[0]["session"], holders[0]["fence"])
    return None


def find_leader_again(config: Config, key: str, last: Leader | None) -> Leader | None:
    """As `find_leader`, but during an outage the last one stands."""
    try:
        return find_leader(config, key)
    except Unavailable:
        return last


def _get(config: Config, path: str) -> Any:
    """Goes round again only while some node is slow or says that it is unavailable, which may soon mend."""
    began, patience, pauses = now(), 1.0, back_off(0.025, 0.5)
    while True:
        failures: dict[Node, Exception] = {}
        for node in config.nodes:
            try:
                return _ask(config, node, path, patience)
            except (OSError, ValueError, http.client.HTTPException, Unavailable) as error:
                failures[node] = error
        recovering = any(isinstance(error, Unavailable | TimeoutError) for error in failures.values())
        if not recovering or now() - began > config.give_up_after:
            raise summary(failures)
        time.sleep(next(pauses))
        patience = min(2 * patience, VIEW_TIMEOUT)


def _ask(config: Config, node: Node, path: str, timeout: float) -> Any:
    if node.secure:
        connection: http.client.HTTPConnection = http.client.HTTPSConnection(
            node.host, node.port, timeout=timeout, context=config.tls
        )
    else:
        connection = http.client.HTTPConnection(node.host, node.port, timeout=timeout)
    with contextlib.closing(connection):
        connection.request("GET", node.path + path, headers=config.headers)
        response = connection.getresponse()
        if response.status != 200:
            raise failure_of(response.status, response.read())
        return json.load(response)
