import { clearInterval, setInterval, setTimeout } from "node:timers";
import { setTimeout as sleep } from "node:timers/promises";
import WebSocket from "ws";
import { failureAt, isRefusal, type Nodes, notReady, refusalIn, unavailable } from "./nodes.js";
import {
  decode,
  encode,
  MAX_TEXT_NUMBER,
  type Message,
  NOTICE_ROLE,
  ROLE_PREFERRED,
  STREAM_PATH,
  STREAM_PROTOCOL,
} from "./wire.js";

/** The head start that each node has on the next, in milliseconds. */
const STAGGER = 100;
const DIAL_TIMEOUT = 3000;
/** How often a node that knows no view is asked again. */
const READY_POLL = 20;

const notPreferred = new Error("another node is preferred");

/** One WebSocket to one node. It does not keep the process alive. */
export class Connection {
  /** For the ids of new sessions: the last that was not 0. */
  origin = 0;
  /** Its node is the one that grants a key soonest. */
  isPreferred = false;
  /** Why it ended. */
  error: Error | undefined;
  onMessage: (message: Message) => void = () => undefined;
  onEnd: (error: Error) => void = () => undefined;

  readonly #socket: WebSocket;
  readonly #numbers = new Map<string, number>();

  constructor(
    nodes: Nodes,
    readonly addr: string,
  ) {
    this.#socket = new WebSocket(addr.replace("http", "ws") + STREAM_PATH, STREAM_PROTOCOL, {
      ...(nodes.requestOptions() as WebSocket.ClientOptions),
      perMessageDeflate: false,
      maxPayload: 1 << 30,
      finishRequest: (request) => request.on("socket", (socket) => socket.unref()).end(),
    });
    this.#socket.on("message", (data: Buffer) => this.#read(data));
    this.#socket.on("unexpected-response", (_, response) => void refusalIn(response).then((error) => this.end(error)));
    this.#socket.on("error", (error) => this.end(error));
    this.#socket.on("close", (_, reason) => this.end(new Error(reason.toString() || "the connection was closed")));
  }

  #read(data: Buffer): void {
    if (this.error) return;
    let message: Message;
    try {
      message = decode(data);
      this.origin = message[0] || this.origin;
      for (const [kind, role] of message[2] ?? []) if (kind === NOTICE_ROLE) this.isPreferred = role === ROLE_PREFERRED;
    } catch (cause) {
      this.end(new Error("its answers cannot be read", { cause }));
      return;
    }
    this.onMessage(message);
  }

  /** A message with no calls is a probe, which a live node answers at once. */
  send(calls: readonly unknown[]): void {
    // Masking copies the message, so the encoder can have its buffer back.
    if (!this.error) this.#socket.send(encode(calls));
  }

  /** Appends a site or a process to a call: the text and a number the first time, and then only the number. */
  appendText(call: unknown[], text: string): void {
    const known = text === "" ? 0 : this.#numbers.get(text);
    if (known !== undefined) {
      call.push("", known);
      return;
    }
    if (this.#numbers.size === MAX_TEXT_NUMBER) this.#numbers.clear();
    this.#numbers.set(text, this.#numbers.size + 1);
    call.push(text, this.#numbers.size);
  }

  end(error: Error): void {
    if (this.error) return;
    this.error = error;
    this.#socket.terminate();
    this.onEnd(error);
  }
}

/** Connects to the first node that knows a view. It tries the next as soon as one fails or is slow. */
export function dial(nodes: Nodes, signal: AbortSignal): Promise<Connection> {
  return new Promise((resolve, reject) => {
    const untried = nodes.inOrder();
    const trying = new Set<Connection>();
    const unready = new Set<Connection>();
    const causes: Error[] = [];

    // Counting turns, and not time, keeps a blocked event loop from using up the nodes' time.
    let turns = Math.min(DIAL_TIMEOUT, Math.max(nodes.giveUpAfter, 1000)) / STAGGER + untried.length;
    const timer = setInterval(() => (--turns > 0 ? tryNext() : giveUp()), STAGGER).unref();
    signal.addEventListener("abort", giveUp);

    function giveUp(): void {
      untried.length = 0;
      clearInterval(timer);
      signal.removeEventListener("abort", giveUp);
      for (const slow of trying) slow.end(unready.has(slow) ? notReady() : new Error("no answer in time"));
    }

    function tryNext(): void {
      const addr = untried.shift();
      if (addr === undefined) return;
      try {
        follow(new Connection(nodes, addr));
      } catch (error) {
        failed(addr, error); // as over a certificate that cannot be read
      }
    }

    function follow(connection: Connection): void {
      trying.add(connection);
      connection.onEnd = (error) => {
        trying.delete(connection);
        failed(connection.addr, error);
      };
      connection.onMessage = () => {
        if (connection.origin === 0) {
          unready.add(connection);
          setTimeout(() => connection.send([]), READY_POLL).unref();
          return;
        }
        trying.delete(connection);
        resolve(connection);
        giveUp();
      };
    }

    function failed(addr: string, error: unknown): void {
      causes.push(isRefusal(error) ? error : failureAt(addr, error));
      tryNext();
      if (trying.size > 0) return;
      giveUp();
      reject(causes.find(isRefusal) ?? unavailable(causes));
    }

    tryNext();
  });
}

/** Returns a connection to the preferred node in place of `first`, if one can be had at once. */
export async function preferredOr(first: Connection, nodes: Nodes): Promise<Connection> {
  if (first.isPreferred) return first;
  const all = [first];
  const greet = (addr: string): Promise<Connection> =>
    new Promise((resolve, reject) => {
      const other = new Connection(nodes, addr);
      all.push(other);
      other.onEnd = reject;
      other.onMessage = () => (other.isPreferred ? resolve(other) : other.end(notPreferred));
    });
  const found = Promise.any(nodes.addrs.filter((addr) => addr !== first.addr).map(greet)).catch(() => first);
  const best = await Promise.race([found, sleep(STAGGER, first, { ref: false })]);
  for (const other of all) if (other !== best) other.end(notPreferred);
  return best;
}
