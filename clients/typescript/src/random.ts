import { randomFillSync } from "node:crypto";

// Asking the system for each id would cost more than the rest of a lock.
const pool = Buffer.alloc(4096);
let used = pool.length;

/** Returns where in the pool so many fresh bytes start. */
function draw(bytes: number): number {
  if (used + bytes > pool.length) {
    randomFillSync(pool);
    used = 0;
  }
  used += bytes;
  return used - bytes;
}

export function newNonce(): bigint {
  return pool.readBigUInt64LE(draw(8));
}

export function newCallId(): string {
  const start = draw(16);
  return pool.toString("hex", start, start + 16);
}

export function isCallId(text: unknown): text is string {
  return typeof text === "string" && /^[0-9a-f]{32}$/.test(text);
}
