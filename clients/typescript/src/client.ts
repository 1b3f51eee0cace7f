import { checkKey } from "./claims.js";
import { currentWork } from "./context.js";
import { start } from "./do.js";
import { type HasHeaders, serveRequest, tracedFetch } from "./http.js";
import { campaign, type Leader, leaderOf, observe, type Term } from "./leader.js";
import { Lease } from "./lease.js";
import { type ClientOptions, Nodes } from "./nodes.js";
import { type SessionOptions, specOf } from "./options.js";
import { isCallId, newCallId } from "./random.js";
import { Serving } from "./remote.js";
import { Session } from "./session.js";
import { callerSite } from "./site.js";
import { Stream } from "./stream.js";
import { Work } from "./work.js";

const NO_OPTIONS = {};

/** Talks to one cluster. Make one, and share it. It connects at the first call. */
export class Client implements AsyncDisposable {
  readonly #stream: Stream;
  readonly #logger: ClientOptions["logger"];

  constructor(options: ClientOptions = {}) {
    this.#stream = new Stream(new Nodes(options));
    this.#logger = options.logger;
  }

  /** The URLs of the nodes, as the client understood them. */
  get addrs(): readonly string[] {
    return this.#stream.nodes.addrs;
  }

  /**
   * Runs `work` in a session of its own, which it closes when `work` is done, and returns what `work` does.
   *
   * If the session loses a deadlock, it runs `work` again with the age of the first attempt, so none loses for ever.
   * A victim keeps its locks until `work` is done: undo its changes before that. A final deadlock is thrown instead.
   *
   * A `do` that another awaits is its child: the outer one's locks do not block it.
   *
   * If the session was lost before `work` was done, it throws, since the end of `work` may have run unprotected.
   */
  do<T>(work: (session: Session) => T, options: SessionOptions = NO_OPTIONS): Promise<Awaited<T>> {
    return start({ stream: this.#stream, logger: this.#logger, body: work, options });
  }

  /** Opens a session that renews itself until it is closed. It is nobody's child, and a victim is not rerun. */
  async session(options: SessionOptions = NO_OPTIONS): Promise<Session> {
    const spec = specOf(options);
    if (currentWork()) spec.serves = newCallId();
    const work = new Work(undefined);
    const lease = (work.lease = new Lease(this.#stream, spec, work));
    try {
      await lease.open(options.signal);
    } catch (error) {
      lease.close();
      throw error;
    }
    return new Session(work, lease);
  }

  /** Waits until `name` leads the election, which is an exclusive lock on `key`. Candidates take their turns in order. */
  async campaign(key: string, name: string, options: SessionOptions = NO_OPTIONS): Promise<Term> {
    // eslint-disable-next-line @typescript-eslint/unbound-method -- it only says where the site starts
    const site = callerSite(this.campaign);
    checkKey(key);
    return await campaign(
      name,
      () => this.session({ ...options, name }),
      (session) => session.lockAt(site, key, { signal: options.signal }),
    );
  }

  /** Returns who leads the election on `key` now, if anyone. */
  leader(key: string, options?: { signal?: AbortSignal | undefined }): Promise<Leader | undefined> {
    return leaderOf(this.#stream, key, options?.signal);
  }

  /** Yields the leader, and then each change. It looks four times a second, and outlasts outages. */
  observe(key: string, options?: { signal?: AbortSignal | undefined }): AsyncGenerator<Leader | undefined> {
    return observe(this.#stream, key, options?.signal);
  }

  /** Is the global `fetch`, but the session that awaits it is seen to wait for the callee. A victim's call is aborted. */
  readonly fetch: (input: string | URL | Request, init?: RequestInit) => Promise<Response> = tracedFetch;

  /** Wraps a request listener, or a route's handler, so that a `do` which it awaits serves the caller. */
  handler<Incoming extends HasHeaders, Rest extends unknown[], T>(
    handle: (request: Incoming, ...rest: Rest) => T,
  ): (request: Incoming, ...rest: Rest) => T {
    const stream = this.#stream;
    return function (this: unknown, request, ...rest) {
      return serveRequest(stream, request, rest[0], () => handle.call(this, request, ...rest));
    };
  }

  /** Runs `handle` as the work of the `call` with that id. Anything else is ignored, so it may come from a stranger. */
  serve<T>(id: unknown, handle: () => T): T {
    return new Serving(this.#stream, isCallId(id) ? id : "").run(handle);
  }

  /**
   * Ends every session, and waits up to 2 s for their locks to be released. Those of a `do` that is still running
   * stay held until its function is done.
   */
  close(): Promise<void> {
    return this.#stream.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
