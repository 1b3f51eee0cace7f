// Obeys the commands of internal/testrig/contract: one JSON object a line, on standard input and output.
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { createInterface } from "node:readline";
import {
  Client,
  DeadlockError,
  detached,
  LockdError,
  permits,
  type Session,
  type SessionOptions,
  waiting,
} from "lockd";

interface Command {
  actor: string;
  op: string;
  client?: string;
  addrs?: string[];
  token?: string;
  ca?: string;
  server_name?: string;
  give_up_ms?: number;
  name?: string;
  ttl_ms?: number;
  priority?: number;
  labels?: Record<string, string>;
  parent?: string;
  release_on_deadlock?: boolean;
  durable?: boolean;
  at_least_ms?: number;
  at_most_ms?: number;
  claims?: { key: string; mode: "exclusive" | "shared" | "permit"; limit?: number; count?: number }[];
  wait_ms?: number;
  keys?: string[];
  key?: string;
  count?: number;
  actors?: string[];
  detached?: boolean;
  url?: string;
}

type Reply = Record<string, unknown>;

const OK: Reply = { result: "ok" };
const CANCELLED = new Error("cancelled");
const clients = new Map<string, Client>();
const actors = new Map<string, Actor>();

function actorNamed(name: string): Actor {
  const actor = actors.get(name) ?? new Actor(name);
  actors.set(name, actor);
  return actor;
}

/** A number that is 0 is absent. */
function given(n: number | undefined): number | undefined {
  return n === 0 ? undefined : n;
}

function optionsOf(command: Command): SessionOptions {
  const { name, priority, labels, parent, durable } = command;
  const times = { ttl: given(command.ttl_ms), atLeast: command.at_least_ms, atMost: command.at_most_ms };
  return { name, priority, labels, parent, durable, releaseOnDeadlock: command.release_on_deadlock, ...times };
}

function failure(error: unknown): Reply {
  const detail = error instanceof Error ? error.message : String(error);
  if (error instanceof DeadlockError) {
    return {
      result: "deadlock",
      detail,
      final: error.final,
      incident: error.incident?.id,
      victim: error.incident?.victim,
    };
  }
  return { result: error instanceof LockdError ? error.code : error === CANCELLED ? "cancelled" : "error", detail };
}

/** One thread of work, which takes its commands in order and replies to each. */
class Actor {
  readonly #mailbox: Command[] = [];
  #wake: (() => void) | undefined;
  #clientName = "";
  /** Innermost last. */
  readonly #sessions: Session[] = [];
  #lastError: unknown = new Error("thrown on purpose");
  #acquire = new AbortController();

  constructor(readonly name: string) {}

  post(command: Command): void {
    this.#mailbox.push(command);
    this.#wake?.();
  }

  cancel(): void {
    this.#acquire.abort(CANCELLED);
  }

  async run(clientName: string): Promise<void> {
    this.#clientName = clientName;
    await this.#obey();
    actors.delete(this.name);
    this.#reply(OK);
  }

  /** Obeys until `return`, `throw` or `exit`, and returns which. */
  async #obey(): Promise<string> {
    for (;;) {
      const command = this.#mailbox.shift();
      if (!command) {
        await new Promise<void>((wake) => (this.#wake = wake));
      } else if (["return", "throw", "exit"].includes(command.op)) {
        return command.op;
      } else {
        try {
          this.#reply(await this.#perform(command));
        } catch (error) {
          this.#lastError = error;
          this.#reply(failure(error));
        }
      }
    }
  }

  #reply(reply: Reply): void {
    const time = Date.now();
    const remaining = this.#sessions.at(-1)?.remaining;
    const deadline = remaining ? Math.floor(time + remaining) : undefined;
    process.stdout.write(`${JSON.stringify({ actor: this.name, deadline_ms: deadline, ...reply })}\n`);
  }

  get #client(): Client {
    const client = clients.get(this.#clientName);
    if (!client) throw new Error(`no client is called ${this.#clientName}`);
    return client;
  }

