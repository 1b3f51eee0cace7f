// The records of the client stream, which docs/api.md describes.
import { Decoder, Encoder } from "@msgpack/msgpack";
import type { Problem } from "./errors.js";

export const STREAM_PATH = "/v1/stream";
export const STREAM_PROTOCOL = "lockd.v2";
export const MAX_MESSAGE_BYTES = 2 << 20;
export const MAX_TEXT_NUMBER = 1024;
/** How long one sending of an acquire or of a declared wait stays at the node, in milliseconds. */
export const LONG_POLL = 25_000;

export const Op = { open: 1, renew: 2, close: 3, acquire: 4, release: 5, await: 8 } as const;
export type Op = (typeof Op)[keyof typeof Op];

export const Mode = { none: 0, shared: 1, exclusive: 2, permit: 3 } as const;
export type Mode = (typeof Mode)[keyof typeof Mode];

export const AwaitKind = { checkout: 1, pool: 2, statement: 3 } as const;

// The flags of a call.
export const BRIEF = 1;
export const EARLY = 32;

export const NOTICE_LEAVING = 1;
export const NOTICE_ROLE = 2;
export const ROLE_PREFERRED = 2;
/** The `what` of a wait for work in the same process. */
export const WHAT_AWAIT = "Await";
/** The same, for a `do` inside work that has a connection but had no session to be its parent. */
export const WHAT_DO = "Do";

export type SessionId = readonly [origin: number, nonce: bigint];
/** In a release, the mode and the count are what to keep. */
export type Claim = readonly [key: string, mode: Mode, limit: number, count: number];
export type Await = readonly [
  call: string,
  uncertain: boolean,
  what: string,
  kind?: number,
  pool?: string,
  limit?: number,
  connection?: string,
];
/** The nonce of `session` is rounded. Only its origin is of use. */
export type Answer = readonly [
  id: number,
  problem: object | null,
  session: readonly [origin: number],
  fence: number,
  waited: number,
  ttl: number,
  holds?: unknown,
  released?: unknown,
  info?: unknown,
  provisional?: boolean,
];
type Notice = readonly [kind: number, role?: number];
export type Message = readonly [origin: number, answers?: Answer[] | null, notices?: Notice[] | null];

export const NO_SESSION: SessionId = [0, 0n];

export function formatId([origin, nonce]: SessionId): string {
  return `${origin.toString(16)}-${nonce.toString(16).padStart(16, "0")}`;
}

export function parseId(text: string): SessionId | undefined {
  const [, origin, nonce] = /^([0-9a-f]{1,8})-([0-9a-f]{16})$/i.exec(text) ?? [];
  return origin && nonce ? [parseInt(origin, 16), BigInt(`0x${nonce}`)] : undefined;
}

/** The encoder writes a number beyond 32 bits as a float, which a node refuses. */
export function integer(n: number): number | bigint {
  return Math.abs(n) < 2 ** 31 ? n : BigInt(n);
}

export function nanoseconds(ms: number): number | bigint {
  return integer(Math.ceil(ms * 1e6));
}

const encoder = new Encoder({ useBigInt64: true });
const decoder = new Decoder();

/** Returns a message, which is good until the next is encoded. */
export function encode(calls: readonly unknown[]): Uint8Array {
  return encoder.encodeSharedRef([calls]);
}

export function decode(message: Uint8Array): Message {
  return decoder.decode(message) as Message;
}

/** Reads the problem of an answer, whose fields have the names that Go gives them. */
export function problemOf(fields: object): Problem {
  return renamed(fields) as Problem;
}

function renamed(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(renamed);
  if (typeof value !== "object" || value === null) return value ?? undefined;
  return Object.fromEntries(
    Object.entries(value).map(([name, field]) => [
      name.replace(/^[A-Z]+/, (capitals) => capitals.toLowerCase()),
      name === "Labels" ? field : renamed(field),
    ]),
  );
}
