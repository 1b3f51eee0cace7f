/// <reference lib="esnext.disposable" preserve="true" />
export { type Lock, permits, shared } from "./claims.js";
export { Client } from "./client.js";
export { detached } from "./context.js";
export {
  AbortedError,
  BusyError,
  ClosedError,
  DeadlockError,
  type Holder,
  type Incident,
  InvalidError,
  LockdError,
  SessionGoneError,
  type Step,
  UnavailableError,
} from "./errors.js";
export type { Leader, Term } from "./leader.js";
export type { ClientOptions } from "./nodes.js";
export type { SessionOptions } from "./options.js";
export { call, waiting } from "./remote.js";
export type { Hold, LockOptions, Locks, Session } from "./session.js";
