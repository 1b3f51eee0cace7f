import { checkKey } from "./claims.js";
import { ClosedError, SessionGoneError, UnavailableError } from "./errors.js";
import type { Session } from "./session.js";
import type { Stream } from "./stream.js";
import { pause } from "./time.js";

/** How often `observe` looks at the key, in milliseconds. */
const OBSERVE_EVERY = 250;

/** Who leads an election. */
export interface Leader {
  /** What it campaigned as, such as its address. */
  readonly name: string;
  /** Greater than that of every leader before. */
  readonly fence: number;
}

/** One candidate's time as leader. */
export interface Term extends Leader, AsyncDisposable {
  /** The session that holds the election's key. */
  readonly session: Session;
  /** Aborts before anyone else can have become leader. */
  readonly signal: AbortSignal;
  /** Ends the term, and lets the next candidate lead. */
  resign(): Promise<void>;
}

/** @internal Stands for election in sessions from `open`. A candidate that has stood once outlasts outages. */
export async function campaign(
  name: string,
  open: () => Promise<Session>,
  lock: (session: Session) => Promise<number>,
): Promise<Term> {
  for (let standing = false; ; standing = true) {
    let session: Session | undefined;
    try {
      session = await open();
      return termOf(name, session, await lock(session));
    } catch (error) {
      await session?.close();
      const outage = error instanceof UnavailableError || error instanceof SessionGoneError;
      if (!outage || error instanceof ClosedError || !(standing || session)) throw error;
    }
  }
}

function termOf(name: string, session: Session, fence: number): Term {
  return {
    name,
    fence,
    session,
    signal: session.signal,
    resign: () => session.close(),
    [Symbol.asyncDispose]: () => session[Symbol.asyncDispose](),
  };
}

/** @internal */
export async function leaderOf(stream: Stream, key: string, signal?: AbortSignal): Promise<Leader | undefined> {
  stream.life.throwIfAborted();
  const page = await stream.nodes.get(`/v1/locks?key=${encodeURIComponent(checkKey(key))}`, signal);
  const { locks } = page as { locks: { holders: (Leader & { mode: string })[] | null }[] | null };
  const holder = locks?.[0]?.holders?.find(({ mode }) => mode === "exclusive");
  return holder && { name: holder.name, fence: holder.fence };
}

/** @internal */
export async function* observe(stream: Stream, key: string, signal?: AbortSignal): AsyncGenerator<Leader | undefined> {
  let last = await leaderOf(stream, key, signal);
  yield last;
  for (;;) {
    await pause(OBSERVE_EVERY, signal);
    const known = last;
    last = await leaderOf(stream, key, signal).catch((error: unknown) => {
      if (error instanceof UnavailableError) return known;
      throw error;
    });
    if (last?.fence !== known?.fence) yield last;
  }
}
