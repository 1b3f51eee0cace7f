import { setImmediate } from "node:timers";
import { setTimeout as sleep } from "node:timers/promises";
import { receive } from "./answers.js";
import type { Call } from "./call.js";
import { type Connection, dial, preferredOr } from "./connection.js";
import { detached } from "./context.js";
import { closed, errorOf, type LockdError, UnavailableError } from "./errors.js";
import { keepAtExit, releaseAtExit } from "./exit.js";
import type { Lease } from "./lease.js";
import { failureAt, isRecovering, isRefusal, type Nodes, unavailable } from "./nodes.js";
import { Ticker } from "./ticker.js";
import { backOff, now } from "./time.js";
import { Watchdog } from "./watchdog.js";
import { MAX_MESSAGE_BYTES, type Message, NOTICE_LEAVING, problemOf } from "./wire.js";

/** This bounds how late the client notices a silent node, or that the machine was suspended. */
const TICK = 50;
/** So many calls do not wait for the end of their turn, so that the node works on them while the rest are made. */
const ENOUGH_CALLS = 32;
/** How long closing waits to hear that the locks are released. */
const CLOSE_TIMEOUT = 2000;
/** A connection that lasts this long was to a cluster that is up. */
const STEADY = 8000;

/** Carries the calls of all a client's sessions over one connection at a time, and keeps their leases. */
export class Stream {
  readonly #leases = new Set<Lease>();
  /** No lease needs tending before this. */
  #tendAt = Infinity;
  readonly #ticker = new Ticker(() => this.#tick());

  #queue: Call[] = [];
  /** Sent on the present connection, in order. */
  readonly #pending = new Map<number, Call>();
  /** To be queued at the next tick. */
  #delayed: Call[] = [];
  #lastId = 0;
  #flushDue = false;
  #flushing = false;

  #connection: Connection | undefined;
  readonly #watchdog: Watchdog;
  #connecting = false;
  /** Some node has answered, once. */
  #reached = false;
  /** The present connection has brought a real answer. */
  #served = false;
  /** Dialling has failed since the last connection. */
  #down = false;

  #closing: Promise<void> | undefined;
  /** Closing is over, but some work still runs, and will need the connection to release its locks. */
  #outlived = false;
  readonly #life = new AbortController();

  constructor(readonly nodes: Nodes) {
    this.#watchdog = new Watchdog(nodes.addrs.length > 1);
  }

  /** Aborts when the client has been closed. */
  get life(): AbortSignal {
    return this.#life.signal;
  }

  /** Keeps the process alive until `letGo`. */
  hold(): void {
    this.#ticker.hold();
  }

  letGo(): void {
    this.#ticker.letGo();
  }

