import { refreshOnRead } from "./abort.js";
import { closed, type DeadlockError, type LockdError } from "./errors.js";
import type { Lease, Tenant } from "./lease.js";
import type { Looker } from "./probe.js";
import { now } from "./time.js";
import type { Wait } from "./wait.js";
import { formatId } from "./wire.js";

/** One thread of work: the function of a `do`, a session's own code, the serving of a request, or a `waiting` block. */
export class Work implements Tenant {
  lease: Lease | undefined;
  /** Its function has returned. */
  ended = false;

  /** The work whose session is the parent of this one's. */
  parent: Work | undefined;
  children = 0;
  /** The id of the call that a request's work serves, if any. */
  serves = "";
  /** Of a `waiting` block: whoever awaits the block waits for all that it has started. */
  block: Looker | undefined;
  /** How many of a pool's connections it has. */
  checkouts = 0;
  /** What it has started that is still going on. */
  waits: Set<Wait> | undefined;
  /** It can become a victim with no acquire going on to tell of that. */
  mayLoseUnheard = false;

  /** Set once it has been told to stop. */
  stopped: { readonly reason: unknown } | undefined;
  #controller: AbortController | undefined;

  constructor(
    /** The work that started it, or one around that. */
    public outer: Work | undefined,
    /** A `do` closes its session. */
    readonly managed = false,
  ) {
    // Work that starts its own successor would otherwise make a chain without end.
    for (let work = outer; work; work = work.outer) work.outer = work.outer?.going();
  }

  /** Returns this work or, if it has ended, the nearest around it that has not. */
  going(): Work | undefined {
    return this.ended ? this.outer?.going() : this;
  }

  /** Returns the nearest work, from this one outwards, that someone could be waiting for. */
  speaker(): Work | undefined {
    const matters = this.serves !== "" || this.checkouts > 0 || this.lease?.isOpen;
    return matters && !this.ended ? this : this.outer?.speaker();
  }

  /** Reports whether it is in an acquire, or in some other wait that has lasted. */
  get isBlocked(): boolean {
    return this.lease?.acquiring !== undefined || [...(this.waits ?? [])].some((wait) => wait.isSlow);
  }

  /** Reports whether a `do` that it awaits can be its child. */
  get lends(): boolean {
    return true;
  }

  /** Opens its session, so that it can declare a wait. */
  async open(): Promise<void> {
    await this.lease?.open();
  }

  /** Lets go of the work around it, once its session is closed. What it has started may keep it for long. */
  leave(): void {
    this.setParent(undefined);
  }

  /** Returns its ancestors in this process whose sessions are open, nearest first. */
  ancestors(): Work[] {
    const found: Work[] = [];
    for (let work = this.parent; work?.lease && !work.lease.closed; work = work.parent) found.push(work);
    return found;
  }

  setParent(parent: Work | undefined): void {
    if (this.parent) this.parent.children--;
    if (parent) parent.children++;
    this.parent = parent;
  }

  /** It is made when it is first asked for, since that costs more than a lock. */
  get signal(): AbortSignal {
    if (!this.#controller) {
      this.#controller = new AbortController();
      if (this.stopped) this.#controller.abort(this.stopped.reason);
      else refreshOnRead(this.#controller.signal, () => this.lease?.expire(now()));
    }
    return this.#controller.signal;
  }

  /** Tells the work to stop, and ends all that it is waiting for. Its holds stay until its session closes. */
  stop(reason: unknown): void {
    if (this.stopped) return;
    this.stopped = { reason };
    if (this.lease?.acquiring) this.lease.cancel(this.lease.acquiring, reason);
    if (this.waits && reason !== closed) for (const wait of this.waits) void wait.cancelIfAwaited(this, reason);
    this.#controller?.abort(reason);
  }

  leaseEnded(error: LockdError): void {
    this.stop(error);
  }

  lostDeadlock(error: DeadlockError): void {
    const joined = !this.lease?.aborted && this.managed && this.children === 0 && this.waitedVia(error) === "child";
    for (const work of this.upToVictim(error)) {
      work.lease?.abort(error);
      if (joined) work.stop(error); // it waits for another process, and nothing else would wake it
    }
  }

  /** Returns this work, and each ancestor in this process that the deadlock has aborted with it. */
  upToVictim(error: DeadlockError): Work[] {
    const family = [this, ...this.ancestors()];
    return family.slice(0, family.findIndex((work) => work.isVictim(error)) + 1 || undefined);
  }

  /** Reports whether the deadlock that aborted its session chose it, and not an ancestor. */
  isVictim({ incident }: DeadlockError): boolean {
    return !incident || !this.lease?.spec.parent || incident.victim === this.#id;
  }

  /** Returns what it waited through in the deadlock. That is nothing if it waited for a key or a row. */
  waitedVia({ incident }: DeadlockError): string {
    const id = this.#id;
    return incident?.cycle.find((step) => step.session === id)?.via ?? "";
  }

  get #id(): string | undefined {
    return this.lease?.id && formatId(this.lease.id);
  }
}
