import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import { json } from "node:stream/consumers";
import type { ConnectionOptions } from "node:tls";
import { parseAddrs } from "./address.js";
import { errorOf, invalid, LockdError, type Problem, UnavailableError } from "./errors.js";
import { checkDuration, checkOptions } from "./input.js";
import { backOff, now, pause } from "./time.js";

/** How to reach a cluster. */
export interface ClientOptions {
  /** The URLs of nodes or of a load balancer. The default is `LOCKD_ADDR`, or else 127.0.0.1:7400. */
  addrs?: string | readonly string[] | undefined;
  /** The default is `LOCKD_TOKEN`. */
  token?: string | undefined;
  /** For https, such as `{ ca }`. With it, an address without a scheme is https. */
  tls?: ConnectionOptions | undefined;
  /** For how many milliseconds a call that no lease bounds tries while the cluster is unavailable: 10 s by default. */
  giveUpAfter?: number | undefined;
  /** Is told of each rerun after a deadlock. `console` will do. */
  logger?: { warn(message: string): void } | undefined;
}

/** This outlasts the 5 s for which a node waits for a view. */
const ANSWER_TIMEOUT = 8000;

/** @internal The addresses of a cluster, and which to try first. */
export class Nodes {
  readonly addrs: readonly string[];
  readonly giveUpAfter: number;
  readonly #token: string;
  readonly #tls: ConnectionOptions | undefined;
  #first = 0;

  constructor(options: ClientOptions) {
    checkOptions(options, ["addrs", "token", "tls", "giveUpAfter", "logger"]);
    const typed = [options.addrs ?? []].flat().join(",").trim();
    this.#tls = options.tls;
    this.addrs = parseAddrs(typed ? "addrs" : "LOCKD_ADDR", typed || (process.env.LOCKD_ADDR ?? ""), !!options.tls);
    this.giveUpAfter = checkDuration("giveUpAfter", options.giveUpAfter ?? 10_000, 0, Infinity);
    if (typeof (options.token ?? "") !== "string") throw invalid("token", "it is not a string");
    if (options.logger && typeof options.logger.warn !== "function") throw invalid("logger", "it has no warn method");
    this.#token = (options.token ?? "").trim() || (process.env.LOCKD_TOKEN ?? "").trim();
    if (/[^ -~]/.test(this.#token))
      throw invalid("token", "it has a line break or another character that no token has");
  }

  /** Reports whether the other's sessions can be the parents of ours: it has the same cluster and token. */
  isLike(other: Nodes): boolean {
    return this === other || (this.#token === other.#token && this.addrs.some((addr) => other.addrs.includes(addr)));
  }

  inOrder(): string[] {
    return [...this.addrs.slice(this.#first), ...this.addrs.slice(0, this.#first)];
  }

  tryLast(addr: string): void {
    this.#first = (this.addrs.indexOf(addr) + 1) % this.addrs.length;
  }

  requestOptions(): https.RequestOptions {
    return { ...this.#tls, headers: this.#token ? { Authorization: `Bearer ${this.#token}` } : {} };
  }

  /** Reads over REST. It goes round the nodes again only while one says that it is unavailable. */
  async get(path: string, signal?: AbortSignal): Promise<unknown> {
    for (let round = 5, began = now(); ; round++) {
      const causes: Error[] = [];
      for (const addr of this.inOrder()) {
        try {
          return await this.#getFrom(addr + path, signal);
        } catch (error) {
          signal?.throwIfAborted();
          if (isRefusal(error)) throw error;
          this.tryLast(addr);
          causes.push(failureAt(addr, error));
        }
      }
      const outage = unavailable(causes);
      if (!isRecovering(outage) || now() - began > this.giveUpAfter) throw outage;
      await pause(backOff(round), signal);
    }
  }

  async #getFrom(url: string, signal?: AbortSignal): Promise<unknown> {
    const options = { ...this.requestOptions(), timeout: ANSWER_TIMEOUT, signal };
    const request = (url.startsWith("https:") ? https : http).get(url, options);
    request.on("timeout", () => request.destroy(new Error("no answer in time")));
    request.on("error", () => undefined); // the response fails with it too
    const [response] = (await once(request, "response")) as [http.IncomingMessage];
    if (response.statusCode !== 200) throw await refusalIn(response);
    return json(response);
  }
}

/** @internal Reads the problem in an answer. A proxy's page is not one. */
export async function refusalIn(response: http.IncomingMessage): Promise<Error> {
  const problem = (await json(response).catch(() => undefined)) as Problem | undefined;
  if (problem?.field === "Sec-WebSocket-Protocol")
    return new Error("it is older than this client: upgrade the nodes first");
  if (problem?.code && problem.detail) return errorOf(problem);
  return new Error(
    `it answered HTTP ${response.statusCode ?? 0}, and not as lockd does: check the scheme, and that this is a node's HTTP port`,
  );
}

/** @internal Reports whether a node gave an answer that any other would give too. */
export function isRefusal(error: unknown): error is LockdError {
  return error instanceof LockdError && !(error instanceof UnavailableError);
}

/** @internal */
export function notReady(): LockdError {
  return errorOf({ code: "unavailable", detail: "the node is not part of an active view" });
}

/** @internal */
export function failureAt(addr: string, cause: unknown): Error {
  // A name with several addresses fails with an error for each, and no message of its own.
  const first: unknown = cause instanceof AggregateError ? cause.errors[0] : cause;
  return new Error(`${addr}: ${first instanceof Error ? first.message : String(first)}`, { cause });
}

/** @internal Sums up why each node failed. */
export function unavailable(causes: readonly Error[]): LockdError {
  const detail = `the cluster is unavailable: ${causes.map((cause) => cause.message).join("; ")}`;
  return new UnavailableError({ code: "unavailable", detail }, { cause: causes });
}

/** @internal Reports whether some node of an outage did answer, so that a new view may soon mend it. */
export function isRecovering(outage: Error): boolean {
  return Array.isArray(outage.cause) && outage.cause.some((each: Error) => each.cause instanceof UnavailableError);
}
