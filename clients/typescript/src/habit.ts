import { now } from "./time.js";

/** How many times a second one function's site is read, however simple its habit. */
const READS_PER_SECOND = 500;
const MAX_HABITS = 4096;

/** By the function's source, since each call has a closure of its own. */
const habits = new Map<string, Habit>();

/**
 * How the function of a `do` has locked so far.
 *
 * Reading a stack costs twice as much as all the rest of a lock. A function that has only ever taken one lock, on one
 * line, and waited for nothing else, has been in no deadlock. When it is also very busy, most of its locks are given
 * that line, marked as sampled, and no callers. Another function may have the same source, so a key that begins
 * unlike those before has its site read.
 */
export class Habit {
  #line: string | undefined;
  /** What all the keys whose sites were read begin with. */
  #prefix: string | undefined;
  #sampled = "";
  #simple = true;
  #reads = 0;
  #countedSince = 0;

  static of(work: (...args: never[]) => unknown): Habit {
    const source = Function.prototype.toString.call(work);
    let habit = habits.get(source);
    if (!habit) {
      if (habits.size === MAX_HABITS) habits.clear();
      habit = new Habit();
      habits.set(source, habit);
    }
    return habit;
  }

  /** Returns a site that will do for the next lock, or nothing if the stack must be read. */
  guess(key: string): string | undefined {
    if (!this.#simple || this.#reads < READS_PER_SECOND || !key.startsWith(this.#prefix ?? "")) return undefined;
    if (now() - this.#countedSince < 1000) return this.#sampled;
    this.#reads = 0;
    return undefined;
  }

  /** Notes a site that has been read. */
  note(key: string, site: string): void {
    if (!this.#simple) return;
    this.#prefix ??= key;
    while (!key.startsWith(this.#prefix)) this.#prefix = this.#prefix.slice(0, -1);
    if (this.#reads++ === 0) this.#countedSince = now();
    const [line = ""] = site.split("\n", 1);
    this.#line ??= line;
    this.#sampled = line && `${line} (sampled)`;
    if (line !== this.#line) this.broken();
  }

  /** Notes that the function has done more than take one lock. From then on each of its sites is read. */
  broken(): void {
    this.#simple = false;
  }
}
