// The adapter for the pool of `pg`. It tells lockd who has a connection, and who waits for one or in a statement.
import { randomBytes } from "node:crypto";
import { connect as connectSocket } from "node:net";
import type { Pool, PoolClient } from "pg";
import { currentWork } from "./context.js";
import { DeadlockError } from "./errors.js";
import { type Awaiters, Probe } from "./probe.js";
import { newCallId } from "./random.js";
import { isUndoing } from "./remote.js";
import { siteOf } from "./site.js";
import { now } from "./time.js";
import { Wait } from "./wait.js";
import { type Await, AwaitKind } from "./wire.js";
import type { Work } from "./work.js";

// How many milliseconds each lasts before lockd is told of it.
const CHECKOUT_AFTER = 10;
const STALL_AFTER = 5;
const STATEMENT_AFTER = 25;
const CANCEL_TIMEOUT = 2000;

type Method = (...args: unknown[]) => unknown;

const attached = new WeakSet<Pool>();

/**
 * Makes lockd see the connections of a pool. From then on, one that is awaited in a `do` or under `Client.handler`
 * belongs to that work. A victim's wait for the pool, or its statement, fails with DeadlockError.
 */
export function attach<P extends Pool>(pool: P): P {
  if (attached.has(pool)) return pool;
  attached.add(pool);
  const connect = pool.connect.bind(pool) as Method;
  const query = pool.query.bind(pool) as Method;
  const watched = new WatchedPool(pool, connect as () => Promise<PoolClient>);
  // Nothing tells who waits for a callback.
  const workFor = (args: unknown[]): Work | undefined => (args.some(isCallback) ? undefined : currentWork());
  Object.assign(pool, {
    connect(...args: unknown[]) {
      const work = workFor(args);
      return work ? watched.connect(work) : connect(...args);
    },
    query(...args: unknown[]) {
      const work = workFor(args);
      return work ? watched.query(work, args) : query(...args);
    },
  });
  return pool;
}

/** A cursor or a stream counts as one. */
function isCallback(argument: unknown): boolean {
  return typeof argument === "function" || typeof (argument as { submit?: unknown } | null)?.submit === "function";
}

class WatchedPool {
  readonly #id = newCallId();
  readonly #pool: Pool;
  readonly #connect: () => Promise<PoolClient>;
  readonly #connections = new WeakMap<PoolClient, Connection>();
  #releasedAt = 0;

  constructor(pool: Pool, connect: () => Promise<PoolClient>) {
    this.#pool = pool;
    this.#connect = connect;
    pool.on("release", (_, client) => {
      this.#releasedAt = now();
      this.#connections.get(client)?.disown();
    });
  }

  connect(work: Work): Promise<PoolClient> {
    const probe = new Probe<PoolClient>();
    return probe.follow(this.#checkOut(work, probe));
  }

  async #checkOut(work: Work, probe: Probe<PoolClient>): Promise<PoolClient> {
    const client = await this.#take(work, probe);
    let connection = this.#connections.get(client);
    if (!connection) {
      connection = new Connection(client, this.#id);
      this.#connections.set(client, connection);
      await connection.learnName();
    }
    connection.own(await probe.lookFor(work));
    return client;
  }

  #take(work: Work, probe: Probe<PoolClient>): Promise<PoolClient> {
    const taken = this.#connect();
    if (isUndoing(work)) return taken;
    return new Promise((resolve, reject) => {
      let id: string | undefined;
      const wait = new Wait(work, {
        probe,
        declare: (certain) => {
          if (!certain || !this.#isStalled()) return [];
          return [[(id ??= newCallId()), false, this.#name(), AwaitKind.pool, this.#id, this.#pool.options.max]];
        },
        cancel: (reason) => {
          if (!(reason instanceof DeadlockError)) return;
          wait.end();
          reject(reason);
          deliver = (client) => client.release();
        },
      });
      let deliver: (client: PoolClient) => void = resolve;
      taken.finally(wait.end).then((client) => deliver(client), reject);
    });
  }

  #isStalled(): boolean {
    return this.#pool.waitingCount > 0 && now() - this.#releasedAt >= STALL_AFTER;
  }

  #name(): string {
    const { connectionString, host, database } = this.#pool.options;
    const url = connectionString && URL.canParse(connectionString) ? new URL(connectionString) : undefined;
    const name = url ? url.host + url.pathname : `${host ?? process.env.PGHOST ?? "localhost"}/${database ?? ""}`;
    return name.slice(0, 85).toWellFormed();
  }

  /** Is the pool's own `query`, which goes through callbacks, with promises instead. */
  async query(work: Work, args: unknown[]): Promise<unknown> {
    const client = await this.connect(work);
    // The statement fails too. An error that nobody listens for would end the process.
    const ignore = (): void => undefined;
    client.on("error", ignore);
    let failed = true;
    try {
      const result = await (client as unknown as { query: Method }).query(...args);
      failed = false;
      return result;
    } finally {
      client.off("error", ignore);
      client.release(failed);
    }
  }
}

/** What the server has told a client of itself. The types of `pg` leave it out. */
interface Backend {
  readonly processID: number;
  readonly secretKey: number;
}

/** The name that a watcher works out for a backend, from pg_stat_activity. */
const BACKEND_NAME = `to_hex(floor(extract(epoch FROM backend_start))::bigint) || '.' || to_hex(pid) || '/' || to_char(backend_start, 'US')`;

/** One connection of a pool, for its whole life. */
class Connection {
  readonly #client: PoolClient;
  readonly #backend: Backend;
  readonly #query: Method;
  readonly #poolId: string;
  #name = "";
  /** It leads to a pooler such as PgBouncer, so it has a backend of its own only in a transaction. */
  #pooled = false;
  #inTransaction = false;
  /** The statement that is running, if it belongs to some work. */
  #running: Probe<unknown> | undefined;
  #checkout: { readonly owner: Work; readonly wait: Wait } | undefined;

