import { setTimeout } from "node:timers";

/** A client's one timer. It keeps the process alive only while something is being waited for. */
export class Ticker {
  #timer: NodeJS.Timeout | undefined;
  #holds = 0;
  readonly #tick: () => number | undefined;

  /** `tick` returns how long to sleep, or nothing to stop. */
  constructor(tick: () => number | undefined) {
    this.#tick = tick;
  }

  get isRunning(): boolean {
    return this.#timer !== undefined;
  }

  get isHeld(): boolean {
    return this.#holds > 0;
  }

  start(delay: number): void {
    this.#timer = setTimeout(() => {
      const next = this.#tick();
      if (next === undefined) this.#timer = undefined;
      else this.start(next);
    }, Math.ceil(delay));
    if (this.#holds === 0) this.#timer.unref();
  }

  hold(): void {
    if (this.#holds++ === 0) this.#timer?.ref();
  }

  letGo(): void {
    if (--this.#holds === 0) this.#timer?.unref();
  }
}