  add(lease: Lease, tendAt: number): void {
    if (this.#closing) throw closed;
    this.#leases.add(lease);
    this.#watchdog.expectLease(lease.spec.ttl);
    this.tendBy(tendAt);
    this.#wake();
  }

  remove(lease: Lease): void {
    this.#leases.delete(lease);
    if (!this.#outlived || this.#leases.size > 0) return;
    this.#outlived = false;
    this.#closing = Promise.resolve().then(() => this.#drain());
  }

  tendBy(time: number): void {
    if (time < this.#tendAt) this.#tendAt = time;
  }

  /** The calls of one turn of the event loop share a message. */
  send(call: Call): void {
    if (this.#life.signal.aborted) {
      call.lease.retire(call, closed);
      return;
    }
    this.#queue.push(call);
    if (this.#connection && this.#queue.length >= Math.max(ENOUGH_CALLS, this.#pending.size))
      this.#flush(this.#connection);
    if (this.#flushDue) return;
    this.#flushDue = true;
    this.#wake();
    setImmediate(this.#flushOrConnect);
  }

  delay(call: Call): void {
    this.#delayed.push(call);
  }

  /** Forgets a call, wherever it is. */
  recall(call: Call): void {
    this.#pending.delete(call.id);
    this.#queue = this.#queue.filter((other) => other !== call);
    this.#delayed = this.#delayed.filter((other) => other !== call);
  }

  /** Ends every session. Those of running work keep their holds until it returns. */
  close(): Promise<void> {
    this.#closing ??= Promise.resolve().then(() => this.#drain());
    for (const lease of [...this.#leases].reverse()) {
      if (lease.tenant.managed) lease.end(closed);
      else lease.close();
    }
    return this.#closing;
  }

  async #drain(): Promise<void> {
    const until = now() + CLOSE_TIMEOUT;
    while ((this.#ticker.isHeld || this.#hasCalls()) && !this.#down && now() < until) await sleep(1);
    this.#outlived = this.#leases.size > 0;
    if (this.#outlived) return;
    if (this.#connection) this.#flush(this.#connection); // work may have ended at the last moment
    this.#life.abort(closed);
    this.#connection?.end(closed);
    this.#giveUp(closed);
  }

  #hasCalls(): boolean {
    return this.#queue.length + this.#pending.size + this.#delayed.length > 0;
  }

  #wake(): void {
    if (this.#ticker.isRunning) return;
    releaseAtExit(this.#releaseAll);
    detached(() => this.#ticker.start(TICK));
  }

  readonly #releaseAll = (): boolean => {
    for (const lease of this.#leases) lease.close();
    const calls = [...this.#queue, ...this.#pending.values(), ...this.#delayed];
    if (!this.#connection || calls.every((call) => call.taken)) return false;
    this.#flush(this.#connection);
    return true;
  };

  /** Does what is due, and returns how long to sleep, or nothing if the stream is idle. */
  #tick(): number | undefined {
    const time = now();
    if (time >= this.#tendAt) {
      this.#tendAt = Infinity;
      for (const lease of this.#leases) this.tendBy(lease.tend(time));
    }
    for (const call of this.#delayed.splice(0)) this.send(call);
    if (this.#connection) this.#watchdog.check(this.#connection, this.#pending, time);
    if (this.#leases.size > 0 || this.#hasCalls() || this.#ticker.isHeld) {
      // Sleeping a little at least lets renewals share a message. The more leases, the more a look at them all costs.
      return Math.min(TICK, Math.max(this.#tendAt - time, 5 + this.#leases.size / 1000));
    }
    // A signal that has come meanwhile is delivered before an immediate, and would be lost with its listener.
    setImmediate(() => {
      if (!this.#ticker.isRunning) keepAtExit(this.#releaseAll);
    });
    return undefined;
  }

  readonly #flushOrConnect = (): void => {
    this.#flushDue = false;
    if (this.#connection) this.#flush(this.#connection);
    else if (!this.#connecting) void detached(() => this.#keepConnected());
  };

  #flush(connection: Connection): void {
    if (this.#flushing) return; // retiring one call has sent another
    this.#flushing = true;
    const time = now();
    if (this.#pending.size === 0) this.#watchdog.start(time);
    let batch: unknown[] = [];
    let bytes = 0;
    for (const call of this.#queue.splice(0)) {
      if (!call.wanted || (!call.opens && !call.lease.id)) {
        call.lease.retire(call, call.lease.error);
        continue;
      }
      const size = call.bytes();
      if (bytes > 0 && bytes + size > MAX_MESSAGE_BYTES) {
        connection.send(batch);
        batch = [];
        bytes = 0;
      }
      bytes += size;
      this.#pending.set(++this.#lastId, call);
      batch.push(call.record(this.#lastId, connection, time));
    }
    if (bytes > 0) connection.send(batch);
    this.#flushing = false;
  }

  #deliver(connection: Connection, [origin, answers, notices]: Message): void {
    const time = now();
    let unable: LockdError | undefined;
    let answered = false;
    for (const answer of answers ?? []) {
      const problem = answer[1] ? problemOf(answer[1]) : undefined;
      if (problem?.code === "unavailable") {
        unable = errorOf(problem); // its call stays pending, to be repeated with the others
        continue;
      }
      answered = this.#served = true;
      const call = this.#pending.get(answer[0]);
      if (call && answer[9]) {
        call.taken = true;
        call.succeed();
      } else if (call) {
        this.#pending.delete(answer[0]);
        receive(call, answer, problem, connection.origin, time);
      }
    }
    this.#watchdog.heard(time, origin !== 0, answered);
    if (unable) {
      connection.end(unable);
    } else if (this.#watchdog.hasOtherNodes && notices?.some(([kind]) => kind === NOTICE_LEAVING)) {
      connection.end(new Error("the node is leaving"));
    }
  }

  /** Keeps a connection up for as long as there are calls to make. */
  async #keepConnected(): Promise<void> {
    this.#connecting = true;
    let failingSince: number | undefined;
    for (let failures = 2; this.#queue.length > 0 && !this.life.aborted; failures++) {
      const began = now();
      const outage = await this.#connectAndServe();
      if (now() - began > 1000) failures = 2;
      failingSince = outage && (failingSince ?? began);
      if (outage) this.#noteOutage(outage, now() - (failingSince ?? began));
      if (this.#queue.length > 0) await sleep(backOff(failures), undefined, { ref: false });
    }
    this.#connecting = false;
  }

  /** Carries calls until a connection ends, and returns an error if the cluster seems unavailable. */
  async #connectAndServe(): Promise<LockdError | undefined> {
    let connection: Connection;
    try {
      connection = await dial(this.nodes, this.life);
    } catch (error) {
      return error as LockdError;
    }
    // After a failure, being quick to go on counts for more.
    if (!this.#reached) connection = await preferredOr(connection, this.nodes);
    if (this.life.aborted) connection.end(closed);
    const began = now();
    const error = connection.error ?? (await this.#serve(connection));
    this.nodes.tryLast(connection.addr);
    if (this.#served || now() - began > STEADY || !(error instanceof UnavailableError)) return undefined;
    return unavailable([failureAt(connection.addr, error)]);
  }

  #serve(connection: Connection): Promise<Error> {
    return new Promise((resolve) => {
      this.#connection = connection;
      this.#reached = true;
      this.#served = this.#down = false;
      this.#watchdog.heard(now(), true, true);
      connection.onMessage = (message) => this.#deliver(connection, message);
      connection.onEnd = (error) => {
        this.#connection = undefined;
        for (const call of this.#pending.values()) call.uncertain = true;
        this.#queue = [...this.#pending.values(), ...this.#queue];
        this.#pending.clear();
        resolve(error);
      };
      this.#flush(connection);
    });
  }

  #noteOutage(outage: LockdError, lasted: number): void {
    this.#down = true;
    // Where no node has ever answered, the address is more likely wrong than the cluster down.
    this.#reached ||= isRecovering(outage);
    if (!this.#reached || isRefusal(outage) || lasted > this.nodes.giveUpAfter) this.#giveUp(outage);
    this.#queue = this.#queue.filter((call) => call.wanted);
  }

  /** Fails the calls that no lease bounds. There is no connection. */
  #giveUp(error: LockdError): void {
    for (const call of [...this.#queue.splice(0), ...this.#delayed.splice(0)]) {
      const { lease } = call;
      if (!lease.error && lease.deadline !== 0) {
        this.#queue.push(call);
      } else {
        lease.end(error);
        lease.retire(call, error);
      }
    }
  }
}
