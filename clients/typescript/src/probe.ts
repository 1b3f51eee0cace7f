// Finds out who awaits a promise.
//
// Background work inherits its starter's AsyncLocalStorage, so that proves no wait. V8's async stack trace does: it
// follows a promise to the function that is suspended on it, that function's promise to the next, and so on. Each
// work is awaited by a function with a name of its own, its mark. If the trace from a promise reaches a mark, then
// that work is suspended until the promise settles. Where V8 cannot follow, no mark is found, which is safe.
import { setImmediate } from "node:timers/promises";
import { RACE } from "./race.js";
import { captureFrames, type Frame } from "./stack.js";
import type { Work } from "./work.js";

/** This is enough for the deepest family that a node allows. */
const FRAMES_READ = 4096;

const marks = new Map<string, Mark>();
const unused: Mark[] = [];

/** Naming a function is slow, so marks are used again. */
class Mark {
  work: Work | undefined;

  readonly wait = async <T>(result: T): Promise<Awaited<T>> => {
    try {
      return await result;
    } finally {
      this.work = undefined;
      unused.push(this);
    }
  };

  constructor() {
    const name = `lockd.work#${marks.size + 1}`;
    Object.defineProperty(this.wait, "name", { value: name });
    marks.set(name, this);
  }
}

/** Awaits what a work's function has returned, under a mark. */
export function marked<T>(work: Work, result: T): Promise<Awaited<T>> {
  const mark = unused.pop() ?? new Mark();
  mark.work = work;
  return mark.wait(result);
}

/** Who was awaiting a promise at one moment. */
export class Awaiters {
  readonly all = new Set<Work>();
  /** The innermost, if it was waiting for nothing else, as it would be in Promise.all. */
  readonly sole: Work | undefined;

  constructor(
    readonly frames: readonly Frame[],
    throughRaces = true,
  ) {
    let alone = true;
    for (const frame of frames) {
      const name = frame.getFunctionName() ?? "";
      if (name === RACE && !throughRaces) break;
      if (frame.getPromiseIndex() !== null) {
        if (name === "any") break; // another promise may end that wait
        alone = false;
      }
      const work = frame.isAsync() ? marks.get(name)?.work : undefined;
      if (!work) continue;
      if (alone && this.all.size === 0) this.sole = work;
      this.all.add(work);
    }
  }
}

const ignore = (): void => undefined;
const NO_RESULT = new Error("a probe has no result");

/** A promise that can tell who awaits it. */
export class Probe<T = never> {
  readonly promise: Promise<T>;
  #resolve!: (value: T) => void;
  #reject!: (error: unknown) => void;

  /** `throughRaces` counts those who await it in Promise.race, as a caller does who waits until a time-out. */
  constructor(readonly throughRaces = true) {
    this.promise = new Promise((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    });
  }

  /** Makes the promise settle as `result` does. A trace from `result` goes on through it. */
  follow(result: Promise<T>): Promise<T> {
    result.then(this.#resolve, this.#reject);
    return this.promise;
  }

  /** It takes the trace in a step that could resolve the promise, and then has that step fail instead. */
  look(): Promise<Awaiters> {
    return new Promise((found) => {
      const step = (): never => {
        found(new Awaiters(captureFrames(FRAMES_READ, step), this.throughRaces));
        throw NO_RESULT;
      };
      Promise.resolve().then(step).then(this.#resolve, ignore);
    });
  }

  /** As `look`, for a promise that may be new. It takes some microtasks for `return promise` to be followed. */
  async lookFor(work: Work): Promise<Awaiters> {
    const awaiters = await this.look();
    if (awaiters.all.has(work)) return awaiters;
    await setImmediate();
    return this.look();
  }
}

/** A probe of any promise. */
export type Looker = Pick<Probe, "look" | "lookFor">;
