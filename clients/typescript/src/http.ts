// A request has the call's id in Lockd-Call, and a second id in W3C baggage. OpenTelemetry carries baggage through
// services that know nothing of lockd, but also into background work, so a cycle through that one is only suspected.
import { ServerResponse } from "node:http";
import { currentWork } from "./context.js";
import { isCallId, newCallId } from "./random.js";
import { abortable, type Outgoing, Serving, waitForCall } from "./remote.js";
import { callerSite } from "./site.js";
import type { Stream } from "./stream.js";

const CALL_HEADER = "lockd-call";
const CALL_MEMBER = /^\s*lockd-call\s*=\s*([^;\s]*)/;
// What every carrier of baggage must pass on. Beyond it, one may drop all.
const MAX_BAGGAGE_BYTES = 8192;
const MAX_BAGGAGE_MEMBERS = 64;
const BODY_READERS = ["arrayBuffer", "blob", "bytes", "formData", "json", "text"];

/** Is `Client.fetch`. */
export function tracedFetch(input: string | URL | Request, init?: RequestInit): Promise<Response> {
  try {
    return send(input, init, callerSite(tracedFetch));
  } catch (error) {
    return Promise.reject(error instanceof Error ? error : new TypeError(String(error)));
  }
}

function send(input: string | URL | Request, init: RequestInit | undefined, site: string): Promise<Response> {
  const request = input instanceof Request ? input : undefined;
  const headers = new Headers(init?.headers ?? request?.headers);
  const caller = currentWork();
  if (!caller) {
    headers.delete(CALL_HEADER); // it was copied from a request whose caller does not wait for this one
    return fetch(input, { ...init, headers });
  }
  const { host, pathname } = new URL(input instanceof Request ? input.url : input);
  const theirs = init?.signal === undefined ? request?.signal : init.signal;
  const call = {
    id: newCallId(),
    uncertainId: newCallId(),
    what: `${(init?.method ?? request?.method ?? "GET").toUpperCase()} ${host}${pathname}`,
    site,
    ...abortable(theirs),
  };
  headers.set(CALL_HEADER, call.id);
  addBaggage(headers, call.uncertainId);
  const answer = fetch(input, { ...init, headers, signal: call.signal });
  return waitForCall(
    caller,
    call,
    answer.then((response) => traceBody(response, call)),
  );
}

/** Makes the reading of the body a wait too, since the callee may lock after it has sent its headers. */
function traceBody(response: Response, call: Outgoing): Response {
  for (const name of BODY_READERS) {
    const read = Reflect.get(response, name) as (() => Promise<unknown>) | undefined;
    if (!read) continue;
    const value = (): Promise<unknown> => {
      const caller = currentWork();
      return caller ? waitForCall(caller, call, read.call(response)) : read.call(response);
    };
    Object.defineProperty(response, name, { value, configurable: true, writable: true });
  }
  return response;
}

function addBaggage(headers: Headers, id: string): void {
  const others = (headers.get("baggage") ?? "").split(",").filter((text) => text.trim() && !CALL_MEMBER.test(text));
  const line = [...others, `${CALL_HEADER}=${id}`].join(",");
  if (others.length < MAX_BAGGAGE_MEMBERS && line.length <= MAX_BAGGAGE_BYTES) headers.set("baggage", line);
}

/** The request of node:http, Express or Fastify, or that of the Fetch API. */
export interface HasHeaders {
  readonly headers: Headers | Readonly<Record<string, string | string[] | undefined>>;
}

/** Returns the id that a request serves, or nothing. */
function callIn({ headers }: HasHeaders): string {
  const header = (name: string): unknown => (headers instanceof Headers ? headers.get(name) : headers[name]);
  const id = header(CALL_HEADER);
  if (isCallId(id)) return id;
  const baggage = header("baggage");
  if (typeof baggage !== "string" || baggage.length > MAX_BAGGAGE_BYTES) return "";
  const ids = baggage.split(",").map((member) => CALL_MEMBER.exec(member)?.[1]);
  return ids.find(isCallId) ?? "";
}

/** @internal Calls `handle` as the work of a request, which lasts until it is done and its response is too. */
export function serveRequest<T>(stream: Stream, request: HasHeaders, response: unknown, handle: () => T): T {
  const work = new Serving(stream, callIn(request));
  if (response instanceof ServerResponse && !response.closed) response.once("close", work.enter());
  return work.run(handle);
}
