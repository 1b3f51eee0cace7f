import { claimsOf, keeping, type Lock, releasesOf } from "./claims.js";
import { currentWork, runAs } from "./context.js";
import { BusyError, closed, invalid } from "./errors.js";
import type { Habit } from "./habit.js";
import { checkDuration, checkOptions, shown } from "./input.js";
import type { Lease } from "./lease.js";
import { NestedWork } from "./nesting.js";
import { marked } from "./probe.js";
import { newCallId } from "./random.js";
import { waitForCall } from "./remote.js";
import { callerSite } from "./site.js";
import { now } from "./time.js";
import { Wait } from "./wait.js";
import { type Claim, formatId, Mode } from "./wire.js";
import type { Work } from "./work.js";

/** One key, or several that are granted all or none. */
export type Locks = Lock | Iterable<Lock>;

export interface LockOptions {
  /** For how many milliseconds to wait before failing with BusyError. The default is for ever, and 0 only tries. */
  wait?: number | undefined;
  /** Ends the wait with the signal's reason. */
  signal?: AbortSignal | undefined;
}

/** Locks that `await using` releases. */
export interface Hold extends AsyncDisposable {
  readonly fence: number;
  /** Calling it again is harmless. */
  release(): Promise<void>;
}

const LOCK_OPTIONS = ["wait", "signal"];

/** One thread of work. It acquires one request at a time, and its locks exclude only other sessions. */
export class Session implements AsyncDisposable {
  readonly #work: Work;
  readonly #lease: Lease;
  /** Of a `do` that no other work has started. */
  readonly #habit: Habit | undefined;
  #locks = 0;
  /** How many calls of `run` are going on. */
  #runs = 0;
  #givenOut = false;

  /** @internal */
  constructor(work: Work, lease: Lease, habit?: Habit) {
    this.#habit = habit;
    this.#work = work;
    this.#lease = lease;
  }

  /**
   * Aborts when the work must stop: before its lease can have run out, and when it is closed, aborted or cancelled.
   * Reading it reads the clock, so it is right even just after the event loop was blocked.
   */
  get signal(): AbortSignal {
    return this.#work.signal;
  }

