// What the tests share. internal/testrig/nodejs starts the node that LOCKD_ADDR names.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { createInterface } from "node:readline";
import type { TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Client } from "lockd";

export { sleep };

assert(process.env.LOCKD_ADDR, "set LOCKD_ADDR to the address of a node");
export const c = new Client();

export function newKey(): string {
  return `key/${randomUUID()}`;
}

interface Party {
  session: string;
  name: string;
  site?: string;
  borrowed?: boolean;
  labels?: Record<string, string>;
}

export async function get<T>(path: string): Promise<T> {
  return (await (await fetch(`${c.addrs[0] ?? ""}${path}`)).json()) as T;
}

export async function lockOf(key: string): Promise<{ holders: Party[]; waiters: Party[] }> {
  const { locks } = await get<{ locks: { holders?: Party[]; waiters?: Party[] }[] }>(`/v1/locks?key=${key}`);
  return { holders: locks[0]?.holders ?? [], waiters: locks[0]?.waiters ?? [] };
}

/** Reports whether the holder of a key has declared any wait. */
export async function holderWaits(key: string): Promise<boolean> {
  const { holders } = await lockOf(key);
  const { awaits = [] } = await get<{ awaits?: unknown[] }>(`/v1/sessions/${holders[0]?.session ?? ""}`);
  return awaits.length > 0;
}

export interface Incident {
  victim: string;
  cycle: { key: string; name: string; mode: string; via?: string; site?: string; held_site?: string }[];
}

export async function incidentsOn(key: string): Promise<Incident[]> {
  const { deadlocks } = await get<{ deadlocks: Incident[] }>("/v1/deadlocks?limit=1000");
  return deadlocks.filter(({ cycle }) => cycle.some((step) => step.key === key));
}

export async function until(what: string, done: () => Promise<boolean> | boolean): Promise<void> {
  for (const began = Date.now(); !(await done());) {
    assert(Date.now() - began < 30_000, `gave up waiting until ${what}`);
    await sleep(10);
  }
}

export function untilWaitedFor(key: string): Promise<void> {
  return until(`${key} has a waiter`, async () => (await lockOf(key)).waiters.length > 0);
}

export function untilFree(key: string): Promise<void> {
  return until(`${key} is free`, async () => (await lockOf(key)).holders.length === 0);
}

/** A promise that is resolved from outside. */
export function latch(): Promise<void> & { open: () => void } {
  let open = (): void => undefined;
  return Object.assign(new Promise<void>((resolve) => (open = resolve)), { open });
}

/** Returns a function whose callers all wait until so many have come. */
export function barrier(size: number): () => Promise<void> {
  const full = latch();
  return () => {
    if (--size === 0) full.open();
    return full;
  };
}

export type Handler = (request: IncomingMessage, response: ServerResponse) => unknown;

/** Serves on loopback until the test ends, and returns the URL. */
export async function serve(t: TestContext, handler: Handler): Promise<string> {
  const server = createServer(handler);
  t.after(() => server.close().closeAllConnections());
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

export interface Program {
  line(): Promise<string | undefined>;
  kill(signal: NodeJS.Signals): void;
  /** Its exit code, or the signal that ended it. */
  exit: Promise<unknown>;
}

/** Runs some code in a process of its own, with a client called `c`. */
export function program(t: TestContext, code: string): Program {
  const source = `import { Client } from "lockd"; const c = new Client(); ${code}`;
  const child = spawn(process.execPath, ["--input-type=module", "-e", source], {
    cwd: new URL("..", import.meta.url),
    stdio: ["ignore", "pipe", "inherit"],
  });
  t.after(() => child.kill("SIGKILL"));
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  return {
    line: async () => (await lines.next()).value as string | undefined,
    kill: (signal) => child.kill(signal),
    exit: once(child, "exit").then(([code, signal]: unknown[]) => code ?? signal),
  };
}
