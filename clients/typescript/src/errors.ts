/** A session that is in the way of an acquire. */
export interface Holder {
  readonly session: string;
  readonly name: string;
  readonly key: string;
  readonly site?: string;
  readonly labels?: Readonly<Record<string, string>>;
}

/** One wait of a deadlock's cycle. Its `blocker` is the next step's `session`. */
export interface Step extends Holder {
  readonly mode: string;
  readonly blocker: string;
  /** Where the blocker took the key. `site` is where the session waits for it. */
  readonly heldSite?: string;
  /** What a step without a key waits through, such as "child" or "call". */
  readonly via?: string;
  readonly what?: string;
}

/** One deadlock, and how it was broken. */
export interface Incident {
  readonly id: string;
  readonly victim: string;
  readonly pattern: string;
  readonly summary: string;
  readonly cause: string;
  readonly cure: string;
  /** It starts at the victim. */
  readonly cycle: readonly Step[];
  /** A rerun would deadlock again by itself. */
  readonly final?: boolean;
}

/** Why a node refused a call. */
export interface Problem {
  readonly code: string;
  readonly detail: string;
  readonly field?: string;
  readonly deadlock?: Incident;
  readonly holders?: readonly Holder[];
}

/** Any failure of lockd. `code` is one of the HTTP API's. */
export class LockdError extends Error {
  readonly code: string;
  /** @internal */
  declare readonly problem: Problem;

  constructor(problem: Problem, options?: ErrorOptions) {
    super(problem.detail, options);
    this.name = new.target.name;
    this.code = problem.code;
    Object.defineProperty(this, "problem", { value: problem });
  }
}

/** An argument or an option is wrong. Nothing has changed. */
export class InvalidError extends LockdError {}

/** The lock was not granted in time. Nothing new is held. */
export class BusyError extends LockdError {
  /** Some of those in the way. */
  get holders(): readonly Holder[] {
    return this.problem.holders ?? [];
  }
}

/** The session can only release and close. */
export class AbortedError extends LockdError {}

/** The session is a deadlock's victim, or a descendant of one. */
export class DeadlockError extends AbortedError {
  get incident(): Incident | undefined {
    return this.problem.deadlock;
  }

  /** A rerun would deadlock again by itself. */
  get final(): boolean {
    return this.incident?.final ?? false;
  }
}

/** The session's locks cannot be counted on: it was closed, or its lease may have run out. */
export class SessionGoneError extends LockdError {}

/** This program closed the session or its client. */
export class ClosedError extends SessionGoneError {}

/** No node answered, or none was able to serve. */
export class UnavailableError extends LockdError {}

const classes = new Map<string, typeof LockdError>([
  ["invalid", InvalidError],
  ["busy", BusyError],
  ["aborted", AbortedError],
  ["deadlock", DeadlockError],
  ["session_gone", SessionGoneError],
  ["unavailable", UnavailableError],
]);

/** @internal */
export function errorOf(problem: Problem): LockdError {
  const Class = problem.deadlock ? DeadlockError : (classes.get(problem.code) ?? LockdError);
  return new Class(problem);
}

/** @internal */
export function invalid(field: string, detail: string): LockdError {
  return errorOf({ code: "invalid", field, detail: `${field}: ${detail}` });
}

/** @internal Nearly every session ends with this, so all share one. */
export const closed = new ClosedError({ code: "session_gone", detail: "the session or its client has been closed" });

/** @internal Returns `error`, with whatever else the work threw as its cause. */
export function withCause(error: LockdError, thrown: unknown): LockdError {
  const same = thrown === undefined || thrown === error || (thrown instanceof Error && thrown.cause === error);
  return same ? error : new (error.constructor as typeof LockdError)(error.problem, { cause: thrown });
}
