import type { Call } from "./call.js";
import type { Connection } from "./connection.js";
import { notReady } from "./nodes.js";

// A node that owes answers may withhold them for a fifth of the shortest lease, within these bounds.
const MIN_PATIENCE = 250;
const MAX_PATIENCE = 2000;
// A client that knows another node leaves a silent one after FIRST_SILENCE. In case the network is only slow, that
// time doubles with each connection that falls silent, until none has for CALM_AFTER.
const FIRST_SILENCE = 500;
const CALM_AFTER = 60_000;

/** Tells a long wait from a dead node by probing, and ends the connection to a dead one. */
export class Watchdog {
  #patience = MAX_PATIENCE;
  #silence = FIRST_SILENCE;
  #silentAt = -Infinity;

  #heardAt = 0;
  #answeredAt = 0;
  /** Set while a probe is unanswered. */
  #probedAt: number | undefined;
  #overdue = false;
  /** Set while the node knows no view. */
  #unreadySince: number | undefined;

  constructor(readonly hasOtherNodes: boolean) {}

  expectLease(ttl: number): void {
    this.#patience = Math.min(this.#patience, Math.max(ttl / 5, MIN_PATIENCE));
  }

  /** Notes that the node owes answers from this time on. */
  start(time: number): void {
    this.#heardAt = this.#answeredAt = time;
  }

  heard(time: number, ready: boolean, answered: boolean): void {
    this.#heardAt = time;
    this.#probedAt = undefined;
    this.#overdue = false;
    this.#unreadySince = ready ? undefined : (this.#unreadySince ?? time);
    if (answered) this.#answeredAt = time;
  }

  check(connection: Connection, pending: ReadonlyMap<number, Call>, time: number): void {
    const silence = this.#bearableSilence(time);
    if (this.#probedAt !== undefined) {
      if (time - this.#probedAt <= silence) return;
      if (!this.#overdue) {
        this.#overdue = true; // the event loop may have been blocked: give the socket a turn
        return;
      }
      this.#silence = 2 * silence;
      this.#silentAt = time;
      connection.end(new Error("the node has stopped answering"));
    } else if (pending.size > 0 && time - this.#heardAt > silence / 4) {
      if (this.#isCutOff(pending)) connection.end(notReady());
      this.#probedAt = time;
      connection.send([]);
    }
  }

  #bearableSilence(time: number): number {
    if (!this.hasOtherNodes) return this.#patience;
    return Math.min(this.#patience, time - this.#silentAt > CALM_AFTER ? FIRST_SILENCE : this.#silence);
  }

  /**
   * A node that is cut off from the others answers probes, but not even the calls that never wait. It would say so
   * in the end, but too late for a short lease.
   */
  #isCutOff(pending: ReadonlyMap<number, Call>): boolean {
    const overdue = this.#heardAt - this.#patience;
    if (this.hasOtherNodes && (this.#unreadySince ?? Infinity) < overdue) return true;
    if (this.#answeredAt > overdue) return false;
    for (const call of pending.values()) {
      if (call.wait === 0 && call.sentAt < overdue) return true;
    }
    return false;
  }
}
