import { clearTimeout, setTimeout } from "node:timers";
import { Call } from "./call.js";
import { DeadlockError } from "./errors.js";
import type { Lease } from "./lease.js";
import { Awaiters, type Looker } from "./probe.js";
import { siteOf } from "./site.js";
import { now } from "./time.js";
import { type Await, LONG_POLL, Op } from "./wire.js";
import type { Work } from "./work.js";

/** Nearly all waits are over in this many milliseconds, and have then cost no message. */
const DECLARE_AFTER = 5;
/** An uncertain wait can lead only to a report, so there is no hurry. */
const SUSPECT_AFTER = 100;
/** The longest pause between looks at a wait, unless there are hundreds. */
const LOOK_EVERY = 50;
/** The pause after a refusal, such as at the limit of waits. */
const REDECLARE_AFTER = 1000;

/** What one kind of wait does. */
export interface Subject {
  /** The promise that is waited for, if there is one. */
  readonly probe?: Looker;
  /** How many milliseconds it lasts before the first look. */
  readonly after?: number;
  /** The default is the code that awaits the promise. */
  readonly site?: string | undefined;
  /** Brings up to date what `declare` goes by. It may end the wait. */
  refresh?(): Promise<void>;
  /** Returns what to tell lockd now. `certain` means that the work which will tell it awaits the promise. */
  declare(certain: boolean, awaiters: Awaiters): Await[];
  /** Ends what is waited for, because the work that waits must stop. */
  cancel?(reason: unknown): void;
}

const NOBODY = new Awaiters([]);
/** How many waits are being looked at again and again. */
let lasting = 0;

/**
 * A time in which some work waits, or may wait, for something other than a key. It tells lockd by long polls. Each
 * is sent only after a fresh look at who awaits, which lets the detector take it as a confirmation.
 */
export class Wait {
  readonly #owner: Work;
  readonly #subject: Subject;
  readonly #since = now();
  #timer: NodeJS.Timeout;
  /** By the id that each declares. */
  #polls: Map<string, Poll> | undefined;
  #looking = false;
  #over = false;

  constructor(owner: Work, subject: Subject) {
    this.#owner = owner;
    this.#subject = subject;
    (owner.waits ??= new Set()).add(this);
    this.#timer = this.#lookIn(subject.after ?? DECLARE_AFTER);
  }

  /** Reports whether it is a wait for a promise, and has lasted. */
  get isSlow(): boolean {
    return this.#polls !== undefined && this.#subject.probe !== undefined;
  }

