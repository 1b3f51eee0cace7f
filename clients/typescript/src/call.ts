import { onAbort } from "./abort.js";
import { bytesOf } from "./claims.js";
import type { Connection } from "./connection.js";
import { closed } from "./errors.js";
import type { Lease } from "./lease.js";
import type { Spec } from "./options.js";
import { PROCESS } from "./site.js";
import {
  type Await,
  BRIEF,
  type Claim,
  EARLY,
  integer,
  LONG_POLL,
  nanoseconds,
  NO_SESSION,
  Op,
  type SessionId,
} from "./wire.js";

const NO_CLAIMS: readonly Claim[] = [];
// Upper bounds on a call's size in a message, without its claims and labels, and on that of a label.
const CALL_BYTES = 3 << 10;
const LABEL_BYTES = 520;

/**
 * One operation on a session, sent as often as it takes to get an answer. Until it is retired it is in exactly one
 * place: the stream's queue, pending or delayed calls, or its lease's deferred acquire.
 */
export class Call {
  /** How much longer it may wait at the node, in milliseconds. */
  wait = 0;
  site = "";
  declared: Await | null = null;

  // Of the last sending.
  id = 0;
  sentAs: SessionId | undefined;
  sentAt = 0;
  /** The outcome of some sending will never be known. */
  uncertain = false;

  /** The caller has its result. A release or a close goes on after that. No other call is sent again. */
  settled = false;
  /** The home has this close, which stays pending until its backups do. */
  taken = false;
  #succeeded: ((fence: number) => void) | undefined;
  #failed: ((error: unknown) => void) | undefined;
  #holding = false;
  #unlisten: (() => void) | undefined;

  constructor(
    readonly lease: Lease,
    readonly op: Op,
    readonly claims = NO_CLAIMS,
  ) {}

  /** Reports whether the call opens its session, if that is not open. */
  get opens(): boolean {
    return this.op === Op.open || this.op === Op.acquire;
  }

  get wanted(): boolean {
    return this.op === Op.release || this.op === Op.close || (!this.settled && !this.lease.error);
  }

  /** Asks to be told of the result. */
  listen(succeeded: (fence: number) => void, failed: (error: unknown) => void): void {
    this.#succeeded = succeeded;
    this.#failed = failed;
  }

  /** Returns the call's fence, or gives the call up when the signal aborts. The process stays alive for it. */
  result(signal?: AbortSignal): Promise<number> {
    return new Promise((resolve, reject) => this.#keepAlive(resolve, reject, signal));
  }

  /** Waits until the call is over, however it ends. */
  done(signal?: AbortSignal): Promise<unknown> {
    return new Promise((resolve) => this.#keepAlive(resolve, resolve, signal));
  }

  #keepAlive(succeeded: (fence: number) => void, failed: (error: unknown) => void, signal?: AbortSignal): void {
    if (this.settled) {
      failed(closed); // only a closed client refuses a call at once
      return;
    }
    this.listen(succeeded, failed);
    this.#holding = true;
    this.lease.stream.hold();
    this.#unlisten = signal && onAbort(signal, () => this.lease.cancel(this, signal.reason));
  }

  succeed(fence = 0): void {
    if (this.#settle()) this.#succeeded?.(fence);
  }

  fail(error: unknown): void {
    if (this.#settle()) this.#failed?.(error);
  }

  #settle(): boolean {
    if (this.settled) return false;
    this.settled = true;
    if (this.#holding) this.lease.stream.letGo();
    this.#unlisten?.();
    return true;
  }

  bytes(): number {
    const labels = this.opens ? Object.keys(this.lease.spec.labels).length : 0;
    return CALL_BYTES + bytesOf(this.claims) + labels * LABEL_BYTES;
  }

  /** Returns the call as it goes on the wire this time. Each sending has a new id and a new sequence number. */
  record(id: number, connection: Connection, time: number): unknown[] {
    const { lease } = this;
    const opening = this.opens && !lease.opened;
    const session = opening ? lease.drawId(connection.origin) : lease.id;
    if (this.op === Op.acquire && this.id !== 0) this.wait = Math.max(0, this.wait - (time - this.sentAt));
    this.id = id;
    this.sentAs = session;
    this.sentAt = time;

    const record: unknown[] = [integer(id), this.op === Op.open && !opening ? Op.renew : this.op, session];
    if (this.op === Op.close) {
      record.push(null, 0, NO_CLAIMS, 0, 0, lease.tenant.managed ? BRIEF | EARLY : BRIEF);
      return record;
    }
    const seq = this.claims.length > 0 ? integer(++lease.seq) : 0;
    const wait = nanoseconds(Math.min(this.wait, LONG_POLL));
    record.push(opening ? openRecord(lease.spec) : null, seq, this.claims, wait, 0, BRIEF, "", "", this.declared);
    connection.appendText(record, this.site);
    if (opening) connection.appendText(record, PROCESS);
    return record;
  }
}

function openRecord(spec: Spec): unknown[] {
  const record = [
    spec.name,
    nanoseconds(spec.ttl),
    integer(spec.priority),
    spec.labels,
    spec.releaseOnDeadlock,
    nanoseconds(spec.startedAt),
  ];
  if (!spec.durable && !spec.parent && !spec.serves && !spec.atLeast && !spec.atMost) return record;
  const { durable, parent = NO_SESSION, serves, atLeast, atMost } = spec;
  return [...record, durable, parent, serves, nanoseconds(atLeast), nanoseconds(atMost)];
}
