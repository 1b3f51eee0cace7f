import { Store } from "./store";

/** A call that the node refused, or, with status 0, that it never answered. */
export class Problem extends Error {
  constructor(
    readonly status: number,
    detail: string,
  ) {
    super(detail);
  }
}

/** Longer than the 5 s for which a node waits for a view before it says so. */
const callTimeout = 12_000;
const tokenItem = "lockd.token";

/** The bearer token. It lasts as long as the tab, and is never in a URL or a cookie. */
export const token = new Store(sessionStorage.getItem(tokenItem) ?? "");
token.subscribe(() => sessionStorage.setItem(tokenItem, token.value));

/** Whether the node has refused the token, or the lack of one. */
export const refused = new Store(false);

let clockSkew = 0;

/** The node's time in milliseconds, so that ages are right in a browser whose clock is not. */
export function now(): number {
  return Date.now() + clockSkew;
}

/** A Date header counts whole seconds, so only a plain disagreement corrects the clock. */
function adjustClock(response: Response): void {
  const skew = Date.parse(response.headers.get("Date") ?? "") + 500 - Date.now();
  if (Math.abs(skew - clockSkew) > 2000) clockSkew = skew;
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
  /** Replaces the stored token. */
  bearer?: string;
}

/** Calls a path below /v1, and returns a successful response with its body unread. */
export async function send(path: string, { signal, headers, body, bearer = token.value }: Request): Promise<Response> {
  // The address is relative, so that the dashboard works below a proxy's path prefix.
  const response = await fetch(`v1/${path}`, {
    method: body ? "POST" : "GET",
    body: body && JSON.stringify(body),
    headers: bearer ? { ...headers, Authorization: `Bearer ${bearer}` } : headers,
    cache: "no-store",
    signal,
  });
  adjustClock(response);
  if (response.ok) return response;
  if (response.status === 401 && bearer === token.value) refused.value = true;
  const { detail }: { detail?: string } = await response.json().catch(() => ({}));
  throw detail
    ? new Problem(response.status, detail)
    : new Problem(0, `Something in front of the node answered with status ${response.status}.`);
}

/** Makes one call and returns its answer. Whatever goes wrong, it throws a Problem. */
export async function call<T>(path: string, request: Request = {}): Promise<T> {
  const timeout = AbortSignal.timeout(callTimeout);
  const signal = request.signal ? AbortSignal.any([request.signal, timeout]) : timeout;
  try {
    const response = await send(path, { ...request, signal });
    return (await response.json()) as T;
  } catch (error) {
    throw error instanceof Problem ? error : new Problem(0, "The node did not answer.");
  }
}