  readonly end = (): void => {
    if (this.#over) return;
    this.#over = true;
    clearTimeout(this.#timer);
    this.#owner.waits?.delete(this);
    if (!this.#polls) return;
    lasting--;
    for (const poll of this.#polls.values()) poll.withdraw();
  };

  async cancelIfAwaited(work: Work, reason: unknown): Promise<void> {
    const awaiters = (await this.#subject.probe?.lookFor(work)) ?? NOBODY;
    if ((await this.#isAwaitedBy(work, awaiters)) && !this.#over) this.#subject.cancel?.(reason);
  }

  async #isAwaitedBy(waiter: Work, awaiters: Awaiters): Promise<boolean> {
    if (awaiters.all.has(waiter)) return true;
    if (!this.#subject.probe) return false;
    for (let work = this.#owner.going(); work; work = work.outer?.going()) {
      if (work.block && (work === waiter || (await work.block.look()).all.has(waiter))) return true;
      if (work === waiter) break;
    }
    return false;
  }

  #lookIn(delay: number): NodeJS.Timeout {
    return setTimeout(() => void this.#look(), delay).unref();
  }

  async #look(): Promise<void> {
    if (this.#looking || this.#over) return;
    if (!this.#polls) lasting++;
    const polls = (this.#polls ??= new Map<string, Poll>());
    clearTimeout(this.#timer);
    this.#looking = true;
    await this.#subject.refresh?.();
    const awaiters = (await this.#subject.probe?.look()) ?? NOBODY;
    const speaker = this.#owner.speaker();
    const certain = speaker !== undefined && (await this.#isAwaitedBy(speaker, awaiters));
    const pause = await this.#tell(polls, speaker, certain, awaiters);
    this.#looking = false;
    // A promise that outlives its starter may still be awaited by the work around that.
    const orphaned = this.#subject.probe ? !this.#owner.going() : this.#owner.ended;
    if (orphaned) this.end();
    else if (this.#owner.waits?.has(this)) this.#timer = this.#lookIn(pause);
  }

  /** Brings what lockd knows up to date, and returns how long to pause. */
  async #tell(
    polls: Map<string, Poll>,
    speaker: Work | undefined,
    certain: boolean,
    awaiters: Awaiters,
  ): Promise<number> {
    if (this.#over) return 0;
    const age = now() - this.#since;
    const records = this.#subject
      .declare(certain, awaiters)
      .filter(([, uncertain]) => !uncertain || age >= SUSPECT_AFTER);
    for (const [id, poll] of polls) {
      if (poll.lease === speaker?.lease && records.some(([call]) => call === id)) continue;
      poll.withdraw();
      polls.delete(id);
    }
    if (speaker && records.length > 0 && !speaker.lease?.isOpen) {
      await speaker.open().catch(() => undefined);
      return speaker.lease?.isOpen ? 0 : REDECLARE_AFTER;
    }
    for (const record of records) {
      if (!speaker?.lease) break;
      const poll = polls.get(record[0]) ?? this.#newPoll(speaker, speaker.lease, awaiters);
      polls.set(record[0], poll);
      speaker.mayLoseUnheard ||= certain;
      poll.send(record);
    }
    // All the looks together must take only a small part of the processor.
    return Math.max(Math.min(age, LOOK_EVERY), (lasting * (20 + awaiters.frames.length)) / 50);
  }

  #newPoll(speaker: Work, lease: Lease, awaiters: Awaiters): Poll {
    return new Poll(lease, this.#subject.site ?? siteOf(awaiters.frames), (error, certain) => {
      if (error instanceof DeadlockError && certain) {
        for (const work of speaker.upToVictim(error)) work.stop(error);
        void this.cancelIfAwaited(speaker, error);
      } else if (!error) {
        void this.#look();
      }
    });
  }
}

/** One declaration by one session. */
class Poll {
  #call: Call | undefined;
  #refusedAt = -Infinity;
  readonly #site: string;
  readonly #answered: (error: unknown, certain: boolean) => void;

  constructor(
    readonly lease: Lease,
    site: string,
    answered: (error: unknown, certain: boolean) => void,
  ) {
    this.#site = site;
    this.#answered = answered;
  }

  /** Sends the record, unless the same is unanswered or has just been refused. */
  send(record: Await): void {
    const [, uncertain] = record;
    const same = this.#call?.declared?.[1] === uncertain;
    if (same && (!this.#call?.settled || now() - this.#refusedAt < REDECLARE_AFTER)) return;
    this.#replace(record, LONG_POLL, (error) => {
      if (error) this.#refusedAt = now();
      this.#answered(error, !uncertain);
    });
  }

  withdraw(): void {
    if (this.#call?.declared) this.#replace(this.#call.declared, 0);
  }

  #replace(record: Await, wait: number, answered?: (error?: unknown) => void): void {
    const former = this.#call;
    const call = new Call(this.lease, Op.await);
    call.declared = record;
    call.wait = wait;
    call.site = this.#site;
    const ifLatest = (error?: unknown): void => {
      if (this.#call === call) answered?.(error);
    };
    call.listen(() => ifLatest(), ifLatest);
    this.#call = call;
    former?.succeed(); // so that it is not sent again
    this.lease.stream.send(call);
  }
}
