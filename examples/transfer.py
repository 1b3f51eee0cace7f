#!/usr/bin/env python3
"""Moves money between two accounts under lockd locks.

    LOCKD_ADDR=http://127.0.0.1:7400 ./transfer.py bank.db alice bob 10

It locks the payer and then the payee, so two transfers in opposite directions
can deadlock. lockd aborts one of them, which starts over and keeps its age. The
accounts are rows in SQLite, which refuses a write that carries a stale fence.
"""

import argparse
import contextlib
import logging
import sqlite3

import lockd

parser = argparse.ArgumentParser(description="Moves money between two accounts, which start with 100.")
for name in ("database", "payer", "payee"):
    parser.add_argument(name)
parser.add_argument("amount", type=int)
parser.add_argument("--think", type=float, default=0, help="seconds between the two locks")
args = parser.parse_args()


def add(db: sqlite3.Connection, account: str, amount: int, fence: int) -> int:
    db.execute("INSERT OR IGNORE INTO accounts VALUES (?, 100, 0)", (account,))
    update = "UPDATE accounts SET balance = balance + ?, fence = ? WHERE name = ? AND fence <= ?"
    if not db.execute(update, (amount, fence, account, fence)).rowcount:
        raise SystemExit(f"the fence {fence} is stale: {account} has had a later holder")
    return int(db.execute("SELECT balance FROM accounts WHERE name = ?", (account,)).fetchone()[0])


def transfer(s: lockd.Session) -> str:
    payers_fence = s.lock(f"account/{args.payer}")
    s.sleep(args.think)
    payees_fence = s.lock(f"account/{args.payee}")
    with contextlib.closing(sqlite3.connect(args.database)) as db, db:
        db.execute("CREATE TABLE IF NOT EXISTS accounts (name TEXT PRIMARY KEY, balance INTEGER, fence INTEGER)")
        payer_has = add(db, args.payer, -args.amount, payers_fence)
        payee_has = add(db, args.payee, args.amount, payees_fence)
    return f"{args.payer} has {payer_has}, {args.payee} has {payee_has}"


logging.basicConfig(format="%(message)s")  # shows each rerun
with lockd.Client() as c:
    print(c.do(transfer, name="transfer"))
