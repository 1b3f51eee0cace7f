// Keeps answers fresh, and knows when one is not.

import { useEffect, useState } from "preact/hooks";
import { call } from "./api";
import { ticks, visible } from "./clock";
import { overdue, type Problem } from "./problem";
import { Store } from "./store";

/** Whether the user has frozen the page, to read it. */
export const paused = new Store(false);

/** Counts the user's own changes, after which every poll asks again, paused or not. */
const changes = new Store(0);

export function refresh(): void {
  changes.value++;
}

/** The latest answer to a poll, and the problem if a later call failed or is overdue. */
export interface Polled<T> {
  data?: T;
  /** The question that data answers. */
  path?: string;
  /** When data was true, by this browser's clock. */
  at?: number;
  /** Whether data must not pass for live. */
  old?: boolean;
  problem?: Problem;
}

/** The polls of the page that are failing to get an answer. */
export const failing = new Store(new Map<object, Polled<unknown>>());

export interface PollOptions<T> {
  /** Milliseconds between calls. */
  every?: number;
  /** A store whose change means that there is news, so the next call should come early. */
  wake?: Store<number>;
  /** Goes on while the page is paused, and never rests. */
  live?: boolean;
  /** Tells an answer that stays true, after which the poll ends. */
  until?: (data: T) => boolean;
}

/** All polls keep one beat, so that their answers are painted together. */
const beat = 1000;
/** How long a call may take before it is overdue, and an answer may outlast its turn before it is old. */
const patience = 2000;
const longestRest = 10_000;
/** A poll rests this many times as long as the node worked, so a costly page cannot keep it busy. */
const restFactor = 10;

/** How long the latest calls of all polls took. The quickest is the time spent in the network. */
let recentCalls: number[] = [];

/** Notes how long a call took, and returns how much of that was the node's work. */
function workOf(took: number): number {
  recentCalls = [...recentCalls.slice(-7), took];
  return took - Math.min(...recentCalls);
}

/** Calls one path again and again, one call at a time. */
class Poll<T> {
  private latest: Polled<T> = {};
  private inFlight?: AbortController;
  /** For the next call, or for the one in flight to be overdue. */
  private timer?: number;
  private began = -Infinity;
  private restUntil = -Infinity;
  private workBefore = 0;
  private news = false;
  private readonly subscriptions: ((() => void) | undefined)[];

  constructor(
    private readonly path: string,
    private readonly options: PollOptions<T>,
    private readonly deliver: (polled: Polled<T>) => void,
  ) {
    this.subscriptions = [
      visible.subscribe(() => this.schedule()),
      paused.subscribe(() => this.schedule()),
      ticks.subscribe(() => this.isOld(this.latest) !== Boolean(this.latest.old) && this.publish(this.latest)),
      changes.subscribe(() => this.isSettled(this.latest) || void this.ask()),
      options.wake?.subscribe(() => {
        this.news = true;
        this.schedule();
      }),
    ];
    this.schedule();
  }

  end(): void {
    this.interrupt();
    this.report(undefined);
    for (const unsubscribe of this.subscriptions) unsubscribe?.();
  }

  private interrupt(): void {
    clearTimeout(this.timer);
    this.inFlight?.abort();
  }

  private async ask(): Promise<void> {
    this.interrupt();
    const { signal } = (this.inFlight = new AbortController());
    this.began = performance.now();
    this.news = false;
    this.timer = window.setTimeout(() => this.publish(this.after(overdue)), patience);
    const polled = await call<T>(this.path, { signal }).then(
      (answer): Polled<T> => ({ ...answer, path: this.path }),
      (problem: Problem) => this.after(problem),
    );
    if (signal.aborted) return;
    this.inFlight = undefined;
    const ended = performance.now();
    const work = polled.problem ? 0 : workOf(ended - this.began);
    // One slow call is a hiccup. Only two in a row say that the question is costly.
    const rest = Math.min(restFactor * Math.min(work, this.workBefore), longestRest);
    this.restUntil = this.options.live ? ended : ended + rest;
    this.workBefore = work;
    this.publish(polled);
    this.schedule();
  }

  /** A failure leaves the last answer standing. If that was "it has ended", the data from before must not come back. */
  private after(problem: Problem): Polled<T> {
    return this.latest.problem?.final && !problem.final ? this.latest : { ...this.latest, problem };
  }

  private schedule(): void {
    if (this.inFlight) return;
    clearTimeout(this.timer);
    const { every = beat, live } = this.options;
    const { data, problem } = this.latest;
    if (!visible.value || (paused.value && !live && data && !problem) || this.isSettled(this.latest)) return;
    const due = Math.max(this.began + (this.news || problem ? beat : every), this.restUntil);
    const delay = Math.round(due / beat) * beat - performance.now();
    this.timer = window.setTimeout(() => void this.ask(), Math.max(delay, 0));
  }

  private isSettled({ data }: Polled<T>): boolean {
    return data !== undefined && Boolean(this.options.until?.(data));
  }

  private isOld(polled: Polled<T>): boolean {
    if (polled.at === undefined || this.isSettled(polled)) return false;
    return polled.problem !== undefined || Date.now() - polled.at > (this.options.every ?? beat) + patience;
  }

  private publish(polled: Polled<T>): void {
    this.latest = { ...polled, old: this.isOld(polled) };
    this.deliver(this.latest);
    this.report(polled.problem && !polled.problem.final ? this.latest : undefined);
  }

  private report(failure: Polled<T> | undefined): void {
    if (!failure && !failing.value.has(this)) return;
    const all = new Map(failing.value);
    if (failure) all.set(this, failure);
    else all.delete(this);
    failing.value = all;
  }
}

/**
 * Keeps the answer to a GET fresh while the tab is visible. When path changes, the old
 * answer stays until the new one arrives or is overdue, so a list does not flash.
 * Show the answer through Loaded or Dated, which tell its age once it is old.
 */
export function usePoll<T>(path: string, options: PollOptions<T> = {}): Polled<T> {
  const [polled, setPolled] = useState<Polled<T>>({});
  useEffect(() => {
    const poll = new Poll(path, options, setPolled);
    return () => poll.end();
  }, [path]);
  return polled;
}
