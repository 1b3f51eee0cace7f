import { Call } from "./call.js";
import { closed, DeadlockError, errorOf, type LockdError } from "./errors.js";
import { Holds } from "./holds.js";
import type { Spec } from "./options.js";
import { newNonce } from "./random.js";
import type { Stream } from "./stream.js";
import { now } from "./time.js";
import { type Claim, Mode, Op, type SessionId } from "./wire.js";

/** A cluster that has lost sessions grants nothing for a minute, in which a client must hear of it. */
const MAX_RENEWAL_GAP = 20_000;
// A lease is cut short by a twentieth, up to MAX_LEEWAY, to leave time to stop; and by DRIFT, which is twice what
// two clocks under NTP can differ in rate.
const MAX_LEEWAY = 250;
const DRIFT = 1 / 500;

/** The work that relies on a lease. */
export interface Tenant {
  /** It closes the session itself, when its function has returned. */
  readonly managed: boolean;
  /** Is called once, when the locks can no longer be counted on. */
  leaseEnded(error: LockdError): void;
  /** Is called when a deadlock has aborted the session, as its victim or with it. */
  lostDeadlock(error: DeadlockError): void;
}

const NO_TENANT: Tenant = { managed: false, leaseEnded: () => undefined, lostDeadlock: () => undefined };

/** A session as the cluster knows it: its id, its holds, its calls, and until when it can be counted on. */
export class Lease {
  /** Drawn at the first sending. */
  id: SessionId | undefined;
  /** Where the parent lives, if its home has said that it moved. */
  parentOrigin = 0;
  /** The home has answered. No call may open the session again, or one that expired would come back without its holds. */
  opened = false;
  seq = 0;
  holds = new Holds();

  acquiring: Call | undefined;
  /** A release is repeated under a new number, and could then free a later hold. So an acquire waits for them all. */
  #deferred = false;
  #releasing: Set<Call> | undefined;
  #renewing = false;
  #opening: Set<Call> | undefined;

  /** 0 until the first answer. */
  deadline = 0;
  #renewAt: number;
  /** The deadline is the one that `atMost` sets. */
  #last = false;

  /** Why the session can only release and close. */
  aborted: LockdError | undefined;
  /** Why it ended. */
  error: LockdError | undefined;
  /** Some call has thrown that. */
  reported = false;
  /** The cluster needs to hear no more of it. */
  closed = false;

  constructor(
    readonly stream: Stream,
    readonly spec: Spec,
    readonly tenant: Tenant,
  ) {
    this.#renewAt = now() + this.#renewalGap;
    stream.add(this, this.#renewAt);
  }

  get #renewalGap(): number {
    return Math.min(this.spec.ttl / 3, MAX_RENEWAL_GAP);
  }

  get isOpen(): boolean {
    return this.opened && !this.error;
  }

  drawId(origin: number): SessionId {
    this.id ??= [this.parentOrigin || (this.spec.parent?.[0] ?? origin), newNonce()];
    return this.id;
  }