  /** Throws why the work must stop, if it must. */
  check(): void {
    this.#lease.expire(now());
    if (!this.#work.stopped) return;
    this.#lease.reported = true;
    throw this.#work.stopped.reason;
  }

  /** For how many more milliseconds its locks are sure to be held. It is 0 in a `do` that has not locked yet. */
  get remaining(): number {
    return this.#lease.closed ? 0 : Math.max(0, this.#lease.deadline - now());
  }

  /**
   * Waits until the session holds the locks, and returns the fence. After any failure it holds what it held before.
   * Each `lock` pairs with one `unlock`, and the last frees the key.
   */
  lock(locks: Locks, options?: LockOptions): Promise<number> {
    if (++this.#locks > 1) this.#habit?.broken();
    const key = typeof locks === "string" ? locks : undefined;
    let site = key === undefined ? undefined : this.#habit?.guess(key);
    if (site === undefined) {
      // eslint-disable-next-line @typescript-eslint/unbound-method -- it only says where the site starts
      site = callerSite(this.lock);
      if (key !== undefined) this.#habit?.note(key, site);
    }
    return this.lockAt(site, locks, options);
  }

  /** Returns the fence, or nothing if the session would have to wait. */
  async tryLock(locks: Locks): Promise<number | undefined> {
    try {
      return await this.lock(locks, { wait: 0 });
    } catch (error) {
      if (error instanceof BusyError) return undefined;
      throw error;
    }
  }

  /** Is `lock` for `await using`, which unlocks at the end of its block. */
  async hold(locks: Locks, options?: LockOptions): Promise<Hold> {
    const asked = typeof locks === "object" && Symbol.iterator in locks ? [...locks] : locks;
    const fence = await this.lock(asked, options);
    let released: Promise<void> | undefined;
    const release = (): Promise<void> => (released ??= this.unlock(claimsOf(asked).map(([key]) => key)));
    return { fence, release, [Symbol.asyncDispose]: release };
  }

  /** @internal */
  lockAt(site: string, locks: Locks, options?: LockOptions): Promise<number> {
    try {
      const claims = claimsOf(locks);
      if (options !== undefined) checkOptions(options, LOCK_OPTIONS);
      const wait = checkDuration("wait", options?.wait ?? Infinity, 0, Infinity);
      return this.#acquire(claims, wait, site, options?.signal);
    } catch (error) {
      // eslint-disable-next-line @typescript-eslint/prefer-promise-reject-errors -- a signal's reason can be anything
      return Promise.reject(error);
    }
  }

  #acquire(claims: Claim[], wait: number, site: string, signal: AbortSignal | undefined): Promise<number> {
    const work = this.#work;
    const lease = this.#lease;
    const send = (left: number): Promise<number> => {
      if (work.stopped || lease.deadline !== 0) this.check();
      return lease.acquire(claims, left, site, signal);
    };
    if (work.children > 0 && wait > 0) this.#refuseWaitForInner(claims);
    if (work instanceof NestedWork) return work.acquire(claims, wait, send);

    // A session that is no child of the work that opened it is still waited for by that work.
    const caller = lease.spec.serves && wait > 0 ? currentWork() : undefined;
    if (!caller || caller === work) return send(wait);
    const result = send(wait);
    const call = lease.acquiring;
    const cancel = (reason: unknown): void => call && lease.cancel(call, reason);
    return waitForCall(caller, { id: lease.spec.serves, what: "an acquire in another session", site, cancel }, result);
  }

  /** An inner `do` cannot end before an acquire that it awaits does, and lockd cannot see so. */
  #refuseWaitForInner(claims: readonly Claim[]): void {
    const inner = currentWork()?.speaker();
    const family = inner ? [inner, ...inner.ancestors()] : [];
    for (const work of family.slice(0, Math.max(0, family.indexOf(this.#work)))) {
      const claim = claims.find((claim) => work.lease?.holds.blocks(claim) && !this.#lease.holds.covers(claim));
      if (!claim) continue;
      const why = "is held by the do() that this outer session is used in: lock with the inner session";
      throw invalid("key", `${shown(claim[0])} ${why}`);
    }
  }

  /** Pairs with one `lock` of each key, and frees a key that has none left. A key that is not held is no error. */
  async unlock(...keys: (string | readonly string[])[]): Promise<void> {
    await this.#lease.release(releasesOf(keys));
  }

  /** Turns one exclusive `lock` of the key into a shared one, with the same fence. */
  async downgrade(key: string): Promise<void> {
    await this.#lease.release([keeping(key, Mode.shared)]);
  }

  /** Gives back all but `count` of the session's permits of the pool. */
  async keepPermits(key: string, count: number): Promise<void> {
    await this.#lease.release([keeping(key, Mode.permit, count)]);
  }

  /** Returns the session's id, which another process can name as its `parent`. It opens the session if it must. */
  async id(): Promise<string> {
    const id = await this.#openedId();
    if (this.#work.managed && !this.#givenOut && !this.#work.ended) {
      // Nobody serves this wait. Its poll is answered if a child in another process makes this session a victim.
      const record = [newCallId(), true, "any process that joins it"] as const;
      new Wait(this.#work, { declare: () => (this.#work.ended ? [] : [record]) });
    }
    this.#givenOut = true;
    return id;
  }

  /** Returns "lockd:" and the id. As a PostgreSQL connection's `application_name`, it makes its waits this session's. */
  async tag(): Promise<string> {
    return `lockd:${await this.#openedId()}`;
  }

  async #openedId(): Promise<string> {
    this.#work.mayLoseUnheard = true;
    if (this.#work instanceof NestedWork) this.#work.pinned = true;
    if (!this.#lease.opened) await this.#work.open();
    if (!this.#lease.id) throw this.#lease.error ?? closed;
    return formatId(this.#lease.id);
  }

  /**
   * Runs `body` as the work of a session that was opened by `Client.session`. lockd then sees the session wait for
   * the helpers, calls and connections that `body` awaits, as it does in a `do`.
   */
  async run<T>(body: (session: Session) => T): Promise<Awaited<T>> {
    const work = this.#work;
    if (work.managed) return await body(this);
    this.#runs++;
    work.ended = false;
    try {
      return await marked(work, runAs(work, body, this));
    } finally {
      work.ended = --this.#runs === 0;
    }
  }

  /** Ends the session and releases its locks. Closing again, or after a loss, is harmless. */
  async close(): Promise<void> {
    const lost = this.#lease.error;
    const closing = this.#lease.close();
    if (!lost) await closing?.done();
  }

  /** Closes the session, and throws if it was lost unnoticed, since the block may then have run unprotected. */
  async [Symbol.asyncDispose](): Promise<void> {
    this.#lease.expire(now());
    const lost = this.#lease.error;
    await this.close();
    if (lost && lost !== closed && !this.#lease.reported) throw lost;
  }
}
