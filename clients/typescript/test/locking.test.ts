import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { performance } from "node:perf_hooks";
import { describe, it, type TestContext } from "node:test";
import { BusyError, Client, ClosedError, DeadlockError, InvalidError, permits, shared, UnavailableError } from "lockd";
import {
  barrier,
  c,
  get,
  incidentsOn,
  latch,
  lockOf,
  newKey,
  serve,
  sleep,
  until,
  untilFree,
  untilWaitedFor,
} from "./rig.js";

/** Stops the clocks until the function that it returns is called, so that a crowd is busy on a machine of any speed. */
function stopClocks(t: TestContext): () => void {
  const [wall, monotonic] = [Date.now(), performance.now()];
  t.mock.method(Date, "now", () => wall);
  t.mock.method(performance, "now", () => monotonic);
  return () => t.mock.reset();
}

describe("locking", { concurrency: true }, () => {
  it("excludes 64 tasks that share a signal, with rising fences and no warning", async () => {
    const [key, { signal }] = [newKey(), new AbortController()];
    const warnings: Error[] = [];
    process.on("warning", (warning) => warnings.push(warning));
    const fences: number[] = [];
    let inside = 0;
    const task = (): Promise<void> =>
      c.do(
        async (s) => {
          fences.push(await s.lock(key, { signal }));
          assert.equal(++inside, 1);
          await sleep(1);
          inside--;
        },
        { signal },
      );
    await Promise.all(Array.from({ length: 64 }, task));
    assert.deepEqual(
      fences,
      [...new Set(fences)].sort((a, b) => a - b),
    );
    assert.equal(fences.length, 64);
    assert.deepEqual(warnings, []);
  });

  it("releases at the end of an `await using` block", async () => {
    const [a, b] = [newKey(), newKey()];
    {
      await using s = await c.session();
      await s.lock(a);
      {
        await using hold = await s.hold(new Set([a, shared(b)]));
        assert(hold.fence > 0);
        assert.equal((await lockOf(b)).holders.length, 1);
      }
      assert.deepEqual([(await lockOf(a)).holders.length, (await lockOf(b)).holders.length], [1, 0]);
    }
    assert.deepEqual((await lockOf(a)).holders, []);
  });

  it("ends a wait with its signal's reason, and leaves no waiter", async () => {
    const key = newKey();
    await using holder = await c.session({ name: "holder" });
    await holder.lock(key);
    const stop = new AbortController();
    const waiter = c.do((s) => s.lock(key), { signal: stop.signal });
    await untilWaitedFor(key);
    stop.abort("enough");
    await assert.rejects(waiter, (reason) => reason === "enough");

    await using s = await c.session();
    await assert.rejects(s.lock(key, { signal: AbortSignal.timeout(20) }), { name: "TimeoutError" });
    await until("nobody waits", async () => (await lockOf(key)).waiters.length === 0);
    assert.equal(await s.tryLock(key), undefined);
    const busy: unknown = await s.lock(key, { wait: 5 }).catch((error: unknown) => error);
    assert(busy instanceof BusyError);
    assert.equal(busy.holders[0]?.name, "holder");
  });

  it("reruns a victim, logs it, and names lines of the TypeScript source through a wrapper", async () => {
    const [a, b, both] = [newKey(), newKey(), barrier(2)];
    const logged: string[] = [];
    await using client = new Client({ logger: { warn: (message) => logged.push(message) } });
    const thrown: unknown[] = [];
    function lockBoth(first: string, second: string): Promise<unknown> {
      return client.do(async (s) => {
        await s.lock(first);
        await both();
        try {
          await s.lock(second);
        } catch (error) {
          thrown.push(error);
          throw error;
        }
      });
    }
    await Promise.all([lockBoth(a, b), lockBoth(b, a)]);

    const [lost] = thrown;
    assert(lost instanceof DeadlockError && thrown.length === 1 && logged.length === 1);
    const source = (await readFile(new URL("../test/locking.test.ts", import.meta.url), "utf8")).split("\n");
    const linesOf = (site = ""): string[] =>
      Array.from(site.matchAll(/^test\/locking\.test\.ts:(\d+)/gm), ([, line]) => source[Number(line) - 1] ?? "");
    const [step] = lost.incident?.cycle ?? [];
    assert.match(linesOf(step?.site)[0] ?? "", /s\.lock\(second\)/);
    assert.match(linesOf(step?.heldSite).join("\n"), /s\.lock\(first\).*\n.*client\.do.*\n.*Promise\.all\(\[lockBoth/);
    assert.equal(step?.labels?.pid, String(process.pid));
    assert.equal((await incidentsOn(a)).length, 1);
  });

  it("samples the sites of a very busy function only while it has taken one lock", async (t) => {
    const key = newKey();
    const [first, second] = [`${key}/first`, `${key}/second`];
    const siteOf = async (held: string): Promise<string> => (await lockOf(held)).holders[0]?.site ?? "";
    const lockEach = (keys: string[], report = false): Promise<string[]> =>
      c.do(async (s) => {
        for (const each of keys) await s.lock(each);
        return report ? Promise.all(keys.map(siteOf)) : [];
      });
    const amidCrowd = async (keys: string[]): Promise<string[]> => {
      const restart = stopClocks(t);
      const crowd = Array.from({ length: 600 }, (_, i) => lockEach([`${key}/${i}`]));
      const last = lockEach(keys, true);
      restart();
      return (await Promise.all([last, ...crowd]))[0];
    };
    const [sampled = "", read = ""] = await amidCrowd([first, second]);
    assert.match(sampled, /^test\/locking\.test\.ts:\d+ \(sampled\)$/);
    assert.equal(read.split("\n")[0], sampled.replace(" (sampled)", ""));
    assert.match((await amidCrowd([first]))[0] ?? "", /\n.* amidCrowd/);
  });

  it("does not give a function the line of a busy one with the same source", async () => {
    const [rare, done] = [`rare/${newKey()}`, latch()];
    const busy = (key: string): Promise<void> => c.do((s) => s.lock(key).then(() => done));
    const twin = (key: string): Promise<void> => c.do((s) => s.lock(key).then(() => done));
    const all = [...Array.from({ length: 600 }, () => busy(newKey())), twin(rare)];
    await until("it is held", async () => (await lockOf(rare)).holders.length > 0);
    const { holders } = await lockOf(rare);
    done.open();
    await Promise.all(all);
    assert.match(holders[0]?.site ?? "", /^test\/locking\.test\.ts:\d+\n/);
  });

  it("sends every option, and the largest requests", async () => {
    const startedAt = new Date(Date.now() - 60_000);
    const options = { name: "naïve 🔒", labels: { try: 3 }, ttl: 86_400_000, priority: -(2 ** 40), startedAt };
    await using s = await c.session({ ...options, durable: true });
    const seen = await get<Record<string, unknown>>(`/v1/sessions/${await s.id()}`);
    assert.deepEqual([seen.name, seen.ttl, seen.priority, seen.durable], [options.name, "24h0m0s", -(2 ** 40), true]);
    assert(Math.abs(Date.parse(seen.started_at as string) - startedAt.getTime()) <= 1);
    const large = (): Promise<number> => {
      const prefix = newKey().padEnd(1000, "x");
      return c.do((s) => s.lock(Array.from({ length: 1500 }, (_, i) => prefix + String(i))));
    };
    await Promise.all([large(), large()]);
  });

  it("names what is wrong with an argument, and the session goes on", async () => {
    await using s = await c.session();
    const wrong: [RegExp, () => unknown][] = [
      [/ttl: 30 .* milliseconds/, () => c.do(() => 0, { ttl: 30 })],
      [/ttl: '30s'/, () => c.session({ ttl: "30s" as never })],
      [/timeout: there is no such option: use wait/, () => s.lock("k", { timeout: 5 } as never)],
      [/options: 'b' is not an object/, () => s.lock("a", "b" as never)],
      [/token: it is not a string/, () => new Client({ token: Buffer.from("t") as never })],
      [/logger: it has no warn/, () => new Client({ logger: sleep as never })],
      [/options: null/, () => c.do(() => 0, null as never)],
      [/work: 'k' is not a function/, () => c.do("k" as never, (() => 0) as never)],
      [/key: a key cannot be empty/, () => s.lock("")],
      [/key: undefined is not a string/, () => s.lock(undefined as never)],
      [/key: 7 is not a string/, () => s.unlock(7 as never)],
      [/key: .*surrogate/, () => s.lock("\ud800")],
      [/key: 1026 bytes/, () => s.lock("é".repeat(513))],
      [/key: name at least one/, () => s.lock([])],
      [/locks: 10001 keys/, () => s.lock(Array.from({ length: 10_001 }, (_, i) => String(i)))],
      [/count: 3 is out of range/, () => s.lock(permits("k", 2, 3))],
      [/wait: NaN/, () => s.lock("k", { wait: NaN })],
      [/parent: /, () => c.session({ parent: "12" })],
      [/addrs: 'ftp:\/\/h' is not an address/, () => new Client({ addrs: "ftp://h" })],
      [/addrs: an address cannot have a user/, () => new Client({ addrs: "http://u:secret@h" })],
      [/token: /, () => new Client({ token: "a\nb" })],
    ];
    for (const [message, attempt] of wrong) {
      await assert.rejects(
        Promise.resolve().then(attempt),
        (error) => error instanceof InvalidError && message.test(error.message),
        String(message),
      );
    }
    assert((await s.lock(newKey())) > 0);
  });

  it("reads addresses as people type them", () => {
    const { addrs } = new Client({ addrs: [" H1, h2:80\n:7", "HTTPS://h3/base/", "[::1]", "h1:7400"] });
    assert.deepEqual(addrs, [
      "http://h1:7400",
      "http://h2",
      "http://127.0.0.1:7",
      "https://h3/base",
      "http://[::1]:7400",
    ]);
    assert.deepEqual(new Client({ addrs: "h", tls: {} }).addrs, ["https://h:7400"]);
  });

  it("says so at once if the address is not a node's", async (t) => {
    await using client = new Client({ addrs: await serve(t, (_, response) => response.end("<html>")) });
    await assert.rejects(
      client.do((s) => s.lock("k")),
      (error) => error instanceof UnavailableError && error.message.includes("HTTP 200, and not as lockd does"),
    );
  });

  it("keeps the locks of a running do while its client closes", async () => {
    const [key, client] = [newKey(), new Client()];
    let closing: Promise<void> | undefined;
    const work = client.do(async (s) => {
      await s.lock(key);
      closing = client.close();
      assert(s.signal.reason instanceof ClosedError);
      assert.equal((await lockOf(key)).holders.length, 1);
    });
    await assert.rejects(work, (error) => error instanceof ClosedError && error.cause === undefined);
    await closing;
    await untilFree(key);
    await assert.rejects(client.session(), ClosedError);
  });

  it("observes each leader", async () => {
    const key = `${newKey()} &é`;
    const leaders = c.observe(key);
    assert.deepEqual(await leaders.next(), { done: false, value: undefined });
    for (const name of ["first", "second"]) {
      await using term = await c.campaign(key, name);
      assert.deepEqual((await leaders.next()).value, { name, fence: term.fence });
    }
  });
});