  get #session(): Session {
    const session = this.#sessions.at(-1);
    if (!session) throw new Error("the actor has no session");
    return session;
  }

  async #perform(command: Command): Promise<Reply> {
    const { key = "", actors: others = [] } = command;
    switch (command.op) {
      case "connect": {
        const tls = command.ca ? { ca: command.ca, servername: command.server_name } : undefined;
        const { addrs, token } = command;
        clients.set(this.#clientName, new Client({ addrs, token, tls, giveUpAfter: given(command.give_up_ms) }));
        break;
      }
      case "disconnect":
        await this.#client.close();
        break;
      case "do":
        await this.#client.do((session) => this.#work(session), optionsOf(command));
        break;
      case "open":
        this.#sessions.push(await this.#client.session(optionsOf(command)));
        break;
      case "close":
        await this.#sessions.pop()?.close();
        break;
      case "lock":
        return { result: "granted", fence: await this.#lock(command) };
      case "unlock":
        await this.#session.unlock(command.keys ?? []);
        break;
      case "downgrade":
        await this.#session.downgrade(key);
        break;
      case "keep":
        await this.#session.keepPermits(key, command.count ?? 0);
        break;
      case "id":
        return { ...OK, value: await this.#session.id() };
      case "watch":
        if (!this.#session.signal.aborted) await once(this.#session.signal, "abort");
        throw this.#session.signal.reason;
      case "check":
        this.#session.check();
        break;
      case "campaign": {
        const term = await this.#client.campaign(key, command.name ?? "", optionsOf(command));
        this.#sessions.push(term.session);
        return { result: "granted", fence: term.fence };
      }
      case "leader":
        return { ...OK, value: (await this.#client.leader(key))?.name ?? "" };
      case "spawn":
        for (const name of others) void (command.detached ? detached(() => this.#start(name)) : this.#start(name));
        break;
      case "await":
        await waiting(() => this.#awaitByCallback(others));
        this.#sessions.at(-1)?.check();
        break;
      case "serve":
        return { ...OK, value: await this.#serve() };
      case "call":
        await (await this.#client.fetch(command.url ?? "")).text();
        break;
      default:
        throw new Error(`${command.op} is not an op`);
    }
    return OK;
  }

  async #work(session: Session): Promise<void> {
    this.#sessions.push(session);
    this.#reply({ result: "running" });
    const last = await this.#obey();
    this.#sessions.pop();
    if (last === "throw") throw this.#lastError;
  }

  async #lock({ claims = [], wait_ms: wait = 0 }: Command): Promise<number> {
    const locks = claims.map(({ key, mode, limit = 0, count = 0 }) => {
      return mode === "permit" ? permits(key, limit, count) : { key, mode };
    });
    this.#acquire = new AbortController();
    return await this.#session.lock(locks, { wait: wait < 0 ? Infinity : wait, signal: this.#acquire.signal });
  }

  #start(name: string): Promise<void> {
    return actorNamed(name).run(this.#clientName);
  }

  /** Promise.all would make them children, which the other clients' threads and tasks are not. */
  #awaitByCallback(names: string[]): Promise<void> {
    return new Promise((resolve) => void Promise.all(names.map((name) => this.#start(name))).then(() => resolve()));
  }

  async #serve(): Promise<string> {
    const server = createServer();
    const handle = this.#client.handler(async ({ url = "" }: IncomingMessage, response: ServerResponse) => {
      await this.#start(url.slice(1));
      response.end();
    });
    server.on("request", (request: IncomingMessage, response: ServerResponse) => void handle(request, response));
    await once(server.listen(0, "127.0.0.1"), "listening");
    return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  }
}

createInterface({ input: process.stdin })
  .on("line", (line) => {
    const command = JSON.parse(line) as Command;
    const actor = actorNamed(command.actor);
    if (command.op === "start") void actor.run(command.client ?? "");
    else if (command.op === "cancel") actor.cancel();
    else actor.post(command);
  })
  .on("close", () => process.exit());