  constructor(client: PoolClient, poolId: string) {
    this.#client = client;
    this.#backend = client as unknown as Backend;
    this.#query = client.query.bind(client);
    this.#poolId = poolId;
    const { connection } = client as Partial<PoolClient>; // pg.native has none
    connection?.on("readyForQuery", ({ status }: { status: string }) => {
      this.#inTransaction = status !== "I";
    });
    Object.assign(client, { query: (...args: unknown[]) => this.#statement(this.#query(...args)) });
  }

  /** Without a name, only the deadlocks through its rows are missed. */
  async learnName(): Promise<void> {
    const ignore = (): void => undefined;
    this.#client.on("error", ignore);
    try {
      const text = `SELECT pid::text, ${BACKEND_NAME} FROM pg_stat_activity WHERE pid = pg_backend_pid()`;
      const { rows } = (await this.#query({ text, rowMode: "array" })) as { rows: (string | null)[][] };
      const [pid, own] = rows[0] ?? [];
      this.#pooled = Number(pid) !== this.#backend.processID || !own;
      const name = own && !this.#pooled ? own : `lockd-conn-${randomBytes(8).toString("hex")}`;
      if (this.#pooled) {
        // The backend may have been left with another connection's name.
        const bare = `regexp_replace(current_setting('application_name'), ' ?lockd-conn-[0-9a-f]{16}', '', 'g')`;
        const application = `ltrim(left(${bare}, 35) || ' ${name}')`;
        await this.#query(`SELECT set_config('application_name', ${application}, false)`);
      }
      this.#name = name;
    } catch {
      // If the connection is broken, the program's own statement will say so.
    } finally {
      this.#client.off("error", ignore);
    }
  }

  /** A branch of Promise.all could give a connection back while its work is blocked, so it does not count. */
  own({ sole: owner, frames }: Awaiters): void {
    if (!owner) return;
    let record: Await | undefined;
    const declare = (): Await[] => {
      if (!record && !owner.isBlocked) return [];
      const name = this.#pooled && !this.#inTransaction ? "" : this.#name;
      if (record?.[6] !== name) record = [newCallId(), false, "", AwaitKind.checkout, this.#poolId, 0, name];
      return [record];
    };
    const wait: Wait = new Wait(owner, {
      after: CHECKOUT_AFTER,
      get site() {
        return siteOf(frames);
      },
      // The connection may have been handed to background work, or its owner may have given up on a statement.
      refresh: async () => {
        const running = this.#running;
        const abandoned = running && !(await running.lookFor(owner)).all.has(owner);
        if (abandoned && running === this.#running && this.#checkout?.wait === wait) this.disown();
      },
      declare,
    });
    owner.checkouts++;
    this.#checkout = { owner, wait };
  }

  disown(): void {
    if (!this.#checkout) return;
    this.#checkout.owner.checkouts--;
    this.#checkout.wait.end();
    this.#checkout = undefined;
  }

  #statement(result: unknown): unknown {
    const work = currentWork();
    if (!work || !(result instanceof Promise) || isUndoing(work)) return result;
    const probe = (this.#running = new Probe<unknown>());
    let id: string | undefined;
    let cancelled: Promise<DeadlockError> | undefined;
    const wait = new Wait(work, {
      probe,
      after: STATEMENT_AFTER,
      declare: (certain) => {
        if (!certain || !this.#name) return [];
        return [[(id ??= newCallId()), false, "", AwaitKind.statement, "", 0, this.#name]];
      },
      cancel: (reason) => {
        if (reason instanceof DeadlockError) cancelled ??= this.#cancel().then(() => reason);
      },
    });
    // A cancel request that is still on its way would hit the next statement, so the result waits for it.
    const end = (): void => {
      if (this.#running === probe) this.#running = undefined;
      wait.end();
    };
    const succeeded = (rows: unknown): unknown => {
      end();
      return cancelled ? cancelled.then(() => rows) : rows;
    };
    const failed = async (error: unknown): Promise<never> => {
      end();
      throw (await cancelled) ?? error;
    };
    return probe.follow(result.then(succeeded, failed));
  }

  /** Asks the server to cancel the statement, and waits until it has hung up. */
  #cancel(): Promise<unknown> {
    const { host, port } = this.#client;
    const { processID, secretKey } = this.#backend;
    const request = Buffer.alloc(16);
    [request.length, 80877102, processID, secretKey].forEach((field, i) => request.writeInt32BE(field, 4 * i));
    const socket = host.startsWith("/") ? connectSocket(`${host}/.s.PGSQL.${port}`) : connectSocket(port, host);
    socket.setTimeout(CANCEL_TIMEOUT, () => socket.destroy());
    socket.on("error", () => undefined).resume(); // the statement then waits on, and its work's lease ends
    socket.write(request);
    return new Promise((resolve) => socket.once("close", resolve));
  }
}
