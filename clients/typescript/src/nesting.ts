import { releasesOf } from "./claims.js";
import { AbortedError, closed } from "./errors.js";
import type { Lease } from "./lease.js";
import type { Awaiters, Looker } from "./probe.js";
import { newCallId } from "./random.js";
import { now } from "./time.js";
import type { Subject } from "./wait.js";
import { type Await, type Claim, WHAT_AWAIT, WHAT_DO } from "./wire.js";
import { Work } from "./work.js";

/** An acquire that has lasted this many milliseconds is waiting, and not merely on its way. */
const WAITING_AFTER = 20;

/**
 * A `do` that other work has started. While that work awaits it, it is a child, and borrows. Otherwise it is a
 * stranger that its starter may be waiting for.
 *
 * That can change: the starter may await it only later, or give up on it at a time-out. A session that holds
 * nothing is then opened again in its new place. For any other, `do` runs the function again.
 */
export class Nesting implements Subject {
  /** What it serves, unless it is a child or serves its starter's caller. */
  readonly id = newCallId();
  #attempt: NestedWork | undefined;
  #cancelled: { readonly reason: unknown } | undefined;

  constructor(
    readonly outer: Work,
    readonly probe: Looker,
  ) {}

  /** Work that floats has no frames of its starter, but those of its own acquire. */
  get site(): string | undefined {
    return this.#attempt?.lease.acquiring?.site;
  }

  newAttempt(): NestedWork {
    if (this.#cancelled) throw this.#cancelled.reason;
    this.#attempt = new NestedWork(this);
    return this.#attempt;
  }

  declare(certain: boolean, awaiters: Awaiters): Await[] {
    const work = this.#attempt;
    if (!work?.lease.id || work.lease.error || work.review(awaiters) || work.lease.spec.serves !== this.id) return [];
    return [[this.id, !certain, certain && this.outer.speaker()?.checkouts ? WHAT_DO : WHAT_AWAIT]];
  }

  cancel(reason: unknown): void {
    this.#cancelled = { reason };
    this.#attempt?.stop(reason);
  }
}

/** One run of the function of a nested `do`. */
export class NestedWork extends Work {
  declare lease: Lease;
  /** What an acquire has failed with, because the session is in the wrong place. */
  misplaced: AbortedError | undefined;
  /** The session's id is known, or it has held something, so that it cannot be opened again. */
  pinned = false;
  #nesting: Nesting | undefined;

  constructor(nesting: Nesting) {
    super(nesting.outer, true);
    this.#nesting = nesting;
  }

  override leave(): void {
    super.leave();
    this.#nesting = undefined;
  }

  override async open(): Promise<void> {
    this.pinned = true;
    await this.#place();
    await this.lease.open();
  }

  /** Takes the claims by `send`, which is given how long it may still wait. */
  async acquire(claims: readonly Claim[], wait: number, send: (wait: number) => Promise<number>): Promise<number> {
    const until = now() + wait;
    for (let moved = false; ; moved = true) {
      if (moved) this.#startOver();
      await this.#place();
      let fence: number;
      try {
        fence = await send(wait && Math.max(until - now(), 1));
      } catch (error) {
        if (error === this.misplaced && !this.pinned) continue;
        throw error;
      }
      // A borrowed key is handed over only at a moment at which its lenders are suspended.
      const lender = this.ancestors().findLast((ancestor) => blocks(ancestor, claims));
      if (!lender || (await this.#nesting?.probe.lookFor(lender))?.all.has(lender)) {
        this.pinned = true;
        return fence;
      }
      if (this.pinned) {
        await this.lease.release(releasesOf(claims.map(([key]) => key)));
        throw this.#misplace();
      }
    }
  }

  #startOver(): void {
    this.misplaced = undefined;
    this.lease.startOver();
  }

  /** Chooses what the session is opened as, if it has not been sent yet. */
  async #place(): Promise<void> {
    if (!this.#nesting || !this.#isUnsent()) return;
    const { probe, id } = this.#nesting;
    const { lease } = this;
    const starter = this.outer?.going();
    const asked = starter?.speaker() ?? (starter?.managed ? starter : undefined);
    const awaiters = asked && (await probe.lookFor(asked));
    if (!this.#isUnsent()) return;
    for (const work of awaiters?.all ?? []) {
      if (!work.managed || !work.lease) continue;
      if (work.lease.error && work.lease.error !== closed) throw work.lease.error;
      // A session that is not open cannot pass these on itself.
      lease.spec.startedAt = Math.min(lease.spec.startedAt, work.lease.spec.startedAt);
      lease.spec.priority ||= work.lease.spec.priority;
    }
    const parent = awaiters && this.#parentAmong(awaiters);
    const servesCaller = asked?.serves && asked.checkouts === 0 && awaiters?.all.has(asked);
    this.setParent(parent);
    lease.spec.parent = parent?.lease?.id;
    lease.spec.serves = parent ? "" : servesCaller ? asked.serves : id;
  }

  #isUnsent(): boolean {
    return !this.lease.id && !this.lease.acquiring && !this.lease.error;
  }

  /** A child can borrow from all its ancestors, so they must all be waiting. */
  #parentAmong(awaiters: Awaiters): Work | undefined {
    const nearest = this.outer?.speaker();
    if (!nearest?.lease?.isOpen || !nearest.lends || !nearest.lease.stream.nodes.isLike(this.lease.stream.nodes)) {
      return undefined;
    }
    return [nearest, ...nearest.ancestors()].every((work) => awaiters.all.has(work)) ? nearest : undefined;
  }

  /** Acts if the session is in the wrong place, and reports whether it is. */
  review(awaiters: Awaiters): boolean {
    const { lease } = this;
    const call = lease.acquiring;
    const movedOn = this.ancestors().filter((ancestor) => !awaiters.all.has(ancestor));
    if (movedOn.some((ancestor) => blocks(ancestor, lease.holds.all()))) {
      const detail = "the work that lent this do() its lock has stopped awaiting it, so both may be using that lock";
      lease.end(new AbortedError({ code: "aborted", detail }));
      return true;
    }
    if (!call?.wait) return false;
    const parent = this.parent ? undefined : this.#parentAmong(awaiters);
    const couldBorrow = parent && [parent, ...parent.ancestors()].some((work) => blocks(work, call.claims));
    // A parent waits for its child, as lockd sees it, and would be a victim for nothing.
    const keepsParent = movedOn.length > 0 && call.id !== 0 && now() - call.sentAt >= WAITING_AFTER;
    if (!couldBorrow && !keepsParent) return false;
    lease.cancel(call, this.#misplace());
    return true;
  }

  #misplace(): AbortedError {
    const detail = "the work that started this do() has begun or stopped awaiting it: throw this, and do() starts over";
    this.misplaced = new AbortedError({ code: "aborted", detail });
    return this.misplaced;
  }
}

function blocks(work: Work, claims: readonly Claim[]): boolean {
  return claims.some((claim) => work.lease?.holds.blocks(claim));
}
