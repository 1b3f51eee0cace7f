import { useEffect, useState } from "preact/hooks";
import { call, now, type Problem } from "./api";
import { Store } from "./store";

/** Whether the user has frozen the page, to read it. */
export const paused = new Store(false);

export const visible = new Store(!document.hidden);
document.addEventListener("visibilitychange", () => (visible.value = !document.hidden));

/** Counts the user's own changes, after which every poll asks again, paused or not. */
const changes = new Store(0);

export function refresh(): void {
  changes.value++;
}

/** The latest answer to a poll, and the problem if a later call failed. */
export interface Polled<T> {
  data?: T;
  /** When data arrived. */
  at?: number;
  problem?: Problem;
}

export interface PollOptions {
  /** Milliseconds between calls. */
  every?: number;
  /** A store whose change means that there is news, so the next call should come early. */
  wake?: Store<number>;
}

const shortestRest = 1000;
const longestRest = 10_000;
/** A poll rests this many times as long as its call took, so a costly page cannot keep a node busy. */
const restFactor = 25;

/** Calls path again and again, one call at a time, until the returned function is called. */
function poll<T>(path: string, { every = shortestRest, wake }: PollOptions, deliver: (polled: Polled<T>) => void) {
  let latest: Polled<T> = {};
  let inFlight: AbortController | undefined;
  let timer: number | undefined;
  let ended = -Infinity;
  let rest = 0;
  let tookBefore = 0;
  let news = false;

  async function ask(): Promise<void> {
    stop();
    const asking = (inFlight = new AbortController());
    const began = performance.now();
    news = false;
    const polled = await call<T>(path, { signal: asking.signal }).then(
      (data): Polled<T> => ({ data, at: now() }),
      (problem: Problem): Polled<T> => ({ ...latest, problem }),
    );
    if (asking.signal.aborted) return;
    inFlight = undefined;
    ended = performance.now();
    // One slow call is a hiccup. Only two in a row say that the question is costly.
    const cost = Math.min(ended - began, tookBefore);
    tookBefore = polled.problem ? 0 : ended - began;
    rest = Math.min(Math.max(cost * restFactor, shortestRest), longestRest);
    deliver((latest = polled));
    schedule();
  }

  function schedule(): void {
    clearTimeout(timer);
    if (inFlight || !visible.value || (paused.value && latest.data)) return;
    const delay = news || latest.problem ? rest : Math.max(rest, every);
    // All polls keep one beat, so that their answers are painted together.
    const due = Math.round((ended + delay) / shortestRest) * shortestRest;
    timer = window.setTimeout(ask, Math.max(due - performance.now(), 0));
  }

  function stop(): void {
    clearTimeout(timer);
    inFlight?.abort();
  }

  const subscriptions = [
    visible.subscribe(schedule),
    paused.subscribe(schedule),
    changes.subscribe(ask),
    wake?.subscribe(() => {
      news = true;
      schedule();
    }),
  ];
  schedule();
  return () => {
    stop();
    for (const unsubscribe of subscriptions) unsubscribe?.();
  };
}

/**
 * Keeps the answer to a GET fresh while the tab is visible. When path changes,
 * the old answer stays until the new one arrives, so a list does not flash.
 */
export function usePoll<T>(path: string, options: PollOptions = {}): Polled<T> {
  const [polled, setPolled] = useState<Polled<T>>({});
  useEffect(() => poll<T>(path, options, setPolled), [path]);
  return polled;
}
