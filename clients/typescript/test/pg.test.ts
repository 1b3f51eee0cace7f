// DATABASE_URL has a table of accounts, and `lockd watch-postgres` watches its server. POOLER_URL leads to it too.
import assert from "node:assert/strict";
import { describe, it, type TestContext } from "node:test";
import { DeadlockError } from "lockd";
import { attach } from "lockd/pg";
import pg from "pg";
import { barrier, c, type Handler, incidentsOn, latch, newKey, serve, untilWaitedFor } from "./rig.js";

const { DATABASE_URL, POOLER_URL } = process.env;

function newPool(t: TestContext, max: number, connectionString = DATABASE_URL): pg.Pool {
  const pool = attach(new pg.Pool({ connectionString, max }));
  t.after(() => pool.end());
  return pool;
}

async function transaction(pool: pg.Pool, work: (db: pg.PoolClient) => Promise<unknown>): Promise<void> {
  const db = await pool.connect();
  try {
    await db.query("BEGIN");
    await work(db);
    await db.query("COMMIT");
  } catch (error) {
    await db.query("ROLLBACK");
    throw error;
  } finally {
    db.release();
  }
}

let lastRow = 0;
const CREDIT = "UPDATE accounts SET balance = balance + 1 WHERE id = $1";

describe("a pool of pg", { concurrency: true, skip: !DATABASE_URL && "DATABASE_URL is not set" }, () => {
  for (const priority of [1, -1]) {
    it(`breaks a key against the last connection, where the key's holder has priority ${priority}`, async (t) => {
      const [pool, key, both] = [newPool(t, 1), newKey(), barrier(2)];
      const holder = c.do(
        async (s) => {
          await s.lock(key);
          await both();
          await pool.query("SELECT 1");
        },
        { priority },
      );
      const waiter = c.do((s) => transaction(pool, () => both().then(() => s.lock(key))));
      await Promise.all([holder, waiter]);
      const incidents = await incidentsOn(key);
      assert.equal(incidents.length, 1);
      const step = incidents[0]?.cycle.find(({ mode }) => mode === "connection");
      assert.match(
        `${step?.site ?? ""}|${step?.held_site ?? ""}`,
        /^test\/pg\.test\.ts:\d+[^]*\|test\/pg\.test\.ts:\d+/,
      );
    });
  }

  it("breaks requests that each have a connection and ask for another", async (t) => {
    const [pool, all] = [newPool(t, 3), barrier(3)];
    const handler: Handler = async (_, response) => {
      try {
        await transaction(pool, () => all().then(() => pool.query("SELECT 1")));
        response.end("done");
      } catch (error) {
        response.end((error as Error).name);
      }
    };
    const url = await serve(t, c.handler(handler));
    const answers = await Promise.all([1, 2, 3].map(async () => (await fetch(url)).text()));
    assert.deepEqual(answers.sort(), ["DeadlockError", "done", "done"]);
  });

  it("sees no deadlock in a pool that one do keeps busy", async (t) => {
    const pool = newPool(t, 2);
    let runs = 0;
    await c.do(async (s) => {
      runs++;
      await s.lock(newKey());
      await Promise.all([1, 2, 3, 4].map(() => pool.query("SELECT pg_sleep(0.15)")));
      await Promise.race([pool.query("SELECT pg_sleep(0.3)"), pool.query("SELECT 1")]);
      await transaction(pool, () => pool.query("SELECT 1"));
    });
    assert.equal(runs, 1);
  });

  for (const [route, url] of Object.entries({ directly: DATABASE_URL, "through PgBouncer": POOLER_URL })) {
    it(`breaks a key against a row ${route}, by cancelling the victim's statement`, async (t) => {
      const [pool, key, row, held] = [newPool(t, 4, url), newKey(), ++lastRow, latch()];
      const balance = async (): Promise<number | undefined> =>
        (await pool.query<{ balance: number }>("SELECT balance FROM accounts WHERE id = $1", [row])).rows[0]?.balance;
      const before = (await balance()) ?? NaN;
      const victim = c.do(async (s) => {
        await s.lock(key);
        held.open();
        await (victimLost ? undefined : untilWaitedFor(key));
        victimLost = true;
        await pool.query(CREDIT, [row]);
      });
      let victimLost = false;
      await held;
      const survivor = c.do((s) => transaction(pool, (db) => db.query(CREDIT, [row]).then(() => s.lock(key))), {
        priority: 1,
      });
      await Promise.all([victim, survivor]);
      assert.deepEqual([await balance(), (await incidentsOn(key)).length], [before + 2, 1]);
    });
  }

  it("ends a query that blocks after the server has sent its first rows", async (t) => {
    const pool = newPool(t, 2);
    const wide = "SELECT repeat('x', 4000) FROM accounts WHERE id > 50 ORDER BY id FOR UPDATE";
    const work = c.do(() => transaction(pool, (db) => db.query(CREDIT, [100]).then(() => pool.query(wide))));
    await assert.rejects(work, (error) => error instanceof DeadlockError && error.final);
  });

  it("ends work that waits on its second connection for a row that its first has", async (t) => {
    const [pool, row] = [newPool(t, 2), ++lastRow];
    const work = c.do(() => transaction(pool, (db) => db.query(CREDIT, [row]).then(() => pool.query(CREDIT, [row]))));
    await assert.rejects(work, (error) => error instanceof DeadlockError && error.final);
  });
});
