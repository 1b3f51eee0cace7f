import { Problem, type ProblemDocument, refusal, unanswered } from "./problem";
import { Store } from "./store";

/** Longer than the 5 s for which a node waits for a view before it says so. */
const callTimeout = 12_000;
const tokenItem = "lockd.token";

/** The bearer token. It lasts as long as the tab, and is never in a URL or a cookie. */
export const token = new Store(sessionStorage.getItem(tokenItem) ?? "");
token.subscribe(() => sessionStorage.setItem(tokenItem, token.value));

/** Whether the node has refused the token, or the lack of one. */
export const refused = new Store(false);

let clockSkew = 0;

/** Turns a time of this browser into the node's, so that ages are right in a browser whose clock is not. */
export function nodeTime(local: number): number {
  return local + clockSkew;
}

/** The node wrote its Date header, in whole seconds, during the call. Only a plain disagreement corrects the clock. */
function adjustClock(response: Response, sent: number): void {
  const written = Date.parse(response.headers.get("Date") ?? "") + 500;
  const received = Date.now();
  if (written < nodeTime(sent) - 2000 || written > nodeTime(received) + 2000) clockSkew = written - received;
}

export type Query = Record<string, string | number | boolean | undefined>;

/** Joins a path and those parameters that are set. */
export function withQuery(path: string, query: Query): string {
  const given = Object.entries(query).filter(([, value]) => value);
  const text = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return text ? `${path}?${text}` : path;
}

interface Request {
  signal?: AbortSignal;
  headers?: Record<string, string>;
  /** Makes the call a POST. */
  body?: object;
  method?: string;
  /** Replaces the stored token. */
  bearer?: string;
}

/** Calls a path below /v1, and returns a successful response with its body unread. */
export async function send(
  path: string,
  { signal, headers, body, method, bearer = token.value }: Request,
): Promise<Response> {
  const sent = Date.now();
  // The address is relative, so that the dashboard works below a proxy's path prefix.
  const response = await fetch(`v1/${path}`, {
    method: method ?? (body ? "POST" : "GET"),
    body: body && JSON.stringify(body),
    headers: bearer ? { ...headers, Authorization: `Bearer ${bearer}` } : headers,
    cache: "no-store",
    signal,
  });
  adjustClock(response, sent);
  if (response.ok) return response;
  if (response.status === 401 && bearer === token.value) refused.value = true;
  throw refusal(response.status, (await response.json().catch(() => ({}))) as ProblemDocument);
}

export interface Answer<T> {
  data: T;
  /** By this browser's clock, a time at which data was true, or a little earlier. */
  at: number;
}

/** Makes one call and returns its answer. Whatever goes wrong, it throws a Problem. */
export async function call<T>(path: string, request: Request = {}): Promise<Answer<T>> {
  const timeout = AbortSignal.timeout(callTimeout);
  const signal = request.signal ? AbortSignal.any([request.signal, timeout]) : timeout;
  const sent = Date.now();
  try {
    const response = await send(path, { ...request, signal });
    return { data: (await response.json()) as T, at: sent - 1000 * Number(response.headers.get("Age")) };
  } catch (error) {
    throw error instanceof Problem ? error : unanswered;
  }
}

/** Deletes something. Whatever goes wrong, it throws a Problem. */
export async function remove(path: string): Promise<void> {
  await send(path, { method: "DELETE", signal: AbortSignal.timeout(callTimeout) }).catch((error: unknown) => {
    throw error instanceof Problem ? error : unanswered;
  });
}
