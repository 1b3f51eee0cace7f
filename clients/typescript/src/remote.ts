// Both ends of a call between services, and waits that a program declares.
import { currentWork, runAs } from "./context.js";
import { Lease } from "./lease.js";
import { specOf } from "./options.js";
import { marked, Probe } from "./probe.js";
import { newCallId } from "./random.js";
import { callerSite } from "./site.js";
import type { Stream } from "./stream.js";
import { Wait } from "./wait.js";
import type { Await } from "./wire.js";
import { Work } from "./work.js";

/** This keeps any text within the node's 256 bytes. */
const MAX_WHAT_LENGTH = 85;

/** @internal A call, at the caller's end. */
export interface Outgoing {
  readonly id: string;
  /** A second id, for carriers that pass it on to work that the caller may not be waiting for. */
  readonly uncertainId?: string;
  readonly what: string;
  readonly site: string;
  readonly cancel: (reason: unknown) => void;
  /** Once this has aborted, the callee may know that the call is given up, even before its promise has settled. */
  readonly signal?: AbortSignal;
}

/** @internal Returns the means to give a call up, which the program's own signal does too. */
export function abortable(theirs: AbortSignal | null | undefined): Required<Pick<Outgoing, "cancel" | "signal">> {
  const controller = new AbortController();
  // The call keeps these, since AbortSignal.any lets one that only has a timer be collected.
  const sources = theirs ? [controller.signal, theirs] : undefined;
  const means = {
    cancel: (reason: unknown) => controller.abort(reason),
    signal: sources ? AbortSignal.any(sources) : controller.signal,
    sources,
  };
  return means;
}

/** @internal Returns the promise of a call. Whoever awaits it is seen to wait for the sessions that serve the call. */
export function waitForCall<T>(caller: Work, call: Outgoing, result: Promise<T>): Promise<T> {
  if (isUndoing(caller)) return result;
  const probe = new Probe<T>();
  const declare = (certain: boolean): Await[] => {
    if (call.signal?.aborted) return [];
    const what = call.what.slice(0, MAX_WHAT_LENGTH).toWellFormed();
    const record: Await = [call.id, !certain, what];
    return call.uncertainId ? [record, [call.uncertainId, true, what]] : [record];
  };
  const wait = new Wait(caller, { probe, site: call.site, cancel: call.cancel, declare });
  return probe.follow(result.finally(wait.end));
}

/** @internal Reports whether the work knows that it is a victim. What it then starts is left to run. */
export function isUndoing(work: Work): boolean {
  return work.speaker()?.lease?.aborted !== undefined;
}

/**
 * Makes a call to another service, over any protocol. Send `id` with it, for `Client.serve` at the other end, and
 * give the call up when `signal` aborts. `what` is a few words for incidents, such as "billing.charge".
 * To give it up yourself, pass a signal in `options`.
 */
export function call<T>(
  what: string,
  send: (id: string, signal: AbortSignal) => Promise<T>,
  options?: { signal?: AbortSignal | undefined },
): Promise<T> {
  const caller = currentWork();
  const id = newCallId();
  const means = abortable(options?.signal);
  const result = Promise.resolve(send(id, means.signal));
  if (!caller) return result;
  return waitForCall(caller, { id, what, site: callerSite(call), ...means }, result);
}

/**
 * Says that the caller waits for all that `block` starts, where lockd could not see so: through a callback, an event
 * or a queue. A deadlock through that is then broken, and not only suspected. What it starts still cannot borrow.
 */
export function waiting<T>(block: () => Promise<T>): Promise<T> {
  const outer = currentWork();
  if (!outer) return block();
  const work = new Work(outer);
  const probe = (work.block = new Probe<T>());
  const wait = new Wait(outer, { probe, declare: () => [], cancel: (reason) => work.stop(reason) });
  const run = async (): Promise<T> => {
    try {
      return await runAs(work, block);
    } finally {
      work.ended = true;
      work.block = undefined;
      wait.end();
    }
  };
  return probe.follow(run());
}

/** @internal The serving of one request. It opens a session only to declare a wait, and that takes no lock. */
export class Serving extends Work {
  readonly #stream: Stream;
  readonly #startedAt = Date.now();
  #opening: Promise<unknown> | undefined;
  #parts = 0;

  constructor(stream: Stream, serves: string) {
    super(undefined);
    this.#stream = stream;
    this.serves = serves;
  }

  override get lends(): boolean {
    return false;
  }

  override async open(): Promise<void> {
    if (this.ended) return;
    if (!this.lease || this.lease.error) {
      this.lease?.close();
      this.lease = new Lease(this.#stream, { ...specOf({}), serves: this.serves, startedAt: this.#startedAt }, this);
      this.#opening = this.lease.open();
    }
    await this.#opening;
  }

  override leaseEnded(): void {
    // The request relies on no lock, so it goes on.
  }

  /** Calls `handle` as this work. It returns or throws what `handle` does, and as soon. */
  run<T>(handle: () => T): T {
    let leave: (() => void) | undefined = this.enter();
    try {
      const result = runAs(this, handle);
      if (!(result instanceof Promise)) return result;
      const finished = marked(this, result).finally(leave);
      leave = undefined;
      return finished as T;
    } finally {
      leave?.();
    }
  }

  /** The work lasts until each function that this has returned is called. */
  enter(): () => void {
    this.#parts++;
    return () => {
      this.ended = --this.#parts === 0;
      if (this.ended) this.lease?.close();
    };
  }
}
