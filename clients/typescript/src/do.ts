import { onAbort } from "./abort.js";
import { currentWork, runAs } from "./context.js";
import { closed, DeadlockError, invalid, type LockdError, withCause } from "./errors.js";
import { Habit } from "./habit.js";
import { shown } from "./input.js";
import { Lease } from "./lease.js";
import { NestedWork, Nesting } from "./nesting.js";
import type { ClientOptions } from "./nodes.js";
import { type SessionOptions, specOf } from "./options.js";
import { marked, Probe } from "./probe.js";
import { Session } from "./session.js";
import type { Stream } from "./stream.js";
import { backOff, now, pause } from "./time.js";
import { Wait } from "./wait.js";
import { Work } from "./work.js";

export interface Job<T> {
  readonly stream: Stream;
  readonly logger: ClientOptions["logger"];
  readonly body: (session: Session) => T;
  readonly options: SessionOptions;
}

/** Is `Client.do`. */
export function start<T>(job: Job<T>): Promise<Awaited<T>> {
  const outer = currentWork();
  if (!outer || (job.options as SessionOptions | null)?.parent) return attempts(job);
  const probe = new Probe<Awaited<T>>(false); // a race's loser runs on beside its starter
  const nesting = new Nesting(outer, probe);
  const wait = new Wait(outer, nesting);
  return probe.follow(attempts(job, nesting).finally(wait.end));
}

async function attempts<T>({ stream, logger, body, options }: Job<T>, nesting?: Nesting): Promise<Awaited<T>> {
  if (typeof body !== "function") throw invalid("work", `${shown(body)} is not a function, which do() takes first`);
  const spec = specOf(options);
  const { signal } = options;
  const habit = nesting ? undefined : Habit.of(body);
  for (let attempt = 1; ; attempt++) {
    signal?.throwIfAborted();
    const work = nesting?.newAttempt() ?? new Work(undefined, true);
    const lease = (work.lease = new Lease(stream, spec, work));
    const unlisten = signal && onAbort(signal, () => work.stop(signal.reason));
    stream.hold();

    let result: Awaited<T> | undefined;
    let failure: Failure | undefined;
    try {
      result = await marked(work, runAs(work, body, new Session(work, lease, habit)));
    } catch (error) {
      failure = { error };
    }
    work.ended = true;
    if (work.waits) habit?.broken();
    unlisten?.();
    lease.expire(now());
    let lost = lease.closed && lease.error === closed ? undefined : lease.error;
    if (lease.isOpen && !lease.aborted && work.mayLoseUnheard) lost = await askIfAborted(lease);
    const verdict = lost || failure || lease.aborted ? judge(work, lease, failure, lost) : undefined;
    work.leave();

    // The lease frees the locks at the latest, so a failure to close is not the caller's.
    const closing = lease.close();
    if (!lost) await closing?.done(signal);
    stream.letGo();

    if (!verdict) return result as Awaited<T>;
    if (!verdict.rerun) throw verdict.error;
    if (verdict.error instanceof DeadlockError) logger?.warn(`lockd: rerunning a victim: ${verdict.error.message}`);
    await pause(backOff(attempt), signal);
  }
}

/** Has the lease note an abort that no call has told of, and returns its error if that has ended the session. */
async function askIfAborted(lease: Lease): Promise<LockdError | undefined> {
  await lease.open().catch(() => undefined);
  return lease.aborted && lease.error;
}

interface Failure {
  readonly error: unknown;
  readonly rerun?: boolean;
}

/** Returns how an attempt has failed, given what its function threw and why its session was lost, if either. */
function judge(
  work: Work,
  lease: Lease,
  thrown: Failure | undefined,
  lost: LockdError | undefined,
): Failure | undefined {
  const { aborted } = lease;
  if (aborted instanceof DeadlockError) {
    const chosen = work.isVictim(aborted);
    // Its own acquire or query failed, and it chose to do without.
    if (!thrown && !lost && chosen && work.waitedVia(aborted) === "") return undefined;
    return { error: withCause(aborted, thrown?.error), rerun: chosen && !aborted.final };
  }
  if (lost) return { error: withCause(lost, thrown?.error) };
  return thrown && { error: thrown.error, rerun: work instanceof NestedWork && work.misplaced !== undefined };
}