  /** Opens the session or, if it is open, renews it. */
  async open(signal?: AbortSignal): Promise<void> {
    this.#checkUsable(signal);
    const call = new Call(this, Op.open);
    const result = call.result(signal);
    (this.#opening ??= new Set()).add(call);
    this.stream.send(call);
    await result;
  }

  acquire(claims: readonly Claim[], wait: number, site: string, signal?: AbortSignal): Promise<number> {
    this.#checkUsable(signal);
    if (this.acquiring) {
      const detail = "the session is in another acquire: give all the keys to one lock(), or each task its own do()";
      throw errorOf({ code: "already_waiting", detail });
    }
    const call = new Call(this, Op.acquire, claims);
    call.wait = wait;
    call.site = site;
    const result = call.result(signal);
    this.acquiring = call;
    this.#deferred = !!this.#releasing?.size;
    if (!this.#deferred) this.stream.send(call);
    return result;
  }

  #checkUsable(signal?: AbortSignal): void {
    if (this.deadline !== 0) this.expire(now());
    if (this.error) throw this.error;
    signal?.throwIfAborted();
  }

  /** Gives up each claim's key, but for what the claim keeps. */
  async release(keep: readonly Claim[]): Promise<void> {
    this.expire(now());
    const claims = keep.filter((claim) => this.holds.give(claim));
    if (claims.length > 0 && !this.closed) {
      this.#overtakeAcquire(claims);
      const call = this.#startRelease(claims);
      if (!this.error) await call.result();
    }
    if (!this.error || this.error === closed) return;
    this.reported = true;
    throw this.error;
  }

  /** A release of a key that is being acquired would free that grant too, so the acquire is made again after it. */
  #overtakeAcquire(released: readonly Claim[]): void {
    const call = this.acquiring;
    if (!call || this.#deferred) return;
    const keys = new Set(released.map(([key]) => key));
    if (!call.claims.some(([key]) => keys.has(key))) return;
    this.stream.recall(call);
    call.uncertain = this.#deferred = true;
  }

  #startRelease(claims: readonly Claim[]): Call {
    const call = new Call(this, Op.release, claims);
    (this.#releasing ??= new Set()).add(call);
    this.stream.send(call);
    return call;
  }

  /**
   * Fails a call whose outcome is unknown. An acquire is undone: releasing what it asked for ends its wait or frees
   * its grant, whichever there is, and makes any copy that is still on its way stale.
   */
  cancel(call: Call, error: unknown): void {
    if (call === this.acquiring) {
      this.acquiring = undefined;
      this.#deferred = false;
      if (call.sentAs && call.sentAs === this.id && !this.closed) {
        const undo = call.claims
          .filter((claim) => !this.holds.covers(claim))
          .map(([key]) => this.holds.get(key))
          .filter(([, mode]) => mode !== Mode.exclusive);
        if (undo.length > 0) this.#startRelease(undo);
      }
    }
    call.fail(error);
  }

  /** Notes that a call will not be sent again, and gives its caller the result. */
  retire(call: Call, result: LockdError | number = 0): void {
    if (call === this.acquiring) {
      this.acquiring = undefined;
      this.#deferred = false;
    } else if (call.op === Op.renew) {
      this.#renewing = false;
    } else if (call.op === Op.release) {
      this.#releasing?.delete(call);
      if (this.acquiring && this.#deferred && !this.#releasing?.size) {
        this.#deferred = false;
        this.stream.send(this.acquiring);
      }
    } else {
      this.#opening?.delete(call);
    }
    if (typeof result === "number") call.succeed(result);
    else call.fail(result);
  }

  /** Counts the lease that an answer promises from when its call was sent. */
  extend(sentAt: number, waited: number, ttl: number, time: number): void {
    if (ttl > 0 && !this.error && !this.aborted) {
      const deadline = sentAt + waited + ttl - Math.min(this.spec.ttl / 20, MAX_LEEWAY) - (waited + ttl) * DRIFT;
      this.#last ||= ttl < this.spec.ttl - 1;
      // A first lease with no time left to renew it is not worth starting.
      if (deadline > this.deadline && (this.deadline !== 0 || deadline - time > ttl / 4 || this.#last)) {
        this.deadline = deadline;
        this.#renewAt = sentAt + waited + this.#renewalGap;
        this.stream.tendBy(Math.min(this.#renewAt, deadline));
      }
    }
    this.expire(time);
  }

  /** Ends the session if its deadline has passed. */
  expire(time: number): void {
    if (this.deadline === 0 || time < this.deadline || this.error) return;
    const why = this.#last
      ? "the session has reached its atMost"
      : "the lease was not renewed in time, because the event loop was blocked or no node answered";
    this.end(this.aborted ?? errorOf({ code: "session_gone", detail: `${why}: stop the work that its locks protect` }));
  }

  /** Renews or ends the session if that is due, and returns when to tend it next. */
  tend(time: number): number {
    this.expire(time);
    if (this.error) return Infinity;
    if (time >= this.#renewAt) {
      this.#renewAt = time + this.#renewalGap;
      if (this.opened && !this.#renewing) {
        this.#renewing = true;
        this.stream.send(new Call(this, Op.renew));
      }
    }
    return Math.min(this.#renewAt, this.deadline || Infinity);
  }

  /**
   * Notes that the session was aborted. A victim that keeps its holds goes on until its deadline, so that it can
   * undo its work under them. An operator wants the work stopped, and may have freed the holds already.
   */
  abort(error: LockdError): void {
    this.aborted ??= error;
    const victim = error instanceof DeadlockError;
    if (victim && this.spec.releaseOnDeadlock) this.deadline = Math.min(this.deadline, now());
    if (!victim || this.spec.releaseOnDeadlock || this.deadline === 0) this.end(error);
  }

  /** Stops the renewals and tells the work. It releases nothing that the work knows of, since that may still run. */
  end(error: LockdError): void {
    if (this.error) return;
    this.error = error;
    this.reported = this.acquiring !== undefined || !!this.#releasing?.size;
    if (!this.tenant.managed) this.stream.remove(this); // a `do` has yet to close its own
    if (this.#releasing) for (const call of this.#releasing) call.fail(error);
    if (this.#opening) for (const call of this.#opening) call.fail(error);
    if (this.acquiring) this.cancel(this.acquiring, error);
    this.tenant.leaseEnded(error);
  }

  /** Ends the session, and returns the call that gives up its holds, if one is needed. */
  close(): Call | undefined {
    this.stream.remove(this);
    if (this.closed) return undefined;
    this.closed = true;
    this.end(closed);
    if (!this.id) return undefined;
    const call = new Call(this, Op.close);
    this.stream.send(call);
    return call;
  }

  /** Closes the session in the cluster, unknown to the work. The next acquire opens another. */
  startOver(): void {
    const former = new Lease(this.stream, this.spec, NO_TENANT);
    former.id = this.id;
    former.close();
    this.id = undefined;
    this.opened = false;
    this.deadline = this.parentOrigin = 0;
    this.holds = new Holds();
  }
}
