"""How a client reaches the cluster."""

from __future__ import annotations

import functools
import json
import os
import re
import ssl
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from ._errors import Error, Invalid, error_of
from ._options import Duration, seconds

DEFAULT_PORT = 7400
EXAMPLE_ADDR = f"http://127.0.0.1:{DEFAULT_PORT}"


class Node(NamedTuple):
    """The address of a node, or of a load balancer."""

    secure: bool
    host: str
    port: int
    path: str

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'https' if self.secure else 'http'}://{host}:{self.port}{self.path}"


class Config:
    """A client's arguments, checked, with the environment's defaults."""

    def __init__(
        self, addrs: str | Iterable[str] | None, token: str | None, tls: ssl.SSLContext | None, give_up_after: Duration
    ) -> None:
        if tls is not None and not isinstance(tls, ssl.SSLContext):
            raise Invalid("tls: give an ssl.SSLContext, such as ssl.create_default_context(cafile=...)")
        listed = addrs if isinstance(addrs, Iterable) and not isinstance(addrs, str | bytes) else [addrs or ""]
        typed = ",".join(_typed("addr", addr) for addr in listed).strip()
        field = "addr" if typed else "LOCKD_ADDR"
        entries = re.findall(r"[^,\s]+", typed or os.environ.get("LOCKD_ADDR", "")) or ["127.0.0.1"]
        self.nodes = list(dict.fromkeys(_parse_addr(field, entry, secure=tls is not None) for entry in entries))

        token = _typed("token", token or "").strip() or os.environ.get("LOCKD_TOKEN", "").strip()
        if not (token.isascii() and token.isprintable()):
            raise Invalid("token: it has a line break, or a character that is not printable ASCII")
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}
        self.give_up_after = seconds("give_up_after", give_up_after)
        self._tls = tls

    @functools.cached_property
    def tls(self) -> ssl.SSLContext:
        return self._tls or ssl.create_default_context()

    def shares_sessions_with(self, other: Config) -> bool:
        """Whether both reach one cluster with one token."""
        return self is other or (self.headers == other.headers and any(node in other.nodes for node in self.nodes))


def _typed(field: str, value: object) -> str:
    if not isinstance(value, str):
        raise Invalid(f"{field}: give a str, not {type(value).__name__}")
    return value


def _parse_addr(field: str, text: str, secure: bool) -> Node:
    if "@" in text:  # not quoted, since it may hold a password
        raise Invalid(f"{field}: an address cannot have a user or password: give a token instead")
    bare = "://" not in text
    try:
        url = urlsplit(f"{'https' if secure else 'http'}://{text}" if bare else text)
        port, host = url.port, (url.hostname or "127.0.0.1").encode("idna").decode()
    except ValueError as error:
        raise Invalid(f"{field}: {text[:80]!r} is not an address ({error}): give one such as {EXAMPLE_ADDR}") from None
    if url.scheme not in ("http", "https") or not url.netloc or url.query or url.fragment or port == 0:
        raise Invalid(f"{field}: {text[:80]!r} is not an address: give one such as {EXAMPLE_ADDR}")
    secure = url.scheme == "https"
    port = port or (DEFAULT_PORT if bare else 443 if secure else 80)
    return Node(secure, host, port, quote(url.path, safe="/%").rstrip("/"))


def failure_of(status: int, body: bytes | bytearray) -> Error:
    """Reads the problem in an HTTP answer. A proxy's page is not one, and another node may do better."""
    try:
        problem = json.loads(body)
        return error_of(problem["code"], problem["detail"])
    except (ValueError, KeyError, TypeError):
        raise ConnectionError(
            f"it answered HTTP {status}, and not as lockd does: check the scheme, and that this is a node's HTTP port"
        ) from None
