#!/usr/bin/env python3
"""Moves money between two accounts under lockd locks, with only the standard library.

    LOCKD_ADDR=http://127.0.0.1:7400 ./transfer.py bank.db alice bob 10

It locks the payer and then the payee, so two transfers in opposite directions
can deadlock. lockd aborts one of them, which starts over and keeps its age. The
accounts are rows in SQLite, which refuses a write that carries a stale fence.
"""

from __future__ import annotations

import argparse
import contextlib
import http.client
import itertools
import json
import os
import random
import sqlite3
import sys
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]

ADDRS = [addr.strip().rstrip("/") for addr in os.environ.get("LOCKD_ADDR", "http://127.0.0.1:7400").split(",")]
TOKEN = os.environ.get("LOCKD_TOKEN", "")
OPENING_BALANCE = 100


class Problem(Exception):
    """A call failed. `code` is stable, and says why."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(f"{code}: {detail}")
        self.code = code


class LockLost(Exception):
    """The locks may be someone else's by now, so the work must start over."""


def call(method: str, path: str, body: Json | None = None, timeout: float = 2) -> Json:
    """Makes a call. While its outcome is unknown, repeats it on the next node."""
    headers = {"Authorization": f"Bearer {TOKEN}"} if TOKEN else {}
    for _ in range(20):
        for addr in ADDRS:
            request = urllib.request.Request(addr + path, json.dumps(body or {}).encode(), headers, method=method)
            try:
                with urllib.request.urlopen(request, timeout=timeout) as response:
                    answer: Json = json.loads(response.read() or "{}")
                    return answer
            except urllib.error.HTTPError as error:
                if error.code < 500:
                    problem = json.load(error)
                    # A victim whose first answer was lost hears "aborted", with the incident.
                    code = "deadlock" if "deadlock" in problem else problem["code"]
                    raise Problem(code, problem["detail"]) from None
            except (OSError, http.client.HTTPException):
                pass
        time.sleep(0.25)
    raise Problem("unavailable", f"no node answers at {', '.join(ADDRS)}")


class Session:
    """One thread of work. It renews its lease until it is closed."""

    def __init__(self, name: str, ttl: float, started_at: str | None) -> None:
        # Opening comes first, since an acquire can be repeated only if it names its session.
        sent = time.monotonic()
        opened = call("POST", "/v1/sessions", {"name": name, "ttl": f"{ttl}s", "started_at": started_at})
        self.id: str = opened["id"]
        self.started_at: str = opened["started_at"]
        self._valid_until: float = sent + opened["valid_for_ms"] / 1000
        self._seq = itertools.count(1)
        self._closed = threading.Event()
        threading.Thread(target=self._renew, args=(ttl / 3,), daemon=True).start()

    def lock(self, key: str) -> int:
        """Waits for the key, and returns its fence."""
        while True:
            body = {"session": self.id, "key": key, "wait": "25s", "seq": next(self._seq)}
            try:
                return int(self._leased("/v1/acquire", body, timeout=30)["fence"])
            except Problem as problem:
                if problem.code != "busy":  # asking again at once keeps our place in the queue
                    raise

    def check(self) -> None:
        """Raises unless, by our own clock, the lease is still running."""
        if time.monotonic() >= self._valid_until:
            raise LockLost("the lease may have run out")

    def close(self) -> None:
        """Releases every lock. If lockd cannot be told, the lease's end does."""
        self._closed.set()
        with contextlib.suppress(Problem):
            call("DELETE", f"/v1/sessions/{self.id}")

    def _leased(self, path: str, body: Json, timeout: float) -> Json:
        # The lease counts from when the call was sent, however late its answer comes.
        sent = time.monotonic()
        answer = call("POST", path, body, timeout)
        self._valid_until = max(self._valid_until, sent + answer["valid_for_ms"] / 1000)
        return answer

    def _renew(self, period: float) -> None:
        while not self._closed.wait(period):
            try:
                self._leased(f"/v1/sessions/{self.id}/renew", {}, timeout=period)
            except Problem as problem:
                if problem.code != "unavailable":
                    self._valid_until = 0
                    return


def do(name: str, ttl: float, work: Callable[[Session], None], attempts: int = 10) -> None:
    """Runs work in a session, and again if it is a deadlock's victim or loses its locks."""
    started_at = None
    for attempt in range(attempts):
        with contextlib.closing(Session(name, ttl, started_at)) as session:
            # The youngest session loses a deadlock, so a retry that keeps its age wins in the end.
            started_at = session.started_at
            try:
                return work(session)
            except (Problem, LockLost) as error:
                if isinstance(error, Problem) and error.code not in ("deadlock", "session_gone"):
                    raise
                print(f"starting over: {error}", file=sys.stderr)
        time.sleep(random.uniform(0, min(1, 0.02 * 2**attempt)))
    raise LockLost(f"gave up after {attempts} attempts")


class Bank:
    """Accounts that remember the highest fence they have seen, and refuse a lower one."""

    def __init__(self, path: str) -> None:
        self._db = sqlite3.connect(path, timeout=30)
        self._db.execute("CREATE TABLE IF NOT EXISTS account (name TEXT PRIMARY KEY, balance INTEGER, fence INTEGER)")

    def read(self, name: str, fence: int) -> int:
        """Returns a balance. Raising the fence now keeps an earlier holder from changing it afterwards."""
        with self._db:
            self._db.execute("INSERT OR IGNORE INTO account VALUES (?, ?, 0)", (name, OPENING_BALANCE))
            self._raise_fence(name, fence)
            return int(self._db.execute("SELECT balance FROM account WHERE name = ?", (name,)).fetchone()[0])

    def write(self, *changes: tuple[str, int, int]) -> None:
        """Sets each (name, fence, balance), or none of them."""
        with self._db:
            for name, fence, balance in changes:
                self._raise_fence(name, fence)
                self._db.execute("UPDATE account SET balance = ? WHERE name = ?", (balance, name))

    def _raise_fence(self, name: str, fence: int) -> None:
        update = "UPDATE account SET fence = :fence WHERE name = :name AND fence <= :fence"
        if self._db.execute(update, {"name": name, "fence": fence}).rowcount == 0:
            raise LockLost(f"fence {fence} on {name} is stale")


def main() -> None:
    parser = argparse.ArgumentParser(description="Move money between two accounts under lockd locks.")
    parser.add_argument("database")
    parser.add_argument("payer")
    parser.add_argument("payee")
    parser.add_argument("amount", type=int)
    parser.add_argument("--ttl", type=float, default=10, help="the lease, in seconds")
    parser.add_argument("--think", type=float, default=0.1, help="seconds of pretended work between the two locks")
    args = parser.parse_args()
    if args.payer == args.payee:
        parser.error("the payer and the payee must differ")
    bank = Bank(args.database)

    def transfer(session: Session) -> None:
        payer_fence = session.lock(f"account/{args.payer}")
        payer = bank.read(args.payer, payer_fence) - args.amount
        time.sleep(args.think)
        payee_fence = session.lock(f"account/{args.payee}")
        payee = bank.read(args.payee, payee_fence) + args.amount
        session.check()
        bank.write((args.payer, payer_fence, payer), (args.payee, payee_fence, payee))
        print(f"{args.payer} has {payer}, {args.payee} has {payee}")

    try:
        do(f"transfer {args.payer} to {args.payee}", args.ttl, transfer)
    except (Problem, LockLost) as error:
        sys.exit(f"transfer.py: {error}")


if __name__ == "__main__":
    main()
